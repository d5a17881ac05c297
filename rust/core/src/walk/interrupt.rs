//! Lets an embedder end a long question early.

use crate::{Arena, Error, Result};

/// Tens of microseconds' worth.
const STEPS_BETWEEN_POLLS: u32 = 1 << 12;

/// Each walk takes a copy, and counts down in that.
#[derive(Clone, Copy)]
pub(crate) struct Interrupt {
    is_requested: fn() -> bool,
    steps_left: u32,
}

impl Default for Interrupt {
    fn default() -> Self {
        Self { is_requested: || false, steps_left: STEPS_BETWEEN_POLLS }
    }
}

impl Interrupt {
    #[inline(always)]
    pub fn tick(&mut self) -> Result<()> {
        self.steps_left -= 1;
        if self.steps_left == 0 && self.poll() { Err(Error::Interrupted) } else { Ok(()) }
    }

    #[cold]
    fn poll(&mut self) -> bool {
        self.steps_left = STEPS_BETWEEN_POLLS;
        (self.is_requested)()
    }
}

impl Arena {
    /// Runs `ask`, in which a long hash, comparison or filtering calls `is_requested` every few
    /// thousand nodes, and fails with [`Error::Interrupted`] as soon as that returns `true`.
    #[inline]
    pub fn interruptible<T>(
        &mut self,
        is_requested: fn() -> bool,
        ask: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = std::mem::replace(&mut self.interrupt.is_requested, is_requested);
        let answer = ask(self);
        self.interrupt.is_requested = outer;
        answer
    }
}
