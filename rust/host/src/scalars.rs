//! `None`, `bool`, `int`, `float`, `str` and `bytes`, by exact type.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{IntoPyDict, PyBool, PyBytes, PyFloat, PyInt, PyString};
use pyo3::{Borrowed, ffi};
use structhash::{Leaf, Term};

use crate::errors::ReadError;
use crate::state::with_arena;

/// A longer string is worth remembering by address, rather than reading each time it is met.
const QUICK_LEN: isize = 1024;

/// The common cases, in which nothing can raise.
#[inline(always)]
pub fn leaf<'a>(object: Borrowed<'a, '_, PyAny>) -> Option<Leaf<'a>> {
    if object.is_exact_instance_of::<PyString>() {
        short_utf8(object).map(Leaf::Str)
    } else if object.is_exact_instance_of::<PyInt>() {
        let mut overflow = 0;
        // SAFETY: the object is an exact `int`, for which this never raises.
        let value = unsafe { ffi::PyLong_AsLongLongAndOverflow(object.as_ptr(), &mut overflow) };
        (overflow == 0).then_some(Leaf::Int(value))
    } else if object.is_none() {
        Some(Leaf::None)
    } else if let Ok(value) = object.cast_exact::<PyFloat>() {
        Some(Leaf::Float(value.value().to_bits()))
    } else {
        Some(Leaf::Bool(object.cast_exact::<PyBool>().ok()?.is_true()))
    }
}

/// Builds a [`leaf`].
#[inline(always)]
pub fn quick(object: Borrowed<'_, '_, PyAny>) -> Option<Term> {
    let leaf = leaf(object)?;
    with_arena(
        object.py(),
        #[inline(always)]
        |arena| arena.leaf(leaf),
    )
    .ok()
}

#[inline(always)]
fn short_utf8<'a>(text: Borrowed<'a, '_, PyAny>) -> Option<&'a [u8]> {
    let mut len = 0;
    // SAFETY: the object is a `str`, which owns the bytes returned. On failure there is an
    // exception to clear, and `any` will deal with the string.
    unsafe {
        if ffi::PyUnicode_GET_LENGTH(text.as_ptr()) > QUICK_LEN {
            return None;
        }
        let bytes = ffi::PyUnicode_AsUTF8AndSize(text.as_ptr(), &mut len);
        if bytes.is_null() {
            ffi::PyErr_Clear();
            return None;
        }
        Some(std::slice::from_raw_parts(bytes.cast(), len as usize))
    }
}

/// The little-endian bytes of an integer of any size.
pub fn twos_complement(integer: &Bound<'_, PyAny>) -> PyResult<PyBackedBytes> {
    let len = integer.call_method0("bit_length")?.extract::<usize>()? / 8 + 1;
    let signed = [("signed", true)].into_py_dict(integer.py())?;
    Ok(integer.call_method("to_bytes", (len, "little"), Some(&signed))?.extract()?)
}

/// Any value of those types.
pub fn any(object: Borrowed<'_, '_, PyAny>) -> Result<Term, ReadError> {
    let py = object.py();
    Ok(if let Ok(bytes) = object.cast_exact::<PyBytes>() {
        with_arena(py, |arena| arena.bytes(bytes.as_bytes()))?
    } else if object.is_exact_instance_of::<PyString>() {
        let text = object.call_method1("encode", ("utf-8", "surrogatepass"))?;
        let text = text.extract::<PyBackedBytes>().map_err(PyErr::from)?;
        with_arena(py, |arena| arena.wtf8(&text))?
    } else if object.is_exact_instance_of::<PyInt>() {
        let bytes = twos_complement(&object)?;
        with_arena(py, |arena| arena.big_int(&bytes))?
    } else {
        let value = object.extract()?;
        with_arena(py, |arena| arena.float(value))?
    })
}
