//! Tensors over memory that a Python object owns.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use structhash::{ElementType, Tensor, Term, Value};

use crate::state;

/// The tensor that a term is, or else a `TypeError`.
pub fn tensor_of(py: Python<'_>, term: &Term) -> PyResult<Arc<Tensor>> {
    state::with_arena(py, |arena| match arena.view(term).value() {
        Value::Tensor(tensor) => Ok(tensor.clone()),
        _ => Err(PyTypeError::new_err("not a Tensor")),
    })
}

/// A tensor over memory that `owner` keeps alive. Strides count bytes.
///
/// # Safety
/// Every element that the shape and strides reach from `first` must be within one allocation.
pub unsafe fn borrow_tensor(
    owner: &Bound<'_, PyAny>,
    first: *const u8,
    element: Arc<ElementType>,
    shape: &[usize],
    strides: &[isize],
) -> structhash::Result<Tensor> {
    let extent = Tensor::extent(shape, strides, element.size())?;
    let memory = Borrowed {
        owner: ManuallyDrop::new(owner.clone().unbind()),
        start: first.wrapping_offset(extent.start),
        len: extent.end.abs_diff(extent.start),
    };
    Tensor::strided(element, shape, strides, Arc::new(memory), extent.start.unsigned_abs())
}

struct Borrowed {
    owner: ManuallyDrop<Py<PyAny>>,
    start: *const u8,
    len: usize,
}

// SAFETY: the memory is only read, and `Py` may be sent.
unsafe impl Send for Borrowed {}
// SAFETY: as above.
unsafe impl Sync for Borrowed {}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: the promise made to `borrow_tensor`. Not writing during a call is the user's promise.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        // SAFETY: work without the GIL only borrows tensors, so the last reference to one is
        // dropped with it. The owner is not used again.
        unsafe { state::drop_later(Python::assume_attached(), ManuallyDrop::take(&mut self.owner)) }
    }
}
