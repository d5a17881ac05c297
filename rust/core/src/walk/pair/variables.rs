//! Comparing two occurrences of variables: what they refer to, and their types.

use super::sharing::Sharing;
use super::{DONE, FILTERED, ORDER, Pair, PairFrame, Run, Stop, Walked, both, require_equal};
use crate::Difference;
use crate::schema::Site;
use crate::store::{Cell, Id, Who, flag};
use crate::walk::Name;
use crate::walk::bindings::{has_type_of_its_own, type_key};

impl<'a, const WANTS: u8> Pair<'a, '_, WANTS> {
    /// Compares what two occurrences refer to. Returns whether they are the first of free variables.
    #[inline(always)]
    pub(super) fn compare_names(
        &mut self,
        [a, b]: [Id; 2],
        [x, y]: [Who; 2],
        site: Site,
    ) -> Walked<bool> {
        let [left, right] = &*self.sides;
        let (level, other) = (left.level(x, site), right.level(y, site));
        self.scopes.note_use(level);
        if level == other && level != 0 {
            return Ok(false);
        }
        // A free variable that is on both sides, as in a term and a changed copy of it.
        if a == b && level | other == 0 && !self.options.map_free_vars && !x.is_dag() {
            let [left, right] = &mut *self.sides;
            return Ok(left.name_free(self.store, a, x, true).1
                | right.name_free(self.store, b, y, true).1);
        }
        self.compare_unpaired_names(a, b, site)
    }

    #[inline(never)]
    fn compare_unpaired_names(&mut self, a: Id, b: Id, site: Site) -> Walked<bool> {
        let (store, map) = (self.store, self.options.map_free_vars);
        let is_dag = store.cell(a).who().is_dag();
        let [(a, first_a), (b, first_b)] = both([(0, a), (1, b)], |(side, id)| {
            let (bindings, who) = (&mut self.sides[side], store.cell(id).who());
            match bindings.level(who, site) {
                0 => bindings.name_free(store, id, who, map),
                level => (Name::Bound(level), false),
            }
        });
        let [a, b] = both([(0, a), (1, b)], |(side, name)| match name {
            Name::Numbered(number) if WANTS == ORDER && self.has_unnumbered() => {
                let who = store.cell(self.sides[side].free[number as usize - 1]).who();
                self.renumbered(side, who, number).unwrap_or(name)
            }
            _ => name,
        });
        let difference = match (a, b) {
            _ if is_dag => Difference::Sharing,
            (Name::Identity(_), Name::Identity(_)) => Difference::FreeVariable,
            _ => Difference::Binding,
        };
        if a != b {
            self.differ_in_names(a.cmp(&b), difference)?;
        }
        Ok(first_a || first_b)
    }

    /// Whether the types of two variables need no visit. A type without variables counts at every
    /// occurrence, but each pair of them need be compared only once.
    #[inline(always)]
    pub(super) fn types_are_known_equal(
        &mut self,
        [a, b]: [Id; 2],
        [x, y]: [Cell<'_>; 2],
        site: Site,
    ) -> bool {
        match (x.children(), y.children()) {
            ([], _) if !self.includes_fields() => true,
            ([left], [right]) if left == right && !self.includes_fields() => true,
            _ if site == Site::Binder => false,
            _ => {
                self.sides[0].compare_type_with(x.who(), b)
                    & self.sides[1].compare_type_with(y.who(), a)
            }
        }
    }

    #[cold]
    pub(super) fn enter_open_types(
        &mut self,
        ids: [Id; 2],
        site: Site,
        is_first: bool,
    ) -> Walked<Run<'a>> {
        if WANTS == FILTERED {
            return Err(Stop::Undecided);
        }
        let cells = both(ids, |id| self.store.cell(id));
        let [open_a, open_b] = both(cells, |cell| cell.has(flag::OPEN_TYPE));
        require_equal(open_a, open_b, Difference::Value)?;
        let is_read = site != Site::Use
            || is_first
            || ids.iter().any(|&id| has_type_of_its_own(self.store, id));
        if self.isolated || !is_read {
            return Ok(DONE);
        }
        let keys = both(ids, |id| type_key(self.store, id));
        let [a, b] = both([0, 1], |side| self.sides[side].begin_expanding(keys[side]));
        require_equal(a, b, Difference::Binding)?;
        if a.is_some() {
            self.scopes.note_unrepeatable();
            let levels = self.sides[0].levels();
            let Sharing { rewalks, proofs, .. } = self.sharing();
            rewalks.spend(proofs.len() + levels)?;
            return Ok(DONE);
        }
        self.frames.push(PairFrame::EndOpenTypes(keys));
        // Any number of sites may read the type, even if the variable has one parent.
        self.enter_shared(ids[0], ids[1])
    }
}
