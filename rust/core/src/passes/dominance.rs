//! Dominators of a control-flow graph whose entry is node 0, and where writes meet in it.

use std::collections::BinaryHeap;

use super::{Lists, NONE};

pub(super) struct Dominance {
    /// The nodes that each one immediately dominates. No list has an unreachable node.
    pub children: Lists,
    /// By node. `NONE` if it is unreachable.
    depths: Vec<u32>,
}

impl Dominance {
    /// Lengauer and Tarjan's method, as the iterative one is quadratic on many early exits.
    pub fn new(successors: &Lists) -> Self {
        // Until the end, nodes go by their numbers in depth-first order.
        let (mut numbers, mut nodes, mut parents) = (vec![NONE; successors.len()], vec![], vec![]);
        let mut pending = vec![(0, 0)];
        while let Some((node, parent)) = pending.pop() {
            if numbers[node as usize] == NONE {
                numbers[node as usize] = nodes.len() as u32;
                pending.extend(successors[node].iter().rev().map(|&next| (next, nodes.len())));
                nodes.push(node);
                parents.push(parent);
            }
        }

        let (predecessors, count) = (successors.reversed(), nodes.len());
        let mut forest = Forest {
            semi: (0..count).collect(),
            best: (0..count).collect(),
            ancestors: vec![None; count],
            trail: Vec::new(),
        };
        let (mut waiting, mut dominators) = (vec![Vec::new(); count], vec![0; count]);
        for node in (1..count).rev() {
            let before = predecessors[nodes[node]].iter().map(|&from| numbers[from as usize]);
            for from in before.filter(|&from| from != NONE) {
                let best = forest.best_above(from as usize);
                forest.semi[node] = forest.semi[node].min(forest.semi[best]);
            }
            let parent = parents[node];
            waiting[forest.semi[node]].push(node);
            forest.ancestors[node] = Some(parent);
            for other in std::mem::take(&mut waiting[parent]) {
                let best = forest.best_above(other);
                let is_deferred = forest.semi[best] < forest.semi[other];
                dominators[other] = if is_deferred { best } else { parent };
            }
        }
        let mut depths = vec![NONE; successors.len()];
        depths[0] = 0;
        for node in 1..count {
            if dominators[node] != forest.semi[node] {
                dominators[node] = dominators[dominators[node]];
            }
            depths[nodes[node] as usize] = depths[nodes[dominators[node]] as usize] + 1;
        }
        let edges = (1..count).map(|node| (nodes[dominators[node]], nodes[node]));
        Self { children: Lists::from_pairs(successors.len(), edges), depths }
    }

    /// By node: whether a writer may run between its immediate dominator and it. These are the
    /// writers' iterated dominance frontier, found deepest first so that no node is searched twice.
    pub fn joins(&self, successors: &Lists, writers: impl Iterator<Item = u32>) -> Vec<bool> {
        let ranked = |node: u32| (self.depths[node as usize], node);
        let mut roots: BinaryHeap<_> = writers.map(ranked).filter(|root| root.0 != NONE).collect();
        let mut is_join = vec![false; successors.len()];
        let mut is_searched = is_join.clone();
        while let Some((depth, root)) = roots.pop() {
            let mut pending = vec![root];
            while let Some(node) = pending.pop() {
                if std::mem::replace(&mut is_searched[node as usize], true) {
                    continue;
                }
                for &next in successors[node].iter().filter(|&&next| ranked(next).0 <= depth) {
                    if !std::mem::replace(&mut is_join[next as usize], true) {
                        roots.push(ranked(next));
                    }
                }
                pending.extend(&self.children[node]);
            }
        }
        is_join
    }
}

/// The part of the depth-first tree that has been processed, with its paths compressed.
struct Forest {
    semi: Vec<usize>,
    best: Vec<usize>,
    ancestors: Vec<Option<usize>>,
    trail: Vec<(usize, usize)>,
}

impl Forest {
    /// The node with the least semidominator on the way from `start` up to its root.
    fn best_above(&mut self, start: usize) -> usize {
        let mut node = start;
        while let Some(above) = self.ancestors[node].filter(|&up| self.ancestors[up].is_some()) {
            self.trail.push((node, above));
            node = above;
        }
        while let Some((node, above)) = self.trail.pop() {
            if self.semi[self.best[above]] < self.semi[self.best[node]] {
                self.best[node] = self.best[above];
            }
            self.ancestors[node] = self.ancestors[above];
        }
        self.best[start]
    }
}
