//! Asks Linux for huge pages under large buffers, which spares most of their page faults.

#![cfg(target_os = "linux")]

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;

struct Advising;

#[global_allocator]
static ALLOCATOR: Advising = Advising;

#[inline(always)]
fn advised(buffer: *mut u8, size: usize) -> *mut u8 {
    if size >= 2 * HUGE_PAGE && !buffer.is_null() {
        advise(buffer, size);
    }
    buffer
}

#[cold]
fn advise(buffer: *mut u8, size: usize) {
    // SAFETY: the advice changes no byte, so it may cover the ends of the buffer's neighbours, and
    // may be refused. It covers whole pages because `realloc` cannot move a mapping that is split.
    unsafe {
        let before = buffer.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::madvise(buffer.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE);
    }
}

// SAFETY: each method is the system allocator's.
unsafe impl GlobalAlloc for Advising {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline(always)]
    unsafe fn realloc(&self, buffer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        advised(unsafe { System.realloc(buffer, layout, size) }, size)
    }

    #[inline(always)]
    unsafe fn dealloc(&self, buffer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(buffer, layout) }
    }
}
