//! The front end for xDSL, which reads its objects' fields directly.

mod classes;
mod interner;

use host::{Object, Owned, scalars};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFrozenSet, PyString, PyTuple};
use pyo3::{ffi, intern};
use structhash::Leaf;

pub use classes::Classes;

use super::constants::Elements;
use super::frontend::{Entity, Few, Frontend, Head, List, Result, Shape};
use super::helper::{described_shape, name_of};
use classes::{Form, Reading, Traits};
use interner::Interner;

type Any<'py> = Bound<'py, PyAny>;

/// An attribute of an object, without Python's look-up if it is stored inline.
#[inline(always)]
fn load<'py>(object: &Any<'py>, name: &Bound<'py, PyString>) -> PyResult<Any<'py>> {
    host::read_ahead(object.as_ptr());
    match host::inline_attribute(object.as_borrowed(), name.as_ptr()) {
        // SAFETY: the object holds it.
        Some(value) => Ok(unsafe { Bound::from_borrowed_ptr(object.py(), value) }),
        None => object.getattr(name),
    }
}

#[inline(always)]
fn entries<'py>(table: &Any<'py>) -> Result<Few<(Owned, Any<'py>)>> {
    let (table, mut entries) = (table.cast::<PyDict>().map_err(PyErr::from)?, Few::new());
    host::read_ahead(table.as_ptr());
    if !table.is_empty() {
        for (key, value) in table {
            entries.push((name_of(&key)?, value));
        }
    }
    Ok(entries)
}

#[inline(always)]
fn tables<'py>(operation: &Any<'py>) -> PyResult<[Any<'py>; 2]> {
    let py = operation.py();
    Ok([load(operation, intern!(py, "properties"))?, load(operation, intern!(py, "attributes"))?])
}

/// Whether something besides its parent and its reader refers to it.
#[inline(always)]
fn is_shared(attribute: &Any<'_>) -> bool {
    // SAFETY: the object is alive.
    unsafe { ffi::Py_REFCNT(attribute.as_ptr()) > 2 }
}

pub struct Xdsl<'py> {
    helper: Any<'py>,
    classes: &'static Classes,
    string_class: Any<'py>,
    interner: Interner<'py>,
}

impl<'py> Xdsl<'py> {
    pub fn new(helper: Any<'py>, classes: &'static Classes) -> Result<Self> {
        let string_class = helper.getattr(intern!(helper.py(), "string_class"))?;
        Ok(Self { helper, classes, string_class, interner: Interner::new(classes) })
    }

