//! Reading and rebuilding the parts of terms without counting a reference to each.

use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::store::{Id, Store, Tag};
use crate::walk::Interrupt;
use crate::{Arena, DedupTable, Form, Identity, Options, Result, SchemaId, Term, View};

/// A value in an arena, not counted. It means something only while a term or an [`Editor`] holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Part(pub(super) Id);

impl Part {
    /// The absent value.
    pub const NONE: Self = Self(Id::NONE);
    /// The boolean `true`.
    pub const TRUE: Self = Self(Id::TRUE);
    /// The boolean `false`.
    pub const FALSE: Self = Self(Id::FALSE);

    /// Whether it is, or holds, a variable or dag node.
    #[inline]
    pub fn is_open(self) -> bool {
        self.0.is_open()
    }

    /// Its value, if it is an integer of at most 29 bits.
    #[inline]
    pub fn small_int(self) -> Option<i64> {
        self.0.as_small_int()
    }

    /// A class that no other part is in. See [`Editor::class`].
    #[inline]
    pub fn class_of_its_own(self) -> u32 {
        self.0.0
    }
}

/// What [`Editor::transform`] does with a part.
pub enum Visit {
    /// Puts this in its place.
    Replace(Part),
    /// Transforms its compared children.
    Enter,
}

/// Borrows an arena, and holds all that it builds until it is dropped.
pub struct Editor<'a> {
    /// The arena.
    pub arena: &'a mut Arena,
    held: Vec<Id>,
    firsts: DedupTable<Part>,
    /// The answers of `firsts` for large parts, and for the empty tuple and dict.
    known: HashMap<Part, Part>,
    empties: [Option<Part>; 2],
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        self.firsts.take_all().for_each(|(key, _)| self.arena.release(key));
        self.arena.store.release_all(&self.held);
    }
}

impl<'a> Editor<'a> {
    /// An editor that holds nothing yet.
    pub fn new(arena: &'a mut Arena) -> Self {
        let (held, known, empties) = Default::default();
        Self { arena, held, firsts: DedupTable::new(Options::EXACT), known, empties }
    }

    /// The whole of a term.
    #[inline]
    pub fn part(&self, term: &Term) -> Part {
        Part(self.arena.id(term))
    }

    /// Takes over a reference.
    #[inline]
    pub fn adopt(&mut self, term: Term) -> Part {
        let part = self.part(&term);
        self.held.push(part.0);
        part
    }

    /// A reference that outlives the editor.
    #[inline]
    pub fn term(&mut self, part: Part) -> Term {
        self.arena.retained(part.0)
    }

