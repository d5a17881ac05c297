//! What a read has still to look at: a TVM value in its region, or something that it adds.

use super::abi::Any;
use super::plan::{Kind, RecordPlan, Region};

/// Type indices for the items that are not TVM's values. These hold an object's address.
pub const FREE: i32 = -1;
pub const TIE: i32 = -2;
/// An object that is a map's key, which is not known to be numbered until the walk gets there.
pub const KEY: i32 = -4;
/// This holds a range of `Buffers::listed`.
pub const TUPLE: i32 = -5;
/// An ignored field of a snapshot, which a filter must not take for an empty one.
pub const UNREAD: i32 = -8;

/// A value and its region. It is two whole words, so that it stays in registers.
#[derive(Clone, Copy)]
pub struct PendingValue {
    head: u64,
    pub bits: u64,
}

impl PendingValue {
    #[inline(always)]
    pub fn new(value: Any, region: Region) -> Self {
        let head = u64::from(value.index as u32) | u64::from(value.small_len as u8) << 32;
        Self { head: head | (region as u64) << 40, bits: value.bits }
    }

    #[inline(always)]
    pub fn index(self) -> i32 {
        self.head as i32
    }

    #[inline(always)]
    pub fn region(self) -> Region {
        match self.head >> 40 {
            0 => Region::Use,
            1 => Region::Simple,
            _ => Region::Pattern,
        }
    }

    #[inline(always)]
    pub fn value(self) -> Any {
        Any { index: self.index(), small_len: u32::from((self.head >> 32) as u8), bits: self.bits }
    }

    /// The address of an object, unless it has one reference and so cannot be met again.
    #[inline(always)]
    pub fn shared_address(self) -> Option<u64> {
        // SAFETY: it is a live object.
        unsafe { self.value().is_shared() }.then_some(self.bits)
    }

    /// The plan and the region for an object's fields, given its type's plan.
    #[inline(always)]
    pub fn inside(self, mut plan: &'static RecordPlan) -> (&'static RecordPlan, Region) {
        if let Some((index, variant)) = plan.variant
            // SAFETY: the plan is that of the object's type.
            && unsafe { plan.slots[0].read(self.value()) }.is_some_and(|first| first.index == index)
        {
            plan = variant;
        }
        let is_simple_variable = plan.kind == Kind::Var && self.region() == Region::Simple;
        (plan, if is_simple_variable { Region::Use } else { self.region() })
    }
}
