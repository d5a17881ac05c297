//! Reads a TVM value into a few large terms, for questions that show none of its parts.
//!
//! A cell for each object would cost more than TVM's whole walk. So the translation is written out
//! as words, and each part that grows long is cut off as a byte string, with the terms that its
//! words refer to. Cuts depend on the unfolded value alone, so sharing stays invisible, and meeting
//! a shared object again copies only a few words. A variable or dag node is just its number
//! wherever it stands, and its fields follow the root's words.
//!
//! The encoding is prefix-free, so different translations give different terms.

use std::ops::Range;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use structhash::{Error, Identity, Opened, Peeked, SchemaId, Source, Term};

use super::Tensors;
use super::abi::{Any, index};
use super::plan::{Kind, Plan, Region, Slot};
use super::source::{Graph, Item, Stop};

/// A part with more words than this is cut off.
const LONGEST_PART: usize = 256;

/// The low two bits of a value's first word. The rest holds a type's code, an integer, a number, or
/// a type index that says what follows.
const RECORD: u32 = 0;
const SMALL_INT: u32 = 1;
const NUMBERED: u32 = 2;
const OTHER: u32 = 3;
/// In place of a type index: the next of the terms, which is a leaf, a part that was cut off, or
/// the content of the tensor whose type follows.
const LEAF: i32 = 1 << 20;
const CUT: i32 = LEAF + 1;
const CONTENT: i32 = LEAF + 2;

const NOT_SHARED: usize = usize::MAX;

#[derive(Default)]
struct Text {
    words: Vec<u32>,
    terms: Vec<Term>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    word: usize,
    term: usize,
}

/// The children of an open object that are still to be written.
#[derive(Clone, Copy)]
enum Rest {
    Slots(&'static Plan, &'static [Slot]),
    /// They last as long as the read.
    Values(&'static [Any]),
    /// So many are on top of `Packer::items`, the next one last.
    Items(usize),
}

struct Frame {
    owner: Item,
    rest: Rest,
    region: Region,
    start: Place,
    /// Its position in `Packer::shared`.
    shared: usize,
    /// Of a variable or dag node, or else 0.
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
    items: Vec<Item>,
}

impl Text {
    #[inline(always)]
    fn end(&self) -> Place {
        Place { word: self.words.len(), term: self.terms.len() }
    }

    #[inline(always)]
    fn head(&mut self, index: i32) {
        self.words.push((index as u32) << 2 | OTHER);
    }

    #[inline(always)]
    fn wide(&mut self, bits: u64) {
        self.words.extend_from_slice(&[bits as u32, (bits >> 32) as u32]);
    }

    fn term(&mut self, sort: i32, term: Term) {
        self.head(sort);
        self.terms.push(term);
    }

    #[inline]
    fn string(&mut self, text: &[u8]) {
        self.head(index::STR);
        self.words.push(text.len() as u32);
        let start = self.words.len();
        self.words.resize(start + text.len().div_ceil(4), 0);
        bytemuck::cast_slice_mut(&mut self.words[start..])[..text.len()].copy_from_slice(text);
    }

    /// Returns whether the value is one that has been written.
    #[inline(always)]
    fn scalar(&mut self, value: Any) -> bool {
        match value.index {
            index::NONE => self.head(index::NONE),
            index::INT if (-(1 << 29)..1 << 29).contains(&(value.bits as i64)) => {
                self.words.push((value.bits as u32) << 2 | SMALL_INT);
            }
            index::BOOL | index::DTYPE => {
                self.head(value.index);
                self.words.push(value.bits as u32);
            }
            index::INT | index::FLOAT | index::DEVICE => {
                self.head(value.index);
                self.wide(value.bits);
            }
            // SAFETY: it is a live string.
            index::SMALL_STR | index::STR => match unsafe { value.bytes() } {
                bytes if bytes.len() < LONGEST_PART => self.string(bytes),
                _ => return false,
            },
            _ => return false,
        }
        true
    }

