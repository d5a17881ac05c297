//! Who each variable and dag node is.
//!
//! Identity is apart from the cell because one variable can have many cells: one for each snapshot
//! of a foreign object, and one for each filtered copy. The indices are dense, so a walk finds a
//! variable's binding in an array.

use hashbrown::{HashMap, HashTable};
use slab::Slab;
use smallvec::SmallVec;

use super::{Id, Who, make_slab_room};
use crate::{Result, SchemaId};

#[derive(Default)]
pub(crate) struct Identities {
    entries: Slab<Entry>,
    /// By key, the identities that are not fresh.
    external: HashMap<u64, u32>,
    values: HashMap<u32, Valued>,
    /// The identities in `values`, by the hashes of those.
    by_value: HashTable<u32>,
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
/// Set as well in those that were made from a value.
const VALUED: u64 = 1 << 62;

/// What identifies a variable that goes by a value. Its identity holds a reference to the value.
#[derive(Clone, Copy)]
pub(crate) struct Valued {
    pub namespace: SchemaId,
    pub value: Id,
    pub hash: u64,
}

fn is_valued(key: u64) -> bool {
    key >= ISSUED | VALUED
}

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

    /// The identities that may have this value, each with the value that it has.
    pub fn candidates(&self, wanted: Valued) -> SmallVec<(u32, Id), 2> {
        let known = self.by_value.iter_hash(wanted.hash).map(|index| (*index, self.values[index]));
        known
            .filter(|(_, known)| (known.hash, known.namespace) == (wanted.hash, wanted.namespace))
            .map(|(index, known)| (index, known.value))
            .collect()
    }

    /// Lets the next [`Identities::give_value`] do without allocating.
    pub fn make_room_for_value(&mut self) -> Result<()> {
        self.values.try_reserve(1)?;
        Ok(self.by_value.try_reserve(1, |index| self.values[index].hash)?)
    }

    /// Makes a fresh identity go by a value. Its key is the first unused one from `digest` on.
    pub fn give_value(&mut self, index: u32, valued: Valued, digest: u64) {
        let key = (ISSUED | VALUED | digest >> 3..)
            .find(|key| !self.external.contains_key(key))
            .expect("most keys are unused");
        let entry = &mut self.entries[index as usize];
        (entry.key, entry.original) = (key, Id::NONE);
        self.external.insert(key, index);
        self.values.insert(index, valued);
        self.by_value.insert_unique(valued.hash, index, |index| self.values[index].hash);
    }

    /// What identifies a variable, if it goes by a value.
    pub fn value(&self, who: Who) -> Option<Id> {
        is_valued(self.key(who.index())).then(|| self.values[&who.index()].value)
    }

    /// Returns the identity's value if this was its last cell. The caller must release that.
    pub fn release(&mut self, index: usize) -> Option<Id> {
        let entry = &mut self.entries[index];
        entry.cells -= 1;
        if entry.cells > 0 {
            return None;
        }
        let (key, index) = (self.entries.remove(index).key, index as u32);
        if key & ISSUED == 0 || is_valued(key) {
            self.external.remove(&key);
        }
        let valued = is_valued(key).then(|| self.values.remove(&index)).flatten();
        if let Some(Valued { hash, .. }) = valued
            && let Ok(entry) = self.by_value.find_entry(hash, |&other| other == index)
        {
            entry.remove();
        }
        if self.entries.is_empty() && self.bound > 1 << 16 {
            *self = Self { issued: self.issued, ..Self::default() };
        }
        valued.map(|valued| valued.value)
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
