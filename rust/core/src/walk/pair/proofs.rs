//! The shared cells that a pair walk has found equal.
//!
//! They are kept as equivalence classes rather than as pairs: two graphs that are shared in
//! different ways can have quadratically many equal pairs, but each walk merges two classes.

use hashbrown::HashMap;

use crate::store::Id;
use crate::walk::scopes::{Scopes, Stamp};

#[derive(Default)]
pub(super) struct Proofs {
    cells: [HashMap<Id, Facts>; 2],
    classes: Classes,
}

#[derive(Clone, Copy)]
struct Facts {
    /// The class of cells equal to this one under the bindings that the stamp names.
    value: Option<(u32, Stamp)>,
    /// The class of cells equal to this one, but for what their free variables refer to.
    shape: u32,
    walks: u32,
}

impl Proofs {
    pub fn len(&self) -> usize {
        self.cells[0].len() + self.cells[1].len()
    }

    /// `None` if the cells are known to be equal here, and otherwise how often they were walked.
    pub fn walks_unless_equal(&mut self, ids: [Id; 2], scopes: &mut Scopes) -> Option<u32> {
        let (Some(a), Some(b)) = (self.cells[0].get(&ids[0]), self.cells[1].get(&ids[1])) else {
            return Some(0);
        };
        if let (Some((class_a, stamp_a)), Some((class_b, stamp_b))) = (a.value, b.value)
            && self.classes.find(class_a) == self.classes.find(class_b)
            && scopes.holds(stamp_a)
            && scopes.holds(stamp_b)
        {
            scopes.rely_on(stamp_a);
            return None;
        }
        Some(a.walks.max(b.walks))
    }

    pub fn have_one_shape(&mut self, ids: [Id; 2]) -> bool {
        let [a, b] = [0, 1].map(|side| self.cells[side].get(&ids[side]).map(|facts| facts.shape));
        a.zip(b).is_some_and(|(a, b)| self.classes.find(a) == self.classes.find(b))
    }

    /// Records that two cells are equal here.
    pub fn record(&mut self, ids: [Id; 2], stamp: Option<Stamp>, scopes: &Scopes) {
        let (value, shape) = (self.classes.add(), self.classes.add());
        for (cells, id) in self.cells.iter_mut().zip(ids) {
            let facts = cells.entry(id).or_insert(Facts { value: None, shape, walks: 0 });
            self.classes.merge(shape, facts.shape);
            match facts.value {
                Some((class, earlier)) if scopes.holds(earlier) => self.classes.merge(value, class),
                _ => facts.walks = facts.walks.saturating_add(1),
            }
            facts.value = stamp.map(|stamp| (value, stamp));
        }
    }
}

/// Union-find, with path halving.
#[derive(Default)]
struct Classes(Vec<u32>);

impl Classes {
    fn add(&mut self) -> u32 {
        self.0.push(self.0.len() as u32);
        self.0.len() as u32 - 1
    }

    fn find(&mut self, mut class: u32) -> u32 {
        while self.0[class as usize] != class {
            self.0[class as usize] = self.0[self.0[class as usize] as usize];
            class = self.0[class as usize];
        }
        class
    }

    fn merge(&mut self, a: u32, b: u32) {
        let a = self.find(a);
        self.0[a as usize] = self.find(b);
    }
}
