//! Runs our own Python code while pointers into MLIR's IR are held.
//!
//! Between any two instructions, the interpreter may run a finalizer or a signal's handler, and
//! either could erase that IR. Both are put off until the work is done.

use pyo3::prelude::*;
use pyo3::{ffi, intern};

use super::frontend::Result;

/// As much as the main thread usually has.
const STACK_SIZE: usize = 8 << 20;

struct PausedCollector {
    was_enabled: bool,
}

impl PausedCollector {
    fn new(_: Python<'_>) -> Self {
        // SAFETY: the GIL is held.
        Self { was_enabled: unsafe { ffi::PyGC_Disable() } != 0 }
    }
}

impl Drop for PausedCollector {
    fn drop(&mut self) {
        if self.was_enabled {
            // SAFETY: it never leaves `sheltered`, which holds the GIL when it returns.
            unsafe { ffi::PyGC_Enable() };
        }
    }
}

/// What one thread hands to another, and does not touch until that has ended.
struct Lent<T>(T);

// SAFETY: only one of the two threads runs, and it uses the value only with the GIL.
unsafe impl<T> Send for Lent<T> {}

impl<T> Lent<Option<T>> {
    fn take(&mut self) -> T {
        self.0.take().expect("it is taken once")
    }
}

/// Whether a signal could run the program's code. Python's own handler of Ctrl-C only raises.
fn has_signal_handlers(py: Python<'_>) -> PyResult<bool> {
    // Unlike `signal`, this module runs no Python code.
    let signal = py.import(intern!(py, "_signal"))?;
    let handler_of = signal.getattr(intern!(py, "getsignal"))?;
    let default = signal.getattr(intern!(py, "default_int_handler"))?;
    for number in 1..signal.getattr(intern!(py, "NSIG"))?.extract::<i32>()? {
        let handler = handler_of.call1((number,))?;
        if handler.is_callable() && !handler.is(&default) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn sheltered<T>(py: Python<'_>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let _collector = PausedCollector::new(py);
    // SAFETY: the call only reads a flag. Once that is set, no new thread gets the GIL.
    if unsafe { ffi::Py_IsFinalizing() } != 0 || !has_signal_handlers(py)? {
        return work();
    }
    // Handlers run only on the main thread, which waits here without looking for signals.
    let mut work = Lent(Some(work));
    let lent = &mut work;
    let ended = py.detach(|| {
        std::thread::scope(|scope| {
            let run = || Python::attach(|_| Lent(lent.take()()));
            let builder = std::thread::Builder::new().stack_size(STACK_SIZE);
            builder.spawn_scoped(scope, run).map(|thread| thread.join())
        })
    });
    let done = ended.map_err(PyErr::from)?;
    done.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).0
}
