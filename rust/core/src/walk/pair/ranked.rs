//! Passing over two ranked cells in an isolated comparison.
//!
//! Ranks tell how two cells compare on their own. Inside larger terms, their free variables may
//! have been bound or numbered already, so each shortcut first checks that this changes nothing.

use super::{Pair, Stop, Walked, both};
use crate::Difference;
use crate::schema::Site;
use crate::store::{Id, Rank, Who, flag};
use crate::walk::{Name, Occurrence, Occurrences};

/// What an isolated comparison keeps beside its bindings.
#[derive(Default)]
pub(crate) struct Isolation {
    /// Roughly how many steps the comparison has taken.
    pub cost: usize,
    /// How often two cells had ranks that could not be used in their context.
    misses: usize,
    unnumbered: Option<Box<Unnumbered>>,
}

/// The variables of two cells that were passed over, too many to number one by one.
struct Unnumbered {
    free: [Occurrences; 2],
    /// How many variables had a number by then.
    after: u32,
}

/// An occurrence's position, what it refers to, and its identity and site.
type Met = (u64, Name, u32, Site);

/// A longer list of [`Met`] could outgrow the allocator's reserve.
const MAX_MET: usize = 1 << 14;

impl<const WANTS: u8> Pair<'_, '_, WANTS> {
    /// Whether two large cells are known to be equal here. Stops if they are known to differ.
    #[inline(never)]
    pub(super) fn pass_by_rank(&mut self, ids: [Id; 2]) -> Walked<bool> {
        let store = self.store;
        let ranks = &store.ranks[usize::from(self.options.skip_tensor_content)];
        if let Some(a) = ranks.get(ids[0])
            && let Some(b) = ranks.get(ids[1])
        {
            if a.shape == b.shape {
                return self.match_free([&a.free, &b.free]).map(|()| true);
            }
            // Where ranks keep failing, trying them at each step would cost more than the walk.
            let misses = self.isolation().misses;
            if misses < 16 || misses.is_power_of_two() {
                let (order, is_in_names) = ranks.compare(a.shape, b.shape);
                if self.differ_as_alone(ids, [a, b], is_in_names)? {
                    let kind = if is_in_names { Difference::Binding } else { Difference::Value };
                    return Err(Stop::Differ(order, kind));
                }
            }
            self.isolation().misses += 1;
        }
        self.isolation().cost += 1 + store.cell(ids[0]).len as usize / 4;
        Ok(false)
    }

    fn isolation(&mut self) -> &mut Isolation {
        &mut self.sides[0].isolation
    }

    fn unnumbered(&self) -> Option<&Unnumbered> {
        self.sides[0].isolation.unnumbered.as_deref()
    }

    /// Whether variables were passed over without being numbered. Any binder may then shadow one.
    #[inline(always)]
    pub(super) fn has_unnumbered(&self) -> bool {
        self.isolated && self.unnumbered().is_some()
    }

    /// A name that sorts as the variable's number would, had none been passed over. `number` is
    /// zero if the walk itself has not met it.
    pub(super) fn renumbered(&self, side: usize, who: Who, number: u32) -> Option<Name> {
        let is_later = |unnumbered: &&Unnumbered| number == 0 || number > unnumbered.after;
        let Some(Unnumbered { free, .. }) = self.unnumbered().filter(is_later) else {
            return (number != 0).then_some(Name::Numbered(number));
        };
        let positions =
            [Site::Use, Site::Definition].map(|site| free[side].position(who.index(), site));
        let last = (number != 0).then_some(1 << 63 | u64::from(number));
        positions.into_iter().flatten().min().or(last).map(Name::Identity)
    }

    /// `None` for a variable that is free and has not been met.
    fn name_here(&self, side: usize, who: Who, site: Site) -> Option<Name> {
        match self.sides[side].level(who, site) {
            0 => self.renumbered(side, who, self.sides[side].number(who)),
            level => Some(Name::Bound(level)),
        }
    }

    /// Each variable in two cells that is bound or numbered. `None` unless
    /// the walk has met fewer variables than the cells hold, which makes that quick to find.
    fn met_among(&mut self, free: [&Occurrences; 2]) -> Option<[Vec<Met>; 2]> {
        let met = self.sides[0].levels() + self.sides[0].free.len();
        if self.has_unnumbered() || met > free[0].len().max(free[1].len()) || met > MAX_MET {
            return None;
        }
        self.isolation().cost += met;
        Some(both([0, 1], |side| {
            let occurrences = self.sides[side].identities(self.store).flat_map(|identity| {
                [Site::Use, Site::Definition].into_iter().map(move |site| (identity, site))
            });
            let named = occurrences.filter_map(|(identity, site)| {
                let name = self.name_here(side, Who::new(identity as usize, false), site)?;
                Some((free[side].position(identity, site)?, name, identity, site))
            });
            let mut named: Vec<_> = named.collect();
            named.sort_unstable_by_key(|named| named.0);
            named.dedup_by_key(|named| named.0);
            named
        }))
    }

