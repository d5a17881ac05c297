//! Making equal subterms one node.
//!
//! Nodes with the same schema and the same shared children are one, which takes a look-up each.
//! Binders that differ in the names of their variables need a comparison, so it is made only when
//! one of the same name-blind hash has been seen. It is the one that sorts sets, which does not read
//! a body again for each binder that shares it.

use std::cmp::Ordering;

use hashbrown::{HashMap, HashSet, HashTable};

use super::editor::given_children;
use super::{Editor, Part, Visit};
use crate::hash::mix;
use crate::sorted::{Search, SortedList};
use crate::store::{Store, Tag, flag};
use crate::walk::{OccurrenceTable, Occurrences, compare_isolated};
use crate::{Arena, Kind, Result, Role, SchemaId, Term, Value};

/// A tall binder is not looked up once this many binders around it have been looked up and not
/// found. Two long chains that differ only in their variables would otherwise take quadratic time.
const PATIENCE: u32 = 32;

impl Arena {
    /// An equal term in which equal subterms are one node. Distinct variables and dag nodes stay
    /// distinct. Of nodes that differ only in ignored fields, the first is kept.
    ///
    /// A node whose schema is not `rebuildable` is shared only as a whole.
    pub fn share(&mut self, term: &Term, rebuildable: impl Fn(SchemaId) -> bool) -> Result<Term> {
        let mut editor = Editor::new(self);
        let root = editor.part(term);
        let visit = |editor: &mut Editor, sharing: &mut Sharing, part| {
            sharing.visit(editor, part, &rebuildable)
        };
        let leave = |editor: &mut Editor, sharing: &mut Sharing, old, new| {
            Ok(sharing.leave(editor, old, new))
        };
        let shared = editor.transform_with(root, &mut Sharing::default(), visit, leave)?;
        Ok(editor.term(shared))
    }
}

#[derive(Default)]
struct Sharing {
    nodes: HashTable<Part>,
    /// What may hold a dag node. Equality pairs those up, where sharing must keep them apart.
    has_dag: HashSet<Part>,
    /// By name-blind hash: the finished binders that nothing has been compared with yet.
    binders: HashMap<u64, Vec<Part>>,
    finished: Finished,
    /// The binders being rebuilt that were read in vain, outermost first.
    in_vain: Vec<Part>,
    /// By identity: how many of the binders being rebuilt bind that variable.
    bindings: HashMap<u32, u32>,
}

impl Sharing {
    fn visit(
        &mut self,
        editor: &mut Editor,
        part: Part,
        rebuildable: impl Fn(SchemaId) -> bool,
    ) -> Result<Visit> {
        let schema = match editor.view(part).value() {
            Value::Node(schema) => schema,
            Value::Tensor(_) => return editor.first_equal(part).map(Visit::Replace),
            _ => return Ok(Visit::Replace(part)),
        };
        let (cell, kind) = (editor.arena.store.cell(part.0), editor.arena.schema(schema).kind);
        if matches!(kind, Kind::Var | Kind::Singleton) {
            self.has_dag.extend(cell.has(flag::OPEN_TYPE).then_some(part));
            return Ok(Visit::Replace(part));
        }
        if !rebuildable(schema) {
            self.has_dag.extend(part.is_open().then_some(part));
            return if part.is_open() { Ok(part) } else { editor.first_equal(part) }
                .map(Visit::Replace);
        }
        let height = editor.arena.store.nesting(cell).height;
        let is_affordable = (self.in_vain.len() as u32) < PATIENCE || height <= PATIENCE;
        // A variable that is bound around it too ties the two together, as a module's list of
        // symbols does its functions, so it keeps its name.
        let mut is_tied = false;
        each_bound(&editor.arena.store, part, |variable| {
            is_tied |= self.bindings.get(&variable).is_some_and(|&count| count > 0)
        });
        if is_affordable
            && !is_tied
            && is_binder(&editor.arena.store, part)
            && let Some(unasked) = self.binders.get_mut(&cell.blind_hash())
        {
            for earlier in unasked.drain(..) {
                self.finished.insert(editor.arena, earlier)?;
            }
            if let Some(shared) = self.finished.find(editor.arena, part)? {
                return Ok(Visit::Replace(shared));
            }
            self.in_vain.push(part);
        }
        each_bound(&editor.arena.store, part, |variable| {
            *self.bindings.entry(variable).or_default() += 1
        });
        Ok(Visit::Enter)
    }

