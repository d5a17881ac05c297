//! What each variable of one term refers to at the current point of a walk.
//!
//! Bindings are numbered by level, from 1, outermost first. Levels do not depend on which variable
//! is bound, so comparing them compares terms modulo renaming.

use crate::schema::Site;
use crate::store::{Id, Store, Tag, Who};

/// What an occurrence refers to. The order is the one that terms are sorted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Name {
    /// The binding at this level.
    Bound(u32),
    /// A dag node or a mapped free variable, numbered by first occurrence.
    Numbered(u32),
    /// A free variable that matches only itself.
    Identity(u64),
}

#[derive(Clone, Copy, Default)]
struct Mark {
    /// The levels that a use and a definition refer to, or 0. They differ under a `binds` field.
    levels: [u32; 2],
    /// Its number if it was met free, or 0.
    free: u32,
    /// The other side's cell that this variable's type was last compared with, or 0.
    compared_with: u32,
}

#[derive(Default)]
pub(crate) struct Bindings {
    /// By identity. All clear between walks.
    marks: Vec<Mark>,
    /// The identity bound at each level.
    bound: Vec<u32>,
    /// The level of each binding that hides another, and the levels that it hid.
    hidden: Vec<(usize, [u32; 2])>,
    /// The free variables and dag nodes, in order of first occurrence.
    pub free: Vec<Id>,
    /// The open types that are being read, by [`type_key`], outermost first.
    pub expanding: hashbrown::HashMap<u32, usize>,
    pub spare: super::Spare,
    pub isolation: super::pair::Isolation,
}

const PADDING: u32 = u32::MAX;

impl Bindings {
    #[inline]
    pub fn start(&mut self, store: &Store) {
        // A walk that panicked has left its marks, which would give later ones wrong answers.
        if !(self.bound.is_empty() && self.free.is_empty()) {
            std::hint::cold_path();
            *self = Self::default();
        }
        if self.marks.len() != store.identities.bound {
            self.marks.resize(store.identities.bound, Mark::default());
            self.marks.shrink_to(2 * store.identities.bound);
        }
    }

    #[inline]
    pub fn finish(&mut self, store: &Store) {
        self.unbind_to(0);
        for id in self.free.drain(..) {
            self.marks[store.cell(id).who().index() as usize] = Mark::default();
        }
        self.expanding.clear();
    }

    #[inline]
    pub fn levels(&self) -> usize {
        self.bound.len()
    }

    /// The identities that are bound or have been met free, some of them more than once.
    pub fn identities(&self, store: &Store) -> impl Iterator<Item = u32> {
        let bound = self.bound.iter().copied().filter(|&identity| identity != PADDING);
        bound.chain(self.free.iter().map(|&id| store.cell(id).who().index()))
    }

    /// Binds a variable's uses, its definitions or both. Returns whether that changes the meaning
    /// of an occurrence that the walk may have met already.
    #[inline(always)]
    pub fn bind(&mut self, identity: u32, uses: bool, definitions: bool) -> bool {
        self.bound.push(identity);
        self.mark_bound(identity, self.bound.len(), uses, definitions)
    }

    #[inline(always)]
    fn mark_bound(&mut self, identity: u32, level: usize, uses: bool, definitions: bool) -> bool {
        let mark = &mut self.marks[identity as usize];
        let hides = mark.levels != [0; 2];
        if hides {
            self.hidden.push((level, mark.levels));
        }
        if uses {
            mark.levels[0] = level as u32;
        }
        if definitions {
            mark.levels[1] = level as u32;
        }
        hides || mark.free != 0
    }

    /// Binds the variables in these children of a cell.
    #[inline(always)]
    pub fn bind_fields(&mut self, store: &Store, children: &[Id], slots: &[usize]) -> bool {
        let mut shadows = false;
        for &slot in slots {
            shadows |= match children[slot].tag() {
                Tag::Named => self.bind_variable(store, children[slot]),
                _ => self.bind_sequence(store, children[slot]),
            };
        }
        shadows
    }

    #[inline(always)]
    fn bind_variable(&mut self, store: &Store, variable: Id) -> bool {
        self.bind(store.cell(variable).who().index(), true, false)
    }

