//! Reads a graph of someone else's objects into an arena.
//!
//! This is how the two visitors serve foreign objects: a [`Source`] only says what each object is,
//! and the importer keeps the sharing, follows any depth and tells a cycle through a variable from
//! a plain one.

mod hashing;
mod in_step;
mod leaf;
mod source;

use hashbrown::HashMap;

pub use leaf::Leaf;
pub use source::{Opened, Peeked, Source};

use crate::store::Id;
use crate::{Arena, Error, Form, Identity, Kind, Path, PathStep, SchemaId, Term};

/// Why an import failed, and at which object.
#[derive(Debug)]
pub struct Failure<E> {
    /// The cause.
    pub error: E,
    /// The way from the root to the object.
    pub path: Path,
}

/// Imports roots, remembering the objects that they share until it is cleared.
pub struct Importer<I> {
    /// The children of every open object, and above them what has been built for those.
    items: Vec<I>,
    built: Vec<Id>,
    frames: Vec<ImportFrame>,
    seen: HashMap<usize, Seen>,
    /// The addresses in `seen` in the order met, each with the object that keeps it in use.
    kept: Vec<(usize, I)>,
    open_variables: u32,
    until_pause: u32,
    /// The objects that wait to be hashed, or compared on each side.
    waiting: [Vec<I>; 2],
    hashing: Vec<hashing::HashFrame>,
}

/// Buffers are kept for the next import, but not at the size of the largest.
const KEPT_ITEMS: usize = 1 << 14;
/// The table of addresses is shrunk to this, since clearing it takes time in proportion to its
/// capacity.
const KEPT_ADDRESSES: usize = 1 << 10;
/// A prime, so that the pauses do not all fall on one kind of object.
const ITEMS_BETWEEN_PAUSES: u32 = 4093;

struct ImportFrame {
    /// `None` for [`Opened::Child`].
    node: Option<(SchemaId, Identity)>,
    address: Option<usize>,
    /// Where the object itself is in `items`, and where its children start there and in `built`.
    item: usize,
    first_item: usize,
    first_built: usize,
    is_variable: bool,
    /// The variable, if something inside it has referred back to it.
    cyclic: Option<Id>,
}

#[derive(Clone, Copy)]
enum Seen {
    Open { frame: u32, open_variables: u32 },
    Built(Id),
}

impl<I> Default for Importer<I> {
    fn default() -> Self {
        let (items, built, frames, seen, kept, waiting, hashing) = Default::default();
        let (open_variables, until_pause) = (0, ITEMS_BETWEEN_PAUSES);
        Self { items, built, frames, seen, kept, open_variables, until_pause, waiting, hashing }
    }
}

impl<I: Clone> Importer<I> {
    /// Imports one root. Call [`Importer::clear`] when there are no more.
    ///
    /// A failed import remembers nothing: what it built may hold a variable that it never finished.
    pub fn import<S: Source<Item = I>>(
        &mut self,
        source: &mut S,
        root: I,
    ) -> Result<Term, Failure<S::Error>> {
        self.items.push(root);
        self.built.reserve(1);
        let met_before = self.kept.len();
        let result = self.run(source).map_err(|error| {
            let wants_path = !source.is_interruption(&error);
            let path = source.with_arena(|arena| {
                let path = if wants_path { self.path(arena) } else { Path::default() };
                self.abandon(arena, met_before);
                path
            });
            self.kept.truncate(met_before);
            Failure { error, path }
        });
        self.items.clear();
        if self.items.capacity() > KEPT_ITEMS {
            (self.items, self.built, self.frames) = Default::default();
        }
        result
    }

    /// Forgets the objects met, and releases what was remembered for them.
    pub fn clear<S: Source<Item = I>>(&mut self, source: &mut S) {
        if self.kept.is_empty() {
            return;
        }
        source.with_arena(|arena| forget(arena, self.seen.drain().map(|(_, seen)| seen)));
        self.kept.clear();
        self.seen.shrink_to(KEPT_ADDRESSES);
        self.kept.shrink_to(KEPT_ADDRESSES);
    }

    /// Imports an object inside a root that is not being built. `address` is what peeking gave.
    #[inline(always)]
    fn import_part<S: Source<Item = I>>(
        &mut self,
        source: &mut S,
        item: I,
        address: Option<usize>,
    ) -> Result<Id, S::Error> {
        if let Some(&Seen::Built(id)) = address.and_then(|address| self.seen.get(&address)) {
            return Ok(source.with_arena(|arena| arena.store.retain(id)));
        }
        let term = self.import(source, item).map_err(|failure| failure.error)?;
        Ok(source.with_arena(|arena| arena.id(&term)))
    }

