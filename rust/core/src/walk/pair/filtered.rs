//! Equality under a filter, with no copy made.
//!
//! What a filter means is what the copy would give. The walk passes over the fields that are left
//! out, compares the scalars that are taken in and pairs up commuting leaves, and gives up wherever
//! a copy might be read differently.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::{DONE, FILTERED, Pair, Run, Stop, Walked, both, require_equal};
use crate::filter::{Change, FilterEffect};
use crate::schema::{Modes, Site};
use crate::store::{Cell, Id, Store, Tag, flag};
use crate::walk::{Name, Scopes, reuse};
use crate::{Difference, Form, SchemaId};

/// What the walk has met that may keep its result from being the copies'.
#[derive(Default)]
pub(super) struct Doubts {
    /// A scope numbers its definitions on entry, and the filter may yet turn out to drop or move
    /// some. Only a walk to the end shows that names which differ would differ in the copies.
    pub has_met_scope: bool,
    names_differ: bool,
    /// Variables were paired by such names before their types were known to match.
    has_paired_unread_types: bool,
    /// Commuting items were compared as written. Another order might have matched.
    has_kept_order: bool,
    /// Leaves were reordered, which can change how the items around them sort.
    has_reordered: bool,
    /// Flatterms were compared, which is quick but knows nothing of the filter. It shows that terms
    /// are equal as written, so after any other result the walk is repeated without them.
    pub has_guessed: bool,
    must_not_guess: bool,
}

impl Doubts {
    #[inline(always)]
    pub fn guess(&mut self) -> Walked {
        (self.has_guessed, self.has_kept_order) = (true, true);
        if self.names_differ { Err(Stop::Undecided) } else { Ok(()) }
    }

    #[inline(always)]
    fn reorder(&mut self) -> Walked {
        self.has_reordered = true;
        if self.has_kept_order { Err(Stop::Undecided) } else { Ok(()) }
    }

    pub fn verdict(&self, walked: Walked) -> Walked {
        let walked = match walked {
            Ok(()) if self.names_differ => Err(Stop::Differ(Ordering::Less, Difference::Binding)),
            other => other,
        };
        let is_in_doubt = match walked {
            Ok(()) => self.has_kept_order && self.has_reordered,
            Err(Stop::Differ(..)) => self.has_kept_order || self.has_paired_unread_types,
            Err(_) => false,
        };
        if is_in_doubt { Err(Stop::Undecided) } else { walked }
    }
}

/// Whether values of different types may have one type in the copies.
pub(super) fn may_become_alike(store: &Store, a: Id, b: Id) -> bool {
    !a.is_immediate() && !b.is_immediate() && {
        let [x, y] = both([a, b], |id| store.schema_of(store.cell(id)));
        x.declared.name == y.declared.name || x.form == Form::Bag || y.form == Form::Bag
    }
}

/// A commuting item whose place does not depend on the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Leaf {
    Scalar(u32),
    Variable(Name),
}

type Leaves = SmallVec<(Leaf, Id), 4>;