    fn leave(&mut self, editor: &Editor, old: Part, new: Part) -> Part {
        let store = &editor.arena.store;
        self.in_vain.pop_if(|innermost| *innermost == old);
        each_bound(store, old, |variable| *self.bindings.entry(variable).or_default() -= 1);
        if new.0.tag() == Tag::Named {
            self.has_dag.insert(new);
            return new;
        }
        let cell = store.cell(new.0);
        let is_same = |other: &Part| {
            store.cell(other.0).schema() == cell.schema()
                && given_children(store, *other) == given_children(store, new)
        };
        let entry = self.nodes.entry(hash(store, new), is_same, |other| hash(store, *other));
        let shared = *entry.or_insert(new).get();
        if shared == new && new.is_open() {
            if editor.children(new).iter().any(|child| self.has_dag.contains(child)) {
                self.has_dag.insert(new);
            } else if is_binder(store, new) {
                self.binders.entry(cell.blind_hash()).or_default().push(new);
            }
        }
        shared
    }
}

/// Finished binders, no two of them equal.
#[derive(Default)]
struct Finished {
    binders: Vec<Binder>,
    order: SortedList,
    occurrences: OccurrenceTable,
}

struct Binder {
    part: Part,
    blind_hash: u64,
    free: Occurrences,
}

impl Finished {
    fn insert(&mut self, arena: &mut Arena, part: Part) -> Result<()> {
        if let (binder, Search::Absent(gap)) = self.search(arena, part)? {
            self.binders.try_reserve(1)?;
            self.order.insert(gap, self.binders.len() as u32);
            self.binders.push(binder);
        }
        Ok(())
    }

    fn find(&mut self, arena: &mut Arena, part: Part) -> Result<Option<Part>> {
        let (binder, Search::Found(index)) = self.search(arena, part)? else { return Ok(None) };
        let found = &self.binders[index as usize];
        // They have one shape, but so far only a hash says that their free variables are the same.
        Ok(binder.free.list_unlike(&found.free)?.is_empty().then_some(found.part))
    }

    fn search(&mut self, arena: &mut Arena, part: Part) -> Result<(Binder, Search)> {
        arena.store.check_memory()?;
        let free = self.occurrences.of(&arena.store, part.0)?;
        let binder = Binder { part, blind_hash: arena.store.blind_hash(part.0), free };
        let found = self.order.search(|index| {
            let other = &self.binders[index as usize];
            match (binder.blind_hash, binder.free.hash).cmp(&(other.blind_hash, other.free.hash)) {
                Ordering::Equal => compare_isolated(arena, part.0, other.part.0, false),
                order => Ok(order),
            }
        })?;
        Ok((binder, found))
    }
}

/// Whether it binds variables, and is equal to the same terms wherever it stands.
fn is_binder(store: &Store, part: Part) -> bool {
    let cell = store.cell(part.0);
    part.0.tag() == Tag::Open && store.schema_of(cell).binds && !cell.has(flag::CONTEXTUAL)
}

/// Visits the identity of each variable in a node's `binds` fields.
fn each_bound(store: &Store, node: Part, mut visit: impl FnMut(u32)) {
    let cell = store.cell(node.0);
    let schema = store.schema_of(cell);
    for &slot in
        schema.introducers.iter().filter(|&&slot| matches!(schema.field(slot).role, Role::Binds(_)))
    {
        store.each_introduced(cell.children()[slot], |variable| {
            visit(store.cell(variable).who().index());
            true
        });
    }
}

fn hash(store: &Store, part: Part) -> u64 {
    given_children(store, part)
        .iter()
        .fold(store.cell(part.0).blind_hash(), |hash, child| mix(hash, child.0.into()))
}
