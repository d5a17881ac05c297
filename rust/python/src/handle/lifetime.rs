//! When a node's handle is made, kept and freed.
//!
//! A node that only its parents hold has no handle, and costs only its cell. Once it has been read,
//! though, a program may know it by its `id`, a weak reference or a cached property. So its cell
//! then *pins* the handle, with a reference that lasts until the handle is the cell's only holder.
//!
//! A handle with no `__dict__` is hidden from Python's collector, which saves a third of its size.
//! The cycles that run through it are found in [`crate::collector`].

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use host::internal::{Attached, INDEX, POOLED, State, WAS_READ, with_state};
use host::{Owned, from_core};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{Borrowed, ffi};

use super::{Handle, is_handle_type};
use crate::allocator;

impl Handle {
    /// Makes the handle of a node that has just been built, as an instance of `class`.
    #[inline]
    pub fn wrap<'py>(class: Borrowed<'_, 'py, PyAny>, term: Owned) -> PyResult<Bound<'py, PyAny>> {
        let (py, class) = (class.py(), class.cast::<PyType>()?);
        let pointer = class.as_type_ptr();
        allocator::require_room().map_err(from_core)?;
        // SAFETY: an adopted class derives from ours and adds no more than a `__dict__`, so its
        // instances are `Handle`s. Their fields are written before any other code can see them.
        unsafe {
            if !is_adopted(pointer) {
                adopt(&class)?;
            }
            let handle = if ffi::PyType_IS_GC(pointer) != 0 {
                let handle = Bound::from_owned_ptr_or_err(py, ffi::PyType_GenericAlloc(pointer, 0));
                let handle = handle?.into_ptr();
                with_state(py, |state| state.attach(&term, Attached::Handle(handle)));
                handle
            } else {
                let allocate = |state: &mut State| {
                    let index = state.attachments.pool.allocate()?;
                    state.arena.attach(&term, POOLED | index);
                    Ok(state.attachments.pool.get(index))
                };
                let slot = with_state(py, allocate).map_err(from_core)?;
                slot.write_bytes(0, 1);
                ffi::PyObject_Init(slot.cast(), pointer)
            };
            (&raw mut (*handle.cast::<Self>()).term).write(term);
            Ok(Bound::from_owned_ptr(py, handle))
        }
    }

    /// The handle of a node that is being read, which is made if it has none.
    #[inline]
    pub fn read<'py>(class: Borrowed<'_, 'py, PyAny>, term: Owned) -> PyResult<Bound<'py, PyAny>> {
        let py = class.py();
        // Finding the class may have run code that read this node too.
        if let Some(handle) = with_state(py, |state| state.read_handle(&term)) {
            return Ok(handle.bind(py).to_owned());
        }
        let made = Self::wrap(class, term)?;
        // SAFETY: `wrap` makes only handles.
        let handle = unsafe { Self::of_unchecked(made.as_borrowed()) };
        // SAFETY: `wrap` has just attached it.
        with_state(py, |state| unsafe { state.pin(&handle.term, made.as_ptr()) });
        Ok(made)
    }
}

/// # Safety
/// The class must be alive.
#[inline(always)]
unsafe fn is_adopted(class: *mut ffi::PyTypeObject) -> bool {
    // SAFETY: the caller's promise.
    let own = unsafe { (*class).tp_dealloc };
    own.is_some_and(|own| std::ptr::fn_addr_eq(own, dealloc as ffi::destructor))
}

