//! Hashing and comparing tensors' elements.
//!
//! Work goes block by block, so that a strided tensor needs one small buffer and a large one can
//! use several threads. A tensor whose elements are all the same is digested as that one element,
//! however it is stored, so a splat is never expanded.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use twox_hash::XxHash3_64;

use super::Tensor;

/// Part of the fingerprint format.
const BLOCK_BYTES: usize = 1 << 18;
const BLOCK_STRINGS: usize = 1 << 12;
/// With less than this for each, starting threads costs more than it saves.
const BLOCKS_PER_THREAD: usize = 8;
const MAX_THREADS: usize = 8;
const SAMPLES: usize = 4;

type Sample = [[u8; 8]; SAMPLES];

/// A value computed once. Racing threads store the same words, and there is no lock for `fork` to
/// leave held.
struct Cached<const WORDS: usize>(AtomicBool, [AtomicU64; WORDS]);

impl<const WORDS: usize> Default for Cached<WORDS> {
    fn default() -> Self {
        Self(AtomicBool::new(false), [const { AtomicU64::new(0) }; WORDS])
    }
}

impl<const WORDS: usize> Cached<WORDS> {
    fn get_or(&self, compute: impl FnOnce() -> [u64; WORDS]) -> [u64; WORDS] {
        if !self.0.load(Acquire) {
            self.1.iter().zip(compute()).for_each(|(word, value)| word.store(value, Relaxed));
            self.0.store(true, Release);
        }
        self.1.each_ref().map(|word| word.load(Relaxed))
    }
}

#[derive(Default)]
pub(super) struct Digests {
    /// Set aside when the tensor is copied, which saves a map a cache miss for each element.
    pub sample: Option<Sample>,
    hash: Cached<1>,
    digest: Cached<4>,
}

impl Tensor {
    fn block_len(&self) -> usize {
        match self.element.size() {
            _ if self.holds_strings() => BLOCK_STRINGS,
            0 => usize::MAX,
            size => (BLOCK_BYTES / size).max(1),
        }
    }

    fn block(&self, index: usize) -> Range<usize> {
        let start = index * self.block_len();
        start..start.saturating_add(self.block_len()).min(self.len)
    }

    pub(super) fn blocks(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        (0..self.len.div_ceil(self.block_len())).map(|index| self.block(index))
    }

    /// Whether it has elements and they are all the same, however they are stored.
    pub fn is_splat(&self) -> bool {
        if let [(len, 0)] = *self.axes {
            return len > 0;
        }
        if self.len == 0 || self.element(0) != self.element(self.len - 1) {
            return false;
        }
        let (stored, mut buffer) = (self.stored_part(), Vec::new());
        let first = stored.elements(0..1, &mut buffer).to_vec();
        stored.blocks().all(|block| {
            let (len, bytes) = (block.len() * first.len(), stored.elements(block, &mut buffer));
            bytes.len() == len
                && bytes.starts_with(&first)
                && bytes[first.len()..] == bytes[..len - first.len()]
        })
    }

    /// The leading bytes of a few elements, the first and the last among them.
    pub(super) fn sample(&self) -> Sample {
        let (mut sample, mut buffer) = (Sample::default(), Vec::new());
        for (position, bytes) in sample.iter_mut().enumerate().take(self.len) {
            let index = (self.len - 1) - (self.len - 1) / (SAMPLES - 1) * position;
            let index = if position == SAMPLES - 1 { 0 } else { index };
            let element = self.elements(index..index + 1, &mut buffer);
            bytes.iter_mut().zip(element).for_each(|(byte, stored)| *byte = *stored);
        }
        sample
    }

    pub(crate) fn sample_hash(&self) -> u64 {
        XxHash3_64::oneshot(self.digests.sample.unwrap_or_else(|| self.sample()).as_flattened())
    }

    pub(super) fn has_hash(&self) -> bool {
        self.digests.hash.0.load(Acquire)
    }

