//! Comparing two cells by their flatterms.

use super::{DONE, Pair, PairFrame, Run, both};
use crate::build::Argument;
use crate::schema::Modes;
use crate::store::Id;

/// A skeleton of this many words takes far longer to compare than its first arguments.
const LONG_SKELETON: usize = 1 << 10;
const FIRST_ARGUMENTS: usize = 32;

impl<'a, const WANTS: u8> Pair<'a, '_, WANTS> {
    /// Whether long flatterms start with variables that are bound differently. Then a walk of the
    /// children will soon stop, and the skeletons are not worth comparing.
    #[inline(always)]
    pub(super) fn diverge_early(&self, skeleton: &[u32], [left, right]: [&[u32]; 2]) -> bool {
        skeleton.len() >= LONG_SKELETON && {
            let first = left
                .iter()
                .zip(right)
                .take(FIRST_ARGUMENTS)
                .map(|(&a, &b)| (Argument(a), Argument(b)));
            // The skeletons may differ, so an id may come next on either side alone.
            let is_one_word =
                |argument: Argument| argument.variable().is_some() || argument.bracket().is_some();
            first
                .take_while(|&(a, b)| is_one_word(a) && is_one_word(b))
                .filter_map(|(a, b)| Some((a.variable()?, b.variable()?, a.site())))
                .any(|(a, b, site)| self.sides[0].level(a, site) != self.sides[1].level(b, site))
        }
    }

    /// Passes over the arguments of two flatterms with one skeleton, up to the first that needs a
    /// visit.
    pub(super) fn compare_arguments(&mut self, left: &'a [u32], right: &'a [u32]) -> Run<'a> {
        let (store, [ours, theirs]) = (self.store, &*self.sides);
        let slot = |id: u32| (id.wrapping_mul(0x9e37_79b9) >> 28) as usize;
        // Working on a copy of `reach` lets it stay in registers.
        let (mut pairs, mut reach) = (left.iter().zip(right), self.scopes.reach);
        while let Some((&a, &b)) = pairs.next() {
            let site = Argument(a).site();
            let values = match (Argument(a).variable(), Argument(b).variable()) {
                (Some(a), Some(b)) => {
                    let level = ours.level(a, site);
                    reach.note_use(level);
                    // Equal numbers show that the two types were compared. They do not show that it
                    // is the same variable, since a failed match of free lists also gives out
                    // numbers.
                    let are_paired = || {
                        ours.number(a) == theirs.number(b)
                            && ours.number(a) != 0
                            && (self.options.map_free_vars || a.0 == b.0)
                    };
                    if level == theirs.level(b, site) && (level != 0 || are_paired()) {
                        continue;
                    }
                    both([a, b], |who| store.identities.original(who))
                }
                _ if Argument(a).bracket().is_some() => continue,
                _ => {
                    let (a, b) = pairs.next().expect("an id follows");
                    if !Id(*a).is_open() && (a == b || self.plain_pairs[slot(*a)] == [*a, *b]) {
                        continue;
                    }
                    self.plain_pairs[slot(*a)] = [*a, *b];
                    both([a, b], bytemuck::cast_ref)
                }
            };
            if pairs.len() > 0 {
                let done = left.len() - pairs.len();
                self.frames.push(PairFrame::Arguments(&left[done..], &right[done..]));
            }
            self.scopes.reach = reach;
            let [a, b] = both(values, std::slice::from_ref);
            return (a, b, Modes::all(site));
        }
        self.scopes.reach = reach;
        DONE
    }
}
