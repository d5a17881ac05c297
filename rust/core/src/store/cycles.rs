//! Frees the cycles that reference counts cannot.
//!
//! The only cycles run through a variable whose type leads back to it, and an importer reports
//! each of those. Whatever they reach that nothing else refers to is garbage.

use hashbrown::{HashMap, HashSet};

use super::{HEADER_WORDS, Id, Store};

#[derive(Default)]
pub(crate) struct CyclicVariables {
    variables: HashSet<Id>,
    /// How many were alive after the last collection. Waiting for twice that amortises the cost.
    survivors: usize,
}

impl CyclicVariables {
    pub fn insert(&mut self, variable: Id) {
        self.variables.insert(variable);
    }

    pub fn forget(&mut self, variable: Id) {
        self.variables.remove(&variable);
    }

    pub fn is_due(&self) -> bool {
        self.variables.len() > 2 * self.survivors
    }
}

impl Store {
    pub fn collect_cycles(&mut self) {
        let roots: Vec<Id> = self.cyclic.variables.iter().copied().collect();
        let mut inner_references: HashMap<Id, u32> = roots.iter().map(|&id| (id, 0)).collect();
        let mut pending = roots.clone();
        while let Some(id) = pending.pop() {
            for child in self.owned_children(id) {
                *inner_references.entry(child).or_insert_with(|| {
                    pending.push(child);
                    0
                }) += 1;
            }
        }

        let mut garbage = inner_references;
        pending.extend(
            garbage.extract_if(|&id, inner| self.cell(id).references > *inner).map(|(id, _)| id),
        );
        while let Some(alive) = pending.pop() {
            pending.extend(self.owned_children(alive).filter(|id| garbage.remove(id).is_some()));
        }

        // Cut every type before releasing any, since a release may free another of the variables.
        let mut types = Vec::new();
        for variable in roots.into_iter().filter(|id| garbage.contains_key(id)) {
            types.extend(self.owned_children(variable));
            let cell = self.cell(variable);
            let (len, ignored) = (cell.len as usize, self.ignored_children(cell).len());
            let body = &mut self.pages.get_mut(variable.address())[HEADER_WORDS..];
            body[..len].fill(Id::NONE.0);
            body[len + 1..][..ignored].fill(Id::NONE.0);
        }
        self.release_all(&types);
        self.cyclic.survivors = self.cyclic.variables.len();
    }
}
