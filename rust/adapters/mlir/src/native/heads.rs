//! Numbers the distinct heads of operations: their names, properties, attributes and result types.
//!
//! No getter shows an operation's native properties, such as `nsw` on `llvm.add`, and printing each
//! operation to see them is slow. So MLIR finds an earlier head that is the same in all its storage,
//! and only a new head is read.
//!
//! For a moment a kept head uses an operation's operands, or the operation is without its blocks.
//! No Python code runs meanwhile, and the IR is left as it was.

use std::ptr::{null, null_mut};

use hashbrown::{HashMap, HashTable};
use smallvec::SmallVec;

use super::api::{Api, Named, Raw, StringRef, printed};
use crate::prints::MARKERS;

const IGNORE_LOCATIONS: u32 = 1;
const IGNORE_COMMUTATIVITY: u32 = 8;
const EXACT: u32 = IGNORE_LOCATIONS | IGNORE_COMMUTATIVITY;

/// The distinct heads met so far. It must be dropped before the contexts of the operations that it
/// has seen.
pub struct Heads {
    api: &'static Api,
    /// A detached operation for each number, and its hash.
    kept: Vec<(Raw, u64)>,
    numbers: HashTable<usize>,
    /// The last two numbers given, by an operation's name and the type of its first result.
    recent: HashMap<[Raw; 2], [Option<usize>; 2]>,
    /// What [`Heads::bare_print`] gave, by the number of the head that it printed.
    prints: HashMap<usize, Vec<u8>>,
    /// Whether an operation is commutative, by its name.
    commutative: HashMap<Raw, bool>,
    /// What every head branches to, and the owner of stand-in values.
    block: Raw,
    /// Spare regions, which hold an operation's blocks while it is copied.
    regions: Vec<Raw>,
}

impl Heads {
    pub fn new(api: &'static Api) -> Self {
        // SAFETY: a block with no arguments reads neither list.
        let block = unsafe { (api.BlockCreate)(0, null(), null()) };
        let (kept, numbers, recent, prints, commutative, regions) = Default::default();
        Self { api, kept, numbers, recent, prints, commutative, block, regions }
    }

    /// `None` if it has a property and an attribute of one name, of which a copy keeps only one.
    /// The attribute or property `blanked` is taken to be an empty string.
    ///
    /// # Safety
    /// `operation` must be alive.
    #[inline]
    pub unsafe fn number(&mut self, operation: Raw, blanked: Option<StringRef>) -> Option<usize> {
        let api = self.api;
        // SAFETY: the caller's promise. Each index is below the count that was just asked for.
        unsafe {
            if (api.OperationGetNumRegions)(operation) + (api.OperationGetNumSuccessors)(operation)
                > 0
            {
                return self.number_of_copy(operation, blanked);
            }
            let operands: SmallVec<Raw, 4> = (0..(api.OperationGetNumOperands)(operation))
                .map(|index| (api.OperationGetOperand)(operation, index))
                .collect();
            if operands.is_empty() {
                return self.find(operation).ok().or_else(|| self.number_of_copy(operation, None));
            }
            // MLIR's hash covers the operands, so the likely heads are tried instead.
            let result_type = match (api.OperationGetNumResults)(operation) {
                0 => null_mut(),
                _ => (api.ValueGetType)((api.OperationGetResult)(operation, 0)),
            };
            let key = [(api.OperationGetName)(operation), result_type];
            let recent = self.recent.get(&key).copied().unwrap_or_default();
            for number in recent.into_iter().flatten() {
                let head = self.get(number);
                (api.OperationSetOperands)(head, operands.len() as isize, operands.as_ptr());
                let is_same = (api.OperationIsStructurallyEquivalent)(head, operation, EXACT);
                (api.OperationSetOperands)(head, 0, null());
                if is_same {
                    return Some(number);
                }
            }
            let number = self.number_of_copy(operation, None);
            self.recent.insert(key, [number, recent[0]]);
            number
        }
    }

    /// # Safety
    /// `operation` must be alive.
    #[inline(never)]
    unsafe fn number_of_copy(
        &mut self,
        operation: Raw,
        blanked: Option<StringRef>,
    ) -> Option<usize> {
        let api = self.api;
        // SAFETY: the caller's promise. Each index is below the count that was just asked for, and
        // the copy is ours.
        unsafe {
            let count = (api.OperationGetNumRegions)(operation) as usize;
            while self.regions.len() < count {
                self.regions.push((api.RegionCreate)());
            }
            let own = |index| (api.OperationGetRegion)(operation, index as isize);
            (0..count).for_each(|index| (api.RegionTakeBody)(self.regions[index], own(index)));
            let copy = (api.OperationClone)(operation);
            (0..count).for_each(|index| (api.RegionTakeBody)(own(index), self.regions[index]));

            let attributes = api.OperationGetNumDiscardableAttributes;
            if attributes(operation) != attributes(copy) {
                (api.OperationDestroy)(copy);
                return None;
            }
            if (api.OperationGetNumOperands)(copy) > 0 {
                (api.OperationSetOperands)(copy, 0, null());
            }
            for index in 0..(api.OperationGetNumSuccessors)(copy) {
                (api.OperationSetSuccessor)(copy, index, self.block);
            }
            if let Some(key) = blanked {
                let context = (api.OperationGetContext)(copy);
                let blank = (api.StringAttrGet)(context, StringRef::of(b""));
                (api.OperationSetAttributeByName)(copy, key, blank);
            }
            Some(self.find_or_keep(copy))
        }
    }

