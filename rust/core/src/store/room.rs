//! Failing in good time when memory is short.
//!
//! Rust aborts when an ordinary allocation fails, and a test at each push would slow every walk. So
//! an embedder's allocator keeps a reserve, from which each stack and table can double once more,
//! and long work asks every few thousand steps whether that still stands. Work that allocates much
//! in one step asks for its room first.

use std::alloc::System;
use std::sync::OnceLock;

use slab::Slab;

use crate::{Error, Result};

static MEMORY_CHECK: OnceLock<fn() -> Result<()>> = OnceLock::new();

/// Gives the process a function that long work calls now and then, and that ends the work by
/// returning [`Error::OutOfMemory`]. Only the first call counts.
pub fn set_memory_check(check: fn() -> Result<()>) {
    MEMORY_CHECK.get_or_init(|| check);
}

/// Calls the function given to [`set_memory_check`], if there is one.
#[inline]
pub fn check_memory() -> Result<()> {
    MEMORY_CHECK.get().map_or(Ok(()), |check| check())
}

/// Fails unless the system has this many bytes to give. Less than a mebibyte is taken for granted.
#[inline(always)]
pub fn require_room_for(bytes: usize) -> Result<()> {
    if bytes < 1 << 20 { Ok(()) } else { try_for(bytes) }
}

#[cold]
fn try_for(bytes: usize) -> Result<()> {
    check_memory()?;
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
