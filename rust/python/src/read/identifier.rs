//! `identity=`: variables that are identified by a value.

use host::{Object, Owned, Purpose, Settings};
use pyo3::prelude::*;
use pyo3::types::PyType;
use structhash::{Identity, SchemaId, Term};

use super::Reader;
use crate::schemas::define_schema;

/// Finds which variable an instance is.
pub struct Identifier {
    /// Stands for the class that declared `identity=`, whose subclasses share its variables.
    namespace: SchemaId,
    /// Gives the value for an instance.
    getter: Object,
    /// The position of the node's field that holds the value, if one does.
    pub field: Option<usize>,
}

/// The Python side's `IdentifierSpec`.
#[derive(FromPyObject)]
pub struct IdentifierSpec<'py> {
    owner: Bound<'py, PyType>,
    namespace: Bound<'py, PyAny>,
    getter: Bound<'py, PyAny>,
    field: Option<usize>,
}

/// Keeps an identity in use.
pub struct Variable(Owned);

impl Variable {
    pub fn identity(&self, py: Python<'_>) -> Identity {
        host::with_arena(py, |arena| arena.view(&self.0).identity()).expect("it is a variable")
    }
}

impl Identifier {
    pub fn new(spec: IdentifierSpec<'_>) -> PyResult<Self> {
        let namespace = define_schema(&spec.owner, &spec.namespace)?;
        Ok(Self { namespace, getter: (&spec.getter).into(), field: spec.field })
    }

    pub fn variable_for(&self, py: Python<'_>, value: &Term) -> structhash::Result<Variable> {
        let found = host::with_arena(py, |arena| arena.variable_for(self.namespace, value));
        Ok(Variable(Owned::new(found?)))
    }

    /// What identifies an instance. No option of the call applies to it.
    pub fn value_of(&self, instance: &Bound<'_, PyAny>) -> PyResult<Owned> {
        let value = self.getter.bind(instance.py()).call1((instance,))?;
        Reader::new(instance.py(), Purpose::Map, Settings::default())
            .read_at(&value, &|| "<identity>".into())
    }
}