impl<'a, const WANTS: u8> Pair<'a, '_, WANTS> {
    #[inline(always)]
    pub(super) fn differ_in_names(&mut self, order: Ordering, difference: Difference) -> Walked {
        if WANTS == FILTERED && self.doubts.has_met_scope && !self.doubts.has_kept_order {
            self.doubts.names_differ = true;
            return Ok(());
        }
        Err(Stop::Differ(order, difference))
    }

    /// Whether the filter compares ignored fields. Cells with the same compared children may then
    /// differ.
    #[inline(always)]
    pub(super) fn includes_fields(&self) -> bool {
        WANTS == FILTERED && self.filter.is_some_and(|filter| filter.includes_fields())
    }

    /// Whether two cells that are equal without the filter are also equal under it. They may not be
    /// if it leaves out a field that holds a definition.
    #[inline(always)]
    pub(super) fn may_guess_from_flatterm(&self, cell: Cell<'_>) -> bool {
        let drops_fields = self.filter.is_some_and(|filter| filter.ignores_fields());
        !(self.doubts.must_not_guess
            || self.doubts.has_reordered
            || self.includes_fields()
            || drops_fields && cell.has(flag::HAS_DEFINITION))
    }

    pub(super) fn restart_without_guessing(&mut self) {
        self.sides.iter_mut().for_each(|side| side.finish(self.store));
        self.frames.clear();
        self.scopes = Scopes::new(reuse(&mut self.scopes.groups));
        self.sharing = None;
        self.doubts = Doubts { must_not_guess: true, ..Doubts::default() };
    }

    #[inline(always)]
    fn effect(&self, cell: Cell<'_>) -> &'a FilterEffect {
        self.filter.expect("a filtered walk has one").effect(&self.store.schemas, cell.schema())
    }

    #[inline(always)]
    pub(super) fn change_to(&self, cell: Cell<'_>) -> Option<&'a Change> {
        if let FilterEffect::Changed(change) = self.effect(cell) { Some(change) } else { None }
    }

    #[inline(always)]
    pub(super) fn is_changed_by_filter(&self, [x, y]: [Cell<'a>; 2]) -> Walked<bool> {
        let store = self.store;
        let defines = |id: Id| id.is_open() && store.cell(id).has(flag::HAS_DEFINITION);
        match self.effect(x) {
            FilterEffect::Unchanged => Ok(false),
            FilterEffect::Unordered if !y.has(flag::SPECIAL) && store.is_sorted_by_scalars(x) => {
                Ok(false)
            }
            FilterEffect::Changed(Change { dropped, included, .. })
                if !dropped
                    .iter()
                    .any(|&at| defines(x.children()[at]) || defines(y.children()[at])) =>
            {
                included.iter().try_for_each(|&at| self.compare_included([x, y], at))?;
                Ok(true)
            }
            _ => Err(Stop::Undecided),
        }
    }

    #[inline]
    fn compare_included(&self, [x, y]: [Cell<'a>; 2], position: usize) -> Walked {
        if x.schema() != y.schema() {
            return Err(Stop::Undecided);
        }
        let [a, b] = both([x, y], |cell| self.store.ignored_children(cell)[position]);
        if !self.store.is_scalar(a) || !self.store.is_scalar(b) {
            return Err(Stop::Undecided);
        }
        // Equal scalars are one cell.
        require_equal(a.0, b.0, Difference::Value)
    }

    /// Pairs up the items of the one commuting field in `run`, and returns what is left to compare.
    #[inline(always)]
    pub(super) fn match_in_any_order(&mut self, run: Run<'a>) -> Walked<Run<'a>> {
        let (store, a, b) = (self.store, run.0[0], run.1[0]);
        if a.is_immediate() || b.is_immediate() || a == b && !a.is_open() {
            return Ok(run);
        }
        let (x, y) = (store.cell(a), store.cell(b));
        let is_sequence =
            x.schema() == SchemaId::TUPLE || store.schema_of(x).form == Form::Sequence;
        if !is_sequence || x.schema() != y.schema() || x.len != y.len || x.len < 2 {
            return Ok(run);
        }
        if let (&[a, b], &[c, d]) = (x.children(), y.children()) {
            if self.are_bound_alike(a, c) && self.are_bound_alike(b, d) {
                return Ok(DONE);
            } else if self.are_bound_alike(a, d) && self.are_bound_alike(b, c) {
                return self.doubts.reorder().map(|()| DONE);
            }
        }
        self.match_leaves(a, b)
    }

    /// Whether two values are variables that refer to one binding, and need no visit.
    #[inline(always)]
    fn are_bound_alike(&mut self, a: Id, b: Id) -> bool {
        a.tag() == Tag::Named && b.tag() == Tag::Named && {
            let [x, y] = [self.store.cell(a), self.store.cell(b)];
            let level = self.sides[0].level(x.who(), Site::Use);
            level != 0
                && level == self.sides[1].level(y.who(), Site::Use)
                && (x.bits | y.bits) & flag::OPEN_TYPE == 0
                && self.is_settled(Leaf::Variable(Name::Bound(level)), [a, b])
        }
    }

    #[inline(never)]
    fn match_leaves(&mut self, a: Id, b: Id) -> Walked<Run<'a>> {
        let (x, y) = (self.store.cell(a), self.store.cell(b));
        let (mut left, mut right) = (Leaves::new(), Leaves::new());
        if !self.list_leaves(0, x, &mut left) || !self.list_leaves(1, y, &mut right) {
            self.doubts.has_kept_order = true;
            return Ok((x.children(), y.children(), Modes::USES));
        }
        let pair_up = |left: &[(Leaf, Id)], right: &[(Leaf, Id)]| {
            left.iter().zip(right).all(|(a, b)| a.0 == b.0)
        };
        let is_in_order = pair_up(&left, &right);
        for leaves in [&mut left, &mut right] {
            leaves.sort_unstable_by_key(|leaf| leaf.0);
            // Two snapshots of one variable are ordered by their types.
            if leaves.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1) {
                return Err(Stop::Undecided);
            }
        }
        if !is_in_order && !pair_up(&left, &right) {
            self.differ_in_names(Ordering::Less, Difference::Binding)?;
            return Ok(DONE);
        }
        if !is_in_order {
            self.doubts.reorder()?;
        }
        if left.iter().zip(&right).all(|(a, b)| self.is_settled(a.0, [a.1, b.1])) {
            return Ok(DONE);
        }
        self.doubts.has_paired_unread_types |= self.doubts.has_met_scope;
        let [left, right] = [left, right]
            .map(|leaves| &*self.reordered.alloc_slice_fill_iter(leaves.iter().map(|leaf| leaf.1)));
        Ok((left, right, Modes::USES))
    }

    /// Lists the items of a sequence, and returns whether all of them are leaves.
    #[inline(always)]
    fn list_leaves(&self, side: usize, sequence: Cell<'_>, leaves: &mut Leaves) -> bool {
        let (store, map) = (self.store, self.options.map_free_vars);
        sequence.children().iter().all(|&id| {
            let leaf = match id.tag() {
                Tag::Named if !store.cell(id).has(flag::OPEN_TYPE) => {
                    match self.sides[side].known_name(store, store.cell(id).who(), Site::Use, map) {
                        // Numbers are given in the order of reading, which sorting changes.
                        None | Some(Name::Numbered(_)) => return false,
                        Some(name) => Leaf::Variable(name),
                    }
                }
                _ if store.is_scalar(id) => Leaf::Scalar(id.0),
                _ => return false,
            };
            leaves.push((leaf, id));
            true
        })
    }

    /// Whether two leaves of one name need no visit.
    #[inline(always)]
    fn is_settled(&mut self, leaf: Leaf, [a, b]: [Id; 2]) -> bool {
        let Leaf::Variable(name) = leaf else { return true };
        self.scopes.note_use(if let Name::Bound(level) = name { level } else { 0 });
        let (x, y) = (self.store.cell(a), self.store.cell(b));
        if let Name::Identity(_) = name {
            // Marks the variable as met, so that binding it later invalidates the memos that used it.
            self.sides[0].name_free(self.store, a, x.who(), false);
            self.sides[1].name_free(self.store, b, y.who(), false);
        }
        x.schema() == y.schema()
            && (self.sides[0].was_type_compared_with(x.who(), b)
                && self.sides[1].was_type_compared_with(y.who(), a)
                || x.children().iter().zip(y.children()).all(|(a, b)| a == b))
    }
}
