//! Large cells in the order of an isolated comparison, so that it need not read them again.
//!
//! Sorting the links of a long chain would otherwise read the chain once for each. A cell is ranked
//! after its children, so finding its place takes a few short comparisons. Ranks are only a cache:
//! they are made once comparisons prove long, and each goes when its cell is freed.

use std::cmp::Ordering;

use hashbrown::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::Id;
use crate::sorted::{Gap, SortedList};
use crate::walk::Occurrences;

#[derive(Default)]
pub(crate) struct Ranks {
    cells: HashMap<Id, Rank>,
    /// The cells of each shape, which are equal but for their free variables.
    shapes: Slab<SmallVec<Id, 2>>,
    pub order: SortedList,
    /// The shapes that have variables, with each difference between two variables reversed. Two
    /// shapes stand alike in both orders just if their first difference is of another kind.
    pub mirrored: SortedList,
    /// The steps that ranking may take: those that comparisons have taken, less those it has spent.
    pub credit: usize,
    /// Ranking does not start again until the credit is more than this.
    pub awaited: usize,
}

pub(crate) struct Rank {
    pub shape: u32,
    /// Where it is among the cells of its shape.
    place: u32,
    pub free: Occurrences,
}

impl Ranks {
    #[inline]
    pub fn get(&self, id: Id) -> Option<&Rank> {
        self.cells.get(&id)
    }

    pub fn example(&self, shape: u32) -> Id {
        self.shapes[shape as usize][0]
    }

    /// The order of two shapes, and whether they first differ in what two variables refer to.
    pub fn compare(&self, a: u32, b: u32) -> (Ordering, bool) {
        let order = self.order.compare(a, b);
        let are_open = self.example(a).is_open() && self.example(b).is_open();
        (order, are_open && self.mirrored.compare(a, b) != order)
    }

    /// Adds a shape with no cells. Call [`Ranks::add_cell`] for it before anything else.
    pub fn add_shape(&mut self, gap: Gap, mirrored: Option<Gap>) -> u32 {
        let shape = self.shapes.insert(SmallVec::new()) as u32;
        self.order.insert(gap, shape);
        if let Some(gap) = mirrored {
            self.mirrored.insert(gap, shape);
        }
        shape
    }

    pub fn add_cell(&mut self, id: Id, shape: u32, free: Occurrences) {
        let cells = &mut self.shapes[shape as usize];
        self.cells.insert(id, Rank { shape, place: cells.len() as u32, free });
        cells.push(id);
    }

    pub fn forget(&mut self, id: Id) {
        let Some(Rank { shape, place, .. }) = self.cells.remove(&id) else { return };
        if self.cells.is_empty() {
            *self = Self::default();
            return;
        }
        let cells = &mut self.shapes[shape as usize];
        cells.swap_remove(place as usize);
        if let Some(moved) = cells.get(place as usize) {
            self.cells.get_mut(moved).expect("a shape lists ranked cells").place = place;
        } else if cells.is_empty() {
            self.shapes.remove(shape as usize);
            self.order.remove(shape);
            if id.is_open() {
                self.mirrored.remove(shape);
            }
        }
    }
}
