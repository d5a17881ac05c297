//! Reads a TVM value into a few large terms, for questions that show none of its parts.
//!
//! A cell for each object would cost more than TVM's whole walk. So the translation is written out
//! as words, and each part that grows long is cut off as a byte string, with the terms that its
//! words refer to. Cuts depend on the unfolded value alone, so sharing stays invisible, and meeting
//! a shared object again copies only a few words. A variable or dag node is just its number
//! wherever it stands, and its fields follow the root's words.

use std::ops::Range;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use host::prefetch;
use structhash::{Error, Opened, Peeked, Source, Term};

use super::abi::{Any, index};
use super::pending::PendingValue;
use super::plan::{Kind, RecordPlan, Region, Slot};
use super::source::{Graph, Stop};
use super::words::{CONTENT, CUT, LEAF, LONGEST_PART, NUMBERED, Place, RECORD, Text};
use super::{Tensors, clear_table};

const NOT_SHARED: usize = usize::MAX;

/// The children of an open object that are still to be written.
#[derive(Clone, Copy)]
enum Rest {
    Slots(&'static RecordPlan, &'static [Slot]),
    /// An array's items, which stay alive until the read ends.
    Values(&'static [Any]),
    /// This many children are on top of `Packer::items`, with the next one last.
    Items(usize),
}

struct Frame {
    owner: PendingValue,
    rest: Rest,
    region: Region,
    start: Place,
    /// Its position in `Packer::shared`.
    shared: usize,
    /// The number of the object if it is a variable or dag node, and otherwise 0.
    number: usize,
}

#[derive(Default)]
pub struct Packer {
    /// The open objects, outermost first.
    open: Text,
    definitions: Text,
    /// What was written for each shared object, where `shared` says. `None` while it is open.
    saved: Text,
    shared: Vec<Option<Range<Place>>>,
    addresses: HashMap<u64, usize>,
    frames: Vec<Frame>,
    items: Vec<PendingValue>,
}

impl Packer {
    pub fn pack(&mut self, graph: &mut Graph<'_, '_>, root: PendingValue) -> Result<Term, Stop> {
        let packed = self.write(graph, root).and_then(|()| {
            self.open.words.try_reserve(self.definitions.words.len()).map_err(Error::from)?;
            self.open.words.append(&mut self.definitions.words);
            self.open.terms.append(&mut self.definitions.terms);
            Ok(self.open.cut(Place::default(), graph)?)
        });
        self.clear(graph);
        packed
    }

    fn write(&mut self, graph: &mut Graph<'_, '_>, root: PendingValue) -> Result<(), Stop> {
        let mut next = Some(root);
        loop {
            while let Some(item) = next.take() {
                self.open.make_room()?;
                self.frames.try_reserve(1).map_err(Error::from)?;
                if item.index() >= index::FIRST_DECLARED {
                    next = self.record(graph, item)?;
                } else if item.index() == index::ARRAY && !graph.is_careful {
                    self.array(graph, item)?;
                } else if !self.open.scalar(item.value()) {
                    self.other(graph, item)?;
                }
            }
            let Some(frame) = self.frames.last_mut() else { return Ok(()) };
            next = match &mut frame.rest {
                Rest::Slots(plan, slots) => match self.open.leaves(graph, frame.owner, slots) {
                    Some(field) => {
                        Some(child(graph, frame.owner, plan, frame.region, field, &mut self.items)?)
                    }
                    None => None,
                },
                Rest::Values(values) => {
                    values.split_off_first().map(|&value| PendingValue::new(value, frame.region))
                }
                Rest::Items(0) => None,
                Rest::Items(count) => {
                    *count -= 1;
                    self.items.pop()
                }
            };
            if next.is_none() {
                let (start, shared, number) = (frame.start, frame.shared, frame.number);
                graph.close(frame.owner);
                self.frames.pop();
                self.finish(graph, start, shared, number)?;
            }
        }
    }

