//! The front end for xDSL, which reads its objects' fields directly.

use std::cell::RefCell;

use hashbrown::HashMap;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFrozenSet, PyString, PyTuple};
use pyo3::{ffi, intern};

use super::constants::Elements;
use super::frontend::{Entity, Few, Frontend, Head, List, Result, Shape};
use super::helper::{described_shape, name_of};
use crate::object::Object;
use crate::read::{self, scalars};
use crate::state::{self, Owned};

type Any<'py> = Bound<'py, PyAny>;

/// How to read the instances of a class that may be found in an attribute.
enum Reading {
    Scalar,
    Tuple,
    FrozenSet,
    /// It stands for its `data`.
    Wrapper,
    /// Likewise, and a `bool` there is an integer.
    Integer,
    Fields {
        kind: Owned,
        fields: Vec<Py<PyString>>,
    },
    Dense,
    /// The Python side gives its shape.
    Described,
}

/// What each class of operation is like.
struct Traits {
    /// `None` if unregistered: then each operation has its own.
    opcode: Option<Owned>,
    is_commutative: bool,
    may_be_symbol_table: bool,
}

/// By the address of the class, which the entry keeps in use.
type ByClass<T> = RefCell<HashMap<usize, (&'static T, Object)>>;

/// What has been learned of xDSL's classes.
#[derive(Default)]
pub struct Classes {
    readings: ByClass<Reading>,
    traits: ByClass<Traits>,
}

#[inline]
fn of_class<T>(
    known: &ByClass<T>,
    instance: &Any<'_>,
    learn: impl FnOnce(&Any<'_>) -> Result<T>,
) -> Result<&'static T> {
    let key = instance.get_type_ptr().addr();
    if let Some(&(facts, _)) = known.borrow().get(&key) {
        return Ok(facts);
    }
    let class = instance.get_type();
    let facts = &*Box::leak(Box::new(learn(&class)?));
    known.borrow_mut().insert(key, (facts, (&class).into()));
    Ok(facts)
}

/// An attribute of an object, without Python's look-up if it is stored inline.
#[inline(always)]
fn load<'py>(object: &Any<'py>, name: &Bound<'py, PyString>) -> PyResult<Any<'py>> {
    read::read_ahead(object.as_ptr());
    match read::stored(object.as_borrowed(), name.as_ptr()) {
        // SAFETY: the object holds it.
        Some(value) => Ok(unsafe { Bound::from_borrowed_ptr(object.py(), value) }),
        None => object.getattr(name),
    }
}

#[inline(always)]
fn entries<'py>(table: &Any<'py>) -> Result<Few<(Owned, Any<'py>)>> {
    let (table, mut entries) = (table.cast::<PyDict>().map_err(PyErr::from)?, Few::new());
    read::read_ahead(table.as_ptr());
    if !table.is_empty() {
        for (key, value) in table {
            entries.push((name_of(&key)?, value));
        }
    }
    Ok(entries)
}

pub struct Xdsl<'py> {
    helper: Any<'py>,
    classes: &'static Classes,
}

impl<'py> Xdsl<'py> {
    pub fn new(helper: Any<'py>, classes: &'static Classes) -> Self {
        Self { helper, classes }
    }

