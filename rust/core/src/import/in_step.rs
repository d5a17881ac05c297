//! Reads two graphs for one question of equality, without building what they plainly have in common.
//!
//! Where both have an unshared node of one schema with no roles, the nodes are equal exactly when
//! their children are, in the same context. So only the children need be kept. What is left are two
//! tuples, which are equal exactly when the graphs are, for the pair walk to compare.

use super::{Failure, Importer, Opened, Peeked, Seen, Source};
use crate::store::Id;
use crate::{Form, Identity, Path, SchemaId, Term};

/// What an object turned out to be.
enum Part {
    Built(Id),
    /// A node with no roles, whose children have been pushed.
    Plain(SchemaId),
    /// With its address, if it may be shared.
    Unread(Option<usize>),
}

impl<I: Clone> Importer<I> {
    /// Two terms that are equal exactly when the roots are, or `None` if the roots are found to
    /// differ, in which case the rest of them is not read. The terms are good for nothing else.
    pub fn import_in_step<S: Source<Item = I>>(
        &mut self,
        source: &mut S,
        roots: [I; 2],
    ) -> Result<Option<[Term; 2]>, Failure<S::Error>> {
        let mut residue = [Vec::new(), Vec::new()];
        let result = self.cancel(source, &roots, &mut residue);
        if let Ok(true) = result {
            let [a, b] = source.with_arena(|arena| {
                residue.map(|ids| arena.assemble(SchemaId::TUPLE, Identity::Fresh, &ids, false))
            });
            return source.with_arena(|arena| match (a, b) {
                (Ok(a), Ok(b)) => Ok(Some([a, b].map(|id| arena.term(id)))),
                (Err(error), other) | (other, Err(error)) => {
                    other.into_iter().for_each(|id| arena.store.release(id));
                    Err(Failure { error: error.into(), path: Path::default() })
                }
            });
        }
        source.with_arena(|arena| residue.iter().for_each(|ids| arena.store.release_all(ids)));
        let Err(error) = result else { return Ok(None) };
        // No path was kept. An ordinary import meets the same error, and can say where.
        for root in roots {
            let term = self.import(source, root)?;
            source.with_arena(|arena| arena.release(term));
        }
        Err(Failure { error, path: Path::default() })
    }

    /// Returns whether the roots may be equal.
    fn cancel<S: Source<Item = I>>(
        &mut self,
        source: &mut S,
        roots: &[I; 2],
        residue: &mut [Vec<Id>; 2],
    ) -> Result<bool, S::Error> {
        let mut pending = roots.clone().map(|root| vec![root]);
        let mut is_root = true;
        while let [Some(a), Some(b)] = pending.each_mut().map(Vec::pop) {
            let (items, waiting) = ([a, b], pending[0].len());
            let left = look(source, &items[0], &mut pending[0], is_root)?;
            let right = look(source, &items[1], &mut pending[1], is_root);
            let right = right.inspect_err(|_| residue[0].extend(left.built()))?;
            is_root = false;
            match (&left, &right) {
                (Part::Plain(a), Part::Plain(b))
                    if a == b && pending[0].len() == pending[1].len() =>
                {
                    pending.iter_mut().for_each(|items| items[waiting..].reverse());
                    continue;
                }
                (Part::Plain(_), Part::Plain(_)) => return Ok(false),
                (&Part::Built(a), &Part::Built(b)) if a == b && a.is_immediate() => continue,
                _ => {}
            }

            let parts = [left, right];
            for side in 0..2 {
                pending[side].truncate(waiting);
                residue[side].extend(parts[side].built());
            }
            for (side, item) in items.into_iter().enumerate() {
                if parts[side].built().is_none() {
                    residue[side].push(self.import_part(source, item, &parts[side])?);
                }
            }
            let [a, b] = residue.each_ref().map(|ids| ids[ids.len() - 1]);
            if a != b && source.with_arena(|arena| arena.store.plainly_differ(a, b)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn import_part<S: Source<Item = I>>(
        &mut self,
        source: &mut S,
        item: I,
        part: &Part,
    ) -> Result<Id, S::Error> {
        if let Part::Unread(Some(address)) = part
            && let Some(&Seen::Built(id)) = self.seen.get(address)
        {
            return Ok(source.with_arena(|arena| arena.store.retain(id)));
        }
        let term = self.import(source, item).map_err(|failure| failure.error)?;
        Ok(source.with_arena(|arena| arena.id(&term)))
    }
}

impl Part {
    fn built(&self) -> Option<Id> {
        if let Self::Built(id) = self { Some(*id) } else { None }
    }
}

/// A root is opened even if it may be shared: should it come again, it is imported then.
#[inline(always)]
fn look<S: Source>(
    source: &mut S,
    item: &S::Item,
    children: &mut Vec<S::Item>,
    is_root: bool,
) -> Result<Part, S::Error> {
    let plan = match source.peek(item)? {
        Peeked::Built(term) => return Ok(Part::Built(source.with_arena(|arena| arena.id(&term)))),
        Peeked::Object(address, plan) if address.is_none() || is_root => plan,
        Peeked::Object(address, _) => return Ok(Part::Unread(address)),
    };
    let before = children.len();
    let opened = source.open(item, plan, children)?;
    Ok(source.with_arena(|arena| match opened {
        Opened::Built(term) => Part::Built(arena.id(&term)),
        Opened::Node(id, _) => {
            let schema = &arena.store.schemas[id];
            let is_compared =
                schema.form == Form::Sequence || children.len() - before == schema.compared;
            if schema.is_simple && is_compared { Part::Plain(id) } else { Part::Unread(None) }
        }
        Opened::Child => Part::Unread(None),
    }))
}
