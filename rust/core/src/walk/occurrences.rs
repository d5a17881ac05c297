//! The free variables and dag nodes of a cell, as a persistent map.
//!
//! A cell's map shares nearly all its memory with a child's, so a chain that gains a variable at
//! each level costs a logarithm for each. Variables' types are not read, and tied items are read in
//! stored order, as in an isolated comparison.

use std::sync::Arc;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::Interrupt;
use crate::Result;
use crate::hash::{SEED, mix};
use crate::schema::{Modes, Site, Step};
use crate::store::{Cell, Id, Store, Tag};

/// The first use, or the first definition, of a free variable. The two can refer to different
/// bindings.
#[derive(Clone, Copy)]
pub(crate) struct Occurrence {
    /// Grows with the order of reading, with gaps. It depends only on the cell's shape, so in two
    /// cells that are equal but for their free variables, equal positions mark the same place.
    pub position: u64,
    pub variable: Id,
    key: u32,
}

impl Occurrence {
    pub fn site(self) -> Site {
        if self.key & 1 == 1 { Site::Definition } else { Site::Use }
    }

    fn hash(self) -> u64 {
        mix(mix(SEED, self.key.into()), self.position)
    }
}

fn key_of(identity: u32, site: Site) -> u32 {
    identity << 1 | u32::from(site == Site::Definition)
}

/// A trie that branches on two bits of a key at each level, the lowest first.
type Trie = Option<Arc<Node>>;

#[derive(Clone)]
enum Node {
    Leaf(Occurrence),
    Branch([Trie; 4]),
}

fn branch(key: u32, depth: u32) -> usize {
    (key >> (2 * depth)) as usize & 3
}

/// What an entry of a trie may take, with its share of the branches and of a list.
const ENTRY_BYTES: usize = 256;

#[derive(Clone)]
pub(crate) struct Occurrences {
    trie: Trie,
    len: usize,
    /// The earliest, unless a binder has removed the one before it.
    pub first: Option<Occurrence>,
    /// Every position is in this range, and below 2^63.
    positions: std::ops::Range<u64>,
    /// A hash of the variables and their positions.
    pub hash: u64,
}

impl Default for Occurrences {
    fn default() -> Self {
        Self { trie: None, len: 0, first: None, positions: 1 << 62..1 << 62, hash: 0 }
    }
}

impl Occurrences {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are so many that reading all of them in each comparison could take quadratic
    /// time.
    pub fn are_many(&self, store: &Store) -> bool {
        self.len > if store.is_under_test() { 1 } else { 32 }
    }

    pub fn position(&self, identity: u32, site: Site) -> Option<u64> {
        self.get(key_of(identity, site))
    }

    fn get(&self, key: u32) -> Option<u64> {
        let (mut node, mut depth) = (self.trie.as_deref()?, 0);
        loop {
            match node {
                Node::Leaf(found) => return (found.key == key).then_some(found.position),
                Node::Branch(tries) => node = tries[branch(key, depth)].as_deref()?,
            }
            depth += 1;
        }
    }

    /// All of them, in order.
    pub fn list(&self) -> Result<Vec<Occurrence>> {
        self.list_unlike(&Self::default())
    }

    /// Those that `other` lacks or has elsewhere, in order. What the two share is not read.
    pub fn list_unlike(&self, other: &Self) -> Result<Vec<Occurrence>> {
        let mut list = Vec::new();
        let mut pending = SmallVec::<_, 16>::from([(&self.trie, &other.trie)]);
        while let Some((ours, theirs)) = pending.pop() {
            let Some(ours) = ours else { continue };
            match (&**ours, theirs.as_deref()) {
                (ours, Some(theirs)) if std::ptr::eq(ours, theirs) => {}
                (Node::Leaf(found), _) if other.get(found.key) == Some(found.position) => {}
                (Node::Leaf(found), _) => {
                    list.try_reserve(1)?;
                    list.push(*found);
                }
                (Node::Branch(ours), Some(Node::Branch(theirs))) => {
                    pending.extend(ours.iter().zip(theirs));
                }
                (Node::Branch(ours), _) => pending.extend(ours.iter().map(|ours| (ours, &None))),
            }
        }
        list.sort_unstable_by_key(|occurrence| occurrence.position);
        Ok(list)
    }