    /// Compares two cells of one shape, which can differ only in what their free variables refer to.
    fn match_free(&mut self, free: [&Occurrences; 2]) -> Walked {
        if free[0].are_many(self.store)
            && let Some(met) = self.met_among(free)
            && met[0].iter().map(|a| (a.0, a.1)).eq(met[1].iter().map(|b| (b.0, b.1)))
        {
            let mut free = both(free, Occurrences::clone);
            for (free, met) in free.iter_mut().zip(met) {
                for (_, name, identity, site) in met {
                    if let Name::Bound(level) = name {
                        self.scopes.note_use(level);
                        free.remove(identity, site);
                    }
                }
            }
            self.scopes.note_use(0);
            let after = self.sides[0].free.len() as u32;
            self.isolation().unnumbered = Some(Box::new(Unnumbered { free, after }));
            return Ok(());
        }
        let [left, right] = self.unmatched(free)?;
        self.isolation().cost += left.len();
        for (a, b) in left.into_iter().zip(right) {
            self.interrupt.tick()?;
            let ids = [a.variable, b.variable];
            self.compare_names(ids, both(ids, |id| self.store.cell(id).who()), a.site())?;
        }
        Ok(())
    }

    /// The occurrences in two cells of one shape, less those that were passed over as a pair.
    fn unmatched(&mut self, [a, b]: [&Occurrences; 2]) -> Walked<[Vec<Occurrence>; 2]> {
        if self.sides[0].levels() == 0
            && let Some(Unnumbered { free, .. }) = self.unnumbered()
        {
            let (left, right) = (a.list_unlike(&free[0])?, b.list_unlike(&free[1])?);
            if left.iter().map(|a| a.position).eq(right.iter().map(|b| b.position)) {
                self.scopes.note_use(0);
                return Ok([left, right]);
            }
        }
        Ok([a.list()?, b.list()?])
    }

    /// Whether two cells of different shapes are sure to differ here just as they do on their own.
    fn differ_as_alone(
        &mut self,
        ids: [Id; 2],
        ranks: [&Rank; 2],
        is_in_names: bool,
    ) -> Walked<bool> {
        let (store, free) = (self.store, both(ranks, |rank| &rank.free));
        let len = free[0].len().max(free[1].len());
        let changes_nothing = |met: [Vec<Met>; 2]| {
            met.iter().all(Vec::is_empty) || !is_in_names && lead_alike(free, &met)
        };
        if len == 0 || self.met_among(free).is_some_and(changes_nothing) {
            return Ok(true);
        } else if len > self.isolation().cost && free.iter().any(|free| free.are_many(store)) {
            return Ok(false);
        }
        self.isolation().cost += len;
        let lists = [free[0].list()?, free[1].list()?];
        let names = |side: usize| {
            let this = &*self;
            lists[side]
                .iter()
                .map(move |it| this.name_here(side, store.cell(it.variable).who(), it.site()))
        };
        // On their own, variables sort by first occurrence, and after any that are bound inside.
        let keeps_order = |side: usize| {
            let has_binder = ids.iter().any(|&id| store.cell(id).has(flag::HAS_BINDER));
            names(side).is_sorted_by_key(|name| (name.is_none(), name))
                && lists[side].iter().all(|occurrence| occurrence.site() == Site::Use)
                && !(has_binder && matches!(names(side).next(), Some(Some(Name::Bound(_)))))
        };
        Ok(names(0).zip(names(1)).all(|(a, b)| a == b)
            && (!is_in_names || keeps_order(0) && keeps_order(1)))
    }
}

/// Whether the variables that have been met are the first few of both cells, with the same names.
fn lead_alike(free: [&Occurrences; 2], met: &[Vec<Met>; 2]) -> bool {
    let lead = |side: usize| {
        let positions = met[side].iter().map(|met| met.0);
        free[side].first.is_some_and(|first| positions.eq((first.position..).take(met[side].len())))
    };
    lead(0) && lead(1) && met[0].iter().map(|a| a.1).eq(met[1].iter().map(|b| b.1))
}
