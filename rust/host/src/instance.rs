//! An instance's own attributes, read where CPython keeps them.
//!
//! Asking for `__dict__` makes CPython build one, which is slow and doubles the instance for good.
//! So where the layout is known, attributes stored inline are read in place.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{Borrowed, ffi};
use smallvec::SmallVec;

pub type Pointer = *mut ffi::PyObject;

/// An instance's attribute names and values, borrowed, so only valid until any Python code runs.
pub type Entries<'a> = &'a [[Pointer; 2]];
pub type Gathered = SmallVec<[Pointer; 2], 8>;

/// Most of a read is spent waiting for memory. IR is built bottom-up and left to right, so what was
/// allocated just after an object is usually read soon after it.
#[inline(always)]
pub fn read_ahead<T>(pointer: *const T) {
    prefetch(pointer.addr().wrapping_add(384));
}

/// Asks for the memory of a small object, which may be at any address.
#[inline(always)]
pub fn prefetch(_address: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in [_address, _address.wrapping_add(64)] {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch may name any address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(line)) }
    }
}

/// The values of an instance that stores them inline and has the first so many of its class's
/// shared names, as nearly every one has. Then their number tells which they are.
#[inline(always)]
pub fn usual_values<'a>(object: Borrowed<'a, '_, PyAny>) -> Option<&'a [Pointer]> {
    let (_, values) = internals::inline(object)?;
    read_ahead(values.as_ptr());
    let count = values.iter().position(|value| value.is_null()).unwrap_or(values.len());
    values[count..].iter().all(|value| value.is_null()).then_some(&values[..count])
}

/// The value of an attribute with this interned name, if the instance stores it inline.
#[inline(always)]
pub fn inline_attribute(object: Borrowed<'_, '_, PyAny>, name: Pointer) -> Option<Pointer> {
    let (shared, values) = internals::inline(object)?;
    read_ahead(values.as_ptr());
    let (_, &value) = shared.iter().zip(values).find(|(entry, _)| entry[0] == name)?;
    (!value.is_null()).then_some(value)
}

/// The attributes of any instance that has a `__dict__`.
#[inline(always)]
pub fn entries<'a>(
    object: Borrowed<'a, '_, PyAny>,
    gathered: &'a mut Gathered,
) -> PyResult<Entries<'a>> {
    if let Some((shared, values)) = internals::inline(object) {
        let present = shared.iter().zip(values).filter(|(_, value)| !value.is_null());
        gathered.extend(present.map(|(&[name, _], &value)| [name, value]));
        return Ok(gathered);
    }
    let dict = instance_dict(&object)?;
    // SAFETY: it is a dict. The instance keeps it, and so its entries.
    unsafe {
        read_ahead(dict.as_ptr());
        if let Some(entries) = internals::dense_entries(dict.as_ptr()) {
            read_ahead(entries.as_ptr().wrapping_add(8));
            return Ok(entries);
        }
        let (mut position, mut name, mut value) = (0, std::ptr::null_mut(), std::ptr::null_mut());
        while ffi::PyDict_Next(dict.as_ptr(), &mut position, &mut name, &mut value) != 0 {
            gathered.push([name, value]);
        }
    }
    Ok(gathered)
}

/// Return an instance's own `__dict__`, which its class may hide or may never have shown.
#[pyfunction]
pub fn instance_dict<'py>(instance: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: it returns a new reference, or null with an exception set.
    unsafe {
        let dict = ffi::PyObject_GenericGetDict(instance.as_ptr(), std::ptr::null_mut());
        Bound::from_owned_ptr_or_err(instance.py(), dict)
    }
}

/// For an instance that has a `__dict__`.
pub fn has_attributes(object: Borrowed<'_, '_, PyAny>) -> PyResult<bool> {
    Ok(!entries(object, &mut Gathered::new())?.is_empty())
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

/// CPython 3.14, after `pycore_dict.h` and `pycore_object.h`.
#[cfg(not(any(Py_3_15, Py_GIL_DISABLED, PyPy, GraalPy, unknown_instance_layout)))]
mod internals {
    use pyo3::prelude::*;
    use pyo3::{Borrowed, ffi};

    use super::{Entries, Pointer};

    /// The keys of a dict, or the names that a class's instances share. The hash indices follow, and then the entries.
    #[repr(C)]
    struct Keys {
        references: isize,
        log2_size: u8,
        log2_index_bytes: u8,
        kind: u8,
        version: u32,
        usable: isize,
        entries: isize,
    }

    const INLINE_VALUES: std::ffi::c_ulong = 1 << 2;

    /// # Safety
    /// All the keys must be strings, so that an entry has no hash.
    #[inline(always)]
    unsafe fn entries_of<'a>(keys: *const Keys) -> Entries<'a> {
        // SAFETY: the caller's promise.
        unsafe {
            // The keys of the empty dict have no aligned place for entries.
            if (*keys).entries == 0 {
                return &[];
            }
            let first = keys.add(1).byte_add(1 << (*keys).log2_index_bytes);
            std::slice::from_raw_parts(first.cast(), (*keys).entries as usize)
        }
    }

    /// The shared names, and for each a value or null, if the instance stores them inline.
    #[inline(always)]
    pub fn inline<'a>(object: Borrowed<'a, '_, PyAny>) -> Option<(Entries<'a>, &'a [Pointer])> {
        let class = object.get_type_ptr();
        // SAFETY: only heap types have inline values, shared keys are strings, and an instance
        // with valid values has room for each, which is how CPython itself walks them.
        unsafe {
            if ffi::PyType_HasFeature(class, INLINE_VALUES) == 0 || crate::is_reference() {
                return None;
            }
            // Four bytes come first: the capacity, the size, and whether embedded and valid.
            let header = object.as_ptr().byte_offset((*class).tp_basicsize).cast::<u8>();
            let values = (*header.add(3) != 0).then(|| header.cast::<Pointer>().add(1))?;
            let shared = entries_of((*class.cast::<ffi::PyHeapTypeObject>()).ht_cached_keys.cast());
            Some((shared, std::slice::from_raw_parts(values, shared.len())))
        }
    }

    /// The entries of a dict that has only string keys, owns its values and has had none deleted.
    ///
    /// # Safety
    /// `dict` must be a dict that outlives the result unchanged.
    #[inline(always)]
    pub unsafe fn dense_entries<'a>(dict: Pointer) -> Option<Entries<'a>> {
        const STRING_KEYS: u8 = 1;
        // SAFETY: the caller's promise.
        unsafe {
            let dict = &*dict.cast::<ffi::PyDictObject>();
            let keys = dict.ma_keys.cast::<Keys>();
            let is_dense = (*keys).kind == STRING_KEYS && (*keys).entries == dict.ma_used;
            (is_dense && !crate::is_reference()).then(|| entries_of(keys))
        }
    }
}

/// Elsewhere, everything goes through `__dict__`. Build with `--cfg unknown_instance_layout` to test
/// that on any version.
#[cfg(any(Py_3_15, Py_GIL_DISABLED, PyPy, GraalPy, unknown_instance_layout))]
mod internals {
    use pyo3::{Borrowed, PyAny};

    use super::{Entries, Pointer};

    pub fn inline<'a>(_: Borrowed<'a, '_, PyAny>) -> Option<(Entries<'a>, &'a [Pointer])> {
        None
    }

    /// # Safety
    /// It reads nothing, and is unsafe only to match the other.
    pub unsafe fn dense_entries<'a>(_: Pointer) -> Option<Entries<'a>> {
        None
    }
}
