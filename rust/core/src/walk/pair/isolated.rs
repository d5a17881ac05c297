//! The order of the items of a map or set, as far as no context can change it.

use std::cmp::Ordering;

use super::order::{order_scalars, order_unlike};
use super::{ORDER, Pair, Question, Stop, Trail};
use crate::store::{Id, Store, flag};
use crate::walk::Interrupt;
use crate::{Arena, Options, TensorWork};

/// Never refuses.
#[inline]
pub(crate) fn compare_isolated(
    arena: &mut Arena,
    a: Id,
    b: Id,
    skip_tensor_content: bool,
) -> Ordering {
    let Arena { store, bindings, .. } = arena;
    if let Some(order) = order_at_a_glance(store, a, b) {
        return order;
    }
    let question = Question {
        options: Options { map_free_vars: true, skip_tensor_content },
        isolated: true,
        filter: None,
        interrupt: Interrupt::default(),
    };
    let work = &mut TensorWork::default();
    match Pair::<ORDER>::walk(store, bindings, work, [a, b], question, &mut Trail::new()) {
        Ok(()) => Ordering::Equal,
        Err(Stop::Differ(order, _)) => order,
        Err(_) => unreachable!("an isolated walk has no limits"),
    }
}

/// Most items are told apart by their own cells or their first leaves, in less time than a walk
/// takes to start.
#[inline]
fn order_at_a_glance(store: &Store, a: Id, b: Id) -> Option<Ordering> {
    if let order @ Some(_) = order_leaves(store, a, b) {
        return order;
    }
    let (x, y) = (store.cell(a), store.cell(b));
    if (x.bits | y.bits) & (flag::OPEN_TYPE | flag::SPECIAL) != 0 || x.len != y.len {
        return None;
    }
    match x.children().iter().zip(y.children()).find(|(a, b)| a != b || a.is_open()) {
        Some((a, _)) if a.is_open() => None,
        Some((&a, &b)) => order_leaves(store, a, b),
        None => Some(Ordering::Equal),
    }
}

/// `None` for two different cells of one type that is not a scalar's.
#[inline(always)]
fn order_leaves(store: &Store, a: Id, b: Id) -> Option<Ordering> {
    if a == b {
        return Some(Ordering::Equal);
    } else if a.is_immediate() || b.is_immediate() {
        return Some(order_unlike(store, a, b));
    }
    let (x, y) = (store.cell(a).schema(), store.cell(b).schema());
    if x != y && !store.schemas.are_alike(x, y) {
        return Some(order_unlike(store, a, b));
    }
    x.is_scalar().then(|| order_scalars(store, a, b))
}
