//! Divides a listed graph into nested parts, and puts the nodes of each in order.
//!
//! A part has the nodes that are unique in it. Without those, the rest falls into connected pieces,
//! which are its inner parts. They can go in a bag, which the core sorts for each question, when it
//! knows the options and what each variable refers to. So a label decides a node's place only in a
//! piece that is connected and has no unique node.
//!
//! A piece with a unique node has a sibling at least as large, so nesting is logarithmic.

use std::convert::Infallible;
use std::ops::Range;

use hashbrown::HashMap;
use structhash::Result;

use crate::partition::{Adjacency, Partition};
use crate::{Colouring, Dataflow, Detail, Ranks, Wiring, order};

/// What tells nodes apart where their wiring does not.
pub struct Labels {
    /// For each node and each [`Detail`], the rank of its label, with variables renamed.
    pub ranks: Vec<[usize; 2]>,
    /// The number of distinct variables.
    pub variables: usize,
    /// A node, a position among its free variables, and the number of the variable there.
    pub uses: Vec<[usize; 3]>,
}

pub struct Part {
    /// They use only each other, and the nodes of enclosing parts.
    pub nodes: Vec<usize>,
    /// Its inner parts, which come after it.
    pub inner: Range<usize>,
}

/// The parts of an acyclic graph, outermost first. `labels` is given the nodes that need a rank.
pub fn parts(
    wiring: &Wiring,
    labels: impl FnOnce(&[usize]) -> Result<Labels>,
) -> Result<Vec<Part>> {
    let adjacency = Adjacency::new(wiring.len(), wiring.edges());
    let (mut parts, colours) = divide(&adjacency, &stages(wiring, &adjacency, labels)?);
    let Ok(ranks) = order(&Regions { wiring, parts: &parts }, &mut Refined(colours));
    for part in &mut parts {
        part.nodes.sort_by_cached_key(|&node| ranks.of_node(node));
    }
    Ok(parts)
}

/// Ever finer colourings of the nodes: by wiring, by labels and shared variables, by the content of
/// tensors, and by the listed order. The last has no ties.
fn stages(
    wiring: &Wiring,
    adjacency: &Adjacency,
    labels: impl FnOnce(&[usize]) -> Result<Labels>,
) -> Result<Vec<Vec<usize>>> {
    let count = wiring.len();
    let wired =
        Partition::new(adjacency, |node| (wiring.ordinal(node), wiring.operands(node).len()));
    let tied: Vec<_> = (0..count).filter(|&node| wired.is_tied(node)).collect();
    let mut stages = vec![wired.colours()];
    if tied.is_empty() {
        return Ok(stages);
    }
    // Variables are vertices too, after the nodes.
    let Labels { ranks, variables, uses } = labels(&tied)?;
    let uses = uses.iter().map(|&[node, position, variable]| [node, position, count + variable]);
    let adjacency = Adjacency::new(count + variables, wiring.edges().chain(uses));
    let refined = |colours: &[usize], detail: Detail| {
        Partition::new(&adjacency, |vertex| match ranks.get(vertex) {
            Some(ranks) => (colours[vertex], ranks[detail as usize]),
            None => (count, 0),
        })
    };
    stages.push(refined(&stages[0], Detail::Structure).colours());
    let mut finest = refined(&stages[1], Detail::Content);
    stages.push(finest.colours());
    finest.break_ties();
    stages.push(finest.colours());
    stages.iter_mut().for_each(|colours| colours.truncate(count));
    Ok(stages)
}

/// The parts, and for each node the colour that made it unique in its part.
fn divide(adjacency: &Adjacency, stages: &[Vec<usize>]) -> (Vec<Part>, Vec<usize>) {
    let finest = &stages[stages.len() - 1];
    let count = finest.len();
    let mut all = vec![0; count];
    finest.iter().enumerate().for_each(|(node, &colour)| all[colour] = node);
    // For each part, its members and the stage that it starts at. For each node, its innermost part.
    let (mut pieces, mut homes) = (vec![(all, 0)], vec![0; count]);
    let (mut parts, mut colours, mut tally) = (Vec::new(), vec![0; count], vec![0_usize; count]);
    while let Some((members, stage)) = pieces.get_mut(parts.len()).map(std::mem::take) {
        let home = parts.len();
        let mut try_stage = |stage: usize| {
            let colour = |node: usize| stages[stage][node];
            members.iter().for_each(|&node| tally[colour(node)] += 1);
            let (unique, rest): (Vec<_>, Vec<_>) =
                members.iter().partition(|&&node| tally[colour(node)] == 1);
            members.iter().for_each(|&node| tally[colour(node)] = 0);
            // Only the outermost part can fall into pieces with no node taken out.
            (home == 0 || !unique.is_empty()).then_some((unique, rest, stage))
        };
        let (nodes, rest, stage) =
            (stage..stages.len()).find_map(&mut try_stage).expect("the last stage has no ties");
        for &node in &nodes {
            (colours[node], homes[node]) = (stages[stage][node], usize::MAX);
        }
        let (first, mut pending) = (pieces.len(), Vec::new());
        for node in rest {
            if homes[node] == home {
                homes[node] = pieces.len();
                pending.push(node);
                while let Some(reached) = pending.pop() {
                    for &(other, _) in adjacency.of(reached) {
                        if homes[other] == home {
                            homes[other] = pieces.len();
                            pending.push(other);
                        }
                    }
                }
                pieces.push((Vec::new(), stage));
            }
            pieces[homes[node]].0.push(node);
        }
        parts.push(Part { nodes, inner: first..pieces.len() });
    }
    (parts, colours)
}

/// Each part as a region, whose roots are its ordered nodes.
struct Regions<'a> {
    wiring: &'a Wiring,
    parts: &'a [Part],
}

impl Dataflow for Regions<'_> {
    fn node_count(&self) -> usize {
        self.wiring.len()
    }

    fn outermost(&self) -> impl DoubleEndedIterator<Item = usize> {
        0..self.parts.len()
    }

    fn nodes(&self, part: usize) -> impl Iterator<Item = usize> {
        self.parts[part].nodes.iter().copied()
    }

    /// Nodes are still in the order of their colours, which for these is the listed one.
    fn roots(&self, part: usize) -> impl DoubleEndedIterator<Item = usize> {
        self.parts[part].nodes.iter().copied().filter(|&node| self.wiring.ordinal(node).is_some())
    }

    fn operands(&self, node: usize) -> impl DoubleEndedIterator<Item = usize> {
        self.wiring.makers(node)
    }
}

/// Colours that refinement has found already.
struct Refined(Vec<usize>);

impl Colouring for Refined {
    type Colour = usize;
    type Error = Infallible;

    fn colour(
        &mut self,
        node: usize,
        _: usize,
        _: Detail,
        _: &Ranks,
        _: &HashMap<usize, usize>,
    ) -> std::result::Result<usize, Infallible> {
        Ok(self.0[node])
    }
}
