//! Shows Python the nodes that an adapter reads an object onto.

use host::{Purpose, Settings};
use pyo3::prelude::*;

use crate::export::{self, Exporter};
use crate::read::Reader;

/// Return the fields of the node that `x` is read as. That node itself stands for `x`.
#[pyfunction]
pub fn translated_fields<'py>(x: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let term = Reader::new(x.py(), Purpose::Key, Settings::default()).read(x)?;
    let mut exporter = Exporter::new(x.py());
    export::children(x.py(), &term)?.into_iter().map(|field| exporter.export(field)).collect()
}
