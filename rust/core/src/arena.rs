//! The arena, and the handles that keep its terms alive.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::build::Flattener;
use crate::filter::Filters;
use crate::store::{Cell, Id, Store};
use crate::walk::{Bindings, Interrupt};
use crate::{Result, Schema, SchemaId, TensorWork, View};

/// Owns terms and their schemas.
///
/// Terms are immutable and counted. [`Arena::release`] gives a term's memory back at once; a
/// compiler that never releases gets it all back by dropping the arena.
///
/// # Panics
///
/// Every method panics when given a [`Term`] of another arena.
pub struct Arena {
    pub(crate) store: Store,
    /// One for each side of a comparison, kept between walks so that a walk costs only what it meets.
    pub(crate) bindings: [Bindings; 2],
    pub(crate) work: TensorWork,
    pub(crate) filters: Filters,
    pub(crate) flattener: Flattener,
    pub(crate) interrupt: Interrupt,
    /// How many answers a debug build could have audited.
    pub(crate) answers: u32,
    tag: u32,
}

/// One counted reference to a value. It cannot be copied, so it cannot outlive its value.
#[derive(Debug)]
#[must_use = "a term stays in its arena until it is released"]
pub struct Term {
    id: Id,
    arena: u32,
}

impl Term {
    /// For code that has no arena to check it against.
    pub(crate) fn id_anywhere(&self) -> Id {
        self.id
    }
}

/// What an arena holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// Live nodes, collections, strings and numbers too large to store inline.
    pub cells: usize,
    /// Bytes reserved for cells, spare pages included.
    pub cell_bytes: usize,
    /// Live tensors.
    pub tensors: usize,
}

impl Default for Arena {
    fn default() -> Self {
        Self::new()
    }
}

impl Arena {
    /// Set this bit of a node's [attachment](Arena::attach) to be told, once, when the node has one
    /// reference left. That lets an object that refers to the node be kept for as long as others do.
    pub const WATCHED: u32 = 1 << 31;

    /// An empty arena.
    pub fn new() -> Self {
        Self::with_hash_mask(u64::MAX)
    }

    /// An arena in which every hash collides, to test that no answer leans on one.
    pub fn with_colliding_hashes() -> Self {
        Self::with_hash_mask(0)
    }

    fn with_hash_mask(mask: u64) -> Self {
        // This only tells arenas apart, and no answer depends on it. An address would not do, as it
        // is too wide for a term, and the next arena would often get the address of a dropped one.
        static ARENAS: AtomicU32 = AtomicU32::new(0);
        let store = Store::new(mask);
        Self {
            interrupt: Interrupt::on_shortage(&store),
            store,
            bindings: Default::default(),
            work: TensorWork::default(),
            filters: Filters::default(),
            flattener: Flattener::default(),
            answers: 0,
            tag: ARENAS.fetch_add(1, Ordering::Relaxed),
        }
    }

    /// Adds a node type.
    pub fn define(&mut self, schema: Schema) -> Result<SchemaId> {
        self.store.schemas.define(schema)
    }

    /// The declaration behind an id.
    pub fn schema(&self, id: SchemaId) -> &Schema {
        &self.store.schemas[id].declared
    }

    /// Reads a term.
    #[inline]
    pub fn view(&self, term: &Term) -> View<'_> {
        View::new(&self.store, self.id(term))
    }

    /// Another reference to the same value.
    #[inline]
    pub fn retain(&mut self, term: &Term) -> Term {
        self.retained(self.id(term))
    }

    /// A reference to the part of `term` that `pick` chooses.
    #[inline]
    pub fn select(&mut self, term: &Term, pick: impl FnOnce(View<'_>) -> View<'_>) -> Term {
        let id = pick(self.view(term)).id_in(&self.store);
        self.retained(id)
    }

    /// References to the fields or items of `term`, in the order in which they were given.
    pub fn children(&mut self, term: &Term) -> Vec<Term> {
        self.try_children(term).expect("memory for a term's children")
    }

    /// Like [`Arena::children`], but fails if memory is short.
    pub fn try_children(&mut self, term: &Term) -> Result<Vec<Term>> {
        let (view, mut children) = (self.view(term), Vec::new());
        let is_unordered = view.schema().is_some_and(|schema| schema.form.is_unordered());
        children.try_reserve_exact(view.child_count())?;
        children.resize_with(view.child_count(), || self.none());
        for slot in 0..children.len() {
            let position = if is_unordered { view.given_position(slot) } else { slot };
            children[position].id = view.child(slot).id_in(&self.store);
        }
        for child in &children {
            self.store.retain(child.id);
        }
        Ok(children)
    }

    /// Gives up a reference. The last one frees the value and whatever only it held.
    #[inline]
    pub fn release(&mut self, term: Term) {
        self.store.release(self.id(&term));
    }

    /// Frees unreachable variables whose types lead back to them. Importing such variables does
    /// this from time to time.
    pub fn collect_cycles(&mut self) {
        self.store.collect_cycles();
    }

    /// Stores a number of the embedder's on a node, such as the index of its own object. Zero
    /// means none. Scalars are shared between all their uses, so they take no attachment.
    #[inline]
    pub fn attach(&mut self, node: &Term, attachment: u32) {
        let id = self.id(node);
        assert!(!id.is_immediate(), "only a node takes an attachment");
        self.store.header_mut(id).attachment = attachment;
    }

    /// Takes the attachment of one node that was freed.
    #[inline]
    pub fn pop_detached(&mut self) -> Option<u32> {
        self.store.detached.pop()
    }

    /// Takes the attachment of one [watched](Arena::WATCHED) node that came down to one reference.
    #[inline]
    pub fn pop_unshared(&mut self) -> Option<u32> {
        self.store.unshared.pop()
    }

    /// Whether there is an attachment to take, of either sort.
    #[inline]
    pub fn has_attachments_to_take(&self) -> bool {
        !(self.store.detached.is_empty() && self.store.unshared.is_empty())
    }

    /// Whether any live node is of a schema that `accepts` picks. It reads the whole arena.
    pub fn holds_any(&self, accepts: impl Fn(&Schema) -> bool) -> bool {
        let Store { pages, schemas, .. } = &self.store;
        let mut cells = pages.addresses().map(|address| Cell::new(pages.get(address)));
        cells.any(|cell| cell.references != 0 && accepts(&schemas[cell.schema()].declared))
    }

    /// Counts what the arena holds.
    pub fn usage(&self) -> Usage {
        let Store { pages, tensors, .. } = &self.store;
        Usage { cells: pages.cells(), cell_bytes: pages.bytes(), tensors: tensors.len() }
    }

    #[inline(always)]
    pub(crate) fn id(&self, term: &Term) -> Id {
        assert!(term.arena == self.tag, "the term belongs to another arena");
        term.id
    }

    /// Wraps a reference that the caller owns.
    #[inline(always)]
    pub(crate) fn term(&self, id: Id) -> Term {
        Term { id, arena: self.tag }
    }

    #[inline(always)]
    pub(crate) fn retained(&mut self, id: Id) -> Term {
        let id = self.store.retain(id);
        self.term(id)
    }
}
