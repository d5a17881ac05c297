//! Reading the fields of nodes.

use host::Owned;
use host::internal::with_state;
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use structhash::SchemaId;

use crate::export::Exporter;
use crate::handle::Handle;
use crate::node::NodeClass;

/// The descriptor of one field of a node class.
#[pyclass(frozen, module = "structhash._core")]
pub struct FieldReader {
    name: String,
    schema: SchemaId,
    position: usize,
}

#[pymethods]
impl FieldReader {
    #[new]
    fn new(owner: &Bound<'_, PyAny>, name: String) -> PyResult<Self> {
        let schema = NodeClass::of(owner.as_borrowed())?.schema;
        let find = |arena: &mut structhash::Arena| {
            arena.schema(schema).fields.iter().position(|field| field.name == name)
        };
        let position = host::with_arena(owner.py(), find)
            .ok_or_else(|| PyAttributeError::new_err(name.clone()))?;
        Ok(Self { name, schema, position })
    }

    fn __get__<'py>(
        this: &Bound<'py, Self>,
        node: &Bound<'py, PyAny>,
        _class: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, reader) = (this.py(), this.get());
        let Some(handle) = Handle::of(node.as_borrowed()) else {
            return Ok(this.clone().into_any());
        };
        with_state(py, |state| state.set_was_read(&handle.term, true));
        let Ok(field) = handle.field(py, reader.schema, Some(reader.position)) else {
            // Reached through `super()`, from a subclass that lays its fields out otherwise.
            let find = |arena: &mut structhash::Arena| {
                arena.view(&handle.term).field(&reader.name)?;
                Some(arena.select(&handle.term, |node| node.field(&reader.name).unwrap_or(node)))
            };
            let field = host::with_arena(py, find)
                .ok_or_else(|| PyAttributeError::new_err(reader.name.clone()))?;
            return Exporter::new(py).export(Owned::new(field));
        };
        Exporter::new(py).export(field)
    }

    fn __set__(&self, _node: &Bound<'_, PyAny>, _value: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(PyAttributeError::new_err(format!(
            "cannot assign to field {:?}: a node is frozen when built; use sh.replace",
            self.name
        )))
    }
}
