//! Comparing shared cells only once.

use hashbrown::HashMap;

use super::proofs::Proofs;
use super::{DONE, FILTERED, Pair, PairFrame, Run, Stop, Walked};
use crate::schema::Site;
use crate::store::{Id, flag};
use crate::walk::{FreeLists, Rewalks, WALKS_BEFORE_LISTING};

#[derive(Default)]
pub(super) struct Sharing {
    pub proofs: Proofs,
    pub lists: FreeLists,
    pub rewalks: Rewalks,
    /// For a path: the slot that each settled child was copied from, by the address of the copy.
    pub settled_slots: HashMap<*const Id, usize>,
}

impl<'a, const WANTS: u8> Pair<'a, '_, WANTS> {
    pub(super) fn sharing(&mut self) -> &mut Sharing {
        let sharing = self.sharing.get_or_insert_default();
        sharing.lists.unlimited = self.isolated;
        sharing
    }

    #[inline(never)]
    pub(super) fn enter_shared(&mut self, a: Id, b: Id) -> Walked<Run<'a>> {
        let (ids, cells) = ([a, b], [self.store.cell(a), self.store.cell(b)]);
        let proofs = &mut self.sharing.get_or_insert_default().proofs;
        let Some(walks) = proofs.walks_unless_equal(ids, &mut self.scopes) else { return Ok(DONE) };
        self.frames.push(PairFrame::EndShared(ids, self.scopes.begin()));
        if walks > WALKS_BEFORE_LISTING {
            if WANTS == FILTERED {
                // A list would count the variables in fields that are left out.
                return Err(Stop::Undecided);
            }
            let has_lists = self.isolated || !cells.iter().any(|cell| cell.has(flag::CONTEXTUAL));
            if has_lists
                && self.sharing().proofs.have_one_shape(ids)
                && self.free_lists_match(ids)?
            {
                return Ok(DONE);
            }
            if !self.isolated {
                let Sharing { rewalks, proofs, .. } = self.sharing();
                rewalks.spend(proofs.len())?;
            }
        }
        self.enter(ids, cells, Site::Use)
    }

    /// Whether the free variables of two cells refer to the same things. If not, the caller walks
    /// the cells, which finds the same difference and can say where it is.
    fn free_lists_match(&mut self, [a, b]: [Id; 2]) -> Walked<bool> {
        let store = self.store;
        let lists = &mut self.sharing().lists;
        let (left, right) = (lists.of(store, a)?, lists.of(store, b)?);
        Ok(left.iter().zip(&*right).all(|(&(a, site), &(b, _))| {
            self.compare_names([a, b], [store.cell(a).who(), store.cell(b).who()], site).is_ok()
        }))
    }
}
