//! The free variables and dag nodes inside a cell, in order of first occurrence.
//!
//! Two cells that are equal in some context have lists that correspond entry by entry. So once
//! that is known, or a cell's digest is, the list is all that a new context can affect. This is not
//! so for a `CONTEXTUAL` cell, which never gets a list.

use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use super::TOO_MANY_BINDINGS;
use crate::Result;
use crate::schema::{Modes, Site, Step};
use crate::store::{Cell, Id, Nesting, Store, Tag, flag};

/// A variable's uses and its definitions are listed apart, as they can refer to different bindings.
pub(crate) type Occurrence = (Id, Site);

const MAX_ENTRIES: usize = 1 << 27;

#[derive(Default)]
pub(crate) struct FreeLists {
    lists: HashMap<Id, Rc<[Occurrence]>>,
    entries: usize,
    pub unlimited: bool,
}

enum Task<'a> {
    Visit(&'a [Id], Modes),
    Count(Cell<'a>, &'a Step, i32),
}

/// The listing of one cell, which waits while a cell inside it is listed.
struct Listing<'a> {
    id: Id,
    tasks: Vec<Task<'a>>,
    /// How many binders inside the cell now bind each identity, for uses and for definitions.
    bound: HashMap<(u32, Site), i32>,
    listed: HashSet<(u32, Site)>,
    list: Vec<Occurrence>,
}

impl FreeLists {
    pub fn of(&mut self, store: &Store, id: Id) -> Result<Rc<[Occurrence]>> {
        if let Some(list) = self.lists.get(&id) {
            return Ok(list.clone());
        }
        let mut listings = vec![Listing::new(store, id)];
        loop {
            let listing = listings.last_mut().expect("the first listing returns");
            if let Some(inner) = listing.advance(store, &self.lists) {
                listings.push(Listing::new(store, inner));
                continue;
            }
            let list: Rc<[Occurrence]> = listing.list.as_slice().into();
            self.entries += list.len();
            if self.entries > MAX_ENTRIES && !self.unlimited {
                return Err(TOO_MANY_BINDINGS);
            }
            self.lists.insert(listing.id, list.clone());
            listings.pop();
            match listings.last_mut() {
                Some(outer) => list.iter().for_each(|&entry| outer.note(store, entry)),
                None => return Ok(list),
            }
        }
    }
}

impl<'a> Listing<'a> {
    fn new(store: &'a Store, id: Id) -> Self {
        let (tasks, bound, listed, list) = Default::default();
        let mut listing = Self { id, tasks, bound, listed, list };
        listing.enter(store, store.cell(id), Site::Use);
        listing
    }

    /// Runs to the end, or to an inner cell that needs a list of its own.
    fn advance(&mut self, store: &'a Store, lists: &HashMap<Id, Rc<[Occurrence]>>) -> Option<Id> {
        while let Some(task) = self.tasks.pop() {
            let (id, site) = match task {
                Task::Visit([], _) => continue,
                Task::Visit([id, rest @ ..], mut modes) => {
                    let site = modes.next();
                    self.tasks.push(Task::Visit(rest, modes));
                    (*id, site)
                }
                Task::Count(cell, step, change) => {
                    self.count(store, cell, step, change);
                    continue;
                }
            };
            if !id.is_open() {
                continue;
            }
            let cell = store.cell(id);
            if id.tag() == Tag::Named {
                if site != Site::Binder {
                    self.note(store, (id, site));
                }
                if !cell.who().is_dag() {
                    continue;
                }
            }
            let may_be_asked_for =
                cell.has(flag::SHARED) && cell.is_large() || is_bushy(store, cell, MIN_BUSHINESS);
            if site != Site::Use || !may_be_asked_for {
                self.enter(store, cell, site);
            } else if let Some(list) = lists.get(&id) {
                list.iter().for_each(|&entry| self.note(store, entry));
            } else {
                return Some(id);
            }
        }
        None
    }

    fn enter(&mut self, store: &'a Store, cell: Cell<'a>, site: Site) {
        let steps = &store.schema_of(cell).steps;
        if steps.is_empty() {
            return self.tasks.push(Task::Visit(cell.children(), Modes::all(site)));
        }
        let (start, mut groups) = (self.tasks.len(), Vec::new());
        self.tasks.extend(steps.iter().map(|step| match step {
            Step::Visit(slots, modes) => Task::Visit(&cell.children()[slots.clone()], *modes),
            Step::Unbind => Task::Count(cell, groups.pop().expect("steps nest"), -1),
            Step::Bind(_) | Step::EnterScope => {
                groups.push(step);
                Task::Count(cell, step, 1)
            }
        }));
        self.tasks[start..].reverse();
    }

    fn count(&mut self, store: &Store, cell: Cell<'_>, step: &Step, change: i32) {
        let mut count = |identity, site| *self.bound.entry((identity, site)).or_default() += change;
        if let Step::Bind(slots) = step {
            for &slot in slots {
                store.each_introduced(cell.children()[slot], |variable| {
                    count(store.cell(variable).who().index(), Site::Use);
                    true
                });
            }
        } else {
            for &identity in store.definitions(cell) {
                count(identity, Site::Use);
                count(identity, Site::Definition);
            }
        }
    }

    fn note(&mut self, store: &Store, (id, site): Occurrence) {
        let key = (store.cell(id).who().index(), site);
        if self.bound.get(&key).is_none_or(|&count| count == 0) && self.listed.insert(key) {
            self.list.push((id, site));
        }
    }
}

/// No digest may ask for less, so that every cell it finds bushy has its list kept.
pub(crate) const MIN_BUSHINESS: u64 = 128;

/// Whether a cell unfolds into far more binders than a chain of its height would have. Only such a
/// cell can put its subterms under exponentially many different bindings.
#[inline]
pub(super) fn is_bushy(store: &Store, cell: Cell<'_>, bushiness: u64) -> bool {
    cell.has(flag::SPECIAL) && {
        let Nesting { height, binders } = store.nesting(cell);
        u64::from(binders) > u64::from(height) * (u64::from(height) + bushiness)
    }
}
