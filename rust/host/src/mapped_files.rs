//! Notices that a mapped file was cut short while it was read, which makes it read as zeros.

use std::sync::atomic::{AtomicUsize, Ordering};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

/// How often zeros have taken the place of a file's bytes.
static LOSSES: AtomicUsize = AtomicUsize::new(0);

/// It is safe to call from a signal's handler.
pub fn count_lost_bytes() {
    LOSSES.fetch_add(1, Ordering::SeqCst);
}

/// Surrounds work that may read a mapped file, on any number of threads.
#[derive(Clone, Copy)]
pub struct Watch(usize);

impl Watch {
    #[inline]
    pub fn start() -> Self {
        Self(LOSSES.load(Ordering::SeqCst))
    }

    #[inline]
    pub fn is_clear(self) -> bool {
        self.0 == LOSSES.load(Ordering::SeqCst)
    }

    pub fn require_clear(self) -> PyResult<()> {
        if self.is_clear() { Ok(()) } else { Err(file_changed("a model's file")) }
    }
}

#[cold]
pub fn file_changed(file: &str) -> PyErr {
    PyOSError::new_err(format!("{file} changed while it was read; try again once it is whole"))
}
