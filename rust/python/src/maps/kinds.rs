//! What a table offers as a mapping, and as a set. Python adds the rest of each interface.

use host::fallible;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::{Any, Table};
use crate::read::is_settled;

/// The methods of `DedupMap` that work on one key.
#[pyclass(frozen, subclass, generic, extends = Table, module = "structhash._core")]
pub struct MapTable;

/// The methods of `DedupSet` that work on one member.
#[pyclass(frozen, subclass, generic, extends = Table, module = "structhash._core")]
pub struct SetTable;

fn missing(key: &Any<'_>) -> PyErr {
    PyKeyError::new_err((key.clone().unbind(),))
}

/// Tells a `None` that was passed from no argument.
fn given<'py>(argument: &Any<'py>) -> PyResult<Option<Any<'py>>> {
    Ok(Some(argument.clone()))
}

fn or_none<'py>(py: Python<'py>, value: Option<Any<'py>>) -> Any<'py> {
    value.unwrap_or_else(|| py.None().into_bound(py))
}

#[pymethods]
impl MapTable {
    /// The positional arguments are the subclass's business.
    #[new]
    #[pyo3(signature = (*_args, **options))]
    fn new(
        _args: &Bound<'_, PyTuple>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        Ok(PyClassInitializer::from(Table::new(_args.py(), options)?).add_subclass(Self))
    }

    fn __getitem__<'py>(this: &Bound<'py, Self>, key: &Any<'py>) -> PyResult<Any<'py>> {
        this.as_super().get().get(key)?.ok_or_else(|| missing(key))
    }

    fn __setitem__(this: &Bound<'_, Self>, key: &Any<'_>, value: &Any<'_>) -> PyResult<()> {
        this.as_super().get().set(key, value)
    }

    fn __delitem__(this: &Bound<'_, Self>, key: &Any<'_>) -> PyResult<()> {
        this.as_super().get().take(key)?.map(drop).ok_or_else(|| missing(key))
    }

    /// Return the value of the equal key, or `default` if there is none.
    #[pyo3(signature = (key, default=None))]
    fn get<'py>(
        this: &Bound<'py, Self>,
        key: &Any<'py>,
        default: Option<Any<'py>>,
    ) -> PyResult<Any<'py>> {
        Ok(or_none(key.py(), this.as_super().get().get(key)?.or(default)))
    }

    /// Return the value of the equal key, adding `default` if there is none, in one look-up.
    #[pyo3(signature = (key, default=None))]
    fn setdefault<'py>(
        this: &Bound<'py, Self>,
        key: &Any<'py>,
        default: Option<Any<'py>>,
    ) -> PyResult<Any<'py>> {
        this.as_super().get().get_or_insert(key, &or_none(key.py(), default))
    }

    /// Remove the equal key and return its value. If there is none, return `default` or raise.
    #[pyo3(signature = (key, default=None), text_signature = "($self, key, default=...)")]
    fn pop<'py>(
        this: &Bound<'py, Self>,
        key: &Any<'py>,
        #[pyo3(from_py_with = given)] default: Option<Any<'py>>,
    ) -> PyResult<Any<'py>> {
        this.as_super().get().take(key)?.or(default).ok_or_else(|| missing(key))
    }

    /// Remove and return the newest entry.
    fn popitem<'py>(this: &Bound<'py, Self>) -> PyResult<(Any<'py>, Any<'py>)> {
        this.as_super().get().take_last(this.py())
    }

    fn _set_all<'py>(this: &Bound<'py, Self>, entries: Vec<(Any<'py>, Any<'py>)>) -> PyResult<()> {
        this.as_super().get().set_all(this.py(), &entries)
    }
}

#[pymethods]
impl SetTable {
    /// The positional arguments are the subclass's business.
    #[new]
    #[pyo3(signature = (*_args, **options))]
    fn new(
        _args: &Bound<'_, PyTuple>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        Ok(PyClassInitializer::from(Table::new(_args.py(), options)?).add_subclass(Self))
    }

    /// Add `value`, unless there is an equal member.
    fn add(this: &Bound<'_, Self>, value: &Any<'_>) -> PyResult<()> {
        this.as_super().get().get_or_insert(value, &or_none(value.py(), None)).map(drop)
    }

    /// Return the equal member, adding `value` if there is none, in one look-up.
    fn setdefault<'py>(this: &Bound<'py, Self>, value: &Any<'py>) -> PyResult<Any<'py>> {
        this.as_super().get().intern(value)
    }

    /// Remove the equal member, if there is one.
    fn discard(this: &Bound<'_, Self>, value: &Any<'_>) -> PyResult<()> {
        this.as_super().get().take(value).map(drop)
    }

    /// Remove the equal member. Raise `KeyError` if there is none.
    fn remove(this: &Bound<'_, Self>, value: &Any<'_>) -> PyResult<()> {
        this.as_super().get().take(value)?.map(drop).ok_or_else(|| missing(value))
    }

    /// Remove and return the newest member.
    fn pop<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        Ok(this.as_super().get().take_last(this.py())?.0)
    }

    fn _add_all<'py>(this: &Bound<'py, Self>, values: &Any<'py>) -> PyResult<()> {
        let py = this.py();
        if is_settled(values) {
            let mut entries = fallible::with_room(values.len()?)?;
            entries.extend(values.try_iter()?.flatten().map(|value| (value, or_none(py, None))));
            return this.as_super().get().set_all(py, &entries);
        }
        values.try_iter()?.enumerate().try_for_each(|(index, value)| {
            Self::add(this, &value?)?;
            if index % 64 == 0 { py.check_signals() } else { Ok(()) }
        })
    }
}
