//! A strong reference that costs only the count to clone and drop.

use std::ptr::NonNull;

use pyo3::prelude::*;
use pyo3::{Borrowed, ffi};

/// Unlike `Py`, it does not ask whether the thread holds the GIL. It cannot be sent to code that
/// runs without it, and the state that stores one is only reached with it.
pub struct Object(NonNull<ffi::PyObject>);

impl Object {
    /// # Safety
    /// `pointer` must be a live object.
    #[inline(always)]
    pub unsafe fn from_borrowed(pointer: *mut ffi::PyObject) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            ffi::Py_INCREF(pointer);
            Self(NonNull::new_unchecked(pointer))
        }
    }

    #[inline(always)]
    pub fn as_ptr(&self) -> *mut ffi::PyObject {
        self.0.as_ptr()
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        self.0.addr().get()
    }

    #[inline(always)]
    pub fn bind<'a, 'py>(&'a self, py: Python<'py>) -> Borrowed<'a, 'py, PyAny> {
        // SAFETY: `self` keeps the object alive for `'a`.
        unsafe { Borrowed::from_ptr(py, self.as_ptr()) }
    }

    #[inline(always)]
    pub fn reference_count(&self) -> isize {
        // SAFETY: the object is alive.
        unsafe { ffi::Py_REFCNT(self.as_ptr()) }
    }
}

impl<T> From<&Bound<'_, T>> for Object {
    #[inline(always)]
    fn from(object: &Bound<'_, T>) -> Self {
        // SAFETY: a `Bound` is alive.
        unsafe { Self::from_borrowed(object.as_ptr()) }
    }
}

impl Clone for Object {
    #[inline(always)]
    fn clone(&self) -> Self {
        // SAFETY: the object is alive.
        unsafe { Self::from_borrowed(self.as_ptr()) }
    }
}

impl Drop for Object {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this is our own reference, and the GIL is held.
        unsafe { ffi::Py_DECREF(self.as_ptr()) }
    }
}