    #[inline]
    fn traits(&self, operation: &Any<'py>) -> Result<&'static Traits> {
        of_class(&self.classes.traits, operation, |class| {
            let (opcode, is_commutative, may_be_symbol_table): (Option<Any<'_>>, _, _) =
                self.helper.call_method1("traits", (class,))?.extract()?;
            let opcode = opcode.as_ref().map(name_of).transpose()?;
            Ok(Traits { opcode, is_commutative, may_be_symbol_table })
        })
    }

    #[inline]
    fn reading(&self, attribute: &Any<'py>) -> Result<&'static Reading> {
        of_class(&self.classes.readings, attribute, |class| {
            let (how, kind, fields): (String, Any<'_>, Vec<String>) =
                self.helper.call_method1("reading", (class,))?.extract()?;
            let intern = |field: &String| PyString::intern(class.py(), field).unbind();
            Ok(match how.as_str() {
                "scalar" => Reading::Scalar,
                "tuple" => Reading::Tuple,
                "frozenset" => Reading::FrozenSet,
                "wrapper" => Reading::Wrapper,
                "integer" => Reading::Integer,
                "fields" => Reading::Fields {
                    kind: name_of(&kind)?,
                    fields: fields.iter().map(intern).collect(),
                },
                "dense" => Reading::Dense,
                _ => Reading::Described,
            })
        })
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
            read::read_ahead(tuple.as_ptr());
            tuple.as_slice().iter().for_each(|member| members.push(member.clone()));
        } else {
            members = held.try_iter()?.collect::<PyResult<_>>()?;
        }
        Ok(members)
    }

    #[inline]
    fn type_of(&self, value: &Any<'py>) -> Result<Any<'py>> {
        Ok(load(value, intern!(value.py(), "_type"))?)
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
        let name = self.optional("symbol_name", operation)?;
        Ok(name.map(|name| name.extract()).transpose()?)
    }

    fn is_commutative(&mut self, operation: &Any<'py>) -> Result<bool> {
        Ok(self.traits(operation)?.is_commutative)
    }

    #[inline(always)]
    fn head(&mut self, operation: &Any<'py>, _: Option<usize>) -> Result<Head<Any<'py>>> {
        let py = operation.py();
        let (opcode, attributes) = match &self.traits(operation)?.opcode {
            Some(opcode) => {
                (Owned::retain(py, opcode), load(operation, intern!(py, "attributes"))?)
            }
            None => {
                let (opcode, attributes): (Any<'py>, Any<'py>) = self
                    .helper
                    .call_method1(intern!(py, "unregistered"), (operation,))?
                    .extract()?;
                (name_of(&opcode)?, attributes)
            }
        };
        let tables =
            [entries(&load(operation, intern!(py, "properties"))?)?, entries(&attributes)?];
        Ok(Head { opcode, tables, printed_properties: None })
    }

    #[inline]
    fn attribute_address(&self, attribute: &Any<'py>) -> Result<Option<usize>> {
        // SAFETY: the object is alive.
        let references = unsafe { ffi::Py_REFCNT(attribute.as_ptr()) };
        // One is its parent's, and one is ours. With no other, it is not shared.
        Ok((references > 2).then(|| attribute.as_ptr().addr()))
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
        match self.reading(attribute)? {
            Reading::Scalar => scalar(attribute),
            Reading::Tuple => {
                read::read_ahead(attribute.as_ptr());
                parts.extend(attribute.cast::<PyTuple>().map_err(PyErr::from)?);
                Ok(Shape::Array)
            }
            Reading::FrozenSet => {
                parts.extend(attribute.cast::<PyFrozenSet>().map_err(PyErr::from)?);
                Ok(Shape::Set)
            }
            reading @ (Reading::Wrapper | Reading::Integer) => {
                let data = load(attribute, intern!(py, "data"))?;
                if let (Reading::Integer, Ok(flag)) = (reading, data.cast_exact::<PyBool>()) {
                    let number = state::with_arena(py, |arena| arena.int(flag.is_true().into()))?;
                    return Ok(Shape::Leaf(Owned::new(number)));
                }
                if let Reading::Scalar = self.reading(&data)? {
                    return scalar(&data);
                }
                parts.push(data);
                Ok(Shape::Wrapper)
            }
            Reading::Fields { kind, fields } => {
                for field in fields {
                    parts.push(load(attribute, field.bind(py))?);
                }
                Ok(Shape::Parametrized(Owned::retain(py, kind)))
            }
            Reading::Dense => {
                parts.push(load(attribute, intern!(py, "type"))?);
                let bytes = load(&load(attribute, intern!(py, "data"))?, intern!(py, "data"))?;
                Ok(Shape::Buffer(bytes.cast_into().map_err(PyErr::from)?.unbind()))
            }
            Reading::Described => described_shape(
                &self.helper.call_method1(intern!(py, "shape"), (attribute,))?,
                parts,
            ),
        }
    }
}
