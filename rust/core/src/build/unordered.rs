//! Puts maps and sets in a canonical order when they are built, so that walks read them in order.
//!
//! Items that differ only in which variables they mention cannot be ordered out of context. They
//! are marked as tied, for a walk to settle. Tensor content orders them only until then, as a walk
//! may be told to skip it. The tail has a [`Place`] for each item.

use std::cmp::Ordering;

use crate::store::{Id, Place, flag};
use crate::walk::compare_isolated;
use crate::{Arena, Result, SchemaId};

impl Arena {
    pub(super) fn write_unordered(&mut self, schema: SchemaId, children: &[Id]) -> Result<Id> {
        let stride = self.store.schemas[schema].form.stride();
        let item = |position: u32| &children[position as usize * stride..][..stride];
        let mut order: Vec<u32> = (0..(children.len() / stride) as u32).collect();
        let mut compare = |a: u32, b: u32, skip| self.order_items(item(a), item(b), skip);
        order.sort_by(|&a, &b| compare(a, b, true).then_with(|| compare(a, b, false)));

        let place = |(index, &position): (usize, &u32)| {
            let is_open = item(position).iter().any(|id| id.is_open());
            let is_tied = is_open && index > 0 && compare(order[index - 1], position, true).is_eq();
            let has_same_content = is_tied && compare(order[index - 1], position, false).is_eq();
            Place::new(position, is_tied, has_same_content).0
        };
        let tail: Vec<u32> = order.iter().enumerate().map(place).collect();

        let sorted: Vec<Id> = order.iter().flat_map(|&position| item(position)).copied().collect();
        let mut summary = self.store.summarize(schema, &sorted)?;
        if tail.iter().any(|&word| Place(word).is_tied()) {
            summary.header.bits |= flag::SPECIAL | flag::CONTEXTUAL;
        }
        let (id, words) = self.store.write(&summary, &sorted, 0, tail.len())?;
        words.copy_from_slice(&tail);
        Ok(id)
    }

    /// Content is read only for items that are equal without it.
    fn order_items(&mut self, a: &[Id], b: &[Id], skip_tensor_content: bool) -> Ordering {
        for (&a, &b) in a.iter().zip(b) {
            let has_tensor = !a.is_immediate() && self.store.cell(a).has(flag::HAS_TENSOR);
            if skip_tensor_content || has_tensor {
                let order = compare_isolated(self, a, b, skip_tensor_content);
                if order.is_ne() {
                    return order;
                }
            }
        }
        Ordering::Equal
    }
}
