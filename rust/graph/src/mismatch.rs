//! Puts a difference inside a graph's term in the words of the list that it was built from.

use structhash::{Arena, Difference, Mismatch, Path, PathStep, SchemaId, Term, Value};

use crate::Graphs;
use crate::term::listed_index;

/// Two graphs that a mismatch leads into. Their canonical orders may pair nodes that have nothing to
/// do with each other, so matching them up may find a more telling difference.
#[derive(Debug)]
pub struct GraphPair {
    /// The way to the left one.
    pub path: Path,
    /// Left and right. Release them.
    pub graphs: [Term; 2],
}

impl Graphs {
    /// Makes each way through a graph read as `.labels[i]` or `.inputs[i]`, by the left node's
    /// listed position. A difference in wiring is moved up to the graphs themselves. Returns the
    /// innermost graphs on the way.
    pub fn restate(self, arena: &mut Arena, found: &mut Mismatch) -> Option<GraphPair> {
        let ancestors = std::mem::take(&mut found.ancestors);
        let mut steps = std::mem::take(&mut found.path.0).into_iter().zip(ancestors);
        let (mut innermost, mut dropped) = (None, Vec::new());
        while let Some((step, pair)) = steps.next() {
            if !is_a(arena, &pair[0], self.graph) {
                found.path.0.push(step);
                found.ancestors.push(pair);
                continue;
            }
            let graphs = pair.each_ref().map(|graph| arena.retain(graph));
            let outer = innermost.replace((found.path.0.len(), graphs));
            dropped.extend(outer.into_iter().flat_map(|(_, graphs)| graphs));
            let mut node = None;
            for (step, inner) in steps.by_ref() {
                if is_a(arena, &inner[0], self.node) {
                    node = Some((step, inner));
                    break;
                }
                dropped.extend(inner);
            }
            if let Some((step, node)) = node {
                let is_label = matches!(step, PathStep::Field(name) if name == "<label>");
                let list = PathStep::Field(if is_label { "labels" } else { "inputs" }.into());
                found.path.0.extend([list, PathStep::Item(listed_index(arena.view(&node[0])))]);
                found.ancestors.extend([pair, node]);
            } else {
                let [left, right] = pair;
                dropped.push(std::mem::replace(&mut found.left, left));
                dropped.push(std::mem::replace(&mut found.right, right));
                found.difference = Difference::Value;
            }
        }
        dropped.into_iter().for_each(|term| arena.release(term));
        let (depth, graphs) = innermost?;
        Some(GraphPair { path: Path(found.path.0[..depth].to_vec()), graphs })
    }
}

fn is_a(arena: &Arena, term: &Term, schema: SchemaId) -> bool {
    matches!(arena.view(term).unfiltered().value(), Value::Node(own) if own == schema)
}
