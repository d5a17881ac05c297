//! The Python half of the extension, in `structhash._hooks`: what runs once a type, or on an error.

use std::cell::OnceCell;

use pyo3::call::PyCallArgs;
use pyo3::prelude::*;

use crate::gil::GilCell;
use crate::object::Object;

pub fn get<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    static HOOKS: GilCell<OnceCell<Object>> = GilCell::new(OnceCell::new());
    let hooks = match HOOKS.get(py).get() {
        Some(hooks) => hooks,
        None => {
            let imported = py.import("structhash._hooks")?;
            HOOKS.get(py).get_or_init(|| (&imported).into())
        }
    };
    hooks.bind(py).getattr(name)
}

pub fn call<'py>(
    py: Python<'py>,
    name: &str,
    args: impl PyCallArgs<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    get(py, name)?.call1(args)
}
