//! The front end for bindings that export no C API, as jaxlib's do. The Python side answers.

use std::ffi::c_void;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};
use pyo3::{ffi, intern};

use super::constants::Elements;
use super::frontend::{self, Entity, Few, Frontend, Head, List, Result, Shape};
use super::text;
use crate::object::Object;
use crate::state::{self, Owned};

type Any<'py> = Bound<'py, PyAny>;

/// What an object of the bindings points to.
pub fn pointer_of(object: &Any<'_>) -> PyResult<*mut c_void> {
    let capsule = object.getattr(intern!(object.py(), "_CAPIPtr"))?;
    // SAFETY: both calls check that it is a capsule. Its name varies with the package.
    let pointer = unsafe {
        ffi::PyCapsule_GetPointer(capsule.as_ptr(), ffi::PyCapsule_GetName(capsule.as_ptr()))
    };
    if pointer.is_null() { Err(PyErr::fetch(object.py())) } else { Ok(pointer) }
}

pub fn name_of(name: &Any<'_>) -> Result<Owned> {
    let text = name.cast::<PyString>().map_err(PyErr::from)?.to_str()?;
    Ok(Owned::new(state::with_arena(name.py(), |arena| arena.str(text))?))
}

/// From the Python side's `Shape`.
pub fn described_shape<'py>(described: &Any<'py>, parts: &mut Few<Any<'py>>) -> Result<Shape> {
    let (form, detail, given): (Bound<'_, PyString>, Any<'py>, Vec<Any<'py>>) =
        described.extract()?;
    parts.extend(given);
    let bytes = || Ok::<_, PyErr>(detail.cast::<PyBytes>()?.as_bytes());
    Ok(match form.to_str()? {
        "name" => Shape::Leaf(frontend::name(described.py(), bytes()?)?),
        "printed" => Shape::Printed(bytes()?.to_vec()),
        "reference" => Shape::Reference(detail.extract()?),
        "array" => Shape::Array,
        "dictionary" => Shape::Dictionary,
        "constant" => Shape::Constant(Box::new(Elements::new(&detail)?)),
        _ => Shape::Parametrized(name_of(&detail)?),
    })
}

pub struct Portable<'py> {
    helper: Any<'py>,
}

impl<'py> Portable<'py> {
    pub fn new(helper: Any<'py>) -> Self {
        Self { helper }
    }

    fn ask<T: for<'a> FromPyObject<'a, 'py>>(&self, question: &str, about: &Any<'py>) -> Result<T> {
        Ok(self
            .helper
            .call_method1(question, (about,))?
            .extract::<T>()
            .map_err(Into::<PyErr>::into)?)
    }
}

impl<'py> Frontend<'py> for Portable<'py> {
    type Handle = Any<'py>;
    type Attribute = Any<'py>;

    const OWNS_VALUES: bool = false;

    fn operation(&mut self, object: &Any<'py>) -> Result<Any<'py>> {
        Ok(object.getattr(intern!(object.py(), "operation"))?)
    }

    fn address(&self, handle: &Any<'py>) -> Result<usize> {
        Ok(pointer_of(handle)?.addr())
    }

    fn object(&self, _: Entity, handle: &Any<'py>) -> Result<Object> {
        Ok(handle.into())
    }

    fn list(&self, list: List, owner: &Any<'py>) -> Result<Few<Any<'py>>> {
        let py = owner.py();
        let name = match list {
            List::Operands => intern!(py, "operands"),
            List::Results => intern!(py, "results"),
            List::Successors => intern!(py, "successors"),
            List::Regions => intern!(py, "regions"),
            List::Blocks => intern!(py, "blocks"),
            List::Arguments => intern!(py, "arguments"),
            List::Operations => intern!(py, "operations"),
        };
        let members = owner.getattr(name)?;
        // Iterating by index ends in a C++ exception, which costs more than all the rest.
        Ok(match list {
            List::Blocks => members.try_iter()?.collect::<PyResult<_>>(),
            List::Operations => {
                let operation = |view: PyResult<Any<'py>>| view?.getattr(intern!(py, "operation"));
                members.try_iter()?.map(operation).collect()
            }
            _ => (0..members.len()?).map(|index| members.get_item(index)).collect(),
        }?)
    }

    fn type_of(&self, value: &Any<'py>) -> Result<Any<'py>> {
        Ok(value.getattr(intern!(value.py(), "type"))?)
    }

    fn location(&self, _: Entity, handle: &Any<'py>) -> Result<Any<'py>> {
        Ok(handle.getattr(intern!(handle.py(), "location"))?)
    }

    fn is_argument(&self, value: &Any<'py>) -> Result<bool> {
        self.ask("is_argument", value)
    }

    fn owner(&self, value: &Any<'py>) -> Result<Option<Any<'py>>> {
        self.ask("owner", value)
    }

    fn parent(&self, operation: &Any<'py>) -> Result<Option<Any<'py>>> {
        self.ask("parent", operation)
    }

    fn may_be_symbol_table(&self, operation: &Any<'py>) -> Result<bool> {
        self.ask("may_be_symbol_table", operation)
    }

    fn symbol_name(&self, operation: &Any<'py>) -> Result<Option<Vec<u8>>> {
        self.ask("symbol_name", operation)
    }

    fn is_commutative(&mut self, operation: &Any<'py>) -> Result<bool> {
        self.ask("is_commutative", operation)
    }

    fn head(&mut self, operation: &Any<'py>, _: Option<usize>) -> Result<Head<Any<'py>>> {
        type Entries<'py> = Vec<(Any<'py>, Any<'py>)>;
        let (opcode, properties, attributes, bare): (
            Any<'py>,
            Entries<'py>,
            Entries<'py>,
            Vec<u8>,
        ) = self.ask("head", operation)?;
        let table = |entries: Entries<'py>| {
            entries
                .into_iter()
                .map(|(key, value)| Ok((name_of(&key)?, value)))
                .collect::<Result<_>>()
        };
        Ok(Head {
            opcode: name_of(&opcode)?,
            tables: [table(properties)?, table(attributes)?],
            printed_properties: text::leftover_properties(&bare),
        })
    }

    fn attribute_address(&self, attribute: &Any<'py>) -> Result<Option<usize>> {
        // The Python side gives the shape itself for what has no object.
        let is_shape = attribute.is_instance_of::<PyTuple>();
        (!is_shape).then(|| self.address(attribute)).transpose()
    }

    fn shape(&mut self, attribute: &Any<'py>, parts: &mut Few<Any<'py>>) -> Result<Shape> {
        described_shape(&self.ask::<Any<'py>>("shape", attribute)?, parts)
    }
}
