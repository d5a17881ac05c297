//! The encoding of a packed value as 32-bit words. It is prefix-free, so different translations
//! give different terms.

use std::ops::Range;

use structhash::{Error, Identity, SchemaId, Source, Term};

use super::abi::{Any, index};
use super::pending::PendingValue;
use super::plan::{RecordPlan, Slot};
use super::source::Graph;

/// A part with more words than this is cut off.
pub const LONGEST_PART: usize = 256;

/// The low two bits of a value's first word. The rest holds a type's code, an integer, a number, or
/// a type index that says what follows.
pub const RECORD: u32 = 0;
const SMALL_INT: u32 = 1;
pub const NUMBERED: u32 = 2;
const OTHER: u32 = 3;
/// In place of a type index: the next of the terms, which is a leaf, a part that was cut off, or
/// the content of the tensor whose type follows.
pub const LEAF: i32 = 1 << 20;
pub const CUT: i32 = LEAF + 1;
pub const CONTENT: i32 = LEAF + 2;

#[derive(Default)]
pub struct Text {
    pub words: Vec<u32>,
    pub terms: Vec<Term>,
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    pub word: usize,
    pub term: usize,
}

impl Text {
    #[inline(always)]
    pub fn end(&self) -> Place {
        Place { word: self.words.len(), term: self.terms.len() }
    }

    /// Grows ahead of the next value, so that running out of memory is an error and not an abort.
    #[inline(always)]
    pub fn make_room(&mut self) -> Result<(), Error> {
        self.words.try_reserve(16 * LONGEST_PART)?;
        Ok(self.terms.try_reserve(LONGEST_PART)?)
    }

    #[inline(always)]
    pub fn head(&mut self, index: i32) {
        self.words.push((index as u32) << 2 | OTHER);
    }

    #[inline(always)]
    pub fn wide(&mut self, bits: u64) {
        self.words.extend_from_slice(&[bits as u32, (bits >> 32) as u32]);
    }

    pub fn term(&mut self, sort: i32, term: Term) {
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
    pub fn scalar(&mut self, value: Any) -> bool {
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
    pub fn leaves(
        &mut self,
        graph: &Graph<'_, '_>,
        owner: PendingValue,
        slots: &mut &'static [Slot],
    ) -> Option<(&'static Slot, Option<Any>)> {
        while let Some(slot) = slots.split_off_first() {
            // SAFETY: the slots are those of the object's type.
            let Some(value) = (unsafe { slot.read(owner.value()) }) else {
                return Some((slot, None));
            };
            let is_written = match value.index {
                index::FIRST_DECLARED.. => {
                    RecordPlan::known(graph.py, value).is_some_and(|plan| self.flat(plan, value))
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
    pub fn flat(&mut self, plan: &RecordPlan, object: Any) -> bool {
        let Some(offset) = plan.flat else { return false };
        // SAFETY: the plan is that of the object's type.
        let field = unsafe { object.word(offset) };
        self.words.extend_from_slice(&[plan.code << 2 | RECORD, field]);
        true
    }

    #[inline(always)]
    pub fn copy(&mut self, from: &Self, part: &Range<Place>, graph: &mut Graph<'_, '_>) {
        match from.words[part.start.word..part.end.word] {
            [word] => self.words.push(word),
            ref words => self.words.extend_from_slice(words),
        }
        for term in &from.terms[part.start.term..part.end.term] {
            self.terms.push(graph.with_arena(|arena| arena.retain(term)));
        }
    }

    /// Moves all from `start` on into a term.
    pub fn cut(&mut self, start: Place, graph: &mut Graph<'_, '_>) -> Result<Term, Error> {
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
