//! What the adapters keep from one root of a call to the next.

use host::{Claim, Purpose, RootReader};
use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::adapters::ADAPTERS;

/// The readers of the adapters that one call has met.
#[derive(Default)]
pub struct AdapterReaders<'py> {
    /// Each with its adapter's place in [`ADAPTERS`].
    readers: SmallVec<(usize, RootReader<'py>), 1>,
    /// Whether any of them keeps pointers into its IR between roots.
    keeps_pointers: bool,
    has_run_code: bool,
}

impl<'py> AdapterReaders<'py> {
    #[inline]
    pub fn forget(&mut self) {
        if !self.readers.is_empty() {
            self.readers.clear();
        }
        (self.keeps_pointers, self.has_run_code) = (false, false);
    }

    /// Says that the program's own code may run. What that makes may have a finalizer, which runs
    /// whenever it is dropped, so from now on no pointer is kept from one root to the next.
    #[inline(always)]
    pub fn note_user_code(&mut self) {
        self.has_run_code = true;
    }

    /// Python's own check does not tell whether a handler ran. So while a reader keeps pointers to
    /// what one could erase, only Ctrl-C is looked for, and other signals wait for the call to end.
    pub fn check_signals(&self, py: Python<'_>) -> PyResult<()> {
        if !self.keeps_pointers || self.has_run_code {
            return py.check_signals();
        }
        if host::take_interrupt(py) { host::handle_interrupt(py) } else { Ok(()) }
    }

    /// Must be called before each root. Returns [`host::Root::may_have_changed`].
    pub fn begin_root(&mut self, claim: Claim, purpose: Purpose) -> bool {
        self.keeps_pointers |= claim.keeps_pointers;
        // A node's ignored fields may hold anything, and asking what they are runs code.
        self.has_run_code |= !claim.keeps_pointers || purpose == Purpose::Node;
        self.has_run_code
    }

    /// The reader of the adapter at this place in [`ADAPTERS`].
    pub fn get(&mut self, py: Python<'py>, adapter: usize) -> &mut RootReader<'py> {
        let known = self.readers.iter().position(|(other, _)| *other == adapter);
        let index = known.unwrap_or_else(|| {
            self.readers.push((adapter, ADAPTERS[adapter].reader(py)));
            self.readers.len() - 1
        });
        &mut self.readers[index].1
    }
}