    /// Reads a part.
    #[inline]
    pub fn view(&self, part: Part) -> View<'_> {
        View::new(&self.arena.store, part.0)
    }

    /// The compared fields or the items of a part of this schema, which is not a scalar's and
    /// has no pattern.
    #[inline]
    pub fn children_as(&self, part: Part, schema: SchemaId) -> Option<&[Part]> {
        let cell = (!part.0.is_immediate()).then(|| self.arena.store.cell(part.0))?;
        (cell.schema() == schema).then(|| bytemuck::cast_slice(cell.children()))
    }

    /// A record's compared fields, or a collection's items in stored order.
    #[inline]
    pub fn children(&self, part: Part) -> &[Part] {
        match self.view(part).value() {
            crate::Value::Node(_) => bytemuck::cast_slice(given_children(&self.arena.store, part)),
            _ => &[],
        }
    }

    /// A small number that no other live variable or dag node has, if it is one of this schema.
    #[inline]
    pub fn identity_as(&self, part: Part, schema: SchemaId) -> Option<u32> {
        let cell = (part.0.tag() == Tag::Named).then(|| self.arena.store.cell(part.0))?;
        (cell.schema() == schema).then(|| cell.who().index())
    }

    /// A number that two parts share just when they are exactly equal, while the editor lives.
    #[inline(always)]
    pub fn class(&mut self, part: Part) -> Result<u32> {
        if part.0.is_immediate() {
            return Ok(part.class_of_its_own());
        }
        let cell = self.arena.store.cell(part.0);
        let schema = cell.schema();
        let first = match schema {
            SchemaId::INT | SchemaId::FLOAT | SchemaId::STR | SchemaId::BYTES => part,
            SchemaId::DICT | SchemaId::TUPLE if cell.len == 0 => {
                *self.empties[usize::from(schema == SchemaId::DICT)].get_or_insert(part)
            }
            _ => self.first_equal(part)?,
        };
        Ok(first.class_of_its_own())
    }

    /// The first part that this was asked about and that is exactly equal.
    pub(super) fn first_equal(&mut self, part: Part) -> Result<Part> {
        let is_large = self.arena.store.cell(part.0).is_large();
        if is_large && let Some(&first) = self.known.get(&part) {
            return Ok(first);
        }
        self.arena.store.check_memory()?;
        let term = self.arena.term(part.0);
        let (slot, _) = self.firsts.find_or_insert(self.arena, &term, || part)?;
        if is_large {
            self.known.insert(part, self.firsts[slot]);
        }
        Ok(self.firsts[slot])
    }

    /// Builds a record from its fields in declared order, or a collection from its items.
    #[inline]
    pub fn build(&mut self, schema: SchemaId, children: &[Part]) -> Result<Part> {
        self.assemble(schema, Identity::Fresh, bytemuck::cast_slice(children))
    }

    #[inline]
    fn assemble(&mut self, schema: SchemaId, identity: Identity, children: &[Id]) -> Result<Part> {
        for &child in children {
            self.arena.store.retain(child);
        }
        let id = self.arena.assemble(schema, identity, children, true)?;
        self.held.push(id);
        Ok(Part(id))
    }

    /// A record or collection with other [`Editor::children`], or itself if they are the same.
    /// Ignored fields, the order of insertion and a dag node's identity stay as they were.
    #[inline]
    pub fn with_children(&mut self, part: Part, children: &[Part]) -> Result<Part> {
        let old = given_children(&self.arena.store, part);
        // There are few words, so a loop is quicker than a call to `memcmp`.
        let is_same =
            old.len() == children.len() && old.iter().zip(children).all(|(a, b)| *a == b.0);
        if is_same { Ok(part) } else { self.rebuild(part, bytemuck::cast_slice(children)) }
    }

    fn rebuild(&mut self, part: Part, children: &[Id]) -> Result<Part> {
        let (store, view) = (&self.arena.store, self.view(part));
        let cell = store.cell(part.0);
        let (id, schema) = (cell.schema(), store.schema_of(cell));
        if schema.form != Form::Record && !schema.form.is_unordered() {
            return self.assemble(id, Identity::Fresh, children);
        }
        store.require_room_for(size_of_val(children))?;
        let ignored = store.ignored_children(cell);
        let mut given: SmallVec<Id, 16> =
            std::iter::repeat_n(Id::NONE, children.len() + ignored.len()).collect();
        let (places, stored) = (&mut given[..], children.iter().chain(ignored));
        if schema.form == Form::Record {
            let order = &schema.stored_order;
            let order = order[..children.len()].iter().chain(&order[schema.compared..]);
            order.zip(stored).for_each(|(&at, &child)| places[at] = child);
        } else {
            stored.enumerate().for_each(|(slot, &child)| places[view.given_position(slot)] = child);
        }
        self.assemble(id, view.identity().unwrap_or(Identity::Fresh), &given)
    }

    /// Rebuilds `root` from the bottom up. `visit` is asked about each occurrence of a variable and
    /// once about any other cell. It may enter only records and collections.
    pub fn transform<E: From<crate::Error>>(
        &mut self,
        root: Part,
        mut visit: impl FnMut(&mut Self, Part) -> std::result::Result<Visit, E>,
    ) -> std::result::Result<Part, E> {
        self.transform_with(
            root,
            &mut (),
            |editor, (), part| visit(editor, part),
            |_, (), _, new| Ok(new),
        )
    }

    /// Also lets `leave` replace each part that was entered, given it and what it has become.
    pub(super) fn transform_with<S, E: From<crate::Error>>(
        &mut self,
        root: Part,
        state: &mut S,
        mut visit: impl FnMut(&mut Self, &mut S, Part) -> std::result::Result<Visit, E>,
        mut leave: impl FnMut(&mut Self, &mut S, Part, Part) -> Result<Part>,
    ) -> std::result::Result<Part, E> {
        let (mut done, mut built) = (HashMap::new(), Vec::new());
        let mut pending = vec![(root, false)];
        let mut interrupt = Interrupt::on_shortage(&self.arena.store);
        while let Some((part, is_entered)) = pending.pop() {
            interrupt.tick()?;
            let new = if is_entered {
                let first = built.len() - self.children(part).len();
                let rebuilt = self.with_children(part, &built[first..])?;
                built.truncate(first);
                leave(self, state, part, rebuilt)?
            } else if let Some(&new) = done.get(&part) {
                built.push(new);
                continue;
            } else if let Visit::Replace(new) = visit(self, state, part)? {
                if part.0.tag() == Tag::Named || part.0.is_immediate() {
                    built.push(new);
                    continue;
                }
                new
            } else {
                pending.try_reserve(1 + self.children(part).len()).map_err(crate::Error::from)?;
                pending.push((part, true));
                pending.extend(self.children(part).iter().rev().map(|&child| (child, false)));
                continue;
            };
            done.insert(part, new);
            built.push(new);
        }
        Ok(built[0])
    }
}

/// The compared children of a record or collection, less the lists that its patterns derive.
#[inline(always)]
pub(super) fn given_children(store: &Store, part: Part) -> &[Id] {
    let cell = store.cell(part.0);
    &cell.children()[..cell.len as usize - store.schema_of(cell).pattern_lists.len()]
}
