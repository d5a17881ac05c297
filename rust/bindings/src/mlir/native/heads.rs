//! Numbers the distinct heads of operations: their names, properties, attributes and result types.
//!
//! No getter shows an operation's native properties, such as `nsw` on `llvm.add`, and printing each
//! operation to see them is slow. So a private copy of each is cut down to its head, MLIR finds an
//! earlier head that is the same in all its storage, and only a new head is read.

use std::ptr::null;

use hashbrown::{HashMap, HashTable};

use super::api::{Api, Named, Raw, StringRef, printed};
use crate::mlir::text;

const IGNORE_LOCATIONS: u32 = 1;
const IGNORE_COMMUTATIVITY: u32 = 8;
const EXACT: u32 = IGNORE_LOCATIONS | IGNORE_COMMUTATIVITY;

/// It must be dropped before the contexts of the operations that it has seen.
pub struct Heads {
    api: &'static Api,
    /// A detached operation for each number, and its hash.
    kept: Vec<(Raw, u64)>,
    numbers: HashTable<usize>,
    /// What is left in the print of each head that has no visible attribute.
    leftovers: HashMap<usize, Option<Vec<u8>>>,
    /// By the operation's name.
    commutative: HashMap<Raw, bool>,
    /// What every head branches to, and the owner of stand-in values.
    block: Raw,
    /// They hold an operation's blocks while its head is looked up.
    regions: Vec<Raw>,
}

impl Heads {
    pub fn new(api: &'static Api) -> Self {
        // SAFETY: a block with no arguments reads neither list.
        let block = unsafe { (api.BlockCreate)(0, null(), null()) };
        let (kept, numbers, leftovers, commutative, regions) = Default::default();
        Self { api, kept, numbers, leftovers, commutative, block, regions }
    }

    /// Takes the operands and successors from `copy`.
    ///
    /// # Safety
    /// `copy` must be a live operation that nothing else reads.
    #[inline]
    pub unsafe fn number(&mut self, copy: Raw) -> usize {
        let api = self.api;
        // SAFETY: the caller's promise. Each index is below the count that was just asked for.
        unsafe {
            if (api.OperationGetNumOperands)(copy) > 0 {
                (api.OperationSetOperands)(copy, 0, null());
            }
            for index in 0..(api.OperationGetNumSuccessors)(copy) {
                (api.OperationSetSuccessor)(copy, index, self.block);
            }
            let count = (api.OperationGetNumRegions)(copy) as usize;
            while self.regions.len() < count {
                self.regions.push((api.RegionCreate)());
            }
            let own = |index| (api.OperationGetRegion)(copy, index as isize);
            (0..count).for_each(|index| (api.RegionTakeBody)(self.regions[index], own(index)));
            let number = self.find_or_keep(copy);
            (0..count).for_each(|index| (api.RegionTakeBody)(own(index), self.regions[index]));
            number
        }
    }

    /// # Safety
    /// `head` must be a live operation with no operands or blocks.
    #[inline]
    unsafe fn find_or_keep(&mut self, head: Raw) -> usize {
        let Self { api, kept, numbers, .. } = self;
        // SAFETY: the caller's promise, and kept heads live as long as `self`.
        unsafe {
            let hash = (api.OperationStructuralHashValue)(head, EXACT) as u64;
            let is_same = |&number: &usize| {
                let (other, other_hash) = kept[number];
                other_hash == hash && (api.OperationIsStructurallyEquivalent)(other, head, EXACT)
            };
            if let Some(&number) = numbers.find(hash, is_same) {
                return number;
            }
            kept.push(((api.OperationClone)(head), hash));
            *numbers.insert_unique(hash, kept.len() - 1, |&number| kept[number].1).get()
        }
    }

    pub fn get(&self, number: usize) -> Raw {
        self.kept[number].0
    }

    /// The text of what a head holds besides these properties and attributes.
    ///
    /// # Safety
    /// They must be the head's own.
    pub unsafe fn leftover(&mut self, number: usize, tables: &[Vec<Named>; 2]) -> Option<Vec<u8>> {
        let api = self.api;
        let removers =
            [api.OperationRemoveAttributeByName, api.OperationRemoveDiscardableAttributeByName];
        // SAFETY: the copy and the flags are made, used and destroyed here.
        unsafe {
            let copy = (api.OperationClone)(self.get(number));
            for (table, remove) in tables.iter().zip(removers) {
                table.iter().for_each(|entry| _ = remove(copy, (api.IdentifierStr)(entry.name)));
            }
            let bare = self.find_or_keep(copy);
            let leftover = self.leftovers.entry(bare).or_insert_with(|| {
                let flags = (api.OpPrintingFlagsCreate)();
                (api.OpPrintingFlagsPrintGenericOpForm)(flags);
                (api.OpPrintingFlagsUseLocalScope)(flags);
                (api.OpPrintingFlagsAssumeVerified)(flags);
                (api.OpPrintingFlagsSkipRegions)(flags);
                let print =
                    printed(|sink, to| (api.OperationPrintWithFlags)(copy, flags, sink, to));
                (api.OpPrintingFlagsDestroy)(flags);
                text::leftover_properties(&print)
            });
            (api.OperationDestroy)(copy);
            leftover.clone()
        }
    }

    /// The API does not name the trait, but shows it: swapping operands gives an equivalent operation.
    ///
    /// # Safety
    /// `operation` must be alive, and have an operand.
    pub unsafe fn is_commutative(&mut self, operation: Raw) -> bool {
        let Self { api, block, commutative, .. } = self;
        // SAFETY: the caller's promise. Only copies change, and they are destroyed here.
        unsafe {
            *commutative.entry((api.OperationGetName)(operation)).or_insert_with(|| {
                let value_type = (api.ValueGetType)((api.OperationGetOperand)(operation, 0));
                let location = (api.OperationGetLocation)(operation);
                let [a, b] = [(); 2].map(|()| (api.BlockAddArgument)(*block, value_type, location));
                let copies = [[a, b], [b, a]].map(|operands| {
                    let copy = (api.OperationClone)(operation);
                    (api.OperationSetOperands)(copy, 2, operands.as_ptr());
                    copy
                });
                let commutes =
                    (api.OperationIsStructurallyEquivalent)(copies[0], copies[1], IGNORE_LOCATIONS);
                copies.into_iter().for_each(|copy| (api.OperationDestroy)(copy));
                commutes
            })
        }
    }

    /// Lets functions that differ only in name share a head.
    ///
    /// # Safety
    /// `copy` must be a live operation that nothing else reads.
    pub unsafe fn blank_name(&self, copy: Raw, key: StringRef) {
        let api = self.api;
        // SAFETY: the caller's promise.
        unsafe {
            let blank = (api.StringAttrGet)((api.OperationGetContext)(copy), StringRef::of(b""));
            (api.OperationSetAttributeByName)(copy, key, blank);
        }
    }
}

impl Drop for Heads {
    fn drop(&mut self) {
        let api = self.api;
        // SAFETY: all of these are ours, and the heads that use the block go before it.
        unsafe {
            self.kept.iter().for_each(|&(head, _)| (api.OperationDestroy)(head));
            self.regions.iter().for_each(|&region| (api.RegionDestroy)(region));
            (api.BlockDestroy)(self.block);
        }
    }
}
