//! Comparing two cells by their outlines.

use super::{DONE, Frame, Pair, Run, both};
use crate::SchemaId;
use crate::build::Hole;
use crate::schema::Modes;
use crate::store::{Id, Tag};

/// A skeleton of this many words takes far longer to compare than its first holes.
const LONG_SKELETON: usize = 1 << 10;
const FIRST_HOLES: usize = 32;

impl<'a, const WANTS: u8> Pair<'a, '_, WANTS> {
    /// Whether long outlines start with variables that are bound differently. Then a walk of the
    /// children will soon stop, and the skeletons are not worth comparing.
    #[inline(always)]
    pub(super) fn parts_early(&self, skeleton: &[u32], [left, right]: [&[u32]; 2]) -> bool {
        skeleton.len() >= LONG_SKELETON && {
            let first = left.iter().zip(right).take(FIRST_HOLES).map(|(&a, &b)| (Hole(a), Hole(b)));
            // The skeletons may differ, so an id may come next on either side alone.
            let is_one_word = |hole: Hole| hole.variable().is_some() || hole.bracket().is_some();
            first
                .take_while(|&(a, b)| is_one_word(a) && is_one_word(b))
                .filter_map(|(a, b)| Some((a.variable()?, b.variable()?, a.site())))
                .any(|(a, b, site)| self.sides[0].level(a, site) != self.sides[1].level(b, site))
        }
    }

    /// Passes over the holes of two outlines with one skeleton, up to the first that needs a visit.
    pub(super) fn fill_holes(&mut self, left: &'a [u32], right: &'a [u32]) -> Run<'a> {
        let (store, [ours, theirs]) = (self.store, &*self.sides);
        let slot = |id: u32| (id.wrapping_mul(0x9e37_79b9) >> 28) as usize;
        // A copy stays in registers.
        let (mut pairs, mut reach) = (left.iter().zip(right), self.scopes.reach);
        while let Some((&a, &b)) = pairs.next() {
            let site = Hole(a).site();
            let values = match (Hole(a).variable(), Hole(b).variable()) {
                (Some(a), Some(b)) => {
                    let level = ours.level(a, site);
                    reach.note_use(level);
                    // One number shows that their types were compared, but not that they are one
                    // variable: lists of free variables are numbered even where they differ.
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
                _ if Hole(a).bracket().is_some() => continue,
                _ => {
                    let (a, b) = pairs.next().expect("an id follows");
                    if !Id(*a).is_open() && (a == b || self.plain_pairs[slot(*a)] == [*a, *b]) {
                        continue;
                    }
                    if self.are_equal_splats([Id(*a), Id(*b)]) {
                        continue;
                    }
                    self.plain_pairs[slot(*a)] = [*a, *b];
                    both([a, b], bytemuck::cast_ref)
                }
            };
            if pairs.len() > 0 {
                let done = left.len() - pairs.len();
                self.frames.push(Frame::Holes(&left[done..], &right[done..]));
            }
            self.scopes.reach = reach;
            let [a, b] = both(values, std::slice::from_ref);
            return (a, b, Modes::all(site));
        }
        self.scopes.reach = reach;
        DONE
    }

    /// Most constants are scalars or splats, which are not worth a visit. Inlined, this would slow
    /// the loop over variables.
    #[inline(never)]
    fn are_equal_splats(&self, ids: [Id; 2]) -> bool {
        let tensor = |id: Id| {
            let cell = (id.tag() == Tag::Plain).then(|| self.store.cell(id))?;
            (cell.schema() == SchemaId::TENSOR).then(|| self.store.tensor(cell))
        };
        tensor(ids[0]).is_some_and(|a| tensor(ids[1]).is_some_and(|b| a.is_same_splat(b)))
    }
}
