//! The two slots by which Python calls a node class.

use std::ptr::null_mut;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};
use pyo3::{Borrowed, ffi};

use super::construct;
use crate::handle::guard;

pub unsafe extern "C" fn new(
    class: *mut ffi::PyTypeObject,
    args: *mut ffi::PyObject,
    kwargs: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    guard(null_mut(), |py| {
        // SAFETY: `tp_new` is given a type, a tuple, and a dict or null.
        let (class, args, kwargs) = unsafe {
            let kwargs =
                Borrowed::from_ptr_or_opt(py, kwargs).map(|dict| dict.cast_unchecked::<PyDict>());
            (
                Borrowed::from_ptr(py, class.cast()),
                Borrowed::from_ptr(py, args).cast_unchecked::<PyTuple>(),
                kwargs,
            )
        };
        let (names, values): (Vec<_>, Vec<_>) = kwargs.iter().flat_map(|dict| dict.iter()).unzip();
        construct(class, args.as_slice(), &names, &values).map(Bound::into_ptr)
    })
}

/// Lets calls of a class skip the argument tuple, `__new__` and `__init__`.
pub fn enable_fast_calls(class: &Bound<'_, PyType>) {
    // SAFETY: the slot is not inherited, and `vectorcall` checks that it still applies.
    unsafe { (*class.as_type_ptr()).tp_vectorcall = Some(vectorcall) }
}

unsafe extern "C" fn vectorcall(
    class: *mut ffi::PyObject,
    args: *const *mut ffi::PyObject,
    count: usize,
    names: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: by the vectorcall protocol `names` is a tuple or null, and `args` holds the
    // positional arguments and then a value for each name. `Bound` is a transparent pointer.
    unsafe {
        let type_object = &mut *class.cast::<ffi::PyTypeObject>();
        let address = |slot: Option<ffi::initproc>| slot.map(|function| function as usize);
        if type_object.tp_new.map(|function| function as usize)
            != Some(new as ffi::newfunc as usize)
            || address(type_object.tp_init) != address(ffi::PyBaseObject_Type.tp_init)
        {
            type_object.tp_vectorcall = None;
            return ffi::PyObject_Vectorcall(class, args, count, names);
        }
        guard(null_mut(), |py| {
            let names =
                Borrowed::from_ptr_or_opt(py, names).map(|names| names.cast_unchecked::<PyTuple>());
            let names = names.as_ref().map_or(&[][..], |names| names.as_slice());
            let positional = ffi::PyVectorcall_NARGS(count) as usize;
            let all: &[Bound<'_, PyAny>] = match positional + names.len() {
                0 => &[],
                len => std::slice::from_raw_parts(args.cast(), len),
            };
            let (args, values) = all.split_at(positional);
            construct(Borrowed::from_ptr(py, class), args, names, values).map(Bound::into_ptr)
        })
    }
}
