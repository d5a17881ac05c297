//! The order of the items of a map or set, as far as no context can change it.

use std::cmp::Ordering;

use super::order::{order_scalars, order_unlike};
use super::{ORDER, Pair, Question, Stop, Trail};
use crate::sorted::Search;
use crate::store::{Id, Store, flag};
use crate::walk::{Bindings, Interrupt, bottom_up, find_occurrences};
use crate::{Arena, Difference, Options, Result, TensorWork};

/// A comparison of fewer steps than this is cheaper than ranking the cells that it reads.
const SHORT_WALK: usize = 64;
/// What starting a walk costs, in steps.
const WALK_COST: usize = 4;

/// Orders two terms with their free variables paired one-to-one. Fails only if memory is short.
#[inline]
pub(crate) fn compare_isolated(
    arena: &mut Arena,
    a: Id,
    b: Id,
    skip_tensor_content: bool,
) -> Result<Ordering> {
    if arena.store.takes_shortcuts
        && let Some(order) = order_at_a_glance(&arena.store, a, b)
    {
        return Ok(order);
    }
    if arena.store.is_under_test() {
        arena.store.ranks[usize::from(skip_tensor_content)].credit = usize::MAX / 2;
        rank(arena, [a, b], skip_tensor_content)?;
    }
    let mut cost = 0;
    let (order, _) =
        walk(&arena.store, &mut arena.bindings, None, [a, b], skip_tensor_content, &mut cost)?;
    if cost > SHORT_WALK && arena.store.takes_shortcuts {
        // The credit is added after ranking, so that a single long comparison ranks nothing.
        rank(arena, [a, b], skip_tensor_content)?;
        arena.store.ranks[usize::from(skip_tensor_content)].credit += cost;
    }
    Ok(arena.audited(order, |Arena { store, bindings, work, interrupt, .. }| {
        let limits = Some((work, *interrupt));
        Ok(walk(store, bindings, limits, [a, b], skip_tensor_content, &mut 0)?.0)
    }))
}

/// The order, and whether it comes from what two variables refer to. A cell that is being built
/// needs its order at once, so only an audit has `limits`.
fn walk(
    store: &Store,
    bindings: &mut [Bindings; 2],
    limits: Option<(&mut TensorWork, Interrupt)>,
    roots: [Id; 2],
    skip_tensor_content: bool,
    cost: &mut usize,
) -> Result<(Ordering, bool)> {
    let mut unlimited = TensorWork::default();
    let (work, interrupt) = limits.unwrap_or((&mut unlimited, Interrupt::on_shortage(store)));
    let question = Question {
        options: Options { map_free_vars: true, skip_tensor_content },
        isolated: true,
        filter: None,
        interrupt,
    };
    let walked = Pair::<ORDER>::walk(store, bindings, work, roots, question, &mut Trail::new());
    *cost += WALK_COST + std::mem::take(&mut bindings[0].isolation).cost;
    match walked {
        Ok(()) => Ok((Ordering::Equal, false)),
        Err(Stop::Differ(order, kind)) => Ok((
            order,
            matches!(kind, Difference::Binding | Difference::FreeVariable | Difference::Sharing),
        )),
        Err(Stop::Refused(error)) => Err(*error),
        Err(Stop::Undecided) => unreachable!("there is no filter"),
    }
}

/// Ranks the large cells of two terms, but takes no more steps than comparisons have taken. So
/// where ranks do not help, they at most double the time.
#[cold]
fn rank(arena: &mut Arena, roots: [Id; 2], skip_tensor_content: bool) -> Result<()> {
    let which = usize::from(skip_tensor_content);
    let credit = arena.store.ranks[which].credit;
    if credit <= arena.store.ranks[which].awaited {
        return Ok(());
    }
    let (mut state, mut is_whole) = ((&mut *arena, 0), true);
    for root in roots {
        is_whole &= bottom_up(
            &mut state,
            root,
            |(arena, _)| &arena.store,
            |(arena, _), id| arena.store.ranks[which].get(id).is_some(),
            |(_, cost)| {
                *cost += 1;
                *cost < credit
            },
            |(arena, cost), id| rank_cell(arena, id, skip_tensor_content, cost),
        )?;
    }
    let left = credit.saturating_sub(state.1);
    let ranks = &mut arena.store.ranks[which];
    // Each try walks down to the unranked cells again, so after running out, wait for twice the
    // credit.
    (ranks.credit, ranks.awaited) = (left, if is_whole { 0 } else { 2 * credit });
    Ok(())
}

/// Finds a cell's place among the ranked ones. Its large children must be ranked already.
fn rank_cell(arena: &mut Arena, id: Id, skip_tensor_content: bool, cost: &mut usize) -> Result<()> {
    arena.store.check_memory()?;
    let (Arena { store, bindings, .. }, which) = (arena, usize::from(skip_tensor_content));
    let ranks = &store.ranks[which];
    let known = |child| &ranks.get(child).expect("children are ranked first").free;
    let free = find_occurrences(store, id, &known, cost)?;
    let mut compare = |shape, is_mirrored: bool| {
        let roots = [id, ranks.example(shape)];
        let (order, is_in_names) = walk(store, bindings, None, roots, skip_tensor_content, cost)?;
        Ok(if is_mirrored && is_in_names { order.reverse() } else { order })
    };
    let shape = match ranks.order.search(|shape| compare(shape, false))? {
        Search::Found(shape) => shape,
        Search::Absent(gap) => {
            let search = || ranks.mirrored.search(|shape| compare(shape, true));
            match id.is_open().then(search).transpose()? {
                Some(Search::Found(shape)) => shape,
                Some(Search::Absent(mirrored)) => store.ranks[which].add_shape(gap, Some(mirrored)),
                None => store.ranks[which].add_shape(gap, None),
            }
        }
    };
    store.ranks[which].add_cell(id, shape, free);
    store.header_mut(id).bits |= flag::CACHED;
    Ok(())
}

/// Orders two terms by their own cells or their first leaves, if those tell. That settles most
/// items in less time than a walk takes to start.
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
