//! `STRUCTHASH_REFERENCE=1`, which turns off every shortcut that is there only for speed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use structhash::Arena;

/// Repeats what the arena knows, for code that is too hot to borrow it.
static IS_REFERENCE: AtomicBool = AtomicBool::new(false);

/// Whether shortcuts are off. An adapter must then take none of its own.
#[inline(always)]
pub fn is_reference() -> bool {
    IS_REFERENCE.load(Relaxed)
}

/// Reads the variable, and makes the process's one arena accordingly.
pub fn choose_arena() -> PyResult<Arena> {
    let value = std::env::var_os("STRUCTHASH_REFERENCE").unwrap_or_default();
    if !matches!(value.to_str(), Some("" | "0" | "1")) {
        let problem = format!("STRUCTHASH_REFERENCE must be 0 or 1, not {value:?}");
        return Err(PyValueError::new_err(problem));
    }
    IS_REFERENCE.store(value == "1", Relaxed);
    Ok(if is_reference() { Arena::reference() } else { Arena::new() })
}
