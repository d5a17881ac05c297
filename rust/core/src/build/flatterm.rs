//! Flatterms: the small subterms under a large cell, laid out in preorder so that a walk need not
//! follow their pointers.
//!
//! Most of a walk's time would go on the bottom few levels of a term, where the processor
//! mispredicts most branches. A flatterm splits those levels in two. Its *skeleton* encodes their
//! structure exactly, with placeholders, and is compared as bytes. Its *arguments* fill the
//! placeholders: they are the variables and other values that still need a visit. It is only a
//! cache. Terms whose skeletons differ are compared child by child.

use crate::SchemaId;
use crate::schema::{Modes, Site};
use crate::store::{Cell, FLAG_BITS, Id, Store, Tag, Who, flag};

/// With fewer values than this to skip, a flatterm is not worth its memory.
const MIN_INLINED: usize = 4;

/// A large cell with a flatterm of up to this many words is repeated in its parent's...
const MAX_REPEATED_WORDS: usize = 128;
/// ...if that has this many children, so that a word is seldom stored more than twice.
const MIN_SIBLINGS: usize = 8;

/// Words of a skeleton are told apart by an id's tag: scalars and immediates stand for themselves.
const CELL: u32 = Tag::Open as u32;
const VALUE_PLACEHOLDER: u32 = Tag::Named as u32;
const VARIABLE_PLACEHOLDER: u32 = 4 | Tag::Named as u32;

/// Stands before and after a large cell that is inlined, since the hash makes a separate summary of
/// each large cell. Its word is the same in the skeleton and among the arguments.
#[derive(Clone, Copy)]
pub(crate) struct Bracket {
    pub is_closing: bool,
    /// Whether the cell has tensors but no variables.
    pub is_plain: bool,
}

const BRACKET: u32 = 16 | Tag::Named as u32;

/// The first word of an argument.
#[derive(Clone, Copy)]
pub(crate) struct Argument(pub u32);

impl Argument {
    fn new(variable: Option<Who>, site: Site) -> Self {
        Self(variable.map_or(2, |who| who.index() << 2) | u32::from(site == Site::Definition))
    }

    /// The variable, if the argument is one whose type needs no visit. An argument that is neither
    /// this nor a bracket has a second word, which is an id.
    #[inline(always)]
    pub fn variable(self) -> Option<Who> {
        (self.0 & 2 == 0).then_some(Who::new(self.0 as usize >> 2, false))
    }

    /// Only for an argument that is not a variable.
    #[inline(always)]
    pub fn bracket(self) -> Option<Bracket> {
        (self.0 >= BRACKET)
            .then_some(Bracket { is_closing: self.0 & 4 != 0, is_plain: self.0 & 8 != 0 })
    }

    #[inline(always)]
    pub fn site(self) -> Site {
        if self.0 & 1 == 1 { Site::Definition } else { Site::Use }
    }
}

#[derive(Default)]
pub(crate) struct Flattener {
    skeleton: Vec<u32>,
    arguments: Vec<u32>,
    inlined: usize,
    is_wide: bool,
}

impl Flattener {
    /// Flattens a cell with these children. Returns the size in words, unless too little would be
    /// saved.
    pub fn flatten(&mut self, store: &Store, children: &[Id], modes: Modes) -> Option<usize> {
        if self.skeleton.capacity() > 1 << 16 {
            *self = Self::default();
        }
        self.skeleton.clear();
        self.arguments.clear();
        (self.inlined, self.is_wide) = (0, children.len() >= MIN_SIBLINGS);
        // A flatterm is only a cache, so a shortage of memory is no error here.
        self.skeleton.try_reserve(children.len()).ok()?;
        self.add(store, children, modes);
        (self.inlined >= MIN_INLINED).then(|| 2 + self.arguments.len() + self.skeleton.len())
    }

    pub fn write(&self, tail: &mut [u32]) {
        let (lengths, rest) = tail.split_at_mut(2);
        let (arguments, skeleton) = rest.split_at_mut(self.arguments.len());
        lengths.copy_from_slice(&[self.arguments.len() as u32, self.skeleton.len() as u32]);
        arguments.copy_from_slice(&self.arguments);
        skeleton.copy_from_slice(&self.skeleton);
    }

