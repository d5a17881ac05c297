//! The Python object for a node or tensor in the arena: one reference, and nothing else.
//!
//! A node has at most one live handle, so `is` works on variables. The type is written against the
//! C API because a handle must be made for any subclass without calling that class.

mod lifetime;

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use host::internal::{HandleSlot, hooks, instance};
use host::{GilCell, Owned};
use pyo3::exceptions::PySystemError;
use pyo3::prelude::*;
use pyo3::types::PyBool;
use pyo3::{Borrowed, ffi};
use structhash::{Options, Term};

#[repr(C)]
pub struct Handle {
    base: ffi::PyObject,
    pub term: Owned,
    weak_references: Cell<*mut ffi::PyObject>,
}

const _: () = assert!(
    size_of::<Handle>() == size_of::<HandleSlot>()
        && align_of::<Handle>() == align_of::<HandleSlot>()
);

static TYPE: GilCell<Cell<*mut ffi::PyTypeObject>> = GilCell::new(Cell::new(null_mut()));

/// `new` is the constructor of every subclass.
pub fn create_type(py: Python<'_>, new: ffi::newfunc) -> PyResult<Bound<'_, PyAny>> {
    let slot = |slot, pfunc: *mut c_void| ffi::PyType_Slot { slot, pfunc };
    let weak_references = ffi::PyMemberDef {
        name: c"__weaklistoffset__".as_ptr(),
        type_code: ffi::Py_T_PYSSIZET,
        offset: std::mem::offset_of!(Handle, weak_references) as isize,
        flags: ffi::Py_READONLY,
        ..Default::default()
    };
    let mut members = [weak_references, Default::default()];
    let mut slots = [
        slot(ffi::Py_tp_new, new as _),
        slot(ffi::Py_tp_dealloc, lifetime::dealloc as ffi::destructor as _),
        slot(ffi::Py_tp_members, members.as_mut_ptr().cast()),
        slot(ffi::Py_tp_hash, hash as ffi::hashfunc as _),
        slot(ffi::Py_tp_richcompare, rich_compare as ffi::richcmpfunc as _),
        slot(0, null_mut()),
    ];
    let mut spec = ffi::PyType_Spec {
        name: c"structhash._core.Handle".as_ptr(),
        basicsize: size_of::<Handle>() as c_int,
        itemsize: 0,
        flags: (ffi::Py_TPFLAGS_DEFAULT | ffi::Py_TPFLAGS_BASETYPE | ffi::Py_TPFLAGS_IMMUTABLETYPE)
            as _,
        slots: slots.as_mut_ptr(),
    };
    if TYPE.get(py).get().is_null() {
        // SAFETY: the spec is whole, and its name is static. The reference is kept for good.
        let class = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyType_FromSpec(&mut spec))? };
        TYPE.get(py).set(class.into_ptr().cast());
    }
    // SAFETY: the type is alive.
    Ok(unsafe { Bound::from_borrowed_ptr(py, TYPE.get(py).get().cast()) })
}

pub fn is_handle_type(py: Python<'_>, class: *mut ffi::PyTypeObject) -> bool {
    // SAFETY: both are live types.
    unsafe { ffi::PyType_IsSubtype(class, TYPE.get(py).get()) != 0 }
}

impl Handle {
    #[inline]
    pub fn of<'a>(object: Borrowed<'a, '_, PyAny>) -> Option<&'a Self> {
        // SAFETY: checked just before.
        is_handle_type(object.py(), object.get_type_ptr())
            .then(|| unsafe { Self::of_unchecked(object) })
    }

    /// # Safety
    /// The object's type must be a handle type.
    #[inline(always)]
    pub unsafe fn of_unchecked<'a>(object: Borrowed<'a, '_, PyAny>) -> &'a Self {
        // SAFETY: every instance of such a type was made by `wrap`: `object.__new__` refuses to
        // skip a native `tp_new`.
        unsafe { &*object.as_ptr().cast() }
    }
}

/// A mixin or a cached property gives a node's handle a `__dict__`.
#[inline(always)]
pub fn has_dict(node: Borrowed<'_, '_, PyAny>) -> bool {
    // SAFETY: an object keeps its type alive.
    unsafe { (*node.get_type_ptr()).tp_dictoffset != 0 }
}

/// Refuses a node that has had state forced into its `__dict__`, where nothing would compare it.
#[inline(always)]
pub fn require_only_fields(node: Borrowed<'_, '_, PyAny>) -> PyResult<()> {
    if has_dict(node) && instance::has_attributes(node)? {
        hooks::call(node.py(), "require_only_fields", (node,))?;
    }
    Ok(())
}

/// Runs the body of a slot, turning an error or a panic into a Python exception.
#[inline(always)]
pub fn guard<T>(failed: T, body: impl FnOnce(Python<'_>) -> PyResult<T>) -> T {
    // SAFETY: the interpreter calls slots with the GIL held. Unlike `attach`, this also works while
    // it shuts down.
    unsafe {
        Python::attach_unchecked(|py| {
            let result = catch_unwind(AssertUnwindSafe(|| body(py)));
            let result = result
                .unwrap_or_else(|_| Err(PySystemError::new_err("internal error in structhash")));
            result.unwrap_or_else(|error| {
                error.restore(py);
                failed
            })
        })
    }
}

/// A hash in the range that `tp_hash` may return.
pub fn python_hash(py: Python<'_>, term: &Term, options: Options) -> PyResult<isize> {
    let hash = host::ask(py, |arena| arena.hash(term, options))? as isize;
    Ok(if hash == -1 { -2 } else { hash })
}

unsafe extern "C" fn hash(object: *mut ffi::PyObject) -> ffi::Py_hash_t {
    guard(-1, |py| {
        // SAFETY: this slot belongs to handle types.
        let (object, handle) = unsafe {
            let object = Borrowed::from_ptr(py, object);
            (object, Handle::of_unchecked(object))
        };
        require_only_fields(object)?;
        python_hash(py, &handle.term, Options::EXACT)
    })
}

unsafe extern "C" fn rich_compare(
    left: *mut ffi::PyObject,
    right: *mut ffi::PyObject,
    operator: c_int,
) -> *mut ffi::PyObject {
    guard(null_mut(), |py| {
        // SAFETY: both are live objects.
        let objects = [left, right].map(|object| unsafe { Borrowed::from_ptr(py, object) });
        let operands = objects.map(Handle::of);
        let ([Some(left), Some(right)], ffi::Py_EQ | ffi::Py_NE) = (operands, operator) else {
            return Ok(py.NotImplemented().into_ptr());
        };
        objects.into_iter().try_for_each(require_only_fields)?;
        let is_equal = host::ask(py, |arena| arena.equal(&left.term, &right.term, Options::EXACT))?;
        Ok(PyBool::new(py, is_equal == (operator == ffi::Py_EQ)).to_owned().into_ptr())
    })
}
