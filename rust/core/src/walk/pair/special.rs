//! Comparing values that are more than their children: leaves, and collections with tied items.

use std::cmp::Ordering;

use super::order::order_scalars;
use super::sharing::Sharing;
use super::{DONE, PATH, Pair, Run, Stop, Walked, require_equal};
use crate::schema::Modes;
use crate::store::{Cell, Id, flag};
use crate::walk::ties::settle_ties;
use crate::{Difference, Form, Kind};

impl<'a, const WANTS: u8> Pair<'a, '_, WANTS> {
    pub(super) fn enter_special(&mut self, a: Id, b: Id) -> Walked<Run<'a>> {
        let store = self.store;
        let (x, y) = (store.cell(a), store.cell(b));
        let schema = store.schema_of(x);
        match schema.form {
            Form::Scalar => {
                require_equal(order_scalars(store, a, b), Ordering::Equal, Difference::Value)?
            }
            Form::Tensor => {
                let (a, b) = (store.tensor(x), store.tensor(y));
                if !a.shares_type_with(b) {
                    require_equal(a.type_key(), b.type_key(), Difference::TensorType)?;
                }
                if !self.options.skip_tensor_content
                    && let Some((order, index)) = self.work.compare(a, b)
                {
                    return Err(Stop::Differ(order, Difference::Element(index)));
                }
            }
            _ if schema.declared.kind == Kind::Singleton => {
                let key = |cell: Cell<'a>| {
                    let name = cell.children().first().map(|&name| store.cell(name).bytes());
                    (name, store.singleton_key(cell))
                };
                require_equal(key(x), key(y), Difference::Identity)?;
            }
            _ => {
                require_equal(x.len, y.len, Difference::Length)?;
                return Ok((self.settle(0, x)?, self.settle(1, y)?, Modes::USES));
            }
        }
        Ok(DONE)
    }

    fn settle(&mut self, side: usize, cell: Cell<'a>) -> Walked<&'a [Id]> {
        if self.isolated || !cell.has(flag::SPECIAL) {
            return Ok(cell.children());
        }
        let Sharing { lists, settled_slots, .. } = &mut **self.sharing.get_or_insert_default();
        let context = (&self.sides[side], &mut self.scopes, lists);
        let slots = settle_ties(self.store, cell, context, self.options.map_free_vars)?;
        let children = slots.iter().map(|&slot| cell.children()[slot]);
        let children = &*self.reordered.alloc_slice_fill_iter(children);
        if WANTS == PATH {
            settled_slots.extend(children.iter().map(std::ptr::from_ref).zip(slots));
        }
        Ok(children)
    }
}
