//! The storage of a tensor of strings.

use std::ops::Range;

use crate::Result;

const PREFIX: usize = size_of::<u64>();

/// Byte strings in one buffer, in canonical form: each is preceded by its length.
#[derive(Default)]
pub struct Strings {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Strings {
    /// Makes room for so many more strings, of so many bytes in all.
    pub fn reserve(&mut self, count: usize, bytes: usize) -> Result<()> {
        self.bytes.try_reserve_exact(count.saturating_mul(PREFIX).saturating_add(bytes))?;
        Ok(self.ends.try_reserve_exact(count)?)
    }

    /// Adds a string at the end.
    #[inline]
    pub fn push(&mut self, string: &[u8]) -> Result<()> {
        self.bytes.try_reserve(PREFIX + string.len())?;
        self.ends.try_reserve(1)?;
        self.bytes.extend_from_slice(&(string.len() as u64).to_le_bytes());
        self.bytes.extend_from_slice(string);
        self.ends.push(self.bytes.len());
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn get(&self, index: usize) -> &[u8] {
        &self.canonical(index..index + 1)[PREFIX..]
    }

    pub(super) fn canonical(&self, range: Range<usize>) -> &[u8] {
        let start_of = |index: usize| index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start_of(range.start)..start_of(range.end)]
    }
}