    /// Finds the path to an error from a reading that kept none, by meeting it again in an ordinary
    /// import.
    #[cold]
    fn locate<S: Source<Item = I>>(
        &mut self,
        source: &mut S,
        roots: &[I],
        error: S::Error,
    ) -> Failure<S::Error> {
        for root in if source.may_read_again(&error) { roots } else { &[] } {
            match self.import(source, root.clone()) {
                Ok(term) => source.with_arena(|arena| arena.release(term)),
                Err(failure) => return failure,
            }
        }
        Failure { error, path: Path::default() }
    }

    fn run<S: Source<Item = I>>(&mut self, source: &mut S) -> Result<Term, S::Error> {
        // The next item is as far past its first sibling as the number of siblings built.
        let mut next = 0;
        loop {
            while next < self.items.len() {
                count_down(&mut self.until_pause, source, &self.items[next])?;
                match source.peek(&self.items[next])? {
                    Peeked::Built(term) => {
                        self.built.push(source.with_arena(|arena| arena.id(&term)))
                    }
                    Peeked::Object(address, plan) => {
                        let children = self.items.len();
                        if self.enter(source, next, address, plan)? {
                            next = children;
                            continue;
                        }
                    }
                }
                next += 1;
            }
            match self.frames.last() {
                Some(frame) => {
                    next = frame.item + 1;
                    count_down(&mut self.until_pause, source, &self.items[frame.item])?;
                    self.leave(source)?;
                }
                None => {
                    let root = self.built.pop().expect("the root was built");
                    return Ok(source.with_arena(|arena| arena.term(root)));
                }
            }
        }
    }

    /// Returns whether the object now has a frame, rather than being built already.
    #[inline(always)]
    fn enter<S: Source<Item = I>>(
        &mut self,
        source: &mut S,
        position: usize,
        address: Option<usize>,
        plan: S::Plan,
    ) -> Result<bool, S::Error> {
        if let Some(&seen) = address.and_then(|address| self.seen.get(&address))
            && let Some(id) = source.with_arena(|arena| self.meet_again(arena, seen))?
        {
            self.built.push(id);
            return Ok(false);
        }
        let (item, first_item) = (self.items[position].clone(), self.items.len());
        self.frames.try_reserve(1).map_err(Error::from)?;
        if address.is_some() {
            self.seen.try_reserve(1).map_err(Error::from)?;
            self.kept.try_reserve(1).map_err(Error::from)?;
        }
        let opened = source.open(&item, plan, &mut self.items).and_then(|opened| {
            // Each item is built at most once. One that is built already has pushed no others.
            self.built.try_reserve(self.items.len() - self.built.len()).map_err(Error::from)?;
            Ok(opened)
        });
        let opened = opened.inspect_err(|_| self.items.truncate(first_item))?;
        let node = match opened {
            Opened::Built(_) | Opened::Child => None,
            Opened::Node(schema, identity) => Some((schema, identity)),
        };
        let is_variable = address.is_some()
            && node.is_some_and(|(schema, _)| {
                source.with_arena(|arena| arena.schema(schema).kind == Kind::Var)
            });
        let seen = if let Opened::Built(term) = &opened {
            let id = source.with_arena(|arena| arena.id(term));
            self.built.push(id);
            address.map(|_| Seen::Built(source.with_arena(|arena| arena.store.retain(id))))
        } else {
            let (frame, first_built) = (self.frames.len() as u32, self.built.len());
            self.frames.push(ImportFrame {
                node,
                address,
                item: position,
                first_item,
                first_built,
                is_variable,
                cyclic: None,
            });
            self.open_variables += u32::from(is_variable);
            Some(Seen::Open { frame, open_variables: self.open_variables })
        };
        if let Some((address, seen)) = address.zip(seen) {
            self.seen.insert(address, seen);
            self.kept.push((address, item));
        }
        Ok(!matches!(opened, Opened::Built(_)))
    }

    /// `None` if the object must be read again.
    #[inline]
    fn meet_again(&mut self, arena: &mut Arena, seen: Seen) -> Result<Option<Id>, Error> {
        let (frame, open_variables) = match seen {
            Seen::Built(id) => return Ok(Some(arena.store.retain(id))),
            Seen::Open { frame, open_variables } => {
                (&mut self.frames[frame as usize], open_variables)
            }
        };
        if let Some((schema, identity)) = frame.node.filter(|_| frame.is_variable) {
            let variable = match frame.cyclic {
                Some(variable) => variable,
                None => *frame.cyclic.insert(arena.store.begin_cyclic_variable(schema, identity)?),
            };
            return Ok(Some(arena.store.retain(variable)));
        }
        // Reading it again will end at the variable that was opened since.
        if self.open_variables > open_variables { Ok(None) } else { Err(Error::Cycle) }
    }

