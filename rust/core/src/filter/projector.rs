//! Copies the parts of a term that a filter changes.

use hashbrown::HashMap;

use super::FilterId;
use crate::store::{Id, Store, Tag, flag};
use crate::{
    Arena, Error, Failure, Form, Identity, Kind, Path, PathStep, Result, SchemaId, Term, View,
};

/// Filters several terms, copying what they share only once.
pub struct Projector {
    filter: FilterId,
    /// What each shared cell became. If that is a copy, the map holds a reference to it.
    done: HashMap<Id, Id>,
    /// Keeps the cells in `done` alive.
    roots: Vec<Term>,
    /// The variables whose open types are being copied, each with its copy if the type led back.
    unfinished: HashMap<Id, Option<Id>>,
    /// The children of every open cell.
    parts: Vec<FilteredChild>,
    frames: Vec<CopyFrame>,
}

/// A child, and what it has become so far. If that is a copy, this holds a reference to it.
#[derive(Clone, Copy)]
struct FilteredChild {
    source: Id,
    result: Id,
}

impl FilteredChild {
    #[inline(always)]
    fn new(source: Id) -> Self {
        Self { source, result: source }
    }

    #[inline(always)]
    fn is_copy(&self) -> bool {
        self.result != self.source
    }
}

/// A cell whose children are being filtered.
struct CopyFrame {
    /// Where it is in `parts`, and where its children start there.
    part: usize,
    first_child: usize,
    derived: SchemaId,
    /// Whether it stays as it is if all its children do.
    may_stay: bool,
    is_shared: bool,
}

impl Projector {
    /// Call [`Projector::clear`] when it is no longer needed.
    pub fn new(filter: FilterId) -> Self {
        let (done, roots, unfinished, parts, frames) = Default::default();
        Self { filter, done, roots, unfinished, parts, frames }
    }

    /// See [`Arena::filtered`]. After a failure it remembers nothing.
    pub fn project(
        &mut self,
        arena: &mut Arena,
        term: &Term,
    ) -> std::result::Result<Term, Failure<Error>> {
        self.roots.push(arena.retain(term));
        self.parts.reserve(16);
        self.parts.push(FilteredChild::new(arena.id(term)));
        if let Err(error) = self.run(arena) {
            let path =
                if error == Error::Opaque { self.path(&arena.store) } else { Path::default() };
            self.abandon(arena);
            return Err(Failure { error, path });
        }
        let root = self.parts.pop().expect("the root is left");
        Ok(if root.is_copy() { arena.term(root.result) } else { arena.retained(root.result) })
    }

    /// Releases all that it remembers.
    pub fn clear(&mut self, arena: &mut Arena) {
        let copies = self.done.drain().filter(|(source, result)| source != result);
        copies.for_each(|(_, copy)| arena.store.release(copy));
        self.roots.drain(..).for_each(|root| arena.release(root));
        if arena.store.cyclic.is_due() {
            arena.store.collect_cycles();
        }
    }

    fn run(&mut self, arena: &mut Arena) -> Result<()> {
        let (mut next, mut interrupt) = (0, arena.interrupt);
        loop {
            while let Some(&FilteredChild { source, .. }) = self.parts.get(next) {
                if source.is_immediate() {
                    next += 1;
                    continue;
                }
                interrupt.tick()?;
                next = self.enter(arena, next)?;
            }
            let Some(frame) = self.frames.last() else { return Ok(()) };
            next = frame.part + 1;
            interrupt.tick()?;
            self.leave(arena)?;
        }
    }

    /// Returns the part to go on with: the cell's first child, if it needs a frame.
    #[inline(always)]
    fn enter(&mut self, arena: &mut Arena, part: usize) -> Result<usize> {
        let id = self.parts[part].source;
        let cell = arena.store.cell(id);
        let (header, schema) = (*cell, cell.schema());
        if schema.is_built_in() && (cell.has(flag::SPECIAL) || cell.len == 0) {
            if schema == SchemaId::OPAQUE {
                return Err(Error::Opaque);
            } else if !arena.store.schemas[schema].form.is_unordered() {
                return Ok(part + 1);
            }
        }
        let is_shared = id.tag() == Tag::Named || header.references > 1;
        if is_shared && let Some(result) = self.recall(arena, id)? {
            self.parts[part].result = if result == id { id } else { arena.store.retain(result) };
            return Ok(part + 1);
        }

        let (derived, _) = arena.filtered_schema(schema, self.filter)?;
        let (store, first_child) = (&arena.store, self.parts.len());
        let (cell, compiled) = (store.cell(id), &store.schemas[schema]);
        let may_stay = derived == schema || store.schemas[derived].alike == Some(schema);
        self.parts.try_reserve(cell.len as usize)?;
        self.frames.try_reserve(1)?;
        if compiled.declared.kind == Kind::Singleton {
            return Ok(part + 1);
        } else if compiled.form.is_unordered() {
            // The items are copied in the order in which they were given, since that order breaks
            // ties.
            self.parts.resize(first_child + cell.len as usize, FilteredChild::new(Id::NONE));
            for (slot, &child) in cell.children().iter().enumerate() {
                self.parts[first_child + View::new(store, id).given_position(slot)] =
                    FilteredChild::new(child);
            }
        } else if may_stay {
            let given = &cell.children()[..cell.len as usize - compiled.pattern_lists.len()];
            self.parts.extend(given.iter().map(|&child| FilteredChild::new(child)));
        } else {
            let kept = &arena.filters[self.filter].derived(schema).expect("it was just made").kept;
            let field =
                |&at: &usize| FilteredChild::new(store.stored_child(cell, compiled.slots[at]));
            self.parts.extend(kept.iter().map(field));
        }
        if header.has(flag::OPEN_TYPE) {
            self.unfinished.insert(id, None);
        }
        self.frames.push(CopyFrame { part, first_child, derived, may_stay, is_shared });
        Ok(first_child)
    }

