//! The stored terms, as the walks read them.

mod cell;
mod cycles;
mod garbage;
mod id;
mod identities;
mod pages;
mod ranks;
mod release;
mod room;

use std::sync::Arc;

use hashbrown::{HashMap, HashTable};
use slab::Slab;

pub(crate) use cell::{Cell, FLAG_BITS, HEADER_WORDS, Header, Nesting, Place, Who, flag};
pub(crate) use cycles::CyclicVariables;
pub use garbage::{Heap, Island};
pub(crate) use id::{Id, Tag};
pub(crate) use identities::{Identities, Valued};
pub(crate) use ranks::Rank;
pub(crate) use room::MemoryCheck;
pub use room::{make_slab_room, require_room_for};

use crate::hash::CachedHashes;
use crate::schema::{Compiled, Schemas};
use crate::{Form, Result, SchemaId, Tensor};

pub(crate) struct Store {
    pub pages: pages::Pages,
    pub schemas: Schemas,
    pub identities: Identities,
    pub tensors: Slab<Arc<Tensor>>,
    /// Every number, string and byte string, stored once, so equal ones have equal ids.
    pub interned: HashTable<Id>,
    pub hashes: HashMap<Id, CachedHashes>,
    /// With tensor content, and without.
    pub ranks: [ranks::Ranks; 2],
    /// Pairs each long sequence with the bag of its items, both ways, while both live.
    pub bags: HashMap<Id, Id>,
    pub cyclic: CyclicVariables,
    /// The attachments of freed cells, until the embedder takes them.
    pub detached: Vec<u32>,
    /// Likewise, those of watched cells that have one reference left.
    pub unshared: Vec<u32>,
    /// Applied to every hash. Tests zero it to make everything collide.
    pub hash_mask: u64,
    /// False in a [reference arena](crate::Arena::reference), and during an audit.
    pub takes_shortcuts: bool,
}

impl Store {
    pub fn new(hash_mask: u64) -> Self {
        Self {
            pages: pages::Pages::new(),
            schemas: Schemas::new(),
            identities: Identities::default(),
            tensors: Slab::new(),
            interned: HashTable::new(),
            hashes: HashMap::new(),
            ranks: Default::default(),
            bags: HashMap::new(),
            cyclic: CyclicVariables::default(),
            detached: Vec::new(),
            unshared: Vec::new(),
            hash_mask,
            takes_shortcuts: true,
        }
    }

    /// Whether every hash collides. Then shortcuts that wait for large input are taken at once.
    #[inline]
    pub fn is_under_test(&self) -> bool {
        self.hash_mask == 0
    }