    /// Recurses only into small cells and a few levels of large ones.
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
                self.skeleton.push(VARIABLE_PLACEHOLDER);
                self.arguments.push(Argument::new(Some(cell.who()), site).0);
                // The variable has one cell and so one type, which is read only where it is
                // introduced.
                match site {
                    Site::Use => self.inlined += 1,
                    _ => self.inline(store, cell, Modes::USES),
                }
            } else if site != Site::Use || !self.inline_large(store, id, cell) {
                self.skeleton.push(VALUE_PLACEHOLDER);
                self.arguments.extend([Argument::new(None, site).0, id.0]);
            }
        }
    }

    fn inline(&mut self, store: &Store, cell: Cell<'_>, modes: Modes) {
        self.begin_cell(cell);
        self.add(store, cell.children(), modes);
    }

    fn begin_cell(&mut self, cell: Cell<'_>) {
        self.skeleton.push(cell.schema().0 << FLAG_BITS | cell.len << 2 | CELL);
        self.inlined += 1;
    }

    /// Inlines a cell that is large only by its leaves, such as an operation with a constant.
    /// Returns whether it did.
    ///
    /// The cell may be shared later, and is then walked both here and on its own. So it must have
    /// no large cell left in an argument, whose walks would double at every level.
    fn inline_large(&mut self, store: &Store, id: Id, cell: Cell<'_>) -> bool {
        let is_flat = !cell.has(flag::SPECIAL) || !cell.has(flag::HAS_BINDER);
        if id.tag() == Tag::Named || !cell.is_large() || cell.has(flag::SHARED) || !is_flat {
            return false;
        }
        let flatterm = cell.has(flag::HAS_FLATTERM).then(|| store.flatterm(cell));
        let is_leaf = |id: Id| {
            id.is_immediate() || {
                let cell = store.cell(id);
                !cell.is_large() || cell.schema().is_scalar() || cell.schema() == SchemaId::TENSOR
            }
        };
        let modes = flat_modes(store, id, cell, Site::Use).filter(|_| match flatterm {
            Some((arguments, skeleton)) => {
                self.is_wide
                    && arguments.len() + skeleton.len() <= MAX_REPEATED_WORDS
                    && values_in(arguments).all(is_leaf)
            }
            None => cell.len < flag::SIZE && cell.children().iter().all(|&id| is_leaf(id)),
        });
        let Some(modes) = modes else { return false };

        let bracket = (id.is_open() || cell.has(flag::HAS_TENSOR))
            .then(|| BRACKET | u32::from(!id.is_open()) << 3);
        self.arguments.extend(bracket);
        self.skeleton.extend(bracket);
        if let Some((arguments, skeleton)) = flatterm {
            self.begin_cell(cell);
            self.arguments.extend_from_slice(arguments);
            self.skeleton.extend_from_slice(skeleton);
        } else {
            self.inline(store, cell, modes);
        }
        self.arguments.extend(bracket.map(|bracket| bracket | 4));
        self.skeleton.extend(bracket.map(|bracket| bracket | 4));
        true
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
    // Inlining only what has one parent keeps all flatterms together as small as the cells.
    // Types and empty collections are nearly always shared, and are tiny enough to repeat.
    let is_tiny = !id.is_open() && cell.bits & flag::SIZE <= 8;
    if id.tag() == Tag::Named || cell.is_large() || cell.has(flag::SHARED) && !is_tiny {
        return None;
    }
    flat_modes(store, id, cell, site)
}

#[inline]
fn flat_modes(store: &Store, id: Id, cell: Cell<'_>, site: Site) -> Option<Modes> {
    let schema = store.schema_of(cell);
    if cell.has(flag::SPECIAL) {
        return schema.flat_modes();
    }
    // Under a filter its items might tie, and then the order in which they were given counts.
    let may_tie = schema.form.is_unordered() && id.is_open() && !store.is_sorted_by_scalars(cell);
    (!may_tie).then_some(Modes::all(site))
}

/// The values in the arguments that need a visit.
fn values_in(arguments: &[u32]) -> impl Iterator<Item = Id> {
    let mut words = arguments.iter();
    std::iter::from_fn(move || {
        words.find(|&&word| {
            Argument(word).variable().is_none() && Argument(word).bracket().is_none()
        })?;
        words.next().map(|&id| Id(id))
    })
}

impl Store {
    /// Whether to read the flatterm of a cell with these flags. A reference arena builds none, so
    /// only an audit has any to pass over.
    #[inline(always)]
    pub fn reads_flatterm(&self, flags: u32) -> bool {
        flags & flag::HAS_FLATTERM != 0 && (!cfg!(debug_assertions) || self.takes_shortcuts)
    }

    /// The arguments and the skeleton of a cell that has a flatterm.
    #[inline(always)]
    pub fn flatterm<'a>(&self, cell: Cell<'a>) -> (&'a [u32], &'a [u32]) {
        let tail = self.tail(cell);
        cell.read_ahead(32 + tail[0] as usize + tail[1] as usize);
        let (arguments, rest) = tail[2..].split_at(tail[0] as usize);
        (arguments, &rest[..tail[1] as usize])
    }
}
