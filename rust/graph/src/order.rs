//! The traversal that gives each node its place.
//!
//! A node comes after what it uses. In each region the roots go first, and then the unused nodes,
//! sorted by colour. The listed order breaks a tie between colours.

use std::hash::Hash;

use hashbrown::{HashMap, HashSet};

/// An acyclic graph whose nodes may hold regions of further nodes. Nodes, regions and the inputs of
/// regions are each known by numbers.
pub trait Dataflow {
    /// One more than the highest number of a node.
    fn node_count(&self) -> usize;
    /// The regions that no node holds, in the order in which to rank them.
    fn outermost(&self) -> impl DoubleEndedIterator<Item = usize>;
    /// A region's nodes, as they are listed.
    fn nodes(&self, region: usize) -> impl Iterator<Item = usize>;
    /// The nodes whose order is given: a region's effects, and then the makers of its outputs.
    fn roots(&self, region: usize) -> impl DoubleEndedIterator<Item = usize>;
    /// The makers of a node's operands.
    fn operands(&self, node: usize) -> impl DoubleEndedIterator<Item = usize>;

    /// A region's inputs.
    fn inputs(&self, _region: usize) -> impl Iterator<Item = usize> {
        std::iter::empty()
    }

    /// The regions that a node holds.
    fn regions(&self, _node: usize) -> &[usize] {
        &[]
    }

    /// The makers of a node's operands, and of what its regions take from outside.
    fn needs(&self, node: usize) -> impl DoubleEndedIterator<Item = usize> {
        self.operands(node)
    }
}

/// How much of a node its colour covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// All but the content of tensors.
    Structure,
    /// That too. It is asked for only where colours tie without it.
    Content,
}

/// Tells unused nodes apart by what they compute.
pub trait Colouring {
    /// It must not depend on how the nodes are listed.
    type Colour: Copy + Ord + Hash;
    /// Why a node has no colour.
    type Error;

    /// The colour of a node that `users` unranked nodes use. All that it needs has a rank, or else
    /// a colour in `known`.
    fn colour(
        &mut self,
        node: usize,
        users: usize,
        detail: Detail,
        ranks: &Ranks,
        known: &HashMap<usize, Self::Colour>,
    ) -> Result<Self::Colour, Self::Error>;
}

/// The places that have been given. Nodes and the inputs of regions are counted together.
#[derive(Debug)]
pub struct Ranks {
    nodes: Vec<Option<usize>>,
    inputs: HashMap<usize, usize>,
    given: usize,
}

impl Ranks {
    /// A node's place, if it has one yet.
    pub fn of_node(&self, node: usize) -> Option<usize> {
        self.nodes[node]
    }

    /// The place of an input of a region that has been entered.
    pub fn of_input(&self, input: usize) -> usize {
        self.inputs[&input]
    }

    fn take_next(&mut self) -> usize {
        self.given += 1;
        self.given - 1
    }
}

enum Task {
    Visit(usize),
    Place(usize),
    Enter(usize),
    VisitUnused(usize),
}

/// Ranks every node.
///
/// # Panics
///
/// It may if the graph has a cycle, which [`postorder`] can rule out.
pub fn order<C: Colouring>(graph: &impl Dataflow, colouring: &mut C) -> Result<Ranks, C::Error> {
    let count = graph.node_count();
    let mut ranks = Ranks { nodes: vec![None; count], inputs: HashMap::new(), given: 0 };
    let mut colours = Colours { colouring, known: Default::default() };
    let mut tasks: Vec<_> = graph.outermost().rev().map(Task::Enter).collect();
    let mut is_met = vec![false; count];
    while let Some(task) = tasks.pop() {
        match task {
            Task::Visit(node) if is_met[node] => {}
            Task::Visit(node) => {
                is_met[node] = true;
                tasks.push(Task::Place(node));
                tasks.extend(graph.regions(node).iter().rev().copied().map(Task::Enter));
                tasks.extend(graph.operands(node).rev().map(Task::Visit));
            }
            Task::Place(node) => ranks.nodes[node] = Some(ranks.take_next()),
            Task::Enter(region) => {
                for input in graph.inputs(region) {
                    let rank = ranks.take_next();
                    ranks.inputs.insert(input, rank);
                }
                tasks.push(Task::VisitUnused(region));
                tasks.extend(graph.roots(region).rev().map(Task::Visit));
            }
            Task::VisitUnused(region) => {
                let sinks = colours.sorted_sinks(graph, region, &ranks)?;
                tasks.extend(sinks.into_iter().rev().map(Task::Visit));
            }
        }
    }
    Ok(ranks)
}

