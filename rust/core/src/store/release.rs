//! Reference counting. Dead cells wait in a list that runs through their own counts, so a chain
//! of any depth can be dropped with no stack and no memory to spare.

use super::{HEADER_WORDS, Id, Store, Tag, flag};
use crate::{Arena, Form};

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
        let (mut id, mut waiting) = (root, Id::NONE);
        loop {
            self.orphan_children(id, &mut waiting);
            self.dismantle(id, &mut waiting);
            if waiting == Id::NONE {
                return;
            }
            // A count of zero is what tells a freed cell from a live one.
            (id, waiting) = (waiting, Id(std::mem::take(&mut self.header_mut(waiting).references)));
        }
    }

    /// Takes a dead cell's references from its children, and adds those that die to the list.
    #[inline(always)]
    fn orphan_children(&mut self, id: Id, waiting: &mut Id) {
        let [compared, ignored] = self.all_children(self.cell(id)).map(<[Id]>::len);
        let first_ignored = compared + usize::from(id.tag() == Tag::Named);
        for slots in [0..compared, first_ignored..first_ignored + ignored] {
            for slot in slots {
                let child = Id(self.pages.get(id.address())[HEADER_WORDS + slot]);
                self.orphan(child, waiting);
            }
        }
    }

    #[inline(always)]
    fn orphan(&mut self, child: Id, waiting: &mut Id) {
        if !child.is_immediate() && self.drop_reference(child, true) {
            self.header_mut(child).references = std::mem::replace(waiting, child).0;
        }
    }

    #[inline(always)]
    fn dismantle(&mut self, id: Id, waiting: &mut Id) {
        let cell = self.cell(id);
        let header = *cell;
        let is_bare = !header.has(flag::SPECIAL | flag::CACHED) && header.attachment == 0;
        if is_bare && id.tag() != Tag::Named {
            return self.pages.free(id.address());
        }
        if id.tag() == Tag::Named {
            let value = self.identities.release(cell.who().index() as usize);
            self.orphan(value.unwrap_or(Id::NONE), waiting);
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
        if header.has(flag::CACHED) {
            self.forget_cached(id);
        }
        if header.attachment != 0 {
            self.detached.push(header.attachment);
        }
        self.pages.free(id.address());
    }

    #[inline(never)]
    fn forget_cached(&mut self, id: Id) {
        self.hashes.remove(&id);
        self.ranks.iter_mut().for_each(|ranks| ranks.forget(id));
        if let Some(other) = self.bags.remove(&id) {
            self.bags.remove(&other);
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
