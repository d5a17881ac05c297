//! Hashing and comparing tensors' elements.
//!
//! Work goes block by block, so that a strided tensor needs one small buffer and a large one can
//! use several threads. A tensor whose elements are all the same is digested as that one element,
//! however it is stored, so a splat is never expanded.

use std::cmp::{Ordering, Reverse};
use std::hash::Hasher;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use smallvec::SmallVec;
use twox_hash::XxHash3_64;

use super::blocks::{Buffers, GoOn, first_where, in_parallel, to_the_end};
use super::{ElementType, Inline, Tensor};

/// Part of the fingerprint format.
pub(super) const BLOCK_BYTES: usize = 1 << 18;
const BLOCK_STRINGS: usize = 1 << 12;
/// Fewer elements than this are quicker to compare than to rearrange.
const REARRANGED_LEN: usize = 256;
const SAMPLES: usize = 4;

/// The order at the first differing element and its index, if there is one.
pub(super) type FirstDifference = Option<(Ordering, usize)>;

/// A value computed once. Racing threads store the same words, and there is no lock for `fork` to
/// leave held.
struct Cached<const WORDS: usize>(AtomicBool, [AtomicU64; WORDS]);

impl<const WORDS: usize> Default for Cached<WORDS> {
    fn default() -> Self {
        Self(AtomicBool::new(false), [const { AtomicU64::new(0) }; WORDS])
    }
}

impl<const WORDS: usize> Cached<WORDS> {
    fn get_or(&self, compute: impl FnOnce() -> Option<[u64; WORDS]>) -> Option<[u64; WORDS]> {
        if !self.0.load(Acquire) {
            self.1.iter().zip(compute()?).for_each(|(word, value)| word.store(value, Relaxed));
            self.0.store(true, Release);
        }
        Some(self.1.each_ref().map(|word| word.load(Relaxed)))
    }
}

#[derive(Default)]
pub(super) struct Digests {
    /// Set aside when the tensor is copied, which saves a map a cache miss for each element.
    pub sample: Option<u64>,
    hash: Cached<1>,
    digest: Cached<4>,
}

