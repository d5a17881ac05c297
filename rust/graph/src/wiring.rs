//! Which nodes of a listed graph use which.

use std::ops::Range;

use crate::postorder;

/// The edges of a graph whose nodes are known by their positions in a list.
#[derive(Clone, Debug, Default)]
pub struct Wiring {
    nodes: Vec<Node>,
    operands: Vec<Option<usize>>,
    ordered: usize,
}

#[derive(Clone, Debug)]
struct Node {
    operands: Range<usize>,
    ordinal: Option<usize>,
}

impl Wiring {
    /// Adds a node. An operand is `None` if it is no node of the graph. Nodes that are ordered keep
    /// their relative order.
    pub fn push(&mut self, operands: impl IntoIterator<Item = Option<usize>>, is_ordered: bool) {
        let start = self.operands.len();
        self.operands.extend(operands);
        let ordinal = is_ordered.then_some(self.ordered);
        self.ordered += usize::from(is_ordered);
        self.nodes.push(Node { operands: start..self.operands.len(), ordinal });
    }

    /// Whether every operand is a node that has been added.
    pub fn is_complete(&self) -> bool {
        self.operands.iter().flatten().all(|&operand| operand < self.len())
    }

    /// The nodes of a complete graph, each after its operands. The error is a node on a cycle.
    pub fn topological_order(&self) -> Result<Vec<usize>, usize> {
        // Most graphs are listed in such an order.
        if (0..self.len()).all(|node| self.makers(node).all(|maker| maker < node)) {
            return Ok((0..self.len()).collect());
        }
        postorder(0..self.len(), |node| self.makers(node))
    }

    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn operands(&self, node: usize) -> &[Option<usize>] {
        &self.operands[self.nodes[node].operands.clone()]
    }

    /// The operands that are nodes.
    pub(crate) fn makers(&self, node: usize) -> impl DoubleEndedIterator<Item = usize> {
        self.operands(node).iter().flatten().copied()
    }

    /// A node's position among the ordered ones.
    pub(crate) fn ordinal(&self, node: usize) -> Option<usize> {
        self.nodes[node].ordinal
    }

    /// Each use of a node, as the user, the operand's position and the node.
    pub(crate) fn edges(&self) -> impl Iterator<Item = [usize; 3]> + Clone {
        (0..self.len()).flat_map(|user| {
            let operands = self.operands(user).iter().enumerate();
            operands.filter_map(move |(position, operand)| Some([user, position, (*operand)?]))
        })
    }
}