    /// Writes fields while they are scalars or flat records. Returns the first that is neither,
    /// with its value if that is in the object.
    #[inline(always)]
    fn leaves(
        &mut self,
        graph: &Graph<'_, '_>,
        owner: Item,
        slots: &mut &'static [Slot],
    ) -> Option<(&'static Slot, Option<Any>)> {
        while let Some(slot) = slots.split_off_first() {
            // SAFETY: the slots are those of the object's type.
            let Some(value) = (unsafe { slot.read(owner.value()) }) else {
                return Some((slot, None));
            };
            let is_written = match value.index {
                index::FIRST_DECLARED.. => {
                    Plan::known(graph.py, value).is_some_and(|plan| self.flat(plan, value))
                }
                _ => self.scalar(value),
            };
            if !is_written {
                return Some((slot, Some(value)));
            }
        }
        None
    }

    /// Returns whether the record is flat, and so has been written.
    #[inline(always)]
    fn flat(&mut self, plan: &Plan, object: Any) -> bool {
        let Some(offset) = plan.flat else { return false };
        // SAFETY: the plan is that of the object's type.
        let field = unsafe { object.at::<u32>(offset as usize).read_unaligned() };
        self.words.extend_from_slice(&[plan.code << 2 | RECORD, field]);
        true
    }

    #[inline(always)]
    fn copy(&mut self, from: &Self, part: &Range<Place>, graph: &mut Graph<'_, '_>) {
        match from.words[part.start.word..part.end.word] {
            [word] => self.words.push(word),
            ref words => self.words.extend_from_slice(words),
        }
        for term in &from.terms[part.start.term..part.end.term] {
            self.terms.push(graph.with_arena(|arena| arena.retain(term)));
        }
    }

    /// Moves all from `start` on into a term.
    fn cut(&mut self, start: Place, graph: &mut Graph<'_, '_>) -> Result<Term, Error> {
        let term = graph.with_arena(|arena| {
            let words = arena.bytes(bytemuck::cast_slice(&self.words[start.word..]))?;
            if start.term == self.terms.len() {
                return Ok(words);
            }
            let parts = [words].into_iter().chain(self.terms.drain(start.term..));
            arena.build(SchemaId::TUPLE, Identity::Fresh, parts)
        });
        self.words.truncate(start.word);
        term
    }
}

impl Packer {
    pub fn pack(&mut self, graph: &mut Graph<'_, '_>, root: Item) -> Result<Term, Stop> {
        let packed = self.advance(graph, Some(root), usize::MAX).and_then(|_| self.term(graph));
        self.clear(graph);
        packed
    }

    /// Starts on a root, or goes on. Pauses at the first definition after so many words, which is
    /// the same place in equal values. Returns whether the value is finished.
    pub fn advance(
        &mut self,
        graph: &mut Graph<'_, '_>,
        mut next: Option<Item>,
        pause_after: usize,
    ) -> Result<bool, Stop> {
        loop {
            while let Some(item) = next.take() {
                if item.index() >= index::FIRST_DECLARED {
                    next = self.record(graph, item)?;
                } else if item.index() == index::ARRAY && !graph.is_careful {
                    self.array(graph, item)?;
                } else if !self.open.scalar(item.value()) {
                    self.other(graph, item)?;
                }
            }
            let Some(frame) = self.frames.last_mut() else { return Ok(true) };
            next = match &mut frame.rest {
                Rest::Slots(plan, slots) => match self.open.leaves(graph, frame.owner, slots) {
                    Some(field) => {
                        Some(child(graph, frame.owner, plan, frame.region, field, &mut self.items)?)
                    }
                    None => None,
                },
                Rest::Values(values) => {
                    values.split_off_first().map(|&value| Item::new(value, frame.region))
                }
                Rest::Items(0) => None,
                Rest::Items(count) => {
                    *count -= 1;
                    self.items.pop()
                }
            };
            if next.is_none() {
                let (start, shared, number) = (frame.start, frame.shared, frame.number);
                self.frames.pop();
                self.finish(graph, start, shared, number)?;
                if number != 0 && self.open.words.len() + self.definitions.words.len() > pause_after
                {
                    return Ok(false);
                }
            }
        }
    }

