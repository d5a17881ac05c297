//! A map from terms to values, under exact equality.
//!
//! Keys are sorted into buckets by a hash that reads no tensor. When two keys meet in one, it is
//! split by a hash of a few elements of each tensor, and if they meet again, by a hash of all. So
//! layers of one shape stay linear, and most weights are never read. Equality has the last word.

use hashbrown::HashMap;
use slab::Slab;
use smallvec::{SmallVec, smallvec};

use crate::store::Id;
use crate::{Arena, Options, Result, Term};

const NONE: u32 = u32::MAX;

/// Where an entry is. It stays valid until that entry is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u32);

/// The split that a bucket is part of, or `NONE`, and the bucket's hash.
type BucketKey = (u32, u64);

enum Bucket {
    /// One entry, except in the last tier.
    Entries(SmallVec<[u32; 2]>),
    Split(u32),
}

struct Split {
    bucket: BucketKey,
    entries: u32,
}

struct Entry<V> {
    key: Term,
    value: V,
    bucket: BucketKey,
    /// The neighbours in insertion order: before, and after.
    links: [u32; 2],
}

/// A map from terms to values, in insertion order. Use it with one arena only.
pub struct DedupTable<V> {
    options: Options,
    entries: Slab<Entry<V>>,
    buckets: HashMap<BucketKey, Bucket>,
    splits: Slab<Split>,
    /// The last entry and the first, as if the table were the neighbour of both.
    ends: [u32; 2],
}

enum Probe {
    Found(u32),
    Absent { bucket: BucketKey, tier: usize },
}

impl<V> DedupTable<V> {
    /// An empty table.
    pub fn new(options: Options) -> Self {
        let (entries, buckets, splits) = Default::default();
        Self { options, entries, buckets, splits, ends: [NONE; 2] }
    }

