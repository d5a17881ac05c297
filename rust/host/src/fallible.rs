//! Lists and Python objects whose size is up to the user, and so raise `MemoryError` if too large.

use pyo3::ffi;
use pyo3::prelude::*;

use crate::errors::from_core;

/// An empty list with room for `len` items.
pub fn with_room<T>(len: usize) -> PyResult<Vec<T>> {
    let mut list = Vec::new();
    make_room(&mut list, len).map(|()| list)
}

#[inline]
pub fn make_room<T>(list: &mut Vec<T>, more: usize) -> PyResult<()> {
    list.try_reserve(more).map_err(|error| from_core(error.into()))
}

#[inline]
pub fn push<T>(list: &mut Vec<T>, item: T) -> PyResult<()> {
    make_room(list, 1).map(|()| list.push(item))
}

/// PyO3's own constructors panic when memory is short.
pub fn bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    let (start, len) = (bytes.as_ptr().cast(), bytes.len() as isize);
    // SAFETY: it copies just the slice, and returns a new reference or null.
    unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyBytes_FromStringAndSize(start, len)) }
}

/// As for [`bytes`].
pub fn tuple<'py>(py: Python<'py>, items: Vec<Bound<'py, PyAny>>) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: each place in the new tuple is given a reference before any code can run.
    unsafe {
        let tuple = Bound::from_owned_ptr_or_err(py, ffi::PyTuple_New(items.len() as isize))?;
        for (index, item) in (0..).zip(items) {
            ffi::PyTuple_SET_ITEM(tuple.as_ptr(), index, item.into_ptr());
        }
        Ok(tuple)
    }
}
