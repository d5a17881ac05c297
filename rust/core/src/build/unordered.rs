//! Puts maps and sets in a canonical order when they are built, so that walks read them in order.
//!
//! Items that differ only in which variables they mention cannot be ordered out of context. They
//! are marked as tied, for a walk to settle. Tensor content orders them only until then, as a walk
//! may be told to skip it. The tail has a [`Place`] for each item.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::Ids;
use crate::sorted::try_sort;
use crate::store::{Cell, Id, Place, Store, flag};
use crate::walk::compare_isolated;
use crate::{Arena, Result, SchemaId};

/// The most that sorting takes for one child.
const BYTES_TO_SORT: usize = 40;

impl Arena {
    pub(super) fn write_unordered(&mut self, schema: SchemaId, children: &[Id]) -> Result<Id> {
        self.store.require_room_for(children.len() * BYTES_TO_SORT)?;
        let stride = self.store.schemas[schema].form.stride();
        let item = |position: u32| &children[position as usize * stride..][..stride];
        let mut order: SmallVec<u32, 16> = (0..(children.len() / stride) as u32).collect();
        let is_settled =
            self.store.takes_shortcuts && self.store.sort_by_strings(children, stride, &mut order);
        let mut compare = |a: u32, b: u32, skip| self.order_items(item(a), item(b), skip);
        if !is_settled {
            try_sort(&mut order, &mut |a, b| match compare(a, b, true)? {
                Ordering::Equal => compare(a, b, false),
                order => Ok(order),
            })?;
        }

        let mut tail = SmallVec::<u32, 16>::with_capacity(order.len());
        for (index, &position) in order.iter().enumerate() {
            let may_tie = !is_settled && item(position).iter().any(|id| id.is_open());
            let is_tied =
                may_tie && index > 0 && compare(order[index - 1], position, true)?.is_eq();
            let has_same_content = is_tied && compare(order[index - 1], position, false)?.is_eq();
            tail.push(Place::new(position, is_tied, has_same_content).0);
        }

        let sorted: Ids = order.iter().flat_map(|&position| item(position)).copied().collect();
        let mut summary = self.store.summarize(schema, &sorted)?;
        if tail.iter().any(|&word| Place(word).is_tied()) {
            summary.header.bits |= flag::SPECIAL | flag::CONTEXTUAL;
        }
        let (id, words) = self.store.write(&summary, &sorted, 0, tail.len())?;
        words.copy_from_slice(&tail);
        Ok(id)
    }

    /// Orders two items. A caller asks with tensor content only once they are equal without it, so
    /// then parts that hold no tensor are skipped.
    fn order_items(&mut self, a: &[Id], b: &[Id], skip_tensor_content: bool) -> Result<Ordering> {
        for (&a, &b) in a.iter().zip(b) {
            let has_tensor = !a.is_immediate() && self.store.cell(a).has(flag::HAS_TENSOR);
            if skip_tensor_content || has_tensor {
                let order = compare_isolated(self, a, b, skip_tensor_content)?;
                if order.is_ne() {
                    return Ok(order);
                }
            }
        }
        Ok(Ordering::Equal)
    }
}

impl Store {
    #[inline(always)]
    pub(crate) fn is_scalar(&self, id: Id) -> bool {
        id.is_immediate() || self.cell(id).schema().is_scalar()
    }

    /// Whether building a node of these children may read the content of a tensor.
    #[inline(always)]
    pub(crate) fn may_sort_by_content(&self, schema: SchemaId, children: &[Id]) -> bool {
        let schema = &self.schemas[schema];
        let has_tensor = |id: &Id| !id.is_immediate() && self.cell(*id).has(flag::HAS_TENSOR);
        // Two NaNs are different keys to Python, and tie here.
        let may_tie = |&key: &Id| {
            !self.is_scalar(key)
                || !key.is_immediate() && self.cell(key).schema() == SchemaId::FLOAT
        };
        !schema.is_simple
            && (!schema.commuting.is_empty()
                || schema.form.is_unordered()
                    && children.iter().step_by(schema.form.stride()).any(may_tie))
            && children.iter().any(has_tensor)
    }

    /// Whether a map or set has an order that no filter can change.
    #[inline(always)]
    pub(crate) fn is_sorted_by_scalars(&self, cell: Cell<'_>) -> bool {
        let stride = self.schema_of(cell).form.stride();
        let keys = || cell.children().iter().step_by(stride);
        cell.len as usize <= stride
            || keys().all(|&key| self.is_scalar(key))
                && keys().zip(keys().skip(1)).all(|(a, b)| a != b)
    }

    /// Sorts items whose keys are different strings, as most are. Returns whether they were.
    fn sort_by_strings(&self, children: &[Id], stride: usize, order: &mut [u32]) -> bool {
        let mut keys = SmallVec::<(&[u8], u32), 8>::with_capacity(order.len());
        for (&key, position) in children.iter().step_by(stride).zip(0..) {
            if key.is_immediate() || self.cell(key).schema() != SchemaId::STR {
                return false;
            }
            keys.push((self.cell(key).bytes(), position));
        }
        keys.sort_unstable_by(|a, b| a.0.first().cmp(&b.0.first()).then_with(|| a.0.cmp(b.0)));
        // Equal strings are one cell.
        if keys.windows(2).any(|pair| std::ptr::eq(pair[0].0, pair[1].0)) {
            return false;
        }
        order.iter_mut().zip(keys).for_each(|(place, (_, position))| *place = position);
        true
    }
}
