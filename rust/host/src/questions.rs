//! Asking the arena a question that may take long: Ctrl-C can end it, and tensor work is done
//! without the GIL.

use std::time::{Duration, Instant};

use pyo3::prelude::*;
use structhash::{Arena, GoOn, TensorWork};

use crate::errors::from_core;
use crate::mapped_files::Watch;
use crate::signals;
use crate::state::with_arena;

/// Lends the arena to walks that Ctrl-C ends with `Error::Interrupted`. That takes the signal, so
/// the caller must then call [`signals::handle_interrupt`].
#[inline(always)]
pub fn with_interruptible_arena<T>(py: Python<'_>, ask: impl FnOnce(&mut Arena) -> T) -> T {
    // SAFETY: the GIL is held while the arena is borrowed.
    let was_pressed = || signals::take_interrupt(unsafe { Python::assume_attached() });
    with_arena(py, |arena| arena.interruptible(was_pressed, ask))
}

/// Does long work with the GIL released. It is taken back now and then to run signal handlers, and
/// the work is given up if one raises.
#[cold]
pub fn without_gil<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(GoOn<'_>) -> T + Send,
) -> PyResult<T> {
    const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
    signals::count_pause(py);
    let (mut checked, mut signals) = (Instant::now(), Ok(()));
    let result = py.detach(|| {
        work(&mut || {
            if signals.is_ok() && checked.elapsed() >= SIGNAL_INTERVAL {
                signals = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
                checked = Instant::now();
            }
            signals.is_ok()
        })
    });
    signals.and_then(|()| py.check_signals()).map(|()| result)
}

/// Asks a question, with the GIL released during any long tensor work. It may be asked several
/// times, and `discard` is given each answer but the last.
#[inline]
pub fn ask_or_discard<T>(
    py: Python<'_>,
    mut question: impl FnMut(&mut Arena) -> structhash::Result<T>,
    mut discard: impl FnMut(T, &mut Arena),
) -> PyResult<T> {
    let (mut work, files) = (TensorWork::default(), Watch::start());
    loop {
        let answer = with_interruptible_arena(py, |arena| arena.attempt(&mut work, &mut question));
        if let Err(structhash::Error::Interrupted) = answer {
            signals::handle_interrupt(py)?;
        } else if !work.is_pending() && files.is_clear() {
            return answer.map_err(from_core);
        }
        if let Ok(answer) = answer {
            with_arena(py, |arena| discard(answer, arena));
        }
        without_gil(py, |go_on| work.run_while(go_on))?;
        files.require_clear()?;
    }
}

/// Like [`with_arena`], for a walk: Ctrl-C ends it, and long tensor work releases the GIL. The
/// question may be asked several times.
#[inline]
pub fn ask<T: Copy>(
    py: Python<'_>,
    question: impl FnMut(&mut Arena) -> structhash::Result<T>,
) -> PyResult<T> {
    ask_or_discard(py, question, |_, _| ())
}