    #[inline(always)]
    pub fn cell(&self, id: Id) -> Cell<'_> {
        Cell::new(self.pages.get(id.address()))
    }

    #[inline(always)]
    pub fn header_mut(&mut self, id: Id) -> &mut Header {
        bytemuck::cast_mut(self.pages.first_mut::<HEADER_WORDS>(id.address()))
    }

    #[inline(always)]
    pub fn schema_of(&self, cell: Cell<'_>) -> &Compiled {
        &self.schemas[cell.schema()]
    }

    /// Makes a cell, and returns its body for the caller to fill.
    #[inline(always)]
    pub fn allocate(&mut self, header: Header, tag: Tag, body: usize) -> Result<(Id, &mut [u32])> {
        if tag == Tag::Named || header.has(flag::SPECIAL) {
            self.make_room_beside(header.schema(), tag)?;
        }
        // With flatterms, a walk reads few cells but large ones, so those get pages of their own.
        let address = self.pages.allocate(HEADER_WORDS + body, header.is_large())?;
        let words = &mut self.pages.get_mut(address)[..HEADER_WORDS + body];
        let (head, body) = words.split_at_mut(HEADER_WORDS);
        head.copy_from_slice(bytemuck::cast_ref::<_, [u32; HEADER_WORDS]>(&header));
        Ok((Id::cell(address, tag), body))
    }

    /// Makes room in the table that a new cell will be entered in, while it can still be refused.
    #[inline]
    fn make_room_beside(&mut self, schema: SchemaId, tag: Tag) -> Result<()> {
        if tag == Tag::Named {
            self.identities.make_room()
        } else if schema.is_scalar() {
            let hash_of = |id: &Id| Cell::new(self.pages.get(id.address())).blind_hash();
            Ok(self.interned.try_reserve(1, hash_of)?)
        } else if schema == SchemaId::TENSOR {
            make_slab_room(&mut self.tensors)
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    pub fn ignored_children<'a>(&self, cell: Cell<'a>) -> &'a [Id] {
        let schema = self.schema_of(cell);
        let start = cell.len as usize + usize::from(schema.is_named);
        bytemuck::cast_slice(&cell.body[start..start + schema.ignored])
    }

    /// Every child that the cell holds a reference to.
    pub fn owned_children(&self, id: Id) -> impl Iterator<Item = Id> {
        let [compared, ignored] = self.all_children(self.cell(id));
        compared.iter().chain(ignored).copied().filter(|child| !child.is_immediate())
    }

    #[inline(always)]
    fn all_children<'a>(&self, cell: Cell<'a>) -> [&'a [Id]; 2] {
        if cell.schema().is_scalar() {
            [&[], &[]]
        } else {
            [cell.children(), self.ignored_children(cell)]
        }
    }

    /// The words after the children, running on past the cell's end.
    #[inline]
    pub fn tail<'a>(&self, cell: Cell<'a>) -> &'a [u32] {
        &self.after_children(cell)[if cell.has(flag::HAS_BINDER) { 2 } else { 0 }..]
    }

    #[inline]
    fn after_children<'a>(&self, cell: Cell<'a>) -> &'a [u32] {
        let schema = self.schema_of(cell);
        &cell.body[cell.len as usize + usize::from(schema.is_named) + schema.ignored..]
    }

    #[inline(always)]
    pub fn nesting(&self, cell: Cell<'_>) -> Nesting {
        if !cell.has(flag::HAS_BINDER) {
            return Nesting::default();
        }
        let words = self.after_children(cell);
        Nesting { height: words[0], binders: words[1] }
    }

    /// The identities that a scope defines, in order of first definition.
    pub fn definitions<'a>(&self, scope: Cell<'a>) -> &'a [u32] {
        let tail = self.tail(scope);
        &tail[1..=tail[0] as usize]
    }

    pub fn singleton_key(&self, singleton: Cell<'_>) -> u64 {
        let tail = self.tail(singleton);
        u64::from(tail[0]) | u64::from(tail[1]) << 32
    }

    /// Whether two different ids are unequal in any context, as far as their headers tell.
    #[inline]
    pub fn plainly_differ(&self, a: Id, b: Id) -> bool {
        a.is_immediate() || b.is_immediate() || self.cell(a).hash != self.cell(b).hash
    }

    /// Asks for the memory of a value some way down a long list, whose cells may lie anywhere.
    #[inline(always)]
    pub fn read_ahead_in(&self, _list: &[Id]) {
        #[cfg(target_arch = "x86_64")]
        if let Some(id) = _list.get(31).filter(|id| !id.is_immediate()) {
            safe_arch::prefetch_t0(&self.pages.get(id.address())[0]);
        }
    }

    #[inline]
    pub fn tensor(&self, cell: Cell<'_>) -> &Arc<Tensor> {
        &self.tensors[cell.body[0] as usize]
    }

    /// Calls `visit` on each value in a field that introduces variables, looking through sequences
    /// and skipping `None`, until it returns `false`.
    #[inline]
    pub fn each_introduced(&self, field: Id, mut visit: impl FnMut(Id) -> bool) {
        self.each_in_field(field, |value| value.is_none_or(&mut visit));
    }

    /// Like [`Store::each_introduced`], but also calls `visit(None)` for each value it passes over.
    #[inline]
    pub fn each_in_field(&self, field: Id, mut visit: impl FnMut(Option<Id>) -> bool) {
        let mut suspended = Vec::new();
        let mut rest = std::slice::from_ref(&field);
        loop {
            while let Some((&id, after)) = rest.split_first() {
                rest = after;
                let is_sequence = matches!(id.tag(), Tag::Plain | Tag::Open)
                    && self.schema_of(self.cell(id)).form == Form::Sequence;
                if !visit((!is_sequence && id != Id::NONE).then_some(id)) {
                    return;
                } else if is_sequence {
                    if !rest.is_empty() {
                        suspended.push(rest);
                    }
                    rest = self.cell(id).children();
                }
            }
            match suspended.pop() {
                Some(outer) => rest = outer,
                None => return,
            }
        }
    }
}