    /// Makes room for this many more entries.
    pub fn reserve(&mut self, additional: usize) {
        self.entries.reserve(additional);
        self.buckets.reserve(additional);
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entry whose key equals `key`.
    pub fn find(&self, arena: &mut Arena, key: &Term) -> Result<Option<Slot>> {
        let key = arena.id(key);
        Ok(match self.probe(arena, key, (NONE, 0), NONE)? {
            Probe::Found(index) => Some(Slot(index)),
            Probe::Absent { .. } => None,
        })
    }

    /// The entry whose key equals `key`, and whether it had to be added. A new entry keeps a
    /// reference to the key.
    ///
    /// Inside [`Arena::attempt`], an attempt that must be repeated adds nothing.
    pub fn find_or_insert(
        &mut self,
        arena: &mut Arena,
        key: &Term,
        value: impl FnOnce() -> V,
    ) -> Result<(Slot, bool)> {
        let id = arena.id(key);
        let (mut from, mut unequal) = ((NONE, 0), NONE);
        loop {
            let (bucket, tier) = match self.probe(arena, id, from, unequal)? {
                Probe::Found(index) => return Ok((Slot(index), false)),
                Probe::Absent { bucket, tier } => (bucket, tier),
            };
            let rival = match self.buckets.get(&bucket) {
                Some(Bucket::Entries(entries)) if tier + 1 < self.tiers() => {
                    let key = arena.id(&self.entries[entries[0] as usize].key);
                    Some((entries[0], self.hash(arena, key, tier + 1)?))
                }
                _ => None,
            };
            if arena.work.is_pending() {
                return Ok((Slot(NONE), false));
            }
            let Some((rival, hash)) = rival else {
                return Ok((self.insert(bucket, arena.retain(key), value()), true));
            };
            let split = self.splits.insert(Split { bucket, entries: 1 }) as u32;
            self.buckets.insert(bucket, Bucket::Split(split));
            self.buckets.insert((split, hash), Bucket::Entries(smallvec![rival]));
            self.entries[rival as usize].bucket = (split, hash);
            (from, unequal) = ((split, tier + 1), rival);
        }
    }

    fn hash(&self, arena: &mut Arena, key: Id, tier: usize) -> Result<u64> {
        match tier {
            1 => Ok(arena.store.sample_hash(key)),
            _ => arena.hash_id(key, Options { skip_tensor_content: tier == 0, ..self.options }),
        }
    }

    fn tiers(&self) -> usize {
        if self.options.skip_tensor_content { 1 } else { 3 }
    }

    /// Looks for `key` from a split and its tier on, not comparing it with the entry `unequal`.
    fn probe(
        &self,
        arena: &mut Arena,
        key: Id,
        (mut split, mut tier): (u32, usize),
        unequal: u32,
    ) -> Result<Probe> {
        loop {
            let bucket = (split, self.hash(arena, key, tier)?);
            match self.buckets.get(&bucket) {
                Some(&Bucket::Split(inner)) => (split, tier) = (inner, tier + 1),
                Some(Bucket::Entries(entries)) => {
                    for &index in entries.iter().filter(|&&index| index != unequal) {
                        let other = arena.id(&self.entries[index as usize].key);
                        if arena.equal_ids([key, other], self.options)? {
                            return Ok(Probe::Found(index));
                        }
                    }
                    return Ok(Probe::Absent { bucket, tier });
                }
                None => return Ok(Probe::Absent { bucket, tier }),
            }
        }
    }

    fn insert(&mut self, bucket: BucketKey, key: Term, value: V) -> Slot {
        let last = self.ends[0];
        let index = self.entries.insert(Entry { key, value, bucket, links: [last, NONE] }) as u32;
        self.links_mut(last)[1] = index;
        self.ends[0] = index;
        match self.buckets.entry(bucket).or_insert(Bucket::Entries(SmallVec::new())) {
            Bucket::Entries(entries) => entries.push(index),
            Bucket::Split(_) => unreachable!("a probe ends below every split"),
        }
        let mut above = bucket.0;
        while let Some(split) = self.splits.get_mut(above as usize) {
            split.entries += 1;
            above = split.bucket.0;
        }
        Slot(index)
    }

    /// Removes an entry, and hands back its key and value.
    pub fn remove(&mut self, slot: Slot) -> (Term, V) {
        let Entry { key, value, bucket, links: [before, after] } =
            self.entries.remove(slot.0 as usize);
        self.links_mut(before)[1] = after;
        self.links_mut(after)[0] = before;
        if let Some(Bucket::Entries(entries)) = self.buckets.get_mut(&bucket) {
            entries.retain(|index| *index != slot.0);
            if entries.is_empty() {
                self.buckets.remove(&bucket);
            }
        }
        let mut above = bucket.0;
        while let Some(split) = self.splits.get_mut(above as usize) {
            split.entries -= 1;
            let (emptied, bucket) = (split.entries == 0, split.bucket);
            if emptied {
                self.splits.remove(above as usize);
                self.buckets.remove(&bucket);
            }
            above = bucket.0;
        }
        (key, value)
    }

    /// Removes every entry, in no particular order.
    pub fn take_all(&mut self) -> impl Iterator<Item = (Term, V)> + use<V> {
        let entries = std::mem::replace(self, Self::new(self.options)).entries;
        entries.into_iter().map(|(_, entry)| (entry.key, entry.value))
    }

    fn links_mut(&mut self, index: u32) -> &mut [u32; 2] {
        self.entries.get_mut(index as usize).map_or(&mut self.ends, |entry| &mut entry.links)
    }

    /// The key of an entry.
    pub fn key(&self, slot: Slot) -> &Term {
        &self.entries[slot.0 as usize].key
    }

    /// The oldest entry.
    pub fn first(&self) -> Option<Slot> {
        (!self.is_empty()).then_some(Slot(self.ends[1]))
    }

    /// The newest entry.
    pub fn last(&self) -> Option<Slot> {
        (!self.is_empty()).then_some(Slot(self.ends[0]))
    }

    /// The entry that was added next after this one.
    pub fn next(&self, slot: Slot) -> Option<Slot> {
        Some(Slot(self.entries[slot.0 as usize].links[1])).filter(|next| next.0 != NONE)
    }

    /// The entries, oldest first.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        std::iter::successors(self.first(), |&slot| self.next(slot))
    }
}

impl<V> std::ops::Index<Slot> for DedupTable<V> {
    type Output = V;

    fn index(&self, slot: Slot) -> &V {
        &self.entries[slot.0 as usize].value
    }
}

impl<V> std::ops::IndexMut<Slot> for DedupTable<V> {
    fn index_mut(&mut self, slot: Slot) -> &mut V {
        &mut self.entries[slot.0 as usize].value
    }
}
