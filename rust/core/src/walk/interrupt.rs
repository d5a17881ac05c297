//! Lets an embedder end a long question early, as a shortage of memory does too.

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
        if self.steps_left == 0
            && let Some(cause) = self.poll()
        {
            return Err(if cause == Cause::Request {
                Error::Interrupted
            } else {
                Error::OutOfMemory
            });
        }
        Ok(())
    }

    #[cold]
    fn poll(&mut self) -> Option<Cause> {
        self.steps_left = STEPS_BETWEEN_POLLS;
        match crate::check_memory() {
            Ok(()) => (self.is_requested)().then_some(Cause::Request),
            Err(_) => Some(Cause::Memory),
        }
    }
}

/// Fits in a register, which an [`Error`] does not.
#[derive(PartialEq)]
enum Cause {
    Request,
    Memory,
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
