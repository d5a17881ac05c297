//! Frees the cycles that reference counts cannot.
//!
//! The only cycles run through a variable whose type leads back to it, and an importer reports
//! each of those. Whatever they reach that nothing else refers to is garbage.

use hashbrown::HashSet;

use super::garbage::{Heap, Trial, Vertex};
use super::{HEADER_WORDS, Id, Store};
use crate::Term;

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

/// No cycle that is freed here runs through an object.
struct NoObjects;

impl Heap for NoObjects {
    fn attached(&self, _: u32) -> Option<usize> {
        None
    }

    fn reference_count(&self, _: usize) -> usize {
        0
    }

    fn each_object(&self, _: usize, _: &mut dyn FnMut(usize)) {}

    fn each_term(&self, _: usize, _: &mut dyn FnMut(&Term)) {}
}

impl Store {
    /// Leaves them for the next time if memory is short.
    pub fn collect_cycles(&mut self) {
        let roots: Vec<Id> = self.cyclic.variables.iter().copied().collect();
        let Ok(trial) = Trial::run(self, &NoObjects, roots.iter().copied().map(Vertex::Cell))
        else {
            return;
        };

        // Cut every type before releasing any, since a release may free another of the variables.
        let mut types = Vec::new();
        for (_, variable) in roots.into_iter().enumerate().filter(|root| trial.is_garbage(root.0)) {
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
