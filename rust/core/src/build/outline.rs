//! A flat copy of the small subterms under a large cell, so that a walk need not chase them.
//!
//! Most of a walk's time would go on the bottom few levels of a term, where every branch is a
//! guess. An outline splits those into a *skeleton*, which spells their structure exactly and is
//! compared as bytes, and *holes*: the variables and other values that still need a visit, in
//! order. It is only a cache. Terms whose skeletons differ are compared child by child.

use crate::schema::{Modes, Site};
use crate::store::{Cell, FLAG_BITS, Id, Store, Tag, Who, flag};

/// With fewer values than this to skip, an outline is not worth its memory.
const MIN_INLINED: usize = 4;

/// Words of a skeleton are told apart by an id's tag: scalars and immediates stand for themselves.
const CELL: u32 = Tag::Open as u32;
const VALUE_HOLE: u32 = Tag::Named as u32;
const VARIABLE_HOLE: u32 = 4 | Tag::Named as u32;

/// The first word of a hole.
#[derive(Clone, Copy)]
pub(crate) struct Hole(pub u32);

impl Hole {
    fn new(variable: Option<Who>, site: Site) -> Self {
        Self(variable.map_or(2, |who| who.index() << 2) | u32::from(site == Site::Definition))
    }

    /// A variable, of which only the name is left to read. If `None`, the next word is an id.
    #[inline(always)]
    pub fn variable(self) -> Option<Who> {
        (self.0 & 2 == 0).then_some(Who::new(self.0 as usize >> 2, false))
    }

    #[inline(always)]
    pub fn site(self) -> Site {
        if self.0 & 1 == 1 { Site::Definition } else { Site::Use }
    }
}

#[derive(Default)]
pub(crate) struct Outliner {
    skeleton: Vec<u32>,
    holes: Vec<u32>,
    inlined: usize,
}

impl Outliner {
    /// Outlines a cell with these children. Returns the words needed, if it is worth them.
    pub fn draw(&mut self, store: &Store, children: &[Id], modes: Modes) -> Option<usize> {
        if self.skeleton.capacity() > 1 << 16 {
            *self = Self::default();
        }
        self.skeleton.clear();
        self.holes.clear();
        self.inlined = 0;
        self.add(store, children, modes);
        (self.inlined >= MIN_INLINED).then(|| 2 + self.holes.len() + self.skeleton.len())
    }

    pub fn write(&self, tail: &mut [u32]) {
        let (lengths, rest) = tail.split_at_mut(2);
        let (holes, skeleton) = rest.split_at_mut(self.holes.len());
        lengths.copy_from_slice(&[self.holes.len() as u32, self.skeleton.len() as u32]);
        holes.copy_from_slice(&self.holes);
        skeleton.copy_from_slice(&self.skeleton);
    }

    /// Recurses only into small cells, so no deeper than their size.
    fn add(&mut self, store: &Store, children: &[Id], mut modes: Modes) {
        for &id in children {
            let site = modes.next();
            if id.is_immediate() {
                self.skeleton.push(id.0);
                continue;
            }
            let cell = store.cell(id);
            if cell.schema().is_scalar() {
                self.skeleton.push(id.0);
            } else if let Some(modes) = inline_as(store, id, cell, site) {
                self.inline(store, cell, modes);
            } else if is_only_a_name(store, id, cell) {
                self.skeleton.push(VARIABLE_HOLE);
                self.holes.push(Hole::new(Some(cell.who()), site).0);
                // Its one cell has one type, so reading that where it is introduced is enough.
                match site {
                    Site::Use => self.inlined += 1,
                    _ => self.inline(store, cell, Modes::USES),
                }
            } else {
                self.skeleton.push(VALUE_HOLE);
                self.holes.extend([Hole::new(None, site).0, id.0]);
            }
        }
    }

    fn inline(&mut self, store: &Store, cell: Cell<'_>, modes: Modes) {
        self.skeleton.push(cell.schema().0 << FLAG_BITS | cell.len << 2 | CELL);
        self.inlined += 1;
        self.add(store, cell.children(), modes);
    }
}

fn is_only_a_name(store: &Store, id: Id, cell: Cell<'_>) -> bool {
    id.tag() == Tag::Named
        && !cell.who().is_dag()
        && cell.len < flag::SIZE
        && !cell.has(flag::SPECIAL | flag::OPEN_TYPE | flag::HAS_TENSOR)
        && *store.identities.original(cell.who()) == id
}

/// The sites of a cell's children, if it can be inlined.
fn inline_as(store: &Store, id: Id, cell: Cell<'_>, site: Site) -> Option<Modes> {
    // Inlining only what has one parent keeps all outlines together as small as the cells.
    // Types and empty collections are nearly always shared, and are tiny enough to repeat.
    let is_tiny = !id.is_open() && cell.bits & flag::SIZE <= 8;
    if id.tag() == Tag::Named || cell.is_large() || cell.has(flag::SHARED) && !is_tiny {
        return None;
    }
    if !cell.has(flag::SPECIAL) {
        return Some(Modes::all(site));
    }
    store.schema_of(cell).flat_modes()
}

impl Store {
    /// The holes and the skeleton of a cell that has an outline.
    #[inline]
    pub fn outline<'a>(&self, cell: Cell<'a>) -> (&'a [u32], &'a [u32]) {
        let tail = self.tail(cell);
        let (holes, rest) = tail[2..].split_at(tail[0] as usize);
        (holes, &rest[..tail[1] as usize])
    }
}
