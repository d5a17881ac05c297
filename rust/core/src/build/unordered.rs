//! Puts maps and sets in a canonical order when they are built, so that walks read them in order.
//!
//! Items that differ only in which variables they mention cannot be ordered out of context. They
//! stay in stored order and are marked as tied, for a walk to settle. The tail has a word for each
//! item: its position as given, shifted left, and whether it ties with the item before.

use std::cmp::Ordering;

use crate::store::{Id, flag};
use crate::walk::compare_isolated;
use crate::{Arena, Result, SchemaId};

impl Arena {
    pub(super) fn write_unordered(&mut self, schema: SchemaId, children: &[Id]) -> Result<Id> {
        let stride = self.store.schemas[schema].form.stride();
        let item = |position: u32| &children[position as usize * stride..][..stride];
        let mut order: Vec<u32> = (0..(children.len() / stride) as u32).collect();
        let mut compare = |a: u32, b: u32| self.order_items(item(a), item(b));
        order.sort_by(|&a, &b| compare(a, b));

        let mut tail: Vec<u32> = order.iter().map(|position| position << 1).collect();
        for (word, pair) in tail.iter_mut().skip(1).zip(order.windows(2)) {
            let is_open = item(pair[0]).iter().any(|id| id.is_open());
            *word |= u32::from(is_open && compare(pair[0], pair[1]).is_eq());
        }

        let sorted: Vec<Id> = order.iter().flat_map(|&position| item(position)).copied().collect();
        let (mut header, tag) = self.store.summarize(schema, &sorted)?;
        if tail.iter().any(|word| word & 1 == 1) {
            header.bits |= flag::SPECIAL | flag::CONTEXTUAL;
        }
        let (id, body) = self.store.allocate(header, tag, sorted.len() + tail.len())?;
        body[..sorted.len()].copy_from_slice(bytemuck::cast_slice(&sorted));
        body[sorted.len()..].copy_from_slice(&tail);
        Ok(id)
    }

    /// Tensor content decides last, so the order is also canonical when content is skipped.
    fn order_items(&mut self, a: &[Id], b: &[Id]) -> Ordering {
        for skip_tensor_content in [true, false] {
            for (&a, &b) in a.iter().zip(b) {
                let has_tensor = !a.is_immediate() && self.store.cell(a).has(flag::HAS_TENSOR);
                if skip_tensor_content || has_tensor {
                    let order = compare_isolated(self, a, b, skip_tensor_content);
                    if order.is_ne() {
                        return order;
                    }
                }
            }
        }
        Ordering::Equal
    }
}
