//! `sh.Tensor`: making one, and reading its elements back.

use std::ffi::c_int;
use std::sync::Arc;

use host::{Owned, ReadError, fallible, from_core};
use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyList;
use structhash::Tensor;

use crate::handle::Handle;
use crate::read;

pub fn of_handle(tensor: &Bound<'_, PyAny>) -> PyResult<Arc<Tensor>> {
    let handle =
        Handle::of(tensor.as_borrowed()).ok_or_else(|| PyTypeError::new_err("not a Tensor"))?;
    host::tensor_of(tensor.py(), &handle.term)
}

/// Makes an instance of `owner` from an array or a DLPack producer.
#[pyfunction]
pub fn make_tensor<'py>(
    owner: &Bound<'py, PyAny>,
    array: &Bound<'py, PyAny>,
    copy: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let py = owner.py();
    let term =
        read::tensor(array, copy).map_err(|error: ReadError| error.at(py, "", &Default::default()));
    host::sweep(py);
    Handle::wrap(owner.as_borrowed(), Owned::new(term?.0))
}

/// Returns the name of the element type, and the shape.
#[pyfunction]
pub fn tensor_type(tensor: &Bound<'_, PyAny>) -> PyResult<(String, Vec<usize>)> {
    let tensor = of_handle(tensor)?;
    Ok((tensor.element_type().name().into(), tensor.shape().into()))
}

/// Returns the shape of what is stored, where a broadcast axis is 1, and those elements: a
/// read-only buffer, or a list of `bytes` for strings.
#[pyfunction]
pub fn tensor_elements<'py>(
    tensor: &Bound<'py, PyAny>,
) -> PyResult<(Vec<usize>, Bound<'py, PyAny>)> {
    let (py, mut stored) = (tensor.py(), of_handle(tensor)?.stored_part());
    let shape = stored.shape().to_vec();
    if stored.holds_strings() {
        let strings = PyList::empty(py);
        for index in 0..stored.element_count() {
            strings.append(stored.with_element(index, |string| fallible::bytes(py, string))?)?;
        }
        return Ok((shape, strings.into_any()));
    }
    if stored.as_bytes().is_none() {
        stored = read::snapshot(py, &stored)?.map_err(from_core)?;
    }
    Ok((shape, Bound::new(py, Elements(stored))?.into_any()))
}

/// A tensor whose bytes are contiguous and canonical.
#[pyclass(frozen, module = "structhash._core")]
struct Elements(Tensor);

#[pymethods]
impl Elements {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let bytes = this.get().0.as_bytes().expect("a snapshot is contiguous");
        // SAFETY: the view is read-only, and holds a reference to the owner of the bytes.
        let status = unsafe {
            ffi::PyBuffer_FillInfo(
                view,
                this.as_ptr(),
                bytes.as_ptr() as *mut _,
                bytes.len() as isize,
                1,
                flags,
            )
        };
        if status == 0 { Ok(()) } else { Err(PyErr::fetch(this.py())) }
    }
}
