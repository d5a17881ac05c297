//! Reading the fields of nodes.

use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;
use structhash::{Form, SchemaId, Term, Value, View};

use crate::export::Exporter;
use crate::handle::{Handle, KeptTuples};
use crate::node::NodeClass;
use crate::state::{self, Owned};

/// A shorter tuple is quicker to make again than to keep.
const KEPT_TUPLE_LEN: usize = 16;

/// The items of a short tuple with no collection in it, which need no stack to export.
#[inline]
fn flat_items(py: Python<'_>, term: &Term) -> Option<SmallVec<Owned, 4>> {
    state::with_arena(py, |arena| {
        let tuple = arena.view(term);
        let len =
            matches!(tuple.value(), Value::Node(SchemaId::TUPLE)).then(|| tuple.child_count())?;
        let is_flat =
            |item: View<'_>| item.schema().is_none_or(|schema| schema.form == Form::Record);
        (len < KEPT_TUPLE_LEN && (0..len).all(|at| is_flat(tuple.child(at)))).then(|| {
            (0..len).map(|at| Owned::new(arena.select(term, |tuple| tuple.child(at)))).collect()
        })
    })
}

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
        let position = state::with_arena(owner.py(), find)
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
        let Ok(field) = handle.field(py, reader.schema, Some(reader.position)) else {
            // Reached through `super()`, from a subclass that lays its fields out otherwise.
            let find = |arena: &mut structhash::Arena| {
                arena.view(&handle.term).field(&reader.name)?;
                Some(arena.select(&handle.term, |node| node.field(&reader.name).unwrap_or(node)))
            };
            let field = state::with_arena(py, find)
                .ok_or_else(|| PyAttributeError::new_err(reader.name.clone()))?;
            return Exporter::new(py).export(Owned::new(field));
        };
        let kept =
            |tuples: &KeptTuples| tuples.iter().find(|kept| kept.0 == reader.position).cloned();
        if let Some((_, tuple)) = handle.tuples.borrow().as_deref().and_then(kept) {
            return Ok(tuple.bind(py).to_owned());
        }
        let mut exporter = Exporter::new(py);
        if let Some(mut items) = flat_items(py, &field) {
            let mut objects = SmallVec::<_, 4>::new();
            for item in items.drain(..) {
                objects.push(exporter.export(item)?);
            }
            return Ok(PyTuple::new(py, objects.drain(..))?.into_any());
        }
        let value = exporter.export(field)?;
        if !exporter.made_mutable
            && value.cast_exact::<PyTuple>().is_ok_and(|tuple| tuple.len() >= KEPT_TUPLE_LEN)
        {
            handle
                .tuples
                .borrow_mut()
                .get_or_insert_default()
                .push((reader.position, (&value).into()));
        }
        Ok(value)
    }

    fn __set__(&self, _node: &Bound<'_, PyAny>, _value: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(PyAttributeError::new_err(format!(
            "cannot assign to field {:?}: a node is frozen when built; use sh.replace",
            self.name
        )))
    }
}
