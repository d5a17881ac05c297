//! The Python half of the bindings, in `structhash._hooks`: what runs once a type, or on an error.

use pyo3::call::PyCallArgs;
use pyo3::prelude::*;

pub fn get<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import(pyo3::intern!(py, "structhash._hooks"))?.getattr(name)
}

pub fn call<'py>(
    py: Python<'py>,
    name: &str,
    args: impl PyCallArgs<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    get(py, name)?.call1(args)
}
