//! Reading elements in row-major order, however they are stored.

use std::ops::Range;

use smallvec::SmallVec;

use super::blocks::{BLOCKS_PER_THREAD, GoOn, in_parallel};
use super::{Axis, Storage, Tensor};
use crate::{Error, Result};

/// From this size, memory comes zeroed from the system, so it is free to fill on several threads.
const FRESH_BYTES: usize = 32 << 20;
/// How many columns of a transposed tensor are read side by side. More would evict each other.
const TILE: usize = 8;

impl Tensor {
    fn position(&self, mut index: usize) -> usize {
        self.axes.iter().rev().fold(self.offset, |position, &(size, stride)| {
            let along = index % size;
            index /= size;
            step(position, along, stride)
        })
    }

    /// The canonical bytes of one element, with no length before a string.
    pub(super) fn element_in<'a>(&'a self, index: usize, buffer: &'a mut Vec<u8>) -> &'a [u8] {
        match &self.storage {
            Storage::Strings(strings) => strings.get(self.position(index)),
            Storage::Bytes(_) => self.elements(index..index + 1, buffer)[0],
        }
    }

    /// The canonical bytes of a range of elements. Only a broadcast of strings comes in several
    /// pieces, since a copy of that could have any size.
    pub(super) fn elements<'a>(
        &'a self,
        range: Range<usize>,
        buffer: &'a mut Vec<u8>,
    ) -> SmallVec<&'a [u8], 1> {
        let size = self.element.size();
        if let Storage::Strings(strings) = &self.storage {
            if let [(_, 1)] = *self.axes {
                return SmallVec::from([strings.canonical(range)]);
            }
            let positions = range.map(|index| self.position(index));
            return positions.map(|at| strings.canonical(at..at + 1)).collect();
        }
        if let Some(bytes) = self.as_bytes() {
            return SmallVec::from([&bytes[range.start * size..range.end * size]]);
        }
        buffer.resize(range.len() * size, 0);
        self.write_elements(range.start, buffer);
        SmallVec::from([&buffer[..]])
    }

    /// Fills `out` with the canonical bytes of the elements from `index` on.
    fn write_elements(&self, mut index: usize, out: &mut [u8]) {
        let Storage::Bytes(bytes) = &self.storage else { return };
        let (bytes, size) = ((**bytes).as_ref(), self.element.size());
        let (&(columns, across), outer) = self.axes.split_last().expect("at least one axis");
        let (rows, down) = outer.last().copied().unwrap_or((1, 0));
        let mut rest = &mut *out;
        while !rest.is_empty() {
            let (left, column) = (rest.len() / size, index % columns);
            let (height, width) = match column > 0 || left < columns {
                true => (1, left.min(columns - column)),
                false => ((left / columns).min(rows - index / columns % rows), columns),
            };
            let plane = Plane { bytes, start: self.position(index), down, row: (width, across) };
            let out;
            (out, rest) = rest.split_at_mut(height * width * size);
            match size {
                1 => plane.copy(1, out),
                2 => plane.copy(2, out),
                4 => plane.copy(4, out),
                8 => plane.copy(8, out),
                _ => plane.copy(size, out),
            }
            index += height * width;
        }
        self.element.make_canonical(out);
    }

    /// `None` if it was given up.
    pub(super) fn copy_bytes(&self, go_on: GoOn<'_>) -> Result<Option<Vec<u8>>> {
        if self.holds_strings() {
            return Err(Error::Tensor("strings have no fixed size; read them one by one"));
        }
        let (len, size) = (self.byte_len(), self.element.size());
        if len < FRESH_BYTES {
            let mut copy = Vec::new();
            copy.try_reserve_exact(len)?;
            copy.extend_from_slice(self.as_bytes().unwrap_or_default());
            // Each block is zeroed just before it is written, so it is still in the cache.
            while copy.len() < len {
                let start = copy.len();
                copy.resize(len.min(start + self.block_len() * size), 0);
                self.write_elements(start / size, &mut copy[start..]);
            }
            return Ok(Some(copy));
        }
        let mut copy = bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory)?;
        let block = self.block_len() * size;
        // Each thread takes about a huge page at a time, so that they do not wait on the same one.
        let shares = copy.chunks_mut(block * BLOCKS_PER_THREAD).enumerate();
        let fill = |(share, out): (usize, &mut [u8]), _: &mut _| {
            for (index, out) in (share * BLOCKS_PER_THREAD..).zip(out.chunks_mut(block)) {
                self.write_elements(index * self.block_len(), out);
            }
            true
        };
        Ok(in_parallel(shares, self.block_count(), go_on, fill).map(|()| copy))
    }
}

#[inline(always)]
fn step(position: usize, count: usize, stride: isize) -> usize {
    position.wrapping_add_signed((count as isize).wrapping_mul(stride))
}

/// Some rows of a tensor's last two axes.
struct Plane<'a> {
    bytes: &'a [u8],
    start: usize,
    down: isize,
    row: Axis,
}

// All is inlined, so that each common size gets loops of plain loads and stores.
impl Plane<'_> {
    #[inline(always)]
    fn copy(&self, size: usize, out: &mut [u8]) {
        let &Self { bytes, start, down, row: (width, across) } = self;
        let row_len = width * size;
        let is_transposed = out.len() > row_len && down.unsigned_abs() < across.unsigned_abs();
        if across == size as isize || !is_transposed {
            for (row, out) in out.chunks_exact_mut(row_len).enumerate() {
                let start = step(start, row, down);
                match across == size as isize {
                    true => out.copy_from_slice(&bytes[start..][..row_len]),
                    false => self.copy_line(start, across, size, out, size),
                }
            }
            return;
        }
        let tiled = width - width % TILE;
        for first in (0..tiled).step_by(TILE) {
            for (row, out) in out.chunks_exact_mut(row_len).enumerate() {
                let start = step(step(start, row, down), first, across);
                let out = out[first * size..][..TILE * size].chunks_exact_mut(size);
                for (column, out) in out.enumerate() {
                    out.copy_from_slice(&bytes[step(start, column, across)..][..size]);
                }
            }
        }
        for column in tiled..width {
            let end = out.len() - row_len + (column + 1) * size;
            let out = &mut out[column * size..end];
            self.copy_line(step(start, column, across), down, size, out, row_len);
        }
    }

    /// Writes an element every `pitch` bytes of `out`, which ends with the last of them.
    #[inline(always)]
    fn copy_line(&self, start: usize, stride: isize, size: usize, out: &mut [u8], pitch: usize) {
        let (others, last) = out.split_at_mut(out.len() - size);
        let (count, others) = (others.len() / pitch, others.chunks_exact_mut(pitch));
        last.copy_from_slice(&self.bytes[step(start, count, stride)..][..size]);
        if stride >= size as isize && pitch >= size {
            // Written in this order, the loop needs no bounds checks.
            for (out, stored) in others.zip(self.bytes[start..].chunks_exact(stride as usize)) {
                out[..size].copy_from_slice(&stored[..size]);
            }
        } else {
            for (index, out) in others.enumerate() {
                out[..size].copy_from_slice(&self.bytes[step(start, index, stride)..][..size]);
            }
        }
    }
}
