//! What the Python side has said of each of xDSL's classes.

use std::cell::RefCell;

use hashbrown::HashMap;
use host::{Object, Owned};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::Any;
use crate::frontend::Result;
use crate::helper::name_of;

/// How to read the instances of a class that may be found in an attribute.
pub struct Reading {
    pub form: Form,
    /// All that an instance is read from, unless it is built in or described.
    pub fields: Vec<Py<PyString>>,
}

pub enum Form {
    Scalar,
    Tuple,
    FrozenSet,
    /// It stands for its one field.
    Wrapper,
    /// Likewise, and a `bool` there is an integer.
    Integer,
    /// Its fields are the parameters of an attribute with this name.
    Record(Owned),
    /// Its fields are its type, and a wrapper of its bytes.
    Dense,
    /// The Python side gives its shape.
    Described,
    /// Likewise, and it is a member of an enum.
    Member,
}

/// What each class of operation is like.
pub struct Traits {
    /// `None` if unregistered: then each operation has its own.
    pub opcode: Option<Owned>,
    pub is_commutative: bool,
    pub may_be_symbol_table: bool,
}

/// By the address of the class, which the entry keeps in use.
type ByClass<T> = RefCell<HashMap<usize, (&'static T, Object)>>;

#[derive(Default)]
pub struct Classes {
    readings: ByClass<Reading>,
    traits: ByClass<Traits>,
}

#[inline(always)]
fn known<T>(classes: &ByClass<T>, instance: &Any<'_>) -> Option<&'static T> {
    Some(classes.borrow().get(&instance.get_type_ptr().addr())?.0)
}

#[cold]
fn learn<T>(
    classes: &ByClass<T>,
    instance: &Any<'_>,
    ask: impl FnOnce(&Any<'_>) -> Result<T>,
) -> Result<&'static T> {
    let class = instance.get_type();
    let facts = &*Box::leak(Box::new(ask(&class)?));
    classes.borrow_mut().insert(class.as_ptr().addr(), (facts, (&class).into()));
    Ok(facts)
}

impl Classes {
    #[inline]
    pub fn traits(&self, helper: &Any<'_>, operation: &Any<'_>) -> Result<&'static Traits> {
        let ask = |class: &Any<'_>| {
            let (opcode, is_commutative, may_be_symbol_table): (Option<Any<'_>>, _, _) =
                helper.call_method1("traits", (class,))?.extract()?;
            let opcode = opcode.as_ref().map(name_of).transpose()?;
            Ok(Traits { opcode, is_commutative, may_be_symbol_table })
        };
        known(&self.traits, operation).map_or_else(|| learn(&self.traits, operation, ask), Ok)
    }

    #[inline(always)]
    pub fn known_reading(&self, attribute: &Any<'_>) -> Option<&'static Reading> {
        known(&self.readings, attribute)
    }

    #[inline]
    pub fn reading(&self, helper: &Any<'_>, attribute: &Any<'_>) -> Result<&'static Reading> {
        let ask = |class: &Any<'_>| {
            let (how, kind, fields): (String, Any<'_>, Vec<String>) =
                helper.call_method1("reading", (class,))?.extract()?;
            let form = match how.as_str() {
                "scalar" => Form::Scalar,
                "tuple" => Form::Tuple,
                "frozenset" => Form::FrozenSet,
                "wrapper" => Form::Wrapper,
                "integer" => Form::Integer,
                "fields" => Form::Record(name_of(&kind)?),
                "dense" => Form::Dense,
                "member" => Form::Member,
                _ => Form::Described,
            };
            let intern = |field: &String| PyString::intern(class.py(), field).unbind();
            Ok(Reading { form, fields: fields.iter().map(intern).collect() })
        };
        self.known_reading(attribute).map_or_else(|| learn(&self.readings, attribute, ask), Ok)
    }
}
