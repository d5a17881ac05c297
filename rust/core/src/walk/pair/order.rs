//! The order of two values, looking no deeper than their own cells.

use std::cmp::Ordering;

use crate::SchemaId;
use crate::store::{Cell, Id, Store};

/// Orders values of which one is immediate, or whose schemas differ.
pub(super) fn order_unlike(store: &Store, a: Id, b: Id) -> Ordering {
    if let (Some(a), Some(b)) = (a.as_small_int(), b.as_small_int()) {
        return a.cmp(&b);
    }
    let schema = |id: Id| match id.is_immediate() {
        true => id.as_small_int().map(|_| SchemaId::INT),
        false => Some(store.cell(id).schema()),
    };
    match (schema(a), schema(b)) {
        (None, None) => a.0.cmp(&b.0),
        (Some(SchemaId::INT), Some(SchemaId::INT)) => order_ints(store, a, b),
        (Some(a), Some(b)) => store.schemas.order(a, b),
        (a, b) => a.is_some().cmp(&b.is_some()),
    }
}

/// Orders two numbers or strings of one schema, by value.
pub(super) fn order_scalars(store: &Store, a: Id, b: Id) -> Ordering {
    let (left, right) = (store.cell(a), store.cell(b));
    let float = |cell: Cell<'_>| f64::from_le_bytes(*cell.bytes().first_chunk().expect("8 bytes"));
    match left.schema() {
        SchemaId::INT => order_ints(store, a, b),
        SchemaId::FLOAT => float(left).total_cmp(&float(right)),
        _ => left.bytes().cmp(right.bytes()),
    }
}

fn order_ints(store: &Store, a: Id, b: Id) -> Ordering {
    let small = [a, b].map(|id| id.as_small_int().map(i64::to_le_bytes));
    let [a, b] = [(a, &small[0]), (b, &small[1])].map(|(id, small)| {
        small.as_ref().map_or_else(|| store.cell(id).bytes(), |bytes| &bytes[..])
    });
    // Each is as short as it can be, so a longer one is further from zero.
    let signed_len =
        |bytes: &[u8]| bytes.len() as i64 * if bytes[bytes.len() - 1] < 0x80 { 1 } else { -1 };
    signed_len(a).cmp(&signed_len(b)).then_with(|| a.iter().rev().cmp(b.iter().rev()))
}
