//! The schemas that the Python side describes.

use hashbrown::HashMap;
use host::{Global, Object, from_core};
use pyo3::prelude::*;
use pyo3::types::PyType;
use structhash::{Commutes, Field, Kind, Role, Schema, SchemaId};

/// The class behind each declared schema. A class that was once used is kept for good.
pub static CLASSES: Global<HashMap<SchemaId, Object>> = Global::new();

/// The Python side's `SchemaSpec`.
#[derive(FromPyObject)]
struct SchemaSpec {
    name: String,
    kind: String,
    scope: bool,
    fields: Vec<FieldSpec>,
}

#[derive(FromPyObject)]
struct FieldSpec {
    name: String,
    ignore: bool,
    binds: Option<Vec<String>>,
    defines: Option<String>,
    commutative: bool,
    commutative_if: Option<String>,
}

pub fn define_schema(class: &Bound<'_, PyType>, spec: &Bound<'_, PyAny>) -> PyResult<SchemaId> {
    let SchemaSpec { name, kind, scope, fields } = spec.extract()?;
    let kind = match kind.as_str() {
        "var" => Kind::Var,
        "dag" => Kind::Dag,
        "singleton" => Kind::Singleton,
        _ => Kind::Tree,
    };
    let fields = fields.into_iter().map(|spec| {
        let FieldSpec { name, ignore, binds, defines, commutative, commutative_if } = spec;
        let role = match (binds, defines.as_deref()) {
            (Some(targets), _) => Role::Binds(targets),
            (None, Some("outer")) => Role::DefinesOuter,
            (None, Some("pattern")) => Role::Pattern,
            (None, Some(_)) => Role::Defines,
            (None, None) => Role::Plain,
        };
        let always = if commutative { Commutes::Always } else { Commutes::Never };
        Field { name, role, ignored: ignore, commutes: commutative_if.map_or(always, Commutes::If) }
    });
    let lineage = class.mro().iter().map(|base| base.as_ptr().addr() as u64).collect();
    let schema = Schema { kind, scope, lineage, ..Schema::record(name, fields) };
    let id = host::with_arena(class.py(), |arena| arena.define(schema)).map_err(from_core)?;
    CLASSES.with(class.py(), |classes| _ = classes.entry(id).or_insert_with(|| class.into()));
    Ok(id)
}

#[inline]
pub fn class_of(py: Python<'_>, schema: SchemaId) -> Option<Object> {
    CLASSES.with(py, |classes| classes.get(&schema).cloned())
}