    #[inline(never)]
    fn bind_sequence(&mut self, store: &Store, sequence: Id) -> bool {
        let mut shadows = false;
        store.each_introduced(sequence, |variable| {
            shadows |= self.bind_variable(store, variable);
            true
        });
        shadows
    }

    #[inline]
    pub fn bind_definitions(&mut self, identities: &[u32]) -> bool {
        let levels = self.bound.len() + 1..;
        self.bound.extend_from_slice(identities);
        let bind =
            |shadows, (&identity, level)| self.mark_bound(identity, level, true, true) | shadows;
        identities.iter().zip(levels).fold(false, bind)
    }

    /// Skips levels, to keep in step with the other side when that binds more variables.
    #[inline(always)]
    pub fn pad_to(&mut self, levels: usize) {
        if self.bound.len() < levels {
            self.bound.resize(levels, PADDING);
        }
    }

    #[inline(always)]
    pub fn unbind_to(&mut self, levels: usize) {
        for &identity in &self.bound[levels..] {
            // Padding has no mark.
            if let Some(mark) = self.marks.get_mut(identity as usize) {
                *mark = Mark { free: mark.free, ..Mark::default() };
            }
        }
        while let Some((level, hidden)) = self.hidden.pop_if(|(level, _)| *level > levels) {
            // The hidden binding comes back, unless it has just ended too.
            let restored = hidden.map(|level| if level as usize > levels { 0 } else { level });
            self.marks[self.bound[level - 1] as usize].levels = restored;
        }
        self.bound.truncate(levels);
    }

    /// The level that an occurrence refers to, or 0 if it is free.
    #[inline(always)]
    pub fn level(&self, who: Who, site: Site) -> u32 {
        self.marks[who.index() as usize].levels[usize::from(site == Site::Definition)]
    }

    /// A free variable's number, or 0 if it has not been met.
    #[inline(always)]
    pub fn number(&self, who: Who) -> u32 {
        self.marks[who.index() as usize].free
    }

    /// The name of a free occurrence, and whether it is the first.
    #[inline(always)]
    pub fn name_free(&mut self, store: &Store, id: Id, who: Who, map: bool) -> (Name, bool) {
        let mark = &mut self.marks[who.index() as usize];
        let is_first = mark.free == 0;
        if is_first {
            self.free.push(id);
            mark.free = self.free.len() as u32;
        }
        (free_name(store, who, mark.free, map), is_first)
    }

    /// The name of an occurrence, unless it has yet to be numbered.
    #[inline(always)]
    pub fn known_name(&self, store: &Store, who: Who, site: Site, map: bool) -> Option<Name> {
        match self.level(who, site) {
            0 => Some(free_name(store, who, self.number(who), map))
                .filter(|&name| name != Name::Numbered(0)),
            level => Some(Name::Bound(level)),
        }
    }

    /// Records that a bound or numbered variable's type is being compared with that of `other`.
    /// Returns whether it was so last time too.
    #[inline(always)]
    pub fn compare_type_with(&mut self, who: Who, other: Id) -> bool {
        std::mem::replace(&mut self.marks[who.index() as usize].compared_with, other.0) == other.0
    }

    #[inline(always)]
    pub fn was_type_compared_with(&self, who: Who, other: Id) -> bool {
        self.marks[who.index() as usize].compared_with == other.0
    }

    /// Starts reading a variable's open type. If that is already under way, returns its position.
    pub fn begin_expanding(&mut self, key: u32) -> Option<usize> {
        let position = self.expanding.len();
        self.expanding.try_insert(key, position).err().map(|error| *error.entry.get())
    }
}

/// Identifies a variable's open type: by the cell if each may have its own, and otherwise by the
/// variable.
pub(super) fn type_key(store: &Store, variable: Id) -> u32 {
    if has_type_of_its_own(store, variable) {
        variable.0
    } else {
        store.cell(variable).who().index() << 2
    }
}

/// Whether a variable goes by a value, so that each of its cells may have another type. An open
/// type is then read at each occurrence, and not only where the variable is introduced.
pub(super) fn has_type_of_its_own(store: &Store, variable: Id) -> bool {
    store.identities.value(store.cell(variable).who()).is_some()
}

#[inline(always)]
fn free_name(store: &Store, who: Who, number: u32, map: bool) -> Name {
    if map || who.is_dag() {
        Name::Numbered(number)
    } else {
        Name::Identity(store.identities.key(who.index()))
    }
}
