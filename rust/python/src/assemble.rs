//! Builds a node that is to last from children that have been read.

use host::{Owned, from_core};
use pyo3::prelude::*;
use structhash::{Identity, SchemaId};

#[inline]
pub fn assemble(
    py: Python<'_>,
    schema: SchemaId,
    children: impl Iterator<Item = Owned>,
) -> PyResult<Owned> {
    assemble_as(py, schema, Identity::Fresh, children)
}

#[inline]
pub fn assemble_as(
    py: Python<'_>,
    schema: SchemaId,
    identity: Identity,
    children: impl Iterator<Item = Owned>,
) -> PyResult<Owned> {
    let built =
        host::with_arena(py, |arena| arena.build(schema, identity, children.map(Owned::into_term)));
    built.map(Owned::new).map_err(|error| {
        host::sweep(py);
        from_core(error)
    })
}
