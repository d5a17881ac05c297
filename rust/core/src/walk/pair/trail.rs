//! The way to the first difference.

use super::{Pair, PairFrame, both};
use crate::store::Id;

/// Each pair of values from the roots down to a difference, with its position in the pair above.
pub(crate) type Trail = Vec<([Id; 2], [usize; 2])>;

impl<const WANTS: u8> Pair<'_, '_, WANTS> {
    pub(super) fn extend_trail(&mut self, children: [&Id; 2]) {
        let position = |side: usize| {
            let (parents, _) = self.trail.last()?;
            let siblings = self.store.cell(parents[side]).children();
            let address = std::ptr::from_ref(children[side]);
            match siblings.as_ptr_range().contains(&address) {
                true => Some((address.addr() - siblings.as_ptr().addr()) / size_of::<Id>()),
                false => self.sharing.as_ref()?.settled_slots.get(&address).copied(),
            }
        };
        let positions = both([0, 1], |side| position(side).unwrap_or(0));
        self.trail.push((children.map(|id| *id), positions));
        self.frames.push(PairFrame::LeaveTrail);
    }
}
