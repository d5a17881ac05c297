//! The trait through which the fold feeds both the hash and the fingerprint.

use crate::Result;
use crate::store::{Cell, Id, Store};

/// What stands for a variable in a digest, whatever it is called: a class and a value. Part of the
/// fingerprint format.
pub(crate) type CanonicalName = (u32, u64);

pub(super) const LEXICAL: u32 = 0;
pub(super) const SCOPED: u32 = 1;
pub(super) const POSITIONAL: u32 = 2;
pub(super) const NUMBERED: u32 = 3;
pub(super) const IDENTITY: u32 = 4;
pub(super) const OWN_TYPE: u32 = 5;
pub(super) const CLASS_BITS: u32 = 3;

/// What a fold computes.
pub(crate) trait Digest {
    type Summary: Copy;
    /// A canonical name, ready to be written.
    type EncodedName: Copy + Eq + std::hash::Hash;
    /// The threshold of `is_binder_dense`. Cutting a cell off from its context costs a second walk,
    /// so a quick digest should set it high.
    const BINDER_DENSITY: u64;
    /// Whether it needs no more of a small cell than the names and tensors in it.
    const SKIPS_STRUCTURE: bool;

    /// Whether to read a cell that has no variable in it, or a variable's plain type.
    fn reads_plain(&mut self, store: &Store, id: Id) -> bool;
    /// Whether it reads plain cells that hold a tensor.
    fn reads_tensors(&self) -> bool;
    fn immediate(&mut self, id: Id);
    /// Writes all of a cell but its children.
    fn cell(&mut self, store: &Store, id: Id, cell: Cell<'_>) -> Result<()>;
    /// Writes a variable whose type is open. `is_read` says whether a summary of it follows.
    fn open_typed(&mut self, store: &Store, id: Id, is_read: bool) -> Result<()>;
    fn encode_name(canonical: CanonicalName) -> Self::EncodedName;
    fn name(&mut self, name: Self::EncodedName);
    /// Meets a free variable that matches only itself.
    fn free_by_identity(&mut self, store: &Store, id: Id) -> Result<()>;
    /// Starts a summary, and returns what [`Digest::end`] needs to resume the outer one.
    fn begin(&mut self) -> u64;
    fn end(&mut self, outer: u64) -> Self::Summary;
    fn absorb(&mut self, summary: Self::Summary);
}
