//! What each variable stands for at the point that is being described.

use std::cell::Cell;

pub const UNDEFINED: u32 = u32::MAX;

thread_local! {
    /// It is as long as the arena has variables, so a small program must not have to fill it.
    static SPARE: Cell<Vec<u32>> = const { Cell::new(Vec::new()) };
}

pub struct Bindings {
    /// By identity: a value, a block or a definition.
    meanings: Vec<u32>,
    /// Each identity that was bound, with the meaning that this hid.
    hidden: Vec<(u32, u32)>,
}

impl Bindings {
    pub fn new() -> Self {
        Self { meanings: SPARE.take(), hidden: Vec::new() }
    }

    pub fn reserve(&mut self, count: usize) {
        self.hidden.reserve(count);
    }

    pub fn count(&self) -> usize {
        self.hidden.len()
    }

    /// Returns what the variable stood for until now.
    #[inline(always)]
    pub fn bind(&mut self, identity: u32, meaning: usize) -> Option<u32> {
        if identity as usize >= self.meanings.len() {
            self.meanings.resize(identity as usize + 1024, UNDEFINED);
        }
        let before = std::mem::replace(&mut self.meanings[identity as usize], meaning as u32);
        self.hidden.push((identity, before));
        Some(before).filter(|&before| before != UNDEFINED)
    }

    pub fn unbind_to(&mut self, count: usize) {
        for (identity, before) in self.hidden.drain(count..).rev() {
            self.meanings[identity as usize] = before;
        }
    }

    #[inline(always)]
    pub fn meaning(&self, identity: u32) -> Option<u32> {
        self.meanings.get(identity as usize).copied().filter(|&meaning| meaning != UNDEFINED)
    }
}

impl Drop for Bindings {
    fn drop(&mut self) {
        self.unbind_to(0);
        SPARE.set(std::mem::take(&mut self.meanings));
    }
}
