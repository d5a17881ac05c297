//! Lets an embedder end a long question early, as a shortage of memory does too.

use crate::store::{MemoryCheck, Store};
use crate::{Arena, Error, Result};

/// This many steps take tens of microseconds.
const STEPS_BETWEEN_POLLS: u32 = 1 << 12;

/// Counts a walk's steps, and polls every few thousand. Each walk has its own copy.
#[derive(Clone, Copy)]
pub(crate) struct Interrupt {
    is_requested: fn() -> bool,
    pub memory_check: MemoryCheck,
    steps_left: u32,
}

impl Interrupt {
    /// One that only a shortage of memory sets off.
    #[inline]
    pub fn on_shortage(store: &Store) -> Self {
        let memory_check = store.pages.memory_check;
        Self { is_requested: || false, memory_check, steps_left: STEPS_BETWEEN_POLLS }
    }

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
        match (self.memory_check)() {
            Ok(()) => (self.is_requested)().then_some(Cause::Request),
            Err(_) => Some(Cause::Memory),
        }
    }
}

/// Why a poll ends the walk. Unlike an [`Error`], it is returned in a register.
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