struct Colours<'a, C: Colouring> {
    colouring: &'a mut C,
    /// For each [`Detail`].
    known: [HashMap<usize, C::Colour>; 2],
}

impl<C: Colouring> Colours<'_, C> {
    /// The unranked nodes of a region that no other uses, by colour.
    fn sorted_sinks(
        &mut self,
        graph: &impl Dataflow,
        region: usize,
        ranks: &Ranks,
    ) -> Result<Vec<usize>, C::Error> {
        let mut sinks: Vec<_> =
            graph.nodes(region).filter(|&node| ranks.nodes[node].is_none()).collect();
        let users = counted(sinks.iter().flat_map(|&node| graph.needs(node)));
        sinks.retain(|node| !users.contains_key(node));
        if sinks.len() <= 1 {
            return Ok(sinks);
        }
        self.find(graph, &sinks, &users, Detail::Structure, ranks)?;
        let colour = |node: &usize| self.known[0][node];
        let counts = counted(sinks.iter().map(colour));
        let tied: Vec<_> = sinks.iter().copied().filter(|node| counts[&colour(node)] > 1).collect();
        self.find(graph, &tied, &users, Detail::Content, ranks)?;
        let [structures, contents] = &self.known;
        sinks.sort_by_cached_key(|node| (&structures[node], contents.get(node)));
        Ok(sinks)
    }

    /// Colours the nodes, and all that leads to them from what is ranked already.
    fn find(
        &mut self,
        graph: &impl Dataflow,
        nodes: &[usize],
        users: &HashMap<usize, usize>,
        detail: Detail,
        ranks: &Ranks,
    ) -> Result<(), C::Error> {
        let known = &mut self.known[detail as usize];
        let is_wanted = |node: &usize| ranks.nodes[*node].is_none() && !known.contains_key(node);
        let roots = nodes.iter().copied().filter(is_wanted);
        let wanted = postorder(roots, |node| graph.needs(node).filter(is_wanted));
        for node in wanted.expect("the graph has no cycle") {
            let users = users.get(&node).copied().unwrap_or(0);
            let colour = self.colouring.colour(node, users, detail, ranks, known)?;
            known.insert(node, colour);
        }
        Ok(())
    }
}

fn counted<T: Eq + Hash>(items: impl Iterator<Item = T>) -> HashMap<T, usize> {
    let mut counts = HashMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

/// The nodes that the roots reach, each after those that it needs. The error is a node that needs
/// itself.
pub fn postorder<Needs: DoubleEndedIterator<Item = usize>>(
    roots: impl Iterator<Item = usize>,
    needs: impl Fn(usize) -> Needs,
) -> Result<Vec<usize>, usize> {
    let (mut order, mut met, mut done) = (Vec::new(), HashSet::new(), HashSet::new());
    let mut pending = Vec::new();
    for root in roots {
        pending.push((root, false));
        while let Some((node, has_needs)) = pending.pop() {
            if has_needs {
                done.insert(node);
                order.push(node);
            } else if met.insert(node) {
                pending.push((node, true));
                pending.extend(needs(node).rev().map(|need| (need, false)));
            } else if !done.contains(&node) {
                return Err(node);
            }
        }
    }
    Ok(order)
}
