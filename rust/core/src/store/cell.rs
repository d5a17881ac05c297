//! The layout of one stored value: a header of six words, then a body.
//!
//! | Value | Body |
//! |---|---|
//! | Integer, float, string, bytes | `len` bytes |
//! | Any other | `len` compared children, an identity if named, ignored children, a [`Nesting`] if it has binders, a tail |
//!
//! The tail holds a scope's definitions, an unordered collection's stored order, a singleton's key,
//! a tensor's slot or a flatterm. The schema, the hash, the nesting and all but the last four flags
//! are the same for equal terms, whatever their sharing, so a digest may depend on them.

use super::Id;
use crate::SchemaId;

pub(crate) const HEADER_WORDS: usize = 6;

/// In words: how far ahead of a walk memory is asked for, and the most that one cell asks for.
#[cfg(target_arch = "x86_64")]
const READ_AHEAD: (usize, usize) = (160, 128);

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    /// The schema above `FLAG_BITS`, and the flags below.
    pub bits: u32,
    pub len: u32,
    /// The name-blind hash, in halves because cells are aligned to words.
    pub hash: [u32; 2],
    pub references: u32,
    /// Belongs to whoever embeds the arena.
    pub attachment: u32,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Nesting {
    /// The deepest nesting of binders, counting this cell.
    pub height: u32,
    /// The number of binders if all sharing were unfolded, saturating.
    pub binders: u32,
}

pub(crate) const FLAG_BITS: u32 = 15;

pub(crate) mod flag {
    /// The unfolded size, saturating. A cell below the maximum is cheaper to walk than to look up.
    pub const SIZE: u32 = 0x1f;
    pub const HAS_TENSOR: u32 = 1 << 5;
    /// Holds a definition that belongs to a scope above.
    pub const HAS_DEFINITION: u32 = 1 << 6;
    /// Holds tied unordered items or an open type, so how it is read depends on more than its free
    /// variables.
    pub const CONTEXTUAL: u32 = 1 << 7;
    /// Is not just its children, read in order.
    pub const SPECIAL: u32 = 1 << 8;
    /// Is a variable with variables or dag nodes in its type.
    pub const OPEN_TYPE: u32 = 1 << 9;
    pub const HAS_BINDER: u32 = 1 << 10;
    pub const HAS_PARENT: u32 = 1 << 11;
    /// May have several parents. Handles do not count, so holding nodes slows no walk.
    pub const SHARED: u32 = 1 << 12;
    /// May have a hash, a rank or a bag in one of the store's tables.
    pub const CACHED: u32 = 1 << 13;
    pub const HAS_FLATTERM: u32 = 1 << 14;

    pub const INHERITED: u32 = HAS_TENSOR | HAS_DEFINITION | CONTEXTUAL | HAS_BINDER;
}

impl Header {
    #[inline(always)]
    pub fn new(schema: SchemaId, flags: u32, len: u32, hash: u64) -> Self {
        Self {
            bits: schema.0 << FLAG_BITS | flags,
            len,
            hash: [hash as u32, (hash >> 32) as u32],
            references: 1,
            attachment: 0,
        }
    }

    #[inline(always)]
    pub fn schema(&self) -> SchemaId {
        SchemaId(self.bits >> FLAG_BITS)
    }

    #[inline(always)]
    pub fn has(&self, flags: u32) -> bool {
        self.bits & flags != 0
    }

    #[inline(always)]
    pub fn is_large(&self) -> bool {
        self.bits & flag::SIZE == flag::SIZE
    }

    #[inline(always)]
    pub fn blind_hash(&self) -> u64 {
        u64::from(self.hash[0]) | u64::from(self.hash[1]) << 32
    }

    #[inline(always)]
    pub fn gain_parent(&mut self) {
        self.bits |= flag::HAS_PARENT | (self.bits & flag::HAS_PARENT) << 1;
    }

    /// Called after the parent's reference is gone. Errs towards `SHARED`, which only costs time.
    #[inline(always)]
    pub fn lose_parent(&mut self) {
        if !self.has(flag::SHARED) {
            self.bits &= !flag::HAS_PARENT;
        } else if self.references == 1 {
            self.bits &= !flag::SHARED;
        }
    }
}

/// Who a variable or dag node is: an index into the arena's identities, and which of the two.
#[derive(Clone, Copy)]
pub(crate) struct Who(pub u32);

impl Who {
    pub fn new(index: usize, is_dag: bool) -> Self {
        Self((index as u32) << 1 | u32::from(is_dag))
    }

    #[inline(always)]
    pub fn index(self) -> u32 {
        self.0 >> 1
    }

    #[inline(always)]
    pub fn is_dag(self) -> bool {
        self.0 & 1 == 1
    }
}

/// A word of an unordered collection's tail: where an item was given, and how it stands to the
/// item stored before it.
#[derive(Clone, Copy)]
pub(crate) struct Place(pub u32);

impl Place {
    pub fn new(position: u32, is_tied: bool, has_same_content: bool) -> Self {
        Self(position << 2 | u32::from(has_same_content) << 1 | u32::from(is_tied))
    }

    pub fn position(self) -> usize {
        self.0 as usize >> 2
    }

    /// Whether the two differ at most in their variables and in tensor content.
    pub fn is_tied(self) -> bool {
        self.0 & 1 != 0
    }

    /// Whether they are tied, and their tensors' content is the same too.
    pub fn has_same_content(self) -> bool {
        self.0 & 2 != 0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    header: &'a Header,
    /// Runs on past the cell's end, to the end of its page.
    pub body: &'a [u32],
}

impl std::ops::Deref for Cell<'_> {
    type Target = Header;

    #[inline(always)]
    fn deref(&self) -> &Header {
        self.header
    }
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn new(words: &'a [u32]) -> Self {
        let (header, body) = words.split_first_chunk::<HEADER_WORDS>().expect("a whole header");
        Self { header: bytemuck::cast_ref(header), body }
    }

    #[inline(always)]
    pub fn children(self) -> &'a [Id] {
        bytemuck::cast_slice(&self.body[..self.len as usize])
    }

    /// A walk of a large term mostly waits for memory. Terms are built from left to right, so the
    /// cells after this one, of about so many words, are usually the next of its size to be read.
    #[inline(always)]
    pub fn read_ahead(self, _words: usize) {
        #[cfg(target_arch = "x86_64")]
        if let Some(ahead) = self.body.get(READ_AHEAD.0..READ_AHEAD.0 + _words.min(READ_AHEAD.1)) {
            ahead.iter().step_by(16).for_each(safe_arch::prefetch_t0);
        }
    }

    pub fn bytes(self) -> &'a [u8] {
        &bytemuck::cast_slice(self.body)[..self.len as usize]
    }

    #[inline(always)]
    pub fn who(self) -> Who {
        Who(self.body[self.len as usize])
    }
}