    #[inline]
    fn traits(&self, operation: &Any<'py>) -> Result<&'static Traits> {
        self.classes.traits(&self.helper, operation)
    }

    #[inline]
    fn reading(&self, attribute: &Any<'py>) -> Result<&'static Reading> {
        self.classes.reading(&self.helper, attribute)
    }

    fn optional(&self, question: &str, about: &Any<'py>) -> Result<Option<Any<'py>>> {
        Ok(Some(self.helper.call_method1(question, (about,))?).filter(|answer| !answer.is_none()))
    }
}

impl<'py> Frontend<'py> for Xdsl<'py> {
    type Handle = Any<'py>;
    type Attribute = Any<'py>;

    const OWNS_VALUES: bool = true;

    fn operation(&mut self, object: &Any<'py>) -> Result<Any<'py>> {
        Ok(object.clone())
    }

    #[inline]
    fn address(&self, handle: &Any<'py>) -> Result<usize> {
        Ok(handle.as_ptr().addr())
    }

    fn object(&self, entity: Entity, handle: &Any<'py>) -> Result<Object> {
        if let Entity::Value = entity {
            self.helper.call_method1(intern!(handle.py(), "require_live"), (handle,))?;
        }
        Ok(handle.into())
    }

    #[inline(always)]
    fn list(&self, list: List, owner: &Any<'py>) -> Result<Few<Any<'py>>> {
        let py = owner.py();
        let (field, next) = match list {
            List::Operands => (intern!(py, "_operands"), None),
            List::Results => (intern!(py, "results"), None),
            List::Successors => (intern!(py, "_successors"), None),
            List::Regions => (intern!(py, "regions"), None),
            List::Arguments => (intern!(py, "_args"), None),
            List::Blocks => (intern!(py, "_first_block"), Some(intern!(py, "_next_block"))),
            List::Operations => (intern!(py, "_first_op"), Some(intern!(py, "_next_op"))),
        };
        let (mut held, mut members) = (load(owner, field)?, Few::new());
        if let Some(next) = next {
            while !held.is_none() {
                let following = load(&held, next)?;
                members.push(std::mem::replace(&mut held, following));
            }
        } else if let Ok(tuple) = held.cast::<PyTuple>() {
            host::read_ahead(tuple.as_ptr());
            tuple.as_slice().iter().for_each(|member| members.push(member.clone()));
        } else {
            members = held.try_iter()?.collect::<PyResult<_>>()?;
        }
        Ok(members)
    }

    #[inline]
    fn type_of(&mut self, value: &Any<'py>) -> Result<Any<'py>> {
        let own = load(value, intern!(value.py(), "_type"))?;
        Ok(if is_shared(&own) { own } else { self.interner.intern_type(own)? })
    }

    fn location(&self, _: Entity, handle: &Any<'py>) -> Result<Any<'py>> {
        Ok(load(handle, intern!(handle.py(), "location"))?)
    }

    fn is_argument(&self, value: &Any<'py>) -> Result<bool> {
        Ok(self.helper.call_method1(intern!(value.py(), "is_argument"), (value,))?.is_truthy()?)
    }

    fn owner(&self, value: &Any<'py>) -> Result<Option<Any<'py>>> {
        self.optional("owner", value)
    }

    fn parent(&self, operation: &Any<'py>) -> Result<Option<Any<'py>>> {
        // Its block, that block's region, and the region's operation.
        let mut parent = operation.clone();
        for _ in 0..3 {
            parent = load(&parent, intern!(operation.py(), "parent"))?;
            if parent.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(parent))
    }

    fn may_be_symbol_table(&self, operation: &Any<'py>) -> Result<bool> {
        Ok(self.traits(operation)?.may_be_symbol_table)
    }

    fn symbol_name(&self, operation: &Any<'py>) -> Result<Option<Vec<u8>>> {
        let py = operation.py();
        for table in tables(operation)? {
            let table = table.cast_into::<PyDict>().map_err(PyErr::from)?;
            let Some(name) = table.get_item(intern!(py, "sym_name"))? else { continue };
            if !name.get_type().is(&self.string_class) {
                break;
            }
            let text = load(&name, intern!(py, "data"))?;
            return Ok(Some(match scalars::leaf(text.as_borrowed()) {
                Some(Leaf::Str(text)) => text.to_vec(),
                _ => self.helper.call_method1("encoded", (text,))?.extract()?,
            }));
        }
        Ok(None)
    }

    fn is_commutative(&mut self, operation: &Any<'py>) -> Result<bool> {
        Ok(self.traits(operation)?.is_commutative)
    }

    #[inline(always)]
    fn head_number(&mut self, operation: &Any<'py>) -> Result<Option<usize>> {
        self.traits(operation)?;
        Ok(self.interner.head(operation, tables(operation)?)?)
    }

    fn head(&mut self, operation: &Any<'py>, _: Option<usize>) -> Result<Head<Any<'py>>> {
        let py = operation.py();
        let [properties, attributes] = tables(operation)?;
        let (opcode, attributes) = match &self.traits(operation)?.opcode {
            Some(opcode) => (Owned::retain(py, opcode), attributes),
            None => {
                let (opcode, attributes): (Any<'py>, Any<'py>) = self
                    .helper
                    .call_method1(intern!(py, "unregistered"), (operation,))?
                    .extract()?;
                (name_of(&opcode)?, attributes)
            }
        };
        let tables = [entries(&properties)?, entries(&attributes)?];
        Ok(Head { opcode, tables, printed_properties: None })
    }

    #[inline]
    fn attribute_address(&self, attribute: &Any<'py>) -> Result<Option<usize>> {
        Ok(is_shared(attribute).then(|| attribute.as_ptr().addr()))
    }

    fn lay_out(&self, constant: &Any<'py>) -> Result<Elements> {
        Elements::new(&self.helper.call_method1("lay_out", (constant,))?)
    }

    #[inline(always)]
    fn shape(&mut self, attribute: &Any<'py>, parts: &mut Few<Any<'py>>) -> Result<Shape> {
        let py = attribute.py();
        let scalar = |value: &Any<'py>| {
            let value = value.as_borrowed();
            Ok(Shape::Leaf(Owned::new(
                scalars::quick(value).map_or_else(|| scalars::any(value), Ok)?,
            )))
        };
        let Reading { form, fields } = self.reading(attribute)?;
        for field in fields {
            parts.push(load(attribute, field.bind(py))?);
        }
        match form {
            Form::Scalar => scalar(attribute),
            Form::Tuple => {
                host::read_ahead(attribute.as_ptr());
                parts.extend(attribute.cast::<PyTuple>().map_err(PyErr::from)?);
                Ok(Shape::Array)
            }
            Form::FrozenSet => {
                parts.extend(attribute.cast::<PyFrozenSet>().map_err(PyErr::from)?);
                Ok(Shape::Set)
            }
            Form::Wrapper | Form::Integer => {
                if let (Form::Integer, Ok(flag)) = (form, parts[0].cast_exact::<PyBool>()) {
                    let number = host::with_arena(py, |arena| arena.int(flag.is_true().into()))?;
                    return Ok(Shape::Leaf(Owned::new(number)));
                }
                match self.reading(&parts[0])?.form {
                    Form::Scalar => scalar(&parts[0]),
                    _ => Ok(Shape::Wrapper),
                }
            }
            Form::Record(kind) => Ok(Shape::Parametrized(Owned::retain(py, kind))),
            Form::Dense => {
                // Once these classes are known, the next such constant can be interned.
                let bytes = load(&parts[1], intern!(py, "data"))?;
                self.reading(&parts[1]).and_then(|_| self.reading(&bytes))?;
                Ok(Shape::Buffer(bytes.cast_into().map_err(PyErr::from)?.unbind()))
            }
            Form::Described | Form::Member => described_shape(
                &self.helper.call_method1(intern!(py, "shape"), (attribute,))?,
                parts,
            ),
        }
    }
}
