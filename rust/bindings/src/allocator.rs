//! The system's allocator, with fewer page faults and a way out when memory runs short.
//!
//! Rust aborts when an ordinary allocation fails. Buffers whose size is up to the user are asked
//! for in ways that may fail, but an `Arc` or a short `Vec` cannot be. So some memory is held back,
//! and given up to let such an allocation through. [`require_room`] then raises `MemoryError`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use structhash::Error;

/// Never touched, so it takes only address space.
const RESERVE_LAYOUT: Layout = Layout::new::<[u8; 16 << 20]>();

static RESERVE: AtomicPtr<u8> = AtomicPtr::new(null_mut());

/// Call it before making anything that is kept.
#[inline(always)]
pub fn require_room() -> structhash::Result<()> {
    if RESERVE.load(Relaxed).is_null() { hold_back() } else { Ok(()) }
}

#[cold]
fn hold_back() -> structhash::Result<()> {
    // SAFETY: the layout is not empty, and the memory is either stored or freed with it.
    unsafe {
        let reserve = System.alloc(RESERVE_LAYOUT);
        if reserve.is_null() {
            return Err(Error::OutOfMemory);
        }
        if RESERVE.compare_exchange(null_mut(), reserve, AcqRel, Acquire).is_err() {
            System.dealloc(reserve, RESERVE_LAYOUT);
        }
    }
    Ok(())
}

/// Whether there was a reserve to give up, and it is enough for this many more bytes.
#[cold]
fn give_up_reserve(needed: usize) -> bool {
    if needed > RESERVE_LAYOUT.size() / 2 {
        return false;
    }
    let reserve = RESERVE.swap(null_mut(), AcqRel);
    if !reserve.is_null() {
        // SAFETY: it came from `hold_back`, and the swap made it ours alone.
        unsafe { System.dealloc(reserve, RESERVE_LAYOUT) };
    }
    !reserve.is_null()
}

/// From this size, a buffer is worth huge pages.
const HUGE: usize = 4 << 20;
/// From this size, a buffer that will be filled is worth mapping in one call.
const LARGE: usize = 1 << 18;

#[cold]
#[cfg(target_os = "linux")]
fn advise(buffer: *mut u8, size: usize) {
    let advice = if size >= HUGE { libc::MADV_HUGEPAGE } else { libc::MADV_POPULATE_WRITE };
    // SAFETY: neither advice changes a byte, so it may cover the ends of the buffer's neighbours,
    // and may be refused. It covers whole pages because `realloc` cannot move a split mapping.
    unsafe {
        let before = buffer.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::madvise(buffer.wrapping_sub(before).cast(), before + size, advice);
    }
}

#[cfg(not(target_os = "linux"))]
fn advise(_: *mut u8, _: usize) {}

/// Allocates a buffer of `size` bytes, of which `old` are had already.
#[inline(always)]
fn allocate(size: usize, old: usize, advised_from: usize, ask: impl Fn() -> *mut u8) -> *mut u8 {
    let mut buffer = ask();
    if buffer.is_null() && give_up_reserve(size.saturating_sub(old)) {
        buffer = ask();
    }
    if size >= advised_from && !buffer.is_null() {
        advise(buffer, size);
    }
    buffer
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: each method is the system allocator's, which changes nothing when it fails.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        allocate(layout.size(), 0, LARGE, || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        allocate(layout.size(), 0, HUGE, || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, buffer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        allocate(size, layout.size(), HUGE, || unsafe { System.realloc(buffer, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, buffer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(buffer, layout) }
    }
}