    #[inline(always)]
    fn leave<S: Source<Item = I>>(&mut self, source: &mut S) -> Result<(), S::Error> {
        // Read in place: copying a frame that was just written stalls the processor.
        let frame = self.frames.last().expect("an object is open");
        let (item, schema) = (frame.item, frame.node.as_ref().map(|node| node.0));
        if schema.is_none() {
            let child = self.built.pop().expect("the child was built");
            let child = source.with_arena(|arena| arena.term(child));
            let term = source.stand_in(&self.items[item], child)?;
            self.built.push(source.with_arena(|arena| arena.id(&term)));
        }
        let (children, is_kept) = (&self.built[frame.first_built..], source.is_kept());
        if let Some(schema) = schema
            && source.with_arena(|arena| arena.store.may_sort_by_content(schema, children))
        {
            source.before_reading_tensors()?;
        }
        self.open_variables -= u32::from(frame.is_variable);
        let result = source.with_arena(|arena| {
            let id = match (&frame.node, frame.cyclic) {
                (None, _) => children[0],
                (Some((schema, identity)), None) => {
                    arena.assemble(*schema, *identity, children, is_kept)?
                }
                (Some(_), Some(variable)) => {
                    let finished = arena.store.finish_cyclic_variable(variable, children);
                    finished.inspect_err(|_| arena.store.release(variable))?;
                    variable
                }
            };
            if let Some(address) = frame.address
                && let Some(Seen::Built(inner)) =
                    self.seen.insert(address, Seen::Built(arena.store.retain(id)))
            {
                arena.store.release(inner);
            }
            Ok::<_, Error>((id, arena.term(id)))
        });
        self.built.truncate(frame.first_built);
        self.items.truncate(frame.first_item);
        self.frames.truncate(self.frames.len() - 1);
        let (id, term) = result?;
        self.built.push(id);
        if let Some(schema) = schema {
            source.built(&self.items[item], schema, &term);
        }
        Ok(())
    }

    /// The way to where a half-built import stopped.
    #[cold]
    fn path(&self, arena: &Arena) -> Path {
        let ends =
            self.frames.iter().skip(1).map(|frame| frame.first_built).chain([self.built.len()]);
        let item_ends =
            self.frames.iter().skip(1).map(|frame| frame.first_item).chain([self.items.len()]);
        let steps =
            self.frames.iter().zip(ends.zip(item_ends)).filter_map(|(frame, (end, item_end))| {
                let (schema, _) = frame.node?;
                let (compiled, mut position) =
                    (&arena.store.schemas[schema], end - frame.first_built);
                if compiled.form == Form::Record
                    && item_end - frame.first_item != compiled.slots.len()
                {
                    position = *compiled.stored_order.get(position)?;
                }
                let key = self.built[frame.first_built..end].last().copied();
                Some(PathStep::new(&arena.store, schema, position, key))
            });
        Path(steps.collect())
    }

    /// Releases a half-built import.
    #[cold]
    fn abandon(&mut self, arena: &mut Arena, met_before: usize) {
        let cyclic = self.frames.drain(..).filter_map(|frame| frame.cyclic);
        self.built.drain(..).chain(cyclic).for_each(|id| arena.store.release(id));
        let met = self.kept[met_before..].iter();
        forget(arena, met.filter_map(|(address, _)| self.seen.remove(address)));
        self.open_variables = 0;
    }
}

#[inline(always)]
fn count_down<S: Source>(left: &mut u32, source: &mut S, item: &S::Item) -> Result<(), S::Error> {
    *left -= 1;
    if *left == 0 {
        *left = ITEMS_BETWEEN_PAUSES;
        source.with_arena(|arena| arena.store.check_memory())?;
        source.pause(item)?;
    }
    Ok(())
}

/// Empties a buffer that is to be used again.
#[inline]
fn emptied<T>(mut buffer: Vec<T>) -> Vec<T> {
    buffer.clear();
    if buffer.capacity() > KEPT_ITEMS { Vec::new() } else { buffer }
}

fn forget(arena: &mut Arena, objects: impl Iterator<Item = Seen>) {
    for seen in objects {
        if let Seen::Built(id) = seen {
            arena.store.release(id);
        }
    }
    if arena.store.cyclic.is_due() {
        arena.store.collect_cycles();
    }
}