/// Takes over the freeing of a class's instances, before it has any. Python's own code for that
/// would clear a handle's `__dict__` before we could decide to keep it.
#[cold]
fn adopt(class: &Bound<'_, PyType>) -> PyResult<()> {
    let pointer = class.as_type_ptr();
    if !is_handle_type(class.py(), pointer) {
        return Err(PyTypeError::new_err("not a node class"));
    }
    // SAFETY: the class is alive and has no instance, so none has the layout that is given up.
    unsafe {
        if (*pointer).tp_basicsize as usize != size_of::<Handle>() {
            return Err(PyTypeError::new_err(format!(
                "{} adds __slots__ to a node class; declare them as fields with @sh.node",
                class.qualname()?
            )));
        }
        (*pointer).tp_dealloc = Some(dealloc);
        if (*pointer).tp_dictoffset == 0 {
            *(&raw mut (*pointer).tp_flags).cast::<std::ffi::c_ulong>() &= !ffi::Py_TPFLAGS_HAVE_GC;
            // It is never called. Python compares it before it lets `__class__` be assigned.
            (*pointer).tp_free = Some(ffi::PyObject_Free);
        }
    }
    Ok(())
}

/// Whether a handle has something that a new one would lack.
///
/// # Safety
/// It must be a whole handle.
#[inline]
unsafe fn has_state(object: *mut ffi::PyObject) -> bool {
    unsafe extern "C" fn is_filled_dict(held: *mut ffi::PyObject, _: *mut c_void) -> c_int {
        // SAFETY: a traversal visits live objects.
        unsafe { (ffi::PyDict_Check(held) != 0 && ffi::PyDict_Size(held) > 0).into() }
    }
    // SAFETY: the caller's promise. Traversing finds the `__dict__` without making one.
    unsafe {
        let class = &*ffi::Py_TYPE(object);
        !(*object.cast::<Handle>()).weak_references.get().is_null()
            || class.tp_finalize.is_some()
            || class.tp_dictoffset != 0
                && class.tp_traverse.is_some_and(|all| all(object, is_filled_dict, null_mut()) != 0)
    }
}

pub(super) unsafe extern "C" fn dealloc(object: *mut ffi::PyObject) {
    // SAFETY: the object was made by `wrap`, has no references left, and the GIL is held. Nothing has
    // been cleared when it is revived. Its term is moved out before its memory is freed.
    unsafe {
        let (py, handle) = (Python::assume_attached(), object.cast::<Handle>());
        let is_collected = ffi::PyType_IS_GC(ffi::Py_TYPE(object)) != 0;
        if is_collected && ffi::PyObject_GC_IsTracked(object) == 0 {
            ffi::PyObject_GC_Track(object.cast());
        }
        let term = &(*handle).term;
        // A newer handle may have been made while this one was waiting to be freed.
        let own_attachment = |state: &State| {
            let attachment = state.arena.view(term).attachment();
            (state.attachments.handle(attachment) == Some(object)).then_some(attachment)
        };
        let is_kept = with_state(py, |state| {
            let is_kept = state.arena.view(term).has_other_references()
                && own_attachment(state)
                    .is_some_and(|own| own & WAS_READ != 0 || has_state(object));
            if is_kept {
                state.pin(term, object);
            }
            is_kept
        });
        let has_finalizer = (*ffi::Py_TYPE(object)).tp_finalize.is_some();
        if is_kept || has_finalizer && ffi::PyObject_CallFinalizerFromDealloc(object) < 0 {
            return;
        }

        if is_collected {
            ffi::PyObject_GC_UnTrack(object.cast());
        }
        let attachment = with_state(py, |state| {
            own_attachment(state).inspect(|_| state.detach(term)).unwrap_or(0)
        });
        if !(*handle).weak_references.get().is_null() {
            ffi::PyObject_ClearWeakRefs(object);
        }
        let (term, class) = ((&raw const (*handle).term).read(), ffi::Py_TYPE(object));
        if is_collected {
            (*class).tp_clear.inspect(|clear| _ = clear(object));
            ffi::PyObject_GC_Del(object.cast());
        } else {
            assert!(attachment & POOLED != 0, "a pooled handle is never replaced");
            with_state(py, |state| state.attachments.pool.free(attachment & INDEX));
        }
        drop(term);
        ffi::Py_DECREF(class.cast());
    }
}
