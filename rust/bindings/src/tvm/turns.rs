//! Packs two values by turns, so that a difference near the start saves reading the rest.

use pyo3::prelude::*;
use structhash::Options;

use super::pack::Packer;
use super::schemas::Schemas;
use super::source::{Graph, Item};
use super::{Free, Held, Reading, SPARE};
use crate::state::{self, Owned};

const FIRST_TURN_WORDS: usize = 512;

/// Returns the values' terms, or else two terms that differ. `None` if either value needs a careful
/// read or is refused.
///
/// The caller keeps `free` for as long as the terms.
pub(super) fn pack_by_turns(
    py: Python<'_>,
    roots: &[Held; 2],
    reading: Reading<'_>,
    [left_free, right_free]: &mut [Free; 2],
) -> Option<[Owned; 2]> {
    let (schemas, mut spare) = (Schemas::if_defined(py)?, SPARE.get(py).take()?);
    let (_, [(left, left_buffers), (right, right_buffers)]) = &mut *spare;
    let graph = |buffers, free| Graph { py, schemas, reading, is_careful: false, buffers, free };
    let (mut left_graph, mut right_graph) =
        (graph(left_buffers, left_free), graph(right_buffers, right_free));
    // Dropping an `Owned` can run Python code, which must wait until nothing is borrowed.
    let release = |term| state::with_arena(py, |arena| arena.release(term));
    let [mut left_root, mut right_root] =
        roots.each_ref().map(|root| Some(Item::new(root.0, reading.region)));
    let mut words = FIRST_TURN_WORDS;
    let terms = loop {
        let turn = |packer: &mut Packer, graph: &mut Graph<'_, '_>, root| {
            let is_finished = packer.advance(graph, root, words).ok()?;
            let term = if is_finished { packer.term(graph) } else { packer.progress(graph) };
            Some((term.ok()?, is_finished))
        };
        let Some((a, left_is_finished)) = turn(left, &mut left_graph, left_root.take()) else {
            break None;
        };
        let Some((b, right_is_finished)) = turn(right, &mut right_graph, right_root.take()) else {
            release(a);
            break None;
        };
        let are_alike = || state::with_arena(py, |arena| arena.equal(&a, &b, Options::EXACT));
        match (left_is_finished, right_is_finished) {
            (true, true) => break Some([a, b]),
            (false, false) if are_alike() == Ok(true) => words *= 4,
            _ => {
                release(b);
                break Some([a, state::with_arena(py, |arena| arena.none())]);
            }
        }
        [a, b].into_iter().for_each(release);
    };
    for (packer, mut graph) in [(left, left_graph), (right, right_graph)] {
        packer.clear(&mut graph);
        graph.buffers.clear();
    }
    SPARE.get(py).set(Some(spare));
    terms.map(|terms| terms.map(Owned::new))
}