// Whatever takes a `GoOn` returns `None` if it was given up.
impl Tensor {
    pub(super) fn block_len(&self) -> usize {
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

    pub(super) fn block_count(&self) -> usize {
        self.len.div_ceil(self.block_len())
    }

    /// Whether it has elements and they are all the same, however they are stored.
    pub fn is_splat(&self) -> bool {
        to_the_end(|go_on| self.repeats_one_element(go_on))
    }

    fn repeats_one_element(&self, go_on: GoOn<'_>) -> Option<bool> {
        if self.len == 0 || matches!(*self.axes, [(_, 0)]) {
            return Some(self.len > 0);
        }
        let [first, last] = &mut Buffers::default();
        let first = self.elements(0..1, first)[0];
        if first != self.elements(self.len - 1..self.len, last)[0] {
            return Some(false);
        }
        let stored = self.stored_part();
        let repeats = |bytes: &&[u8]| {
            bytes.starts_with(first) && bytes[first.len()..] == bytes[..bytes.len() - first.len()]
        };
        let varies = |index, [buffer, _]: &mut Buffers| {
            !stored.elements(stored.block(index), buffer).iter().all(repeats)
        };
        Some(first_where(stored.block_count(), go_on, varies)?.is_none())
    }

    /// A hash of the leading bytes of a few elements, the first and the last among them.
    #[inline]
    pub(crate) fn sample_hash(&self) -> u64 {
        self.digests.sample.unwrap_or_else(|| self.take_sample())
    }

    fn take_sample(&self) -> u64 {
        let (mut sample, mut buffer) = ([[0; 8]; SAMPLES], Vec::new());
        for (position, bytes) in sample.iter_mut().enumerate().take(self.len) {
            let index = (self.len - 1) - (self.len - 1) / (SAMPLES - 1) * position;
            let index = if position == SAMPLES - 1 { 0 } else { index };
            let element = self.element_in(index, &mut buffer);
            bytes.iter_mut().zip(element).for_each(|(byte, stored)| *byte = *stored);
        }
        XxHash3_64::oneshot(sample.as_flattened())
    }

    pub(super) fn has_hash(&self) -> bool {
        self.digests.hash.0.load(Acquire)
    }

    pub(super) fn has_digest(&self) -> bool {
        self.digests.digest.0.load(Acquire)
    }

    /// A quick hash of all elements.
    pub(super) fn content_hash(&self, go_on: GoOn<'_>) -> Option<u64> {
        let hash = |pieces: &[&[u8]]| match pieces {
            [whole] => XxHash3_64::oneshot(whole).to_le_bytes(),
            _ => {
                let mut hasher = XxHash3_64::new();
                pieces.iter().for_each(|piece| hasher.write(piece));
                hasher.finish().to_le_bytes()
            }
        };
        let compute = || Some([u64::from_le_bytes(self.digest_with(go_on, hash)?)]);
        Some(self.digests.hash.get_or(compute)?[0])
    }

    /// A cryptographic digest of all elements.
    pub(super) fn content_digest(&self, go_on: GoOn<'_>) -> Option<[u8; 32]> {
        let digest = |pieces: &[&[u8]]| match pieces {
            [whole] => <[u8; 32]>::from(blake3::hash(whole)),
            _ => {
                let mut hasher = blake3::Hasher::new();
                pieces.iter().fold(&mut hasher, |hasher, piece| hasher.update(piece));
                hasher.finalize().into()
            }
        };
        let compute = || self.digest_with(go_on, digest).map(bytemuck::cast);
        self.digests.digest.get_or(compute).map(bytemuck::cast)
    }

    /// The digest of a tag, followed by a splat's element or else by the digest of each block.
    fn digest_with<const N: usize>(
        &self,
        go_on: GoOn<'_>,
        digest: impl Fn(&[&[u8]]) -> [u8; N] + Sync,
    ) -> Option<[u8; N]> {
        if self.repeats_one_element(go_on)? {
            return Some(digest(&[&[1], self.element_in(0, &mut Vec::new())]));
        }
        let mut tagged: SmallVec<u8, 64> =
            std::iter::repeat_n(0, 1 + N * self.block_count()).collect();
        let blocks = tagged[1..].as_chunks_mut::<N>().0.iter_mut().enumerate();
        in_parallel(blocks, self.block_count(), go_on, |(index, out), [buffer, _]| {
            *out = digest(&self.elements(self.block(index), buffer));
            true
        })?;
        Some(digest(&[&tagged]))
    }

    /// The types and shapes must match.
    pub(super) fn first_difference(
        &self,
        other: &Self,
        go_on: GoOn<'_>,
    ) -> Option<FirstDifference> {
        let is_broadcast =
            |tensor: &Self| tensor.axes.iter().any(|&(size, stride)| size > 1 && stride == 0);
        let order_at = |index, [left, right]: &mut Buffers| {
            let order = self.element_in(index, left).cmp(other.element_in(index, right));
            order.is_ne().then_some((order, index))
        };
        let buffers = &mut Buffers::default();
        if is_broadcast(self)
            && is_broadcast(other)
            && self.repeats_one_element(go_on)?
            && other.repeats_one_element(go_on)?
        {
            return Some(order_at(0, buffers));
        }
        if let Some([left, right]) = self.as_stored_with(other)
            && left.first_different_block(&right, go_on)?.is_none()
        {
            return Some(None);
        }
        let Some(block) = self.first_different_block(other, go_on)? else { return Some(None) };
        let mut range = self.block(block);
        while range.len() > 1 {
            let half = range.start..range.start + range.len() / 2;
            range = if self.agrees(other, &half, buffers) { half.end..range.end } else { half };
        }
        Some(order_at(range.start, buffers))
    }

    fn first_different_block(&self, other: &Self, go_on: GoOn<'_>) -> Option<Option<usize>> {
        let differs = |index, buffers: &mut _| !self.agrees(other, &self.block(index), buffers);
        first_where(self.block_count(), go_on, differs)
    }

    fn agrees(&self, other: &Self, range: &Range<usize>, [left, right]: &mut Buffers) -> bool {
        if self.holds_strings() && self.axes != other.axes {
            let same = |index| self.element_in(index, left) == other.element_in(index, right);
            return range.clone().all(same);
        }
        self.elements(range.clone(), left) == other.elements(range.clone(), right)
    }

    /// Two tensors that are transposed or encoded alike, as they lie in memory. If these views are
    /// equal, so are the tensors.
    fn as_stored_with(&self, other: &Self) -> Option<[Self; 2]> {
        if self.len < REARRANGED_LEN || !self.element.is_stored_like(&other.element) {
            return None;
        }
        let [order, other_order] = [self, other].map(|tensor| {
            let mut axes: Inline<usize> =
                (0..tensor.shape.len()).filter(|&axis| tensor.shape[axis] > 1).collect();
            axes.sort_by_key(|&axis| Reverse(tensor.strides[axis].unsigned_abs()));
            axes
        });
        if order != other_order || order.is_sorted() && self.element.is_canonical() {
            return None;
        }
        Some([self, other].map(|tensor| {
            let shape = order.iter().map(|&axis| tensor.shape[axis]).collect();
            let strides = order.iter().map(|&axis| tensor.strides[axis]).collect();
            tensor.viewed_as(ElementType::canonical(&tensor.element), shape, strides)
        }))
    }
}
