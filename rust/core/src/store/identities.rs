//! Who each variable and dag node is.
//!
//! Identity is apart from the cell because one variable can have many cells: one for each snapshot
//! of a foreign object, and one for each filtered copy. The indices are dense, so a walk finds a
//! variable's binding in an array.

use hashbrown::HashMap;
use slab::Slab;

use super::{Id, Who, make_slab_room};
use crate::Result;

#[derive(Default)]
pub(crate) struct Identities {
    entries: Slab<Entry>,
    external: HashMap<u64, u32>,
    issued: u64,
    /// One more than the highest index ever in use since the table was last empty.
    pub bound: usize,
}

struct Entry {
    key: u64,
    cells: u32,
    /// The cell that was built with a fresh identity, if one was. It may have been freed since.
    original: Id,
}

/// Set in the keys that we issue, which keeps them apart from the embedder's.
const ISSUED: u64 = 1 << 63;

impl Identities {
    pub fn fresh_key(&mut self) -> u64 {
        self.issued += 1;
        self.issued | ISSUED
    }

    pub fn external_key(key: u64) -> u64 {
        assert!(key & ISSUED == 0, "an external identity must fit in 63 bits");
        key
    }

    /// Lets the next [`Identities::acquire`] do without allocating.
    #[inline]
    pub fn make_room(&mut self) -> Result<()> {
        self.external.try_reserve(1)?;
        make_slab_room(&mut self.entries)
    }

    /// The index for `key`, counting one more cell that has it.
    pub fn acquire(&mut self, key: u64, cell: Id) -> usize {
        let vacant = self.entries.vacant_key();
        if key & ISSUED == 0 {
            let index = *self.external.entry(key).or_insert(vacant as u32) as usize;
            if index != vacant {
                return self.share(index, key);
            }
        }
        self.bound = self.bound.max(vacant + 1);
        self.entries.insert(Entry {
            key,
            cells: 1,
            original: if key & ISSUED == 0 { Id::NONE } else { cell },
        })
    }

    pub fn share(&mut self, index: usize, key: u64) -> usize {
        assert!(self.entries[index].key == key, "the identity's nodes are gone");
        self.entries[index].cells += 1;
        index
    }

    pub fn release(&mut self, index: usize) {
        let entry = &mut self.entries[index];
        entry.cells -= 1;
        if entry.cells > 0 {
            return;
        }
        let key = self.entries.remove(index).key;
        if key & ISSUED == 0 {
            self.external.remove(&key);
        }
        if self.entries.is_empty() && self.bound > 1 << 16 {
            *self = Self { issued: self.issued, ..Self::default() };
        }
    }

    #[inline]
    pub fn original(&self, who: Who) -> &Id {
        &self.entries[who.index() as usize].original
    }

    #[inline]
    pub fn key(&self, index: u32) -> u64 {
        self.entries[index as usize].key
    }
}
