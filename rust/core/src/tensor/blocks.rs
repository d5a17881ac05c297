//! Long work, block by block: on several threads, and with a chance to give up.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// With less than this for each, starting threads costs more than it saves.
pub(super) const BLOCKS_PER_THREAD: usize = 8;
const MAX_THREADS: usize = 8;
/// Address space for a thread's stack and for the heap that glibc gives it. The C library ends the
/// process if a thread that has started finds no room for its thread-local data.
const THREAD_BYTES: usize = 72 << 20;

/// Is asked between blocks, on the calling thread, whether the work is still wanted.
pub type GoOn<'a> = &'a mut dyn FnMut() -> bool;

/// Space for a block of each side of a comparison.
pub(super) type Buffers = [Vec<u8>; 2];

/// Does work that nobody will give up.
pub(super) fn to_the_end<T>(work: impl FnOnce(GoOn<'_>) -> Option<T>) -> T {
    work(&mut || true).expect("it was told to go on")
}

pub(super) fn is_worth_threads(blocks: usize) -> bool {
    blocks >= 2 * BLOCKS_PER_THREAD
}

/// Starts `job` on each item in order, until one returns `false`. `None` if it was given up.
///
/// The items hold `blocks` blocks in all. The threads end with the call, because a pool would not
/// survive `fork`.
pub(super) fn in_parallel<I: Iterator + Send>(
    mut items: I,
    blocks: usize,
    go_on: GoOn<'_>,
    job: impl Fn(I::Item, &mut Buffers) -> bool + Sync,
) -> Option<()> {
    let is_over = AtomicBool::new(false);
    let work = |next: &mut dyn FnMut() -> Option<I::Item>, go_on: GoOn<'_>| {
        let mut buffers = Buffers::default();
        while !is_over.load(Relaxed) {
            if !go_on() {
                is_over.store(true, Relaxed);
                return None;
            }
            if !next().is_some_and(|item| job(item, &mut buffers)) {
                is_over.store(true, Relaxed);
            }
        }
        Some(())
    };
    let helpers =
        if is_worth_threads(blocks) { cores().min(blocks / BLOCKS_PER_THREAD) - 1 } else { 0 };
    if helpers == 0 || crate::require_room_for((helpers + 1) * THREAD_BYTES).is_err() {
        return work(&mut || items.next(), go_on);
    }
    let items = Mutex::new(items);
    let next = || items.lock().expect("taking an item does not panic").next();
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            let help = || work(&mut { next }, &mut || true);
            // If no thread can be had, this one does more.
            drop(std::thread::Builder::new().spawn_scoped(scope, help));
        }
        work(&mut { next }, go_on)
    })
}

/// The first of `count` blocks that `is_wanted`, if any. `None` if it was given up.
pub(super) fn first_where(
    count: usize,
    go_on: GoOn<'_>,
    is_wanted: impl Fn(usize, &mut Buffers) -> bool + Sync,
) -> Option<Option<usize>> {
    let first = AtomicUsize::new(usize::MAX);
    let search = |index, buffers: &mut Buffers| {
        let is_found = is_wanted(index, buffers);
        if is_found {
            first.fetch_min(index, Relaxed);
        }
        !is_found
    };
    // If there is one it is nearly always the first, so no thread is started before that.
    in_parallel(0..count.min(1), 1, go_on, search)?;
    if count > 1 && first.load(Relaxed) != 0 {
        in_parallel(1..count, count, go_on, search)?;
    }
    Some(Some(first.into_inner()).filter(|&index| index != usize::MAX))
}

/// Asking the system takes a fifth as long as hashing a tensor of 4 MiB, so its answer is kept.
fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(
            std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS),
            Relaxed,
        );
    }
    CORES.load(Relaxed)
}
