//! Reference counting. Freeing keeps its own stack, so a chain of any depth can be dropped.

use super::{Id, Store, Tag, flag};
use crate::{Arena, Form};

/// The room for orphans that is kept between calls.
const KEPT_ORPHANS: usize = 1 << 12;

impl Store {
    #[inline]
    pub fn retain(&mut self, id: Id) -> Id {
        if !id.is_immediate() {
            let header = self.header_mut(id);
            header.references = header.references.saturating_add(1);
        }
        id
    }

    #[inline]
    pub fn release(&mut self, id: Id) {
        if !id.is_immediate() && self.drop_reference(id, false) {
            self.free(id);
        }
    }

    pub fn release_all(&mut self, ids: &[Id]) {
        ids.iter().for_each(|&id| self.release(id));
    }

    /// Returns whether it was the last. A count that has saturated stays so.
    #[inline(always)]
    fn drop_reference(&mut self, id: Id, from_parent: bool) -> bool {
        let header = self.header_mut(id);
        header.references -= u32::from(header.references != u32::MAX);
        if from_parent {
            header.lose_parent();
        }
        let (references, attachment) = (header.references, header.attachment);
        if attachment & Arena::WATCHED != 0 && references == 1 {
            header.attachment &= !Arena::WATCHED;
            self.unshared.push(attachment & !Arena::WATCHED);
        }
        references == 0
    }

    fn free(&mut self, root: Id) {
        // Holds children whose parent is gone, each still with that parent's reference.
        let mut orphans = std::mem::take(&mut self.dying);
        self.dismantle(root, &mut orphans);
        while let Some(id) = orphans.pop() {
            if self.drop_reference(id, true) {
                self.dismantle(id, &mut orphans);
            }
        }
        orphans.shrink_to(KEPT_ORPHANS);
        self.dying = orphans;
    }

    #[inline(always)]
    fn dismantle(&mut self, id: Id, orphans: &mut Vec<Id>) {
        let mut cell = self.cell(id);
        let all = self.all_children(cell);
        if all[0].len() > KEPT_ORPHANS && orphans.try_reserve(all[0].len()).is_err() {
            self.release_children_singly(id);
            cell = self.cell(id);
        } else {
            for children in all {
                for &child in children.iter().filter(|child| !child.is_immediate()) {
                    orphans.push(child);
                }
            }
        }
        let header = *cell;
        let is_bare = !header.has(flag::SPECIAL | flag::HASH_CACHED) && header.attachment == 0;
        if is_bare && id.tag() != Tag::Named {
            return self.pages.free(id.address());
        }
        if id.tag() == Tag::Named {
            let value = self.identities.release(cell.who().index() as usize);
            orphans.extend(value.filter(|value| !value.is_immediate()));
            if header.has(flag::OPEN_TYPE) {
                self.cyclic.forget(id);
            }
        } else if header.has(flag::SPECIAL) {
            match self.schema_of(cell).form {
                Form::Scalar => self.forget_interned(id, header.blind_hash()),
                Form::Tensor => drop(self.tensors.remove(cell.body[0] as usize)),
                _ => {}
            }
        }
        if header.has(flag::HASH_CACHED) {
            self.hashes.remove(&id);
        }
        if header.attachment != 0 {
            self.detached.push(header.attachment);
        }
        self.pages.free(id.address());
    }

    /// For a cell so wide that there is no memory to list its children.
    #[cold]
    fn release_children_singly(&mut self, id: Id) {
        for index in 0.. {
            let [compared, ignored] = self.all_children(self.cell(id));
            let Some(&child) = compared.iter().chain(ignored).nth(index) else { return };
            if !child.is_immediate() && self.drop_reference(child, true) {
                self.free(child);
            }
        }
    }

    fn forget_interned(&mut self, id: Id, hash: u64) {
        if let Ok(entry) = self.interned.find_entry(hash, |&other| other == id) {
            entry.remove();
        }
        if self.interned.capacity() > (1 << 16).max(16 * self.interned.len()) {
            let pages = &self.pages;
            let hash_of = |id: &Id| super::Cell::new(pages.get(id.address())).blind_hash();
            self.interned.shrink_to(2 * self.interned.len(), hash_of);
        }
    }
}