    fn clear(&mut self, graph: &mut Graph<'_, '_>) {
        for text in [&mut self.open, &mut self.definitions, &mut self.saved] {
            text.words.clear();
            while let Some(term) = text.terms.pop() {
                graph.with_arena(|arena| arena.release(term));
            }
        }
        clear_table(&mut self.addresses);
        self.shared.clear();
        self.frames.clear();
        self.items.clear();
    }

    /// If an object was met before, writes it again from `start`. Otherwise returns its place in `shared`.
    #[inline(always)]
    fn meet(
        &mut self,
        graph: &mut Graph<'_, '_>,
        address: Option<u64>,
        start: Place,
    ) -> Result<Option<usize>, Stop> {
        let Some(address) = address else { return Ok(Some(NOT_SHARED)) };
        self.addresses.try_reserve(1).map_err(Error::from)?;
        self.shared.try_reserve(1).map_err(Error::from)?;
        match self.addresses.entry(address) {
            Entry::Occupied(entry) => {
                let Some(part) = &self.shared[*entry.get()] else {
                    return Err(Error::Cycle.into());
                };
                self.open.words.truncate(start.word);
                self.open.copy(&self.saved, part, graph);
                Ok(None)
            }
            Entry::Vacant(entry) => {
                self.shared.push(None);
                Ok(Some(*entry.insert(self.shared.len() - 1)))
            }
        }
    }

    /// Starts to write a record. Returns its first child that is no leaf, or `None` if nothing is
    /// left for the caller to start on.
    #[inline(always)]
    fn record(
        &mut self,
        graph: &mut Graph<'_, '_>,
        owner: PendingValue,
    ) -> Result<Option<PendingValue>, Stop> {
        let declared = graph.plan(owner.value())?;
        if self.open.flat(declared, owner.value()) {
            return Ok(None);
        }
        if graph.is_careful || matches!(declared.kind, Kind::Singleton | Kind::Refused) {
            return self.other(graph, owner).map(|()| None);
        }
        let (start, (plan, region)) = (self.open.end(), owner.inside(declared));
        self.open.words.push(plan.code << 2 | RECORD);
        let mut slots = &plan.slots[..plan.compared];
        // A record with only leaves, such as a constant, is quicker to write again than to look up.
        let Some(next) = self.open.leaves(graph, owner, &mut slots) else {
            return self.finish(graph, start, NOT_SHARED, 0).map(|()| None);
        };
        let Some(shared) = self.meet(graph, owner.shared_address(), start)? else {
            return Ok(None);
        };
        // Most of a read waits for memory, so the remaining children are prefetched together.
        // SAFETY: the slots are those of the object's type.
        slots.iter().for_each(|slot| unsafe { slot.prefetch(owner.value()) });
        let (rest, number) = (Rest::Slots(plan, slots), next_number(graph, plan));
        self.frames.push(Frame { owner, rest, region, start, shared, number });
        child(graph, owner, plan, region, next, &mut self.items).map(Some)
    }

    #[inline(always)]
    fn array(&mut self, graph: &mut Graph<'_, '_>, owner: PendingValue) -> Result<(), Stop> {
        // SAFETY: it is a live array, and no code that could change it runs.
        let values = unsafe { owner.value().items::<Any>() };
        if values.is_empty() {
            return self.collection(index::ARRAY, 0);
        }
        let (start, region) = (self.open.end(), owner.region());
        if let Some(shared) = self.meet(graph, owner.shared_address(), start)? {
            values.iter().take(8).for_each(|value| prefetch(value.bits as usize));
            let rest = Rest::Values(values);
            self.frames.push(Frame { owner, rest, region, start, shared, number: 0 });
            self.collection(index::ARRAY, values.len())?;
        }
        Ok(())
    }

    #[inline(always)]
    fn collection(&mut self, index: i32, len: usize) -> Result<(), Stop> {
        self.open.head(index);
        let len = u32::try_from(len).map_err(|_| Error::Limit("a collection is too long"))?;
        self.open.words.push(len);
        Ok(())
    }