    pub fn remove(&mut self, identity: u32, site: Site) {
        let key = key_of(identity, site);
        if self.get(key).is_some() {
            self.replace(key, None);
        }
    }

    fn replace(&mut self, key: u32, new: Option<Occurrence>) {
        let (mut trie, mut depth) = (&mut self.trie, 0);
        let old = loop {
            match trie.as_deref() {
                None => break None,
                Some(&Node::Leaf(old)) if old.key == key => break Some(old),
                Some(&Node::Leaf(other)) => {
                    let mut tries: [Trie; 4] = Default::default();
                    tries[branch(other.key, depth)] = trie.take();
                    *trie = Some(Arc::new(Node::Branch(tries)));
                }
                Some(Node::Branch(_)) => {}
            }
            let Some(Node::Branch(tries)) = trie.as_mut().map(Arc::make_mut) else {
                unreachable!("a leaf has just been moved down")
            };
            (trie, depth) = (&mut tries[branch(key, depth)], depth + 1);
        };
        *trie = new.map(|new| Arc::new(Node::Leaf(new)));
        let is_first = |new: &Occurrence| self.len == 0 || new.position == self.positions.start;
        self.first = new.filter(is_first).or(self.first.filter(|first| first.key != key));
        self.len = self.len + usize::from(new.is_some()) - usize::from(old.is_some());
        self.hash ^= old.map_or(0, Occurrence::hash) ^ new.map_or(0, Occurrence::hash);
        if self.len == 0 {
            *self = Self::default();
        }
    }

    fn push(&mut self, variable: Id, key: u32) {
        if self.get(key).is_none() {
            self.replace(key, Some(Occurrence { position: self.positions.end, variable, key }));
            self.positions.end += 1;
        }
    }

    /// Adds the occurrences of a later cell. It moves the smaller map into the larger, and returns
    /// how many entries it moved.
    fn append(&mut self, store: &Store, later: Self) -> Result<usize> {
        if self.len == 0 {
            *self = later;
            return Ok(0);
        }
        let is_longer = later.len > 2 * self.len;
        let moved = if is_longer { self.list()? } else { later.list_unlike(self)? };
        store.check_memory()?;
        store.require_room_for(moved.len() * ENTRY_BYTES)?;
        if is_longer {
            *self = later;
            for &earlier in moved.iter().rev() {
                self.positions.start -= 1;
                let position = self.positions.start;
                self.replace(earlier.key, Some(Occurrence { position, ..earlier }));
            }
        } else {
            moved.iter().for_each(|later| self.push(later.variable, later.key));
        }
        Ok(moved.len())
    }
}

/// Whether a cell is worth remembering, and its children are read in an isolated comparison.
fn is_large_term(store: &Store, id: Id) -> bool {
    !id.is_immediate() && store.cell(id).is_large() && !store.is_variable(id)
}

/// Calls `finish` on each large term in `root` that is not done, children first, and stops early if
/// `go_on` says so. Returns whether it reached the end.
pub(crate) fn bottom_up<S>(
    state: &mut S,
    root: Id,
    store: impl Fn(&S) -> &Store,
    is_done: impl Fn(&S, Id) -> bool,
    mut go_on: impl FnMut(&mut S) -> bool,
    mut finish: impl FnMut(&mut S, Id) -> Result<()>,
) -> Result<bool> {
    let is_due = |state: &S, id| is_large_term(store(state), id) && !is_done(state, id);
    let mut pending: Vec<(Id, usize)> =
        is_due(state, root).then_some((root, 0)).into_iter().collect();
    let mut interrupt = Interrupt::on_shortage(store(state));
    while let Some((id, next)) = pending.last_mut() {
        interrupt.tick()?;
        if !go_on(state) {
            return Ok(false);
        }
        let cell = store(state).cell(*id);
        let children = if cell.schema().is_scalar() { &[] } else { cell.children() };
        if let Some(&child) = children.get(*next) {
            *next += 1;
            pending.extend(is_due(state, child).then_some((child, 0)));
        } else {
            finish(state, *id)?;
            pending.pop();
        }
    }
    Ok(true)
}

/// The occurrences in large cells, each found once.
#[derive(Default)]
pub(crate) struct OccurrenceTable(HashMap<Id, Occurrences>);

