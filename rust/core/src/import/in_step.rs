//! Reads two graphs for one question of equality, without building what they plainly have in common.
//!
//! Where both have an unshared node of one schema with no roles, the nodes are equal exactly when
//! their children are, in the same context. So only the children need be kept, and of those not the
//! leaves that match. What is left are two tuples, which are equal exactly when the graphs are, for
//! the pair walk to compare.

use std::mem::take;

use hashbrown::HashMap;

use super::{Failure, Importer, Leaf, Opened, Peeked, Source, count_down, emptied};
use crate::store::{Id, flag};
use crate::{Form, Identity, Path, SchemaId, Term};

/// A shared node with no more leaves than this is quicker to compare again than to build.
const QUICK_LEAVES: usize = 8;

/// How far one side's object has been read.
#[derive(Clone, Copy)]
enum Progress {
    Built(Id),
    /// A node with no roles or a map, whose children have been pushed.
    Opened(SchemaId),
    Unread,
}

/// What is left of both sides.
#[derive(Default)]
struct Residue {
    ids: [Vec<Id>; 2],
    /// Whether a map's values are here in the order given, rather than the one that walks read.
    is_reordered: bool,
}

impl<I: Clone> Importer<I> {
    /// Two terms that are equal exactly when the roots are, or `None` if the roots are found to
    /// differ, in which case the rest of them is not read. The terms are good for nothing else.
    pub fn import_in_step<S: Source<Item = I>>(
        &mut self,
        source: &mut S,
        roots: [I; 2],
    ) -> Result<Option<[Term; 2]>, Failure<S::Error>> {
        if source.with_arena(|arena| arena.is_reference()) {
            return self.import_both(source, roots).map(Some);
        }
        let (mut residue, mut pending) = (Residue::default(), take(&mut self.waiting));
        let result = self.cancel(source, &roots, &mut pending, &mut residue);
        self.waiting = pending.map(emptied);
        // Ties and open types are read by what has been met before them.
        let depends_on_order = residue.is_reordered
            && source.with_arena(|arena| {
                let is_contextual =
                    |id: &Id| id.is_open() && arena.store.cell(*id).has(flag::CONTEXTUAL);
                residue.ids.iter().flatten().any(is_contextual)
            });
        if matches!(result, Ok(true)) && !depends_on_order {
            return source.with_arena(|arena| {
                let tuple = |ids: Vec<Id>| match ids[..] {
                    [] => Ok(Id::NONE),
                    _ => arena.assemble(SchemaId::TUPLE, Identity::Fresh, &ids, false),
                };
                match residue.ids.map(tuple) {
                    [Ok(a), Ok(b)] => Ok(Some([a, b].map(|id| arena.term(id)))),
                    [Err(error), other] | [other, Err(error)] => {
                        other.into_iter().for_each(|id| arena.store.release(id));
                        Err(Failure { error: error.into(), path: Path::default() })
                    }
                }
            });
        }
        source.with_arena(|arena| residue.ids.iter().for_each(|ids| arena.store.release_all(ids)));
        if !result.map_err(|error| self.locate(source, &roots, error))? {
            return Ok(None);
        }
        self.import_both(source, roots).map(Some)
    }

    fn import_both<S: Source<Item = I>>(
        &mut self,
        source: &mut S,
        [a, b]: [I; 2],
    ) -> Result<[Term; 2], Failure<S::Error>> {
        let a = self.import(source, a)?;
        match self.import(source, b) {
            Ok(b) => Ok([a, b]),
            Err(failure) => {
                source.with_arena(|arena| arena.release(a));
                Err(failure)
            }
        }
    }

