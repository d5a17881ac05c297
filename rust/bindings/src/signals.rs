//! Ctrl-C during a walk of the arena.
//!
//! A signal's handler is Python code, which may not run while the arena is borrowed. So a walk only
//! asks whether Ctrl-C was pressed, and ends if so. The handler runs after that, and should it
//! return, the walk starts again.

use pyo3::ffi;
use pyo3::prelude::*;
use structhash::Arena;

use crate::{hooks, state};

/// Lends the arena to walks that Ctrl-C ends with `Error::Interrupted`. That takes the signal, so
/// the caller must then call [`handle_interrupt`].
#[inline(always)]
pub fn with_arena<T>(py: Python<'_>, ask: impl FnOnce(&mut Arena) -> T) -> T {
    // SAFETY: the GIL is held while the arena is borrowed, and the call only reads and clears a flag.
    let was_pressed = || unsafe { ffi::PyOS_InterruptOccurred() != 0 };
    state::with_arena(py, |arena| arena.interruptible(was_pressed, ask))
}

#[cold]
pub fn handle_interrupt(py: Python<'_>) -> PyResult<()> {
    hooks::call(py, "handle_interrupt", ()).map(drop)
}
