//! Ctrl-C during a walk of the arena.
//!
//! A signal's handler is Python code, which may not run while the arena is borrowed. So a walk only
//! asks whether Ctrl-C was pressed, and ends if so. The handler runs after that, and should it
//! return, the walk starts again.

use std::cell::Cell;

use pyo3::ffi;
use pyo3::prelude::*;

use crate::gil::GilCell;
use crate::hooks;

static PAUSES: GilCell<Cell<u64>> = GilCell::new(Cell::new(0));

/// How often a call has stopped to let handlers or other threads run. What is known of objects that
/// they could change holds only while this stands.
pub fn pauses(py: Python<'_>) -> u64 {
    PAUSES.get(py).get()
}

pub fn count_pause(py: Python<'_>) {
    PAUSES.get(py).update(|pauses| pauses + 1);
}

/// Takes a Ctrl-C without running any handler. If there was one, [`handle_interrupt`] must follow.
#[inline(always)]
pub fn take_interrupt(_: Python<'_>) -> bool {
    // SAFETY: the GIL is held, and the call only reads and clears a flag.
    unsafe { ffi::PyOS_InterruptOccurred() != 0 }
}

/// Runs the program's handler for a Ctrl-C that was taken. The default one raises.
#[cold]
pub fn handle_interrupt(py: Python<'_>) -> PyResult<()> {
    count_pause(py);
    hooks::call(py, "handle_interrupt", ()).map(drop)
}
