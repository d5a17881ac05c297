//! Survives the `SIGBUS` that a read past the end of a mapped file raises.
//!
//! The handler maps zeros over the file and lets the read go on. Any other `SIGBUS` goes to whoever
//! handled it before.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, mem, ptr};

use host::internal::count_lost_bytes;

struct Span {
    len: usize,
    is_lost: bool,
}

/// The guarded mappings, by their addresses.
static SPANS: Mutex<BTreeMap<usize, Span>> = Mutex::new(BTreeMap::new());
/// The action that ours replaced, or null for the default.
static REPLACED: AtomicPtr<libc::sigaction> = AtomicPtr::new(ptr::null_mut());

fn spans() -> MutexGuard<'static, BTreeMap<usize, Span>> {
    SPANS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Guards a mapping, which must outlive it.
pub struct Guard(usize);

impl Guard {
    pub fn new(mapping: &[u8]) -> io::Result<Self> {
        install()?;
        let start = mapping.as_ptr().addr();
        spans().insert(start, Span { len: mapping.len(), is_lost: false });
        Ok(Self(start))
    }

    pub fn has_lost_bytes(&self) -> bool {
        spans().get(&self.0).is_some_and(|span| span.is_lost)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        spans().remove(&self.0);
    }
}

/// Runs for each mapping, since `faulthandler.enable()` may have put its own handler in front.
fn install() -> io::Result<()> {
    // SAFETY: all zeros are an action with no flags and an empty mask.
    let [mut ours, mut replaced]: [libc::sigaction; 2] = unsafe { mem::zeroed() };
    ours.sa_sigaction = handle as *const () as libc::sighandler_t;
    ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
    // SAFETY: both point to whole actions, and the handler has the form that `SA_SIGINFO` asks for.
    if unsafe { libc::sigaction(libc::SIGBUS, &ours, &mut replaced) } != 0 {
        return Err(io::Error::last_os_error());
    }
    if replaced.sa_sigaction != ours.sa_sigaction {
        // It is never freed, since a handler on another thread may be reading the last one.
        REPLACED.store(Box::into_raw(Box::new(replaced)), Ordering::SeqCst);
    }
    Ok(())
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes the details of this signal.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr().addr()) };
    if matches!(code, libc::BUS_ADRERR | libc::BUS_OBJERR) && put_zeros(address) {
        return;
    }
    // It is taken, so that two handlers that each pass the signal to the other come to an end.
    let replaced = REPLACED.swap(ptr::null_mut(), Ordering::SeqCst);
    // SAFETY: `install` leaked the action, and a handler may make these calls.
    unsafe {
        if replaced.is_null() {
            libc::signal(signal, libc::SIG_DFL);
        } else {
            libc::sigaction(signal, replaced, ptr::null_mut());
        }
        libc::raise(signal);
    }
}

/// Returns whether the address is in a guarded mapping, which can now be read.
fn put_zeros(address: usize) -> bool {
    // This thread was reading a file, which no thread does while it holds the lock.
    let mut spans = spans();
    let last = spans.range_mut(..=address).next_back();
    let Some((&start, span)) = last.filter(|(start, span)| address - **start < span.len) else {
        return false;
    };
    span.is_lost = true;
    count_lost_bytes();
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
    // SAFETY: this replaces only our own read-only mapping, which the lock keeps from going away.
    let zeros =
        unsafe { libc::mmap(start as *mut c_void, span.len, libc::PROT_READ, flags, -1, 0) };
    zeros != libc::MAP_FAILED
}
