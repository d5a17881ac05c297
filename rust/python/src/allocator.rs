//! The system's allocator, with fewer page faults and a way out when memory runs short.
//!
//! Rust aborts when an ordinary allocation fails, and an allocator may not unwind. So address space
//! is held back, enough for every stack and table to double once more, and is given up to let such
//! an allocation through. [`require_room`] raises `MemoryError` if it cannot be had again. The core
//! calls that every few thousand steps and for each new page of cells, which covers adapters too.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use host::from_core;
use memmap2::{MmapMut, MmapOptions};
use pyo3::exceptions::PyBaseException;
use pyo3::panic::PanicException;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};
use structhash::Error;

/// Covers the small allocations between two checks, and the way out.
const BASE_RESERVE: usize = 16 << 20;
/// From this size a buffer adds to the reserve. A page of cells is smaller, and never grows.
const COUNTED: usize = 1 << 19;

/// Never touched, so it takes only address space.
static RESERVE: Mutex<Option<MmapMut>> = Mutex::new(None);
/// Whether the reserve may be smaller than it should be.
static IS_IN_DOUBT: AtomicBool = AtomicBool::new(true);
/// The total size of the counted buffers, apart from those of bytes.
static TABLES: AtomicUsize = AtomicUsize::new(0);
/// Buffers of bytes are mostly tensors, which never grow. This is the largest that has grown.
static GROWING_BYTES: AtomicUsize = AtomicUsize::new(0);

/// What PyO3 panics with when Python cannot make a number, string or list.
const NO_OBJECT: &str = "PyObject pointer is null";

/// Makes the first reserve.
pub fn initialize(py: Python<'_>) -> PyResult<()> {
    require_room().map_err(from_core)?;

    // The hook and the exception's class belong to this extension alone.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match panic.payload_as_str() {
        Some(NO_OBJECT) => leave_room_for_an_exception(),
        _ => report(panic),
    }));
    py.get_type::<PanicException>().setattr("__new__", wrap_pyfunction!(exception_for_panic, py)?)
}

/// PyO3 has no other way to say that a conversion ran out of memory.
#[pyfunction]
#[pyo3(signature = (class, *args))]
fn exception_for_panic<'py>(
    class: &Bound<'py, PyType>,
    args: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    match args.as_slice() {
        [message] if message.eq(NO_OBJECT)? => Err(from_core(Error::OutOfMemory)),
        _ => class.py().get_type::<PyBaseException>().call_method1("__new__", (class,)),
    }
}

fn leave_room_for_an_exception() {
    if let Ok(mut reserve) = RESERVE.try_lock() {
        *reserve = map_up_to(size_of_reserve(&reserve.take()).saturating_sub(1 << 18));
        IS_IN_DOUBT.store(true, Relaxed);
    }
}

/// Call it before making anything that is kept, and now and then in a loop that allocates.
#[inline(always)]
pub fn require_room() -> structhash::Result<()> {
    if IS_IN_DOUBT.load(Relaxed) { restore_reserve() } else { Ok(()) }
}

/// A hash table needs room for its double while it still stands.
fn wanted_reserve() -> usize {
    let growing = TABLES.load(Relaxed) + GROWING_BYTES.load(Relaxed);
    BASE_RESERVE + 2 * growing
}

fn size_of_reserve(reserve: &Option<MmapMut>) -> usize {
    reserve.as_ref().map_or(0, |reserve| reserve.len())
}

fn map(size: usize) -> Option<MmapMut> {
    MmapOptions::new().len(size).no_reserve_swap().map_anon().ok()
}

/// As much as can be had, up to `size`.
fn map_up_to(size: usize) -> Option<MmapMut> {
    (0..usize::BITS)
        .map(|halvings| size >> halvings)
        .take_while(|&size| size >= 1 << 16)
        .find_map(map)
}

#[cold]
fn restore_reserve() -> structhash::Result<()> {
    // Waiting would never end in a child that was forked while another thread held the lock.
    let Ok(mut reserve) = RESERVE.try_lock() else { return Ok(()) };
    IS_IN_DOUBT.store(false, Relaxed);
    let (held, wanted) = (size_of_reserve(&reserve), wanted_reserve());
    if (wanted..wanted + BASE_RESERVE).contains(&held) {
        return Ok(());
    }
    *reserve = None;
    // With a little over, buffers can come and go without a system call each.
    *reserve = map(wanted + BASE_RESERVE / 4).or_else(|| map(wanted)).or_else(|| map_up_to(held));
    if size_of_reserve(&reserve) < wanted {
        IS_IN_DOUBT.store(true, Relaxed);
        return Err(Error::OutOfMemory);
    }
    Ok(())
}

/// Asks again without the reserve, then takes back what is left of it before Python can.
#[cold]
fn draw_on_reserve(ask: impl Fn() -> *mut u8) -> *mut u8 {
    let mut reserve = RESERVE.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let held = size_of_reserve(&reserve.take());
    let buffer = ask();
    *reserve = map_up_to(held);
    IS_IN_DOUBT.store(true, Relaxed);
    buffer
}

/// Notes that a buffer went from `old` to `new` bytes, where zero is no buffer.
#[cold]
fn count(align: usize, old: usize, new: usize) {
    let counted = |size| if size >= COUNTED { size } else { 0 };
    if align > 1 {
        TABLES.fetch_add(counted(new).wrapping_sub(counted(old)), Relaxed);
    } else if old != 0 && new > old {
        GROWING_BYTES.fetch_max(new, Relaxed);
    } else if GROWING_BYTES.compare_exchange(old, 0, Relaxed, Relaxed).is_err() {
        return;
    }
    IS_IN_DOUBT.store(true, Relaxed);
    if new < old {
        // The next check may be long in coming, and Python may need the room.
        drop(restore_reserve());
    }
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

/// Allocates a buffer of `size` bytes, in place of one of `old` bytes.
#[inline(always)]
fn allocate(
    (size, old, align): (usize, usize, usize),
    advised_from: usize,
    ask: impl Fn() -> *mut u8,
) -> *mut u8 {
    let mut buffer = ask();
    if buffer.is_null() {
        buffer = draw_on_reserve(ask);
    }
    if size.max(old) >= LARGE && !buffer.is_null() {
        if size >= advised_from {
            advise(buffer, size);
        }
        if size.max(old) >= COUNTED {
            count(align, old, size);
        }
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
        allocate((layout.size(), 0, layout.align()), LARGE, || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        allocate((layout.size(), 0, layout.align()), HUGE, || unsafe {
            System.alloc_zeroed(layout)
        })
    }

    #[inline]
    unsafe fn realloc(&self, buffer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        let ask = || unsafe { System.realloc(buffer, layout, size) };
        allocate((size, layout.size(), layout.align()), HUGE, ask)
    }

    #[inline]
    unsafe fn dealloc(&self, buffer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(buffer, layout) };
        if layout.size() >= COUNTED {
            count(layout.align(), layout.size(), 0);
        }
    }
}
