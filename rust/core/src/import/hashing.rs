//! Hashes a graph that has no variables, without building it.
//!
//! Such a graph's hash is its name-blind hash, which needs only its children's. Whatever is more
//! than a plain node or a leaf is imported, and gives the hash of its cell.

use std::mem::take;

use hashbrown::HashMap;

use super::{Failure, Importer, Opened, Peeked, Source, count_down, emptied};
use crate::hash::BlindHasher;
use crate::store::{Id, flag};
use crate::{Error, Options};

/// A shared object with no more than this many objects in it is quicker to redo than to remember.
const QUICK_OBJECTS: usize = 8;
/// From this depth on, shared objects are marked while they are open, which finds any cycle.
const MARKED_DEPTH: usize = 16;

/// An object whose children are being hashed.
pub(super) struct HashFrame {
    /// Its parent's hash so far.
    outer: BlindHasher,
    /// Where it is among the items, and where its children start there.
    item: usize,
    first_child: usize,
    address: Option<usize>,
    /// How many objects had been met before its children.
    met_before: usize,
}

/// What an object turned out to be.
enum HashOutcome {
    Hashed(u64),
    /// A plain node, whose children have been pushed.
    Plain(BlindHasher, Option<usize>),
    /// The graph must be built after all.
    Unfit,
}

/// Each shared object's hash, or `None` while it is open. The item keeps its address in use.
type Known<I> = HashMap<usize, (Option<u64>, I)>;

impl<I: Clone> Importer<I> {
    /// What [`Arena::hash`](crate::Arena::hash) would give for the imported root, or `None` if the
    /// root must be imported for that. What was imported on the way is remembered as usual.
    pub fn hash_unbuilt<S: Source<Item = I>>(
        &mut self,
        source: &mut S,
        root: I,
        options: Options,
    ) -> Result<Option<u64>, Failure<S::Error>> {
        if source.with_arena(|arena| arena.is_reference()) {
            return Ok(None);
        }
        let (mut items, mut frames) = (take(&mut self.waiting[0]), take(&mut self.hashing));
        items.push(root);
        let hash = self.hash_items(source, &mut items, &mut frames, options);
        let hash = hash.map_err(|error| self.locate(source, &items[..1], error));
        (self.waiting[0], self.hashing) = (emptied(items), emptied(frames));
        hash
    }

    fn hash_items<S: Source<Item = I>>(
        &mut self,
        source: &mut S,
        items: &mut Vec<I>,
        frames: &mut Vec<HashFrame>,
        options: Options,
    ) -> Result<Option<u64>, S::Error> {
        let (mut known, mut met) = (Known::new(), 0);
        let opened = match source.peek(&items[0])? {
            Peeked::Object(_, plan) if source.is_light(&plan) => open(source, items, 0, plan)?,
            Peeked::Object(..) => None,
            Peeked::Built(term) => {
                source.with_arena(|arena| arena.release(term));
                None
            }
        };
        let Some(mut hasher) = opened else { return Ok(None) };
        let mut next = 1;
        loop {
            while let Some(item) = items.get(next) {
                met += 1;
                count_down(&mut self.until_pause, source, item)?;
                if let Some(leaf) = source.leaf(item) {
                    hasher.add(source.with_arena(|arena| arena.store.leaf_hash(leaf)));
                    next += 1;
                    continue;
                }
                let first_child = items.len();
                match self.look_to_hash(source, (items, next), &known, options)? {
                    HashOutcome::Hashed(hash) => {
                        hasher.add(hash);
                        next += 1;
                    }
                    HashOutcome::Plain(inner, address) => {
                        if let Some(address) = address.filter(|_| frames.len() >= MARKED_DEPTH) {
                            known.insert(address, (None, items[next].clone()));
                        }
                        frames.try_reserve(1).map_err(Error::from)?;
                        let outer = std::mem::replace(&mut hasher, inner);
                        frames.push(HashFrame {
                            outer,
                            item: next,
                            first_child,
                            address,
                            met_before: met,
                        });
                        next = first_child;
                    }
                    HashOutcome::Unfit => return Ok(None),
                }
            }
            let hash = source.with_arena(|arena| hasher.finish(&arena.store));
            let Some(frame) = frames.pop() else { return Ok(Some(hash)) };
            if let Some(address) = frame.address
                && (met - frame.met_before > QUICK_OBJECTS || frames.len() >= MARKED_DEPTH)
            {
                known.insert(address, (Some(hash), items[frame.item].clone()));
            }
            items.truncate(frame.first_child);
            (hasher, next) = (frame.outer, frame.item + 1);
            hasher.add(hash);
        }
    }

    #[inline(always)]
    fn look_to_hash<S: Source<Item = I>>(
        &mut self,
        source: &mut S,
        (items, at): (&mut Vec<I>, usize),
        known: &Known<I>,
        options: Options,
    ) -> Result<HashOutcome, S::Error> {
        let id: Id = match source.peek(&items[at])? {
            Peeked::Built(term) => source.with_arena(|arena| arena.id(&term)),
            Peeked::Object(address, plan) => {
                if let Some((hash, _)) = address.and_then(|address| known.get(&address)) {
                    return Ok(hash.map_or(HashOutcome::Unfit, HashOutcome::Hashed));
                }
                if source.is_light(&plan)
                    && address.is_none_or(|address| !self.seen.contains_key(&address))
                    && let Some(hasher) = open(source, items, at, plan)?
                {
                    return Ok(HashOutcome::Plain(hasher, address));
                }
                self.import_part(source, items[at].clone(), address)?
            }
        };
        Ok(source.with_arena(|arena| {
            let store = &mut arena.store;
            let has_content = !options.skip_tensor_content
                && !id.is_immediate()
                && store.cell(id).has(flag::HAS_TENSOR);
            let hash = store.blind_hash(id);
            store.release(id);
            if id.is_open() || has_content { HashOutcome::Unfit } else { HashOutcome::Hashed(hash) }
        }))
    }
}

/// Pushes an object's children, unless it is more than a plain node.
#[inline(always)]
fn open<S: Source>(
    source: &mut S,
    items: &mut Vec<S::Item>,
    at: usize,
    plan: S::Plan,
) -> Result<Option<BlindHasher>, S::Error> {
    let (item, before) = (items[at].clone(), items.len());
    let opened = source.open(&item, plan, items)?;
    let count = items.len() - before;
    let hasher = source.with_arena(|arena| match opened {
        Opened::Node(id, _) => {
            let schema = &arena.store.schemas[id];
            schema.is_plain_with(count).then(|| BlindHasher::new(schema, count))
        }
        Opened::Built(term) => {
            arena.release(term);
            None
        }
        Opened::Child => None,
    });
    if hasher.is_none() {
        items.truncate(before);
    }
    Ok(hasher)
}
