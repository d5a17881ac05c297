//! The free variables and dag nodes inside a cell, in order of first occurrence.
//!
//! Two cells that are equal in some context have lists that correspond entry by entry. So once
//! that is known, or a cell's digest is, the list is all that a new context can affect. This is not
//! so for a `CONTEXTUAL` cell, which never gets a list.

use std::rc::Rc;

use hashbrown::HashMap;

use super::{OccurrenceTable, TOO_MANY_BINDINGS};
use crate::Result;
use crate::schema::Site;
use crate::store::{Cell, Id, Nesting, Store, flag};

/// A variable's uses and its definitions are listed apart, as they can refer to different bindings.
type List = Rc<[(Id, Site)]>;

const MAX_ENTRIES: usize = 1 << 27;

#[derive(Default)]
pub(crate) struct FreeLists {
    pub occurrences: OccurrenceTable,
    lists: HashMap<Id, List>,
    entries: usize,
    pub unlimited: bool,
}

impl FreeLists {
    pub fn of(&mut self, store: &Store, id: Id) -> Result<List> {
        if let Some(list) = self.lists.get(&id) {
            return Ok(list.clone());
        }
        let free = self.occurrences.of(store, id)?.list()?;
        self.entries += free.len();
        if self.entries > MAX_ENTRIES && !self.unlimited {
            return Err(TOO_MANY_BINDINGS);
        }
        store.check_memory()?;
        store.require_room_for(size_of_val(&free[..]))?;
        let list: List = free.iter().map(|free| (free.variable, free.site())).collect();
        self.lists.insert(id, list.clone());
        Ok(list)
    }
}

/// Whether a cell unfolds into far more binders than a chain of its height would have. Only such a
/// cell can put its subterms under exponentially many different bindings.
#[inline]
pub(super) fn is_binder_dense(store: &Store, cell: Cell<'_>, threshold: u64) -> bool {
    cell.has(flag::SPECIAL) && {
        let Nesting { height, binders } = store.nesting(cell);
        u64::from(binders) > u64::from(height) * (u64::from(height) + threshold)
    }
}