    /// Writes any value by way of the general [`Source`], for those too rare to have a fast path.
    #[inline(never)]
    fn other(&mut self, graph: &mut Graph<'_, '_>, item: PendingValue) -> Result<(), Stop> {
        let value = item.value();
        match value.index {
            // SAFETY: it is a live map.
            index::MAP if unsafe { value.entries() }.len() == 0 => {
                return self.collection(index::MAP, 0);
            }
            index::TENSOR => {
                let content = graph.small_content(value)?;
                if content.is_some() || graph.reading.tensors == Tensors::Unread {
                    content.into_iter().for_each(|content| self.open.term(CONTENT, content));
                    // SAFETY: it is a live tensor.
                    let (dtype, shape) = unsafe { value.tensor_type() };
                    self.collection(index::TENSOR, shape.len())?;
                    dtype.iter().chain(shape).for_each(|&number| self.open.wide(number as u64));
                    return Ok(());
                }
            }
            _ => {}
        }
        let (address, plan) = match graph.peek(&item)? {
            Peeked::Built(term) => {
                self.open.term(LEAF, term);
                return Ok(());
            }
            Peeked::Object(address, plan) => (address.map(|address| address as u64), plan),
        };
        let (first, start, region) = (self.items.len(), self.open.end(), item.region());
        let Some(shared) = self.meet(graph, address, start)? else { return Ok(()) };
        let number = plan.map_or(0, |plan| next_number(graph, plan));
        let code = plan.map(|plan| item.inside(plan).0.code);
        match (graph.open(&item, plan, &mut self.items)?, code) {
            (Opened::Built(term), _) => self.open.term(LEAF, term),
            (_, Some(code)) => self.open.words.push(code << 2 | RECORD),
            (_, None) => self.collection(value.index, self.items.len() - first)?,
        }
        self.items[first..].reverse();
        let rest = Rest::Items(self.items.len() - first);
        self.frames.push(Frame { owner: item, rest, region, start, shared, number });
        Ok(())
    }

    #[inline(always)]
    fn finish(
        &mut self,
        graph: &mut Graph<'_, '_>,
        start: Place,
        shared: usize,
        number: usize,
    ) -> Result<(), Stop> {
        if number != 0 {
            self.define(start, number)?;
        } else if self.open.words.len() - start.word > LONGEST_PART {
            let term = self.open.cut(start, graph)?;
            self.open.term(CUT, term);
        }
        if shared != NOT_SHARED {
            self.saved.make_room()?;
            let first = self.saved.end();
            self.saved.copy(&self.open, &(start..self.open.end()), graph);
            self.shared[shared] = Some(first..self.saved.end());
        }
        Ok(())
    }

    /// Moves a variable or dag node to the definitions, and leaves its number.
    fn define(&mut self, start: Place, number: usize) -> Result<(), Stop> {
        if number >= 1 << 30 {
            return Err(Error::Limit("a TVM value has fewer than 2^30 variables").into());
        }
        self.definitions.make_room()?;
        self.definitions.words.extend_from_slice(&self.open.words[start.word..]);
        if start.term < self.open.terms.len() {
            self.definitions.terms.extend(self.open.terms.drain(start.term..));
        }
        self.open.words.truncate(start.word);
        self.open.words.push((number as u32) << 2 | NUMBERED);
        Ok(())
    }
}

/// The number that an object is about to get, or 0 if it gets none.
#[inline(always)]
fn next_number(graph: &Graph<'_, '_>, plan: &RecordPlan) -> usize {
    if matches!(plan.kind, Kind::Var | Kind::Dag) { graph.buffers.numbered.len() + 1 } else { 0 }
}

#[inline(always)]
fn child(
    graph: &mut Graph<'_, '_>,
    owner: PendingValue,
    plan: &RecordPlan,
    region: Region,
    (slot, value): (&Slot, Option<Any>),
    scratch: &mut Vec<PendingValue>,
) -> Result<PendingValue, Stop> {
    match value {
        Some(value) => Ok(PendingValue::new(value, region.max(slot.region))),
        None => graph.compute(owner, plan, *slot, region.max(slot.region), scratch),
    }
}