    pub(super) fn has_digest(&self) -> bool {
        self.digests.digest.0.load(Acquire)
    }

    /// A quick hash of all elements.
    pub(super) fn content_hash(&self) -> u64 {
        let hash = |bytes: &[u8]| XxHash3_64::oneshot(bytes).to_le_bytes();
        self.digests.hash.get_or(|| [u64::from_le_bytes(self.digest_with(hash))])[0]
    }

    /// A cryptographic digest of all elements.
    pub(super) fn content_digest(&self) -> [u8; 32] {
        let digest = |bytes: &[u8]| <[u8; 32]>::from(blake3::hash(bytes));
        bytemuck::cast(self.digests.digest.get_or(|| bytemuck::cast(self.digest_with(digest))))
    }

    /// The digest of a tag, followed by a splat's element or else by the digest of each block.
    fn digest_with<const N: usize>(&self, digest: impl Fn(&[u8]) -> [u8; N] + Sync) -> [u8; N] {
        if self.is_splat() {
            return digest(&[&[1][..], &self.element(0)].concat());
        }
        let mut blocks = in_parallel(self.blocks().len(), |index, [buffer, _]| {
            Some((index, digest(self.elements(self.block(index), buffer))))
        });
        blocks.sort_unstable_by_key(|&(index, _)| index);
        let tagged: Vec<u8> =
            std::iter::once(0).chain(blocks.into_iter().flat_map(|(_, block)| block)).collect();
        digest(&tagged)
    }

    /// The order at the first differing element, and its index. The types and shapes must match.
    pub(super) fn first_difference(&self, other: &Self) -> Option<(Ordering, usize)> {
        let is_broadcast =
            |tensor: &Self| tensor.axes.iter().any(|&(size, stride)| size > 1 && stride == 0);
        let order_at = |index| {
            let order = self.element(index).cmp(&other.element(index));
            order.is_ne().then_some((order, index))
        };
        if is_broadcast(self) && is_broadcast(other) && self.is_splat() && other.is_splat() {
            return order_at(0);
        }
        let first = AtomicUsize::new(usize::MAX);
        let compare_block = |index: usize, [left, right]: &mut [Vec<u8>; 2]| {
            if index > first.load(Relaxed) {
                return None;
            }
            let block = self.block(index);
            if self.elements(block.clone(), left) != other.elements(block, right) {
                first.fetch_min(index, Relaxed);
            }
            Some(())
        };
        // Different tensors nearly always differ at once, so no thread is started before that.
        let (count, buffers) = (self.blocks().len(), &mut Default::default());
        if count > 0 && compare_block(0, buffers).is_some() && first.load(Relaxed) != 0 {
            in_parallel(count - 1, |index, buffers| compare_block(index + 1, buffers));
        }

        let mut range = self.block(Some(first.into_inner()).filter(|&index| index != usize::MAX)?);
        let [left, right] = buffers;
        while range.len() > 1 {
            let half = range.start..range.start + range.len() / 2;
            let same = self.elements(half.clone(), left) == other.elements(half.clone(), right);
            range = if same { half.end..range.end } else { half };
        }
        order_at(range.start)
    }
}

/// Runs `job` on each index until it returns `None`, and returns the results in any order.
///
/// The threads end with the call, because a pool would not survive `fork`.
fn in_parallel<T: Send>(
    count: usize,
    job: impl Fn(usize, &mut [Vec<u8>; 2]) -> Option<T> + Sync,
) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut buffers = Default::default();
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .take_while(|&index| index < count);
        indices.map_while(|index| job(index, &mut buffers)).collect::<Vec<T>>()
    };
    if count < 2 * BLOCKS_PER_THREAD {
        return work();
    }
    std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> =
            (1..cores().min(count / BLOCKS_PER_THREAD)).map_while(spawn).collect();
        let mut results = work();
        results.extend(
            helpers.into_iter().flat_map(|helper| helper.join().expect("jobs do not panic")),
        );
        results
    })
}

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
