//! Stops the descent into subgraphs well before the stack runs out.
//!
//! Within 32 KiB of its limit on the stack, CPython puts off freeing objects. Protobuf's cache still
//! hands out a message that is waiting to be freed, which is then freed twice. So no message may be
//! dropped that close to the limit.

use std::hint::black_box;
use std::mem::MaybeUninit;

use pyo3::ffi;
use pyo3::prelude::*;

/// Those 32 KiB, and room for a frontend's own calls.
const HEADROOM: usize = 48 << 10;
/// Less than CPython keeps in reserve below its limit, so that probing cannot overflow the stack.
const STEP: usize = 8 << 10;

/// Raises `RecursionError` unless [`HEADROOM`] is left.
pub fn require_headroom(py: Python<'_>) -> PyResult<()> {
    probe(py, HEADROOM / STEP)
}

/// CPython only says whether the caller is past its limit, so this asks from ever further down.
#[inline(never)]
fn probe(py: Python<'_>, steps: usize) -> PyResult<()> {
    let padding = MaybeUninit::<[u8; STEP]>::uninit();
    // SAFETY: the GIL is held, and a call that is entered is left at once.
    unsafe {
        if ffi::Py_EnterRecursiveCall(c" while reading a subgraph".as_ptr()) != 0 {
            return Err(PyErr::fetch(py));
        }
        ffi::Py_LeaveRecursiveCall();
    }
    let result = if steps > 1 { probe(py, steps - 1) } else { Ok(()) };
    black_box(&padding);
    result
}