impl OccurrenceTable {
    /// The occurrences in a cell's children.
    pub fn of(&mut self, store: &Store, id: Id) -> Result<Occurrences> {
        let find = |table: &Self, id| find_occurrences(store, id, &|id| &table.0[&id], &mut 0);
        let is_done =
            |(_, table): &(_, &mut Self), id: Id| !id.is_open() || table.0.contains_key(&id);
        let finish = |(_, table): &mut (_, &mut Self), id| {
            store.check_memory()?;
            table.0.insert(id, find(table, id)?);
            Ok(())
        };
        // The search stops at variables, so for one of those it starts in the type.
        let (is_variable, itself) = (store.is_variable(id), [id]);
        for &root in if is_variable { store.cell(id).children() } else { &itself } {
            bottom_up(&mut (store, &mut *self), root, |state| state.0, is_done, |_| true, finish)?;
        }
        self.0.get(&id).map_or_else(|| find(self, id), |found| Ok(found.clone()))
    }
}

/// The occurrences in a cell's children, given those in each large term among them. Adds its steps
/// to `cost`.
pub(crate) fn find_occurrences<'a>(
    store: &Store,
    id: Id,
    known: &dyn Fn(Id) -> &'a Occurrences,
    cost: &mut usize,
) -> Result<Occurrences> {
    let mut found = Occurrences::default();
    if id.is_open() {
        let interrupt = Interrupt::on_shortage(store);
        Finder { store, known, cost, interrupt }.add_cell(store.cell(id), &mut found)?;
    }
    Ok(found)
}

/// Recurses only into small cells.
struct Finder<'a, 'b> {
    store: &'b Store,
    known: &'b dyn Fn(Id) -> &'a Occurrences,
    cost: &'b mut usize,
    interrupt: Interrupt,
}

impl Finder<'_, '_> {
    fn add_cell(&mut self, cell: Cell<'_>, found: &mut Occurrences) -> Result<()> {
        let steps = &self.store.schema_of(cell).steps;
        if steps.is_empty() {
            return self.add_children(cell.children(), Modes::USES, found);
        }
        let mut binders = SmallVec::<&Step, 2>::new();
        for step in steps {
            match step {
                Step::Bind(_) | Step::EnterScope => binders.push(step),
                Step::Unbind => drop(binders.pop()),
                Step::Visit(slots, modes) => {
                    let mut inner = Occurrences::default();
                    self.add_children(&cell.children()[slots.clone()], *modes, &mut inner)?;
                    for binder in &binders {
                        self.remove_bound(cell, binder, &mut inner)?;
                    }
                    *self.cost += found.append(self.store, inner)?;
                }
            }
        }
        Ok(())
    }

    fn remove_bound(
        &mut self,
        cell: Cell<'_>,
        binder: &Step,
        found: &mut Occurrences,
    ) -> Result<()> {
        let store = self.store;
        let Step::Bind(slots) = binder else {
            return store.definitions(cell).iter().try_for_each(|&identity| {
                found.remove(identity, Site::Use);
                found.remove(identity, Site::Definition);
                self.step()
            });
        };
        slots.iter().try_for_each(|&slot| {
            self.each_introduced(cell.children()[slot], |_, identity| {
                found.remove(identity, Site::Use)
            })
        })
    }

    fn add_children(
        &mut self,
        ids: &[Id],
        mut modes: Modes,
        found: &mut Occurrences,
    ) -> Result<()> {
        for &id in ids {
            let site = modes.next();
            if !id.is_open() || site == Site::Binder {
                continue;
            } else if site == Site::Definition {
                self.each_introduced(id, |id, identity| found.push(id, key_of(identity, site)))?;
                continue;
            }
            self.step()?;
            let cell = self.store.cell(id);
            if id.tag() == Tag::Named {
                found.push(id, key_of(cell.who().index(), site));
            }
            if is_large_term(self.store, id) {
                *self.cost += found.append(self.store, (self.known)(id).clone())?;
            } else if !self.store.is_variable(id) {
                self.add_cell(cell, found)?;
            }
        }
        Ok(())
    }

    fn each_introduced(&mut self, field: Id, mut visit: impl FnMut(Id, u32)) -> Result<()> {
        let (store, mut result) = (self.store, Ok(()));
        store.each_introduced(field, |variable| {
            visit(variable, store.cell(variable).who().index());
            result = self.step();
            result.is_ok()
        });
        result
    }

    fn step(&mut self) -> Result<()> {
        *self.cost += 1;
        self.interrupt.tick()
    }
}