    /// A term that equal values share when they pause.
    pub fn progress(&mut self, graph: &mut Graph<'_, '_>) -> Result<Term, Stop> {
        let (words, len) = (&mut self.definitions.words, self.open.words.len());
        words.extend_from_slice(&self.open.words);
        let term = graph.with_arena(|arena| arena.bytes(bytemuck::cast_slice(words)));
        words.truncate(words.len() - len);
        Ok(term?)
    }

    /// The term of a finished value.
    pub fn term(&mut self, graph: &mut Graph<'_, '_>) -> Result<Term, Stop> {
        self.open.words.append(&mut self.definitions.words);
        self.open.terms.append(&mut self.definitions.terms);
        Ok(self.open.cut(Place::default(), graph)?)
    }

    pub fn clear(&mut self, graph: &mut Graph<'_, '_>) {
        for text in [&mut self.open, &mut self.definitions, &mut self.saved] {
            text.words.clear();
            while let Some(term) = text.terms.pop() {
                graph.with_arena(|arena| arena.release(term));
            }
        }
        // Clearing costs as much as the table is large, which the next value may not be.
        if self.addresses.capacity() > 64 * (self.addresses.len() + 16) {
            self.addresses = HashMap::new();
        }
        self.addresses.clear();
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

    /// Returns the first child that is still to be written, if it has come to that.
    #[inline(always)]
    fn record(&mut self, graph: &mut Graph<'_, '_>, owner: Item) -> Result<Option<Item>, Stop> {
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
        // One with only leaves, such as a constant, is quicker to write again than to look up.
        let Some(next) = self.open.leaves(graph, owner, &mut slots) else {
            return self.finish(graph, start, NOT_SHARED, 0).map(|()| None);
        };
        let Some(shared) = self.meet(graph, owner.shared_address(), start)? else {
            return Ok(None);
        };
        let (rest, number) = (Rest::Slots(plan, slots), next_number(graph, plan));
        self.frames.push(Frame { owner, rest, region, start, shared, number });
        child(graph, owner, plan, region, next, &mut self.items).map(Some)
    }

    #[inline(always)]
    fn array(&mut self, graph: &mut Graph<'_, '_>, owner: Item) -> Result<(), Stop> {
        // SAFETY: it is a live array, and no code that could change it runs.
        let values = unsafe { owner.value().items::<Any>() };
        if values.is_empty() {
            return self.collection(index::ARRAY, 0);
        }
        let (start, region) = (self.open.end(), owner.region());
        if let Some(shared) = self.meet(graph, owner.shared_address(), start)? {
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

    /// Whatever is not common enough for a short cut, as the source gives it.
    #[inline(never)]
    fn other(&mut self, graph: &mut Graph<'_, '_>, item: Item) -> Result<(), Stop> {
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
fn next_number(graph: &Graph<'_, '_>, plan: &Plan) -> usize {
    if matches!(plan.kind, Kind::Var | Kind::Dag) { graph.buffers.numbered.len() + 1 } else { 0 }
}

#[inline(always)]
fn child(
    graph: &mut Graph<'_, '_>,
    owner: Item,
    plan: &Plan,
    region: Region,
    (slot, value): (&Slot, Option<Any>),
    scratch: &mut Vec<Item>,
) -> Result<Item, Stop> {
    match value {
        Some(value) => Ok(Item::new(value, region.max(slot.region))),
        None => graph.compute(owner, plan, *slot, region.max(slot.region), scratch),
    }
}
