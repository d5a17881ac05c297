//! An instance's own attributes, read where CPython keeps them.
//!
//! Asking for `__dict__` makes CPython build one, which is slow and doubles the instance for good.
//! So on the versions whose layout is known, attributes stored inline are read in place.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{Borrowed, ffi};
use smallvec::SmallVec;

type Pointers = SmallVec<[*mut ffi::PyObject; 16]>;

/// Borrowed from the instance, so only valid until any Python code runs.
#[derive(Default)]
pub struct Attributes {
    pub names: Pointers,
    pub values: Pointers,
}

#[inline(always)]
pub fn gather(object: Borrowed<'_, '_, PyAny>, attributes: &mut Attributes) -> PyResult<()> {
    attributes.names.clear();
    attributes.values.clear();
    let mut push = |name, value| {
        attributes.names.push(name);
        attributes.values.push(value);
    };
    #[cfg(not(any(Py_3_15, Py_GIL_DISABLED, PyPy, GraalPy)))]
    if inline::each(object, &mut push) {
        return Ok(());
    }
    // SAFETY: the result is a dict or an error. The instance keeps the dict, and so its entries.
    unsafe {
        let dict = ffi::PyObject_GenericGetDict(object.as_ptr(), std::ptr::null_mut());
        let dict = Bound::from_owned_ptr_or_err(object.py(), dict)?;
        let (mut position, mut name, mut value) = (0, std::ptr::null_mut(), std::ptr::null_mut());
        while ffi::PyDict_Next(dict.as_ptr(), &mut position, &mut name, &mut value) != 0 {
            push(name, value);
        }
    }
    Ok(())
}

/// Where instances of `class` keep the member that a `__slots__` descriptor reads.
pub fn slot_offset(class: &Bound<'_, PyType>, descriptor: &Bound<'_, PyAny>) -> PyResult<isize> {
    // SAFETY: the descriptor's type is checked before it is read as a member descriptor.
    unsafe {
        if descriptor.get_type_ptr() == &raw mut ffi::PyMemberDescr_Type {
            let descriptor = &*descriptor.as_ptr().cast::<ffi::PyMemberDescrObject>();
            let member = &*descriptor.d_member.cast::<ffi::PyMemberDef>();
            let applies =
                ffi::PyType_IsSubtype(class.as_type_ptr(), descriptor.d_common.d_type) != 0;
            if applies && member.type_code == ffi::Py_T_OBJECT_EX {
                return Ok(member.offset);
            }
        }
    }
    Err(PyTypeError::new_err(format!("{descriptor} is not a slot of {class}")))
}

/// CPython 3.11 to 3.14, after `pycore_dict.h` and `pycore_object.h`.
#[cfg(not(any(Py_3_15, Py_GIL_DISABLED, PyPy, GraalPy)))]
mod inline {
    use pyo3::prelude::*;
    use pyo3::{Borrowed, ffi};

    type Pointer = *mut ffi::PyObject;

    /// The names that a class's instances share. The hash indices follow, and then the entries.
    #[repr(C)]
    struct SharedKeys {
        references: isize,
        log2_size: u8,
        log2_index_bytes: u8,
        kind: u8,
        version: u32,
        usable: isize,
        entries: isize,
    }

    const MANAGED_DICT: std::ffi::c_ulong = 1 << 4;

    /// The instance's values, one for each shared key, or null if they are not inline.
    ///
    /// # Safety
    /// The object's type must have a managed dict.
    #[inline(always)]
    unsafe fn values(object: Pointer) -> *const Pointer {
        // SAFETY: the caller's promise; such objects have these words before or after the header.
        unsafe {
            #[cfg(not(Py_3_12))]
            return *object.cast::<*const Pointer>().sub(4);
            #[cfg(all(Py_3_12, not(Py_3_13)))]
            {
                let tagged = *object.cast::<*const Pointer>().sub(3);
                if tagged.addr() & 1 == 1 { tagged.byte_add(1) } else { std::ptr::null() }
            }
            #[cfg(Py_3_13)]
            {
                const INLINE_VALUES: std::ffi::c_ulong = 1 << 2;
                let class = ffi::Py_TYPE(object);
                if ffi::PyType_HasFeature(class, INLINE_VALUES) == 0 {
                    return std::ptr::null();
                }
                // Four bytes come first: the capacity, the size, and whether embedded and valid.
                let header = object.byte_offset((*class).tp_basicsize).cast::<u8>();
                if *header.add(3) == 0 { std::ptr::null() } else { header.cast::<Pointer>().add(1) }
            }
        }
    }

    /// Calls `visit` with each name and value, or returns `false` if they are not inline.
    #[inline(always)]
    pub fn each(object: Borrowed<'_, '_, PyAny>, mut visit: impl FnMut(Pointer, Pointer)) -> bool {
        let class = object.get_type_ptr();
        // SAFETY: only heap types have a managed dict, and an instance with inline values has room
        // for every shared key of its type, which is how CPython itself walks them.
        unsafe {
            if ffi::PyType_HasFeature(class, MANAGED_DICT) == 0 {
                return false;
            }
            let values = values(object.as_ptr());
            if values.is_null() {
                return false;
            }
            let keys = (*class.cast::<ffi::PyHeapTypeObject>()).ht_cached_keys.cast::<SharedKeys>();
            let entries =
                keys.add(1).byte_add(1 << (*keys).log2_index_bytes).cast::<[Pointer; 2]>();
            for index in 0..(*keys).entries as usize {
                let value = *values.add(index);
                if !value.is_null() {
                    visit((*entries.add(index))[0], value);
                }
            }
        }
        true
    }
}
