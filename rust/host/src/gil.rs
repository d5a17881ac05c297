//! Values that the GIL guards, so that there is no lock for `fork` to leave held.

use std::cell::RefCell;

use pyo3::prelude::*;

/// Shares a value between the threads that take turns holding the GIL.
pub struct GilCell<T>(T);

// SAFETY: the value is only reached with a `Python` token, and the module requires the GIL.
unsafe impl<T> Sync for GilCell<T> {}
// SAFETY: as above; Python also drops the objects that hold one only with the GIL.
unsafe impl<T> Send for GilCell<T> {}

impl<T> GilCell<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn get(&self, _: Python<'_>) -> &T {
        &self.0
    }

    pub fn get_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// A table for the whole process, which is made when it is first used.
pub struct Global<T>(GilCell<RefCell<Option<T>>>);

impl<T: Default> Global<T> {
    #[expect(clippy::new_without_default, reason = "it is only for statics")]
    pub const fn new() -> Self {
        Self(GilCell::new(RefCell::new(None)))
    }

    /// No Python code may run inside, so return what is evicted rather than dropping it.
    #[inline(always)]
    pub fn with<R>(&self, py: Python<'_>, use_table: impl FnOnce(&mut T) -> R) -> R {
        use_table(self.0.get(py).borrow_mut().get_or_insert_default())
    }
}
