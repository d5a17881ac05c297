//! Digesting shared cells only once, and cutting binder-dense ones off from their context.

use super::digest::{Digest, POSITIONAL};
use super::{DONE, Fold, FoldFrame, Run};
use crate::Result;
use crate::schema::Site;
use crate::store::{Cell, Id, flag};
use crate::walk::WALKS_BEFORE_LISTING;
use crate::walk::free_lists::is_binder_dense;
use crate::walk::scopes::Stamp;

pub(super) struct Shared<S> {
    /// The summary, what it rests on, and how many open types were being read.
    last: Option<(S, Stamp, u32)>,
    walks: u32,
}

/// A cell, how many open types are being read, and the names of its free variables.
pub(super) type MemoKey<D> = (Id, u32, Vec<<D as Digest>::EncodedName>);

impl<'a, D: Digest> Fold<'a, '_, D> {
    #[inline(always)]
    pub(super) fn enter_large(&mut self, id: Id, cell: Cell<'a>, site: Site) -> Result<Run<'a>> {
        if self.is_cut(id, cell) { self.cut(id, cell) } else { self.enter(id, cell, site) }
    }

    #[inline(always)]
    fn is_cut(&self, id: Id, cell: Cell<'_>) -> bool {
        is_binder_dense(self.store, cell, D::BINDER_DENSITY)
            && !cell.has(flag::CONTEXTUAL)
            && id != self.root
    }

    pub(super) fn enter_shared(&mut self, id: Id, cell: Cell<'a>) -> Result<Run<'a>> {
        let depth = self.type_depth();
        let shared = self.shared.entry(id).or_insert(Shared { last: None, walks: 0 });
        if let Some((summary, stamp, then)) = shared.last
            && (then == depth || !cell.has(flag::HAS_BINDER | flag::CONTEXTUAL))
            && self.scopes.holds(stamp)
        {
            self.scopes.rely_on(stamp);
            self.digest.absorb(summary);
            return Ok(DONE);
        }
        shared.walks = shared.walks.saturating_add(1);
        let keeps_returning = shared.walks > WALKS_BEFORE_LISTING && !self.is_cut(id, cell);
        self.measuring.push(self.scopes.begin());
        if keeps_returning && !cell.has(flag::CONTEXTUAL) {
            let key = (id, depth, self.resolve_free(id)?);
            if let Some(&summary) = self.by_free_names.get(&key) {
                self.remember(id, summary);
                return Ok(DONE);
            }
            self.memo_keys.push(key);
        }
        if keeps_returning {
            self.rewalks.spend(self.shared.len())?;
        }
        self.frames.push(FoldFrame::EndShared(self.digest.begin(), id));
        self.enter_large(id, cell, Site::Use)
    }

    fn resolve_free(&mut self, id: Id) -> Result<Vec<D::EncodedName>> {
        let (store, list) = (self.store, self.lists.of(self.store, id)?);
        list.iter()
            .map(|&(id, site)| Ok(self.resolve(|| id, store.cell(id).who(), site)?.0))
            .collect()
    }

    #[cold]
    fn cut(&mut self, id: Id, cell: Cell<'a>) -> Result<Run<'a>> {
        self.resolve_free(id)?.into_iter().for_each(|canonical| self.digest.name(canonical));
        let key = (id, self.type_depth(), Vec::new());
        if let Some(&summary) = self.by_free_names.get(&key) {
            self.digest.absorb(summary);
            return Ok(DONE);
        }
        self.memo_keys.push(key);
        self.frames.extend([FoldFrame::EndCut(self.digest.begin()), FoldFrame::Unbind]);
        for &(free, site) in &*self.lists.of(self.store, id)? {
            let identity = self.store.cell(free).who().index();
            self.bindings.bind(identity, site == Site::Use, site == Site::Definition);
        }
        self.open_group(POSITIONAL, 0, true);
        self.enter(id, cell, Site::Use)
    }

    pub(super) fn remember(&mut self, id: Id, summary: D::Summary) {
        let outer = self.measuring.pop().expect("each measure is ended once");
        let last = self.scopes.end(outer).map(|stamp| (summary, stamp, self.type_depth()));
        self.shared.entry(id).and_modify(|shared| shared.last = last);
        self.digest.absorb(summary);
    }
}