    /// What a cell that was met before has become.
    #[inline(always)]
    fn recall(&mut self, arena: &mut Arena, id: Id) -> Result<Option<Id>> {
        if let Some(&result) = self.done.get(&id) {
            return Ok(Some(result));
        }
        // Any other cell on a cycle is read again, as far as the variable.
        let Some(copy) = self.unfinished.get_mut(&id) else { return Ok(None) };
        if copy.is_none() {
            let (derived, _) = arena.filtered_schema(arena.store.cell(id).schema(), self.filter)?;
            *copy = Some(arena.store.begin_cyclic_variable(derived, identity(&arena.store, id))?);
        }
        Ok(*copy)
    }

    #[inline(always)]
    fn leave(&mut self, arena: &mut Arena) -> Result<()> {
        let CopyFrame { part, first_child, derived, may_stay, is_shared } =
            self.frames.pop().expect("a cell is open");
        let source = self.parts[part].source;
        let cyclic = match source.tag() {
            Tag::Named if !self.unfinished.is_empty() => self.unfinished.remove(&source).flatten(),
            _ => None,
        };
        let children = &self.parts[first_child..];
        let result = match may_stay && !children.iter().any(FilteredChild::is_copy) {
            true => Ok(source),
            false => copy(arena, source, derived, children, cyclic),
        };
        self.parts.truncate(first_child);
        let result = result?;
        self.parts[part].result = result;
        if is_shared {
            let counted = if result == source { result } else { arena.store.retain(result) };
            let inner = self.done.insert(source, counted).filter(|&inner| inner != source);
            inner.into_iter().for_each(|inner| arena.store.release(inner));
        }
        Ok(())
    }

    /// The way to the value that was not read.
    #[cold]
    fn path(&self, store: &Store) -> Path {
        let is_opaque = |part: &FilteredChild| {
            !part.source.is_immediate() && store.cell(part.source).schema() == SchemaId::OPAQUE
        };
        let last = self.frames.last().and_then(|frame| {
            Some(frame.first_child + self.parts[frame.first_child..].iter().position(is_opaque)?)
        });
        let children = self.frames.iter().skip(1).map(|frame| frame.part).chain(last);
        let steps = self.frames.iter().zip(children).map(|(frame, child)| {
            let key = self.parts[child - 1].source;
            PathStep::new(store, frame.derived, child - frame.first_child, Some(key))
        });
        Path(steps.collect())
    }

    /// Releases a half-made copy.
    #[cold]
    fn abandon(&mut self, arena: &mut Arena) {
        self.frames.clear();
        let copies = self.parts.drain(..).filter(FilteredChild::is_copy).map(|part| part.result);
        let begun = self.unfinished.drain().filter_map(|(_, copy)| copy);
        copies.chain(begun).for_each(|id| arena.store.release(id));
        self.clear(arena);
    }
}

fn identity(store: &Store, id: Id) -> Identity {
    View::new(store, id).identity().unwrap_or(Identity::Fresh)
}

/// Takes the references of the children that are copies, and of `cyclic`, also when it fails.
#[inline(always)]
fn copy(
    arena: &mut Arena,
    source: Id,
    derived: SchemaId,
    children: &[FilteredChild],
    cyclic: Option<Id>,
) -> Result<Id> {
    let mut ids = smallvec::SmallVec::<Id, 16>::with_capacity(children.len());
    for part in children {
        ids.push(if part.is_copy() { part.result } else { arena.store.retain(part.result) });
    }
    let copy = match cyclic {
        None => arena.assemble(derived, identity(&arena.store, source), &ids, false)?,
        Some(variable) => {
            let finished = arena.store.finish_cyclic_variable(variable, &ids);
            finished.inspect_err(|_| arena.store.release(variable))?;
            variable
        }
    };
    if arena.store.schemas[derived].form == Form::Record {
        arena.store.keep_unfiltered(copy, source);
    }
    Ok(copy)
}
