//! Failing in good time when memory is short.
//!
//! Rust aborts when an ordinary allocation fails, and a test at each push would slow every walk. So
//! an embedder's allocator keeps a reserve, from which each stack and table can double once more,
//! and long work asks every few thousand steps whether that still stands. Work that allocates much
//! in one step asks for its room first.

use std::alloc::System;

use slab::Slab;

use super::Store;
use crate::{Arena, Error, Result};

pub(crate) type MemoryCheck = fn() -> Result<()>;

impl Arena {
    /// Gives the arena a function that its long work calls now and then, and that ends the work by
    /// returning [`Error::OutOfMemory`].
    pub fn set_memory_check(&mut self, check: fn() -> Result<()>) {
        self.store.pages.memory_check = check;
        self.interrupt.memory_check = check;
    }
}

impl Store {
    #[inline]
    pub fn check_memory(&self) -> Result<()> {
        (self.pages.memory_check)()
    }

    /// Like [`require_room_for`], but first lets the embedder restore its reserve.
    #[inline(always)]
    pub fn require_room_for(&self, bytes: usize) -> Result<()> {
        if bytes >= GRANTED_BYTES {
            self.check_memory()?;
        }
        require_room_for(bytes)
    }
}

const GRANTED_BYTES: usize = 1 << 20;

/// Fails unless the system has this many bytes to give. Less than a mebibyte is taken for granted.
#[inline(always)]
pub fn require_room_for(bytes: usize) -> Result<()> {
    if bytes < GRANTED_BYTES { Ok(()) } else { try_for(bytes) }
}

#[cold]
fn try_for(bytes: usize) -> Result<()> {
    // The global allocator might draw on its reserve, or fault the memory in.
    let mut trial = Vec::<u8, _>::new_in(System);
    trial.try_reserve_exact(bytes).map_err(Error::from)?;
    std::hint::black_box(&mut trial);
    Ok(())
}

/// Makes room for one more entry, or fails.
#[inline]
pub fn make_slab_room<T>(slab: &mut Slab<T>) -> Result<()> {
    if slab.len() < slab.capacity() { Ok(()) } else { double(slab) }
}

/// A slab can only grow or abort, so this first tries for a buffer of its new size.
#[cold]
fn double<T>(slab: &mut Slab<T>) -> Result<()> {
    let more = slab.len().max(4);
    require_room_for((slab.len() + more) * size_of::<(usize, T)>())?;
    slab.reserve_exact(more);
    Ok(())
}