    /// Its number, or else its hash.
    ///
    /// # Safety
    /// `head` must be a live operation with no operands or blocks.
    #[inline]
    unsafe fn find(&self, head: Raw) -> Result<usize, u64> {
        let Self { api, kept, numbers, .. } = self;
        // SAFETY: the caller's promise, and kept heads live as long as `self`.
        unsafe {
            let hash = (api.OperationStructuralHashValue)(head, EXACT) as u64;
            let is_same = |&number: &usize| {
                let (other, other_hash) = kept[number];
                other_hash == hash && (api.OperationIsStructurallyEquivalent)(other, head, EXACT)
            };
            numbers.find(hash, is_same).copied().ok_or(hash)
        }
    }

    /// # Safety
    /// `head` must be a detached operation with no operands or blocks, which this takes over.
    unsafe fn find_or_keep(&mut self, head: Raw) -> usize {
        // SAFETY: the caller's promise.
        match unsafe { self.find(head) } {
            Ok(number) => {
                // SAFETY: as above.
                unsafe { (self.api.OperationDestroy)(head) };
                number
            }
            Err(hash) => {
                let Self { kept, numbers, .. } = self;
                kept.push((head, hash));
                *numbers.insert_unique(hash, kept.len() - 1, |&number| kept[number].1).get()
            }
        }
    }

    pub fn get(&self, number: usize) -> Raw {
        self.kept[number].0
    }

    /// A head's properties, and its attributes.
    pub fn tables(&self, number: usize) -> [Vec<Named>; 2] {
        let (api, head) = (self.api, self.get(number));
        // SAFETY: it is a live operation, and each index is below the count that was just asked for.
        unsafe {
            let attributes: Vec<Named> = (0..(api.OperationGetNumDiscardableAttributes)(head))
                .map(|index| (api.OperationGetDiscardableAttribute)(head, index))
                .collect();
            // The list of all has the attributes in their order. Each look at it makes it anew, so
            // the properties among them are found by bisection.
            let count = (api.OperationGetNumAttributes)(head) as usize;
            let entry = |index: usize| (api.OperationGetAttribute)(head, index as isize);
            let (mut properties, mut low) = (Vec::new(), 0);
            while properties.len() + attributes.len() < count {
                let mut high = attributes.len();
                while low < high {
                    let middle = low.midpoint(high);
                    match entry(middle + properties.len()) == attributes[middle] {
                        true => low = middle + 1,
                        false => high = middle,
                    }
                }
                properties.push(entry(low + properties.len()));
            }
            [properties, attributes]
        }
    }

    /// The print of a head without these properties and attributes. If `is_marked`, the attributes
    /// stay between the [`MARKERS`].
    ///
    /// # Safety
    /// They must be the head's own.
    pub unsafe fn bare_print(
        &mut self,
        number: usize,
        [properties, attributes]: &[Vec<Named>; 2],
        is_marked: bool,
    ) -> &[u8] {
        let api = self.api;
        // SAFETY: the copy and the flags are made here, and destroyed or kept.
        unsafe {
            let copy = (api.OperationClone)(self.get(number));
            for entry in properties {
                (api.OperationRemoveAttributeByName)(copy, (api.IdentifierStr)(entry.name));
            }
            for entry in attributes.iter().filter(|_| !is_marked) {
                let name = (api.IdentifierStr)(entry.name);
                (api.OperationRemoveDiscardableAttributeByName)(copy, name);
            }
            for marker in MARKERS.iter().filter(|_| is_marked) {
                let unit = (api.UnitAttrGet)((api.OperationGetContext)(copy));
                (api.OperationSetAttributeByName)(copy, StringRef::of(marker.as_bytes()), unit);
            }
            let bare = self.find_or_keep(copy);
            let head = self.get(bare);
            self.prints.entry(bare).or_insert_with(|| {
                let flags = (api.OpPrintingFlagsCreate)();
                (api.OpPrintingFlagsPrintGenericOpForm)(flags);
                (api.OpPrintingFlagsUseLocalScope)(flags);
                (api.OpPrintingFlagsAssumeVerified)(flags);
                (api.OpPrintingFlagsSkipRegions)(flags);
                let print =
                    printed(|sink, to| (api.OperationPrintWithFlags)(head, flags, sink, to));
                (api.OpPrintingFlagsDestroy)(flags);
                print
            })
        }
    }

    /// The API does not name the trait, but shows it: swapping operands gives an equivalent operation.
    ///
    /// # Safety
    /// `operation` must be alive, and have an operand.
    pub unsafe fn is_commutative(&mut self, operation: Raw) -> bool {
        // SAFETY: the caller's promise. Only copies change, and they are destroyed here.
        unsafe {
            let name = (self.api.OperationGetName)(operation);
            if let Some(&known) = self.commutative.get(&name) {
                return known;
            }
            // A head has no blocks to copy.
            let Some(head) = self.number(operation, None).map(|number| self.get(number)) else {
                return false;
            };
            let Self { api, block, commutative, .. } = self;
            *commutative.entry(name).or_insert_with(|| {
                let value_type = (api.ValueGetType)((api.OperationGetOperand)(operation, 0));
                let location = (api.OperationGetLocation)(operation);
                let [a, b] = [(); 2].map(|()| (api.BlockAddArgument)(*block, value_type, location));
                let copies = [[a, b], [b, a]].map(|operands| {
                    let copy = (api.OperationClone)(head);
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
