//! Memory for handles, in which a 32-bit index finds each.
//!
//! A cell has room for only such an index. A table from indices to addresses would make each handle
//! a quarter larger, and Python's allocator is slower than this one.

use std::alloc::{self, Layout};
use std::ptr::null_mut;

use pyo3::ffi;
use structhash::{Error, Result, Term};

/// Room for a handle: an object's header, a term and a list of weak references.
#[repr(C)]
pub struct HandleSlot(ffi::PyObject, Term, *mut ffi::PyObject);

const CHUNK_LEN: u32 = 1 << 11;
const CHUNK_LAYOUT: Layout = Layout::new::<[HandleSlot; CHUNK_LEN as usize]>();
const NONE: u32 = u32::MAX;

struct Chunk {
    /// Null if its memory was given back.
    slots: *mut HandleSlot,
    live: u32,
    /// The head of the free list, whose links are the first word of each free slot.
    free: u32,
}

#[derive(Default)]
pub struct Pool {
    chunks: Vec<Chunk>,
    /// The chunks that are not full. It has room for all, so freeing never allocates.
    with_room: Vec<u32>,
    /// The chunk that was last empty. It keeps its memory, so that one handle can come and go quickly.
    idle: u32,
}

impl Pool {
    /// Returns the index of an uninitialized slot, which stays where it is until it is freed.
    #[inline]
    pub fn allocate(&mut self) -> Result<u32> {
        let number = match self.with_room.last() {
            Some(&number) if !self.chunks[number as usize].slots.is_null() => number,
            _ => self.grow()?,
        };
        let chunk = &mut self.chunks[number as usize];
        // With no free list, the live slots are the first so many.
        let slot = if chunk.free == NONE { chunk.live } else { chunk.free };
        if chunk.free != NONE {
            // SAFETY: a free slot is in the chunk, and holds the next link.
            chunk.free = unsafe { chunk.slots.add(slot as usize).cast::<u32>().read() };
        }
        chunk.live += 1;
        if chunk.live == CHUNK_LEN {
            self.with_room.pop();
        }
        Ok(number * CHUNK_LEN + slot)
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> *mut HandleSlot {
        self.chunks[(index / CHUNK_LEN) as usize].slots.wrapping_add((index % CHUNK_LEN) as usize)
    }

    /// # Safety
    /// The slot must be allocated, and must not be used again.
    #[inline]
    pub unsafe fn free(&mut self, index: u32) {
        let (number, slot) = (index / CHUNK_LEN, self.get(index));
        let chunk = &mut self.chunks[number as usize];
        if chunk.live == CHUNK_LEN {
            self.with_room.push(number);
        }
        chunk.live -= 1;
        // SAFETY: the caller's promise.
        unsafe { slot.cast::<u32>().write(chunk.free) };
        chunk.free = if chunk.live == 0 { NONE } else { index % CHUNK_LEN };
        if chunk.live == 0 && number != self.idle {
            let earlier = std::mem::replace(&mut self.idle, number);
            self.release_if_empty(earlier);
        }
    }

    #[cold]
    fn release_if_empty(&mut self, number: u32) {
        let chunk = &mut self.chunks[number as usize];
        if chunk.live == 0 && !chunk.slots.is_null() {
            // SAFETY: `grow` allocated it so, and none of its slots is in use.
            unsafe { alloc::dealloc(chunk.slots.cast(), CHUNK_LAYOUT) };
            chunk.slots = null_mut();
        }
    }

    /// Makes the last chunk with room one that has memory.
    #[cold]
    fn grow(&mut self) -> Result<u32> {
        if self.with_room.is_empty() {
            self.chunks.try_reserve(1)?;
            self.with_room.try_reserve(self.chunks.len() + 1)?;
            self.with_room.push(self.chunks.len() as u32);
            self.chunks.push(Chunk { slots: null_mut(), live: 0, free: NONE });
        }
        let number = self.with_room[self.with_room.len() - 1];
        // SAFETY: the layout is not empty.
        let slots = unsafe { alloc::alloc(CHUNK_LAYOUT) };
        self.chunks[number as usize].slots = slots.cast();
        if slots.is_null() { Err(Error::OutOfMemory) } else { Ok(number) }
    }
}
