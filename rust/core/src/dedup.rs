//! A map from terms to values, under exact equality.
//!
//! Keys are sorted into buckets by a hash that reads no tensor. When two keys meet in one, it is
//! split by a hash of a few elements of each tensor, and if they meet again, by a hash of all. So
//! layers of one shape stay linear, and most weights are never read. Equality has the last word.

use hashbrown::HashTable;
use slab::Slab;

use crate::store::Id;
use crate::{Arena, Error, Options, Result, Term};

const NONE: u32 = u32::MAX;
/// Marks a bucket's member as a split, rather than an entry.
const SPLIT: u32 = 1 << 31;
/// An emptied table with more room than this gives its memory back.
const KEPT_CAPACITY: usize = 1 << 10;

/// Where an entry is. It stays valid until that entry is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u32);

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, packed(4))]
struct Bucket {
    hash: u64,
    /// The split that it is part of, or `NONE`.
    split: u32,
}

impl Bucket {
    #[inline]
    fn place(self) -> u64 {
        self.hash ^ u64::from(self.split).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

/// A bucket has one member, except that in the last tier it may have several entries.
type Member = (Bucket, u32);

struct Split {
    bucket: Bucket,
    entries: u32,
}

struct Entry<V> {
    /// `None` in a vacant place, whose second link leads to the next one.
    content: Option<(Term, V)>,
    bucket: Bucket,
    /// The neighbours in insertion order: before, and after.
    links: [u32; 2],
}

/// A map from terms to values, in insertion order. Use it with one arena only.
pub struct DedupTable<V> {
    options: Options,
    entries: Vec<Entry<V>>,
    len: usize,
    vacant: u32,
    members: HashTable<Member>,
    splits: Slab<Split>,
    /// The last entry and the first, as if the table were the neighbour of both.
    ends: [u32; 2],
}

enum Probe {
    Found(u32),
    /// `rival` is an unequal entry in the bucket, or `NONE`.
    Absent {
        bucket: Bucket,
        tier: usize,
        rival: u32,
    },
}

impl<V> DedupTable<V> {
    /// An empty table.
    pub fn new(options: Options) -> Self {
        let (entries, members, splits) = Default::default();
        Self { options, entries, len: 0, vacant: NONE, members, splits, ends: [NONE; 2] }
    }

    /// Makes room for this many more entries, if there is memory for it.
    pub fn reserve(&mut self, additional: usize) {
        drop(self.try_reserve(additional));
    }

    #[inline]
    fn try_reserve(&mut self, additional: usize) -> Result<()> {
        if self.len.saturating_add(additional) >= SPLIT as usize {
            return Err(Error::Limit("a map holds fewer than 2^31 keys"));
        }
        self.entries.try_reserve(additional.saturating_sub(self.entries.len() - self.len))?;
        Ok(self.members.try_reserve(additional, |member| member.0.place())?)
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len == 0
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
            let (bucket, tier, rival) = match self.probe(arena, id, from, unequal)? {
                Probe::Found(index) => return Ok((Slot(index), false)),
                Probe::Absent { bucket, tier, rival } => (bucket, tier, rival),
            };
            let finer_hash = (rival != NONE && tier + 1 < self.tiers())
                .then(|| self.hash(arena, arena.id(self.key(Slot(rival))), tier + 1))
                .transpose()?;
            if arena.work.is_pending() {
                return Ok((Slot(NONE), false));
            }
            self.try_reserve(1)?;
            let Some(hash) = finer_hash else {
                return Ok((self.insert(bucket, arena.retain(key), value()), true));
            };
            let split = self.splits.insert(Split { bucket, entries: 1 }) as u32;
            let member = self.members.find_mut(bucket.place(), |&member| member == (bucket, rival));
            member.expect("the rival was just found").1 = split | SPLIT;
            self.entries[rival as usize].bucket = Bucket { hash, split };
            self.add_member((Bucket { hash, split }, rival));
            (from, unequal) = ((split, tier + 1), rival);
        }
    }

    #[inline]
    fn hash(&self, arena: &mut Arena, key: Id, tier: usize) -> Result<u64> {
        match tier {
            1 if arena.is_reference() => Ok(0),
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
        'tiers: loop {
            let (bucket, mut rival) = (Bucket { hash: self.hash(arena, key, tier)?, split }, NONE);
            let members = self.members.iter_hash(bucket.place());
            for &(_, index) in members.filter(|member| member.0 == bucket) {
                if index & SPLIT != 0 {
                    (split, tier) = (index & !SPLIT, tier + 1);
                    continue 'tiers;
                }
                let other = arena.id(self.key(Slot(index)));
                if index != unequal && arena.equal_ids([key, other], self.options)? {
                    return Ok(Probe::Found(index));
                }
                rival = index;
            }
            return Ok(Probe::Absent { bucket, tier, rival });
        }
    }

    #[inline]
    fn add_member(&mut self, member: Member) {
        self.members.insert_unique(member.0.place(), member, |member| member.0.place());
    }

    fn remove_member(&mut self, member: Member) {
        let found = self.members.find_entry(member.0.place(), |&other| other == member);
        found.ok().expect("each entry and split is in its bucket").remove();
    }

    fn insert(&mut self, bucket: Bucket, key: Term, value: V) -> Slot {
        let (last, mut index) = (self.ends[0], self.vacant);
        let entry = Entry { content: Some((key, value)), bucket, links: [last, NONE] };
        if let Some(vacant) = self.entries.get_mut(index as usize) {
            self.vacant = std::mem::replace(vacant, entry).links[1];
        } else {
            index = self.entries.len() as u32;
            self.entries.push(entry);
        }
        self.links_mut(last)[1] = index;
        self.ends[0] = index;
        self.len += 1;
        self.add_member((bucket, index));
        let mut above = bucket.split;
        while let Some(split) = self.splits.get_mut(above as usize) {
            split.entries += 1;
            above = split.bucket.split;
        }
        Slot(index)
    }

    /// Removes an entry, and hands back its key and value.
    pub fn remove(&mut self, slot: Slot) -> (Term, V) {
        let entry = &mut self.entries[slot.0 as usize];
        let content = entry.content.take().expect("the slot is in use");
        let (bucket, [before, after]) = (entry.bucket, entry.links);
        entry.links[1] = std::mem::replace(&mut self.vacant, slot.0);
        self.links_mut(before)[1] = after;
        self.links_mut(after)[0] = before;
        self.len -= 1;
        self.remove_member((bucket, slot.0));
        let mut above = bucket.split;
        while let Some(split) = self.splits.get_mut(above as usize) {
            split.entries -= 1;
            let (emptied, bucket) = (split.entries == 0, split.bucket);
            if emptied {
                self.splits.remove(above as usize);
                self.remove_member((bucket, above | SPLIT));
            }
            above = bucket.split;
        }
        if self.is_empty() && self.entries.capacity() > KEPT_CAPACITY {
            *self = Self::new(self.options);
        }
        content
    }

    /// Removes every entry, in no particular order.
    pub fn take_all(&mut self) -> impl Iterator<Item = (Term, V)> + use<V> {
        let entries = std::mem::replace(self, Self::new(self.options)).entries;
        entries.into_iter().filter_map(|entry| entry.content)
    }

    fn links_mut(&mut self, index: u32) -> &mut [u32; 2] {
        self.entries.get_mut(index as usize).map_or(&mut self.ends, |entry| &mut entry.links)
    }

    fn content(&self, slot: Slot) -> &(Term, V) {
        self.entries[slot.0 as usize].content.as_ref().expect("the slot is in use")
    }

    /// The key of an entry.
    pub fn key(&self, slot: Slot) -> &Term {
        &self.content(slot).0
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
        &self.content(slot).1
    }
}

impl<V> std::ops::IndexMut<Slot> for DedupTable<V> {
    fn index_mut(&mut self, slot: Slot) -> &mut V {
        &mut self.entries[slot.0 as usize].content.as_mut().expect("the slot is in use").1
    }
}