    /// Returns whether the roots may be equal.
    fn cancel<S: Source<Item = I>>(
        &mut self,
        source: &mut S,
        roots: &[I; 2],
        pending: &mut [Vec<I>; 2],
        residue: &mut Residue,
    ) -> Result<bool, S::Error> {
        pending.iter_mut().zip(roots).for_each(|(items, root)| items.push(root.clone()));
        let mut is_first = true;
        while let [Some(a), Some(b)] = pending.each_mut().map(Vec::pop) {
            let is_root = take(&mut is_first);
            count_down(&mut self.until_pause, source, &a)?;
            match source.are_equal_leaves(&a, &b) {
                Some(true) => continue,
                Some(false) => return Ok(false),
                None => {}
            }
            let waiting = pending[0].len();
            let (left, left_address) = self.look(source, &a, &mut pending[0], is_root)?;
            let right = self.look(source, &b, &mut pending[1], is_root);
            let (right, right_address) =
                right.inspect_err(|_| residue.ids[0].extend(left.built()))?;
            if let (Progress::Opened(schema), Progress::Opened(other)) = (left, right) {
                if schema != other || pending[0].len() != pending[1].len() {
                    return Ok(false);
                }
                let children = pending.each_mut().map(|items| &mut items[waiting..]);
                let is_map =
                    source.with_arena(|arena| arena.store.schemas[schema].form == Form::Map);
                if left_address.is_some() || right_address.is_some() {
                    if are_few_equal_leaves(source, &children) {
                        pending.iter_mut().for_each(|items| items.truncate(waiting));
                        continue;
                    }
                } else if !is_map || line_up_keys(source, children) {
                    residue.is_reordered |= is_map && pending[0].len() > waiting + 2;
                    pending.iter_mut().for_each(|items| items[waiting..].reverse());
                    continue;
                }
            }

            if let (Progress::Built(a), Progress::Built(b)) = (left, right)
                && a == b
                && !a.is_open()
            {
                source.with_arena(|arena| arena.store.release_all(&[a, b]));
                continue;
            }

            for (side, part) in [left, right].into_iter().enumerate() {
                pending[side].truncate(waiting);
                residue.ids[side].extend(part.built());
            }
            for (side, item, part, address) in
                [(0, a, left, left_address), (1, b, right, right_address)]
            {
                if part.built().is_none() {
                    residue.ids[side].push(self.import_part(source, item, address)?);
                }
            }
            let [a, b] = residue.ids.each_ref().map(|ids| ids[ids.len() - 1]);
            if a != b && source.with_arena(|arena| arena.store.plainly_differ(a, b)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Opens an object if that is cheap, and also returns its address if it may be shared. A root
    /// counts as unshared, and is imported if it is met again.
    #[inline(always)]
    fn look<S: Source<Item = I>>(
        &self,
        source: &mut S,
        item: &I,
        children: &mut Vec<I>,
        is_root: bool,
    ) -> Result<(Progress, Option<usize>), S::Error> {
        let (address, plan) = match source.peek(item)? {
            Peeked::Built(term) => {
                return Ok((Progress::Built(source.with_arena(|arena| arena.id(&term))), None));
            }
            Peeked::Object(address, plan) => (address.filter(|_| !is_root), plan),
        };
        if address.is_some_and(|at| !source.is_light(&plan) || self.seen.contains_key(&at)) {
            return Ok((Progress::Unread, address));
        }
        let before = children.len();
        let opened = source.open(item, plan, children)?;
        let part = source.with_arena(|arena| match opened {
            Opened::Built(term) => Progress::Built(arena.id(&term)),
            Opened::Node(id, _) => {
                let is_plain = arena.store.schemas[id].is_plain_with(children.len() - before);
                if is_plain { Progress::Opened(id) } else { Progress::Unread }
            }
            Opened::Child => Progress::Unread,
        });
        Ok((part, address))
    }
}

impl Progress {
    fn built(self) -> Option<Id> {
        if let Self::Built(id) = self { Some(id) } else { None }
    }
}

#[inline(always)]
fn are_few_equal_leaves<S: Source>(source: &S, [left, right]: &[&mut [S::Item]; 2]) -> bool {
    let are_equal = |(a, b)| source.are_equal_leaves(a, b) == Some(true);
    left.len() <= QUICK_LEAVES && left.iter().zip(right.iter()).all(are_equal)
}

/// Puts the entries of the right map in the order of the left. Returns whether it could, which
/// takes the same leaves as keys on both sides.
fn line_up_keys<S: Source>(source: &S, [left, right]: [&mut [S::Item]; 2]) -> bool {
    let key = |item| source.leaf(item).filter(|leaf| !matches!(leaf, Leaf::Float(_)));
    let are_lined_up = |(a, b)| key(a).is_some() && source.are_equal_leaves(a, b) == Some(true);
    if left.iter().zip(&*right).step_by(2).all(are_lined_up) {
        return true;
    }
    let entries: Option<HashMap<Leaf<'_>, &[S::Item]>> =
        right.chunks(2).map(|entry| Some((key(&entry[0])?, entry))).collect();
    let lined_up = entries.and_then(|entries| {
        let mut items = Vec::with_capacity(left.len());
        for item in left.iter().step_by(2) {
            items.extend_from_slice(entries.get(&key(item)?)?);
        }
        Some(items)
    });
    lined_up.map(|mut items| right.swap_with_slice(&mut items)).is_some()
}
