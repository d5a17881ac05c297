//! What an adapter may ask of the extension module, on which it cannot depend.

use std::sync::OnceLock;

use pyo3::prelude::*;
use structhash::SchemaId;

use crate::settings::Purpose;
use crate::state::Owned;

/// The extension module's implementations of the functions below.
pub struct Callbacks {
    pub read_value: fn(&Bound<'_, PyAny>, Purpose) -> PyResult<Owned>,
    pub to_python: fn(Python<'_>, Owned) -> PyResult<Bound<'_, PyAny>>,
    pub node_schema: fn(&Bound<'_, PyAny>) -> PyResult<SchemaId>,
}

static CALLBACKS: OnceLock<Callbacks> = OnceLock::new();

pub fn set_callbacks(callbacks: Callbacks) {
    CALLBACKS.get_or_init(|| callbacks);
}

fn callbacks() -> &'static Callbacks {
    CALLBACKS.get().expect("the module sets them when it is imported")
}

/// Reads a Python value that lies inside a root, such as an array, under the default options.
pub fn read_value(value: &Bound<'_, PyAny>, purpose: Purpose) -> PyResult<Owned> {
    (callbacks().read_value)(value, purpose)
}

/// The Python object for a term: its origin if it has one, and otherwise a node or a plain value.
pub fn to_python(py: Python<'_>, term: Owned) -> PyResult<Bound<'_, PyAny>> {
    (callbacks().to_python)(py, term)
}

/// The schema of an `@sh.node` class.
pub fn node_schema(class: &Bound<'_, PyAny>) -> PyResult<SchemaId> {
    (callbacks().node_schema)(class)
}
