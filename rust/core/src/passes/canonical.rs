//! The canonical form of an operation: it and all inside it as a list of words, with its own values
//! numbered afresh.
//!
//! Heads and types are already classes of exact equality, so two forms are the same just when
//! the operations are equal up to renaming and to the definitions that they refer to.

use super::{NONE, Program, Traits};

pub(super) struct Canonicalizer<'a> {
    program: &'a Program,
    is_commutative: bool,
    /// By value: its number inside the operation being encoded, or `NONE`.
    numbers: Vec<u32>,
}

pub(super) struct CanonicalForm {
    pub words: Vec<u32>,
    pub references: Vec<u32>,
}

impl<'a> Canonicalizer<'a> {
    pub fn new(program: &'a Program, is_commutative: bool) -> Self {
        Self { program, is_commutative, numbers: Vec::new() }
    }

    /// Encodes the program as it will be once merges are applied: without the operations that are
    /// gone, and with each value's leader in its place. `None` if `root` holds a definition.
    pub fn canonicalize(
        &mut self,
        root: u32,
        is_gone: impl Fn(u32) -> bool,
        leader: impl Fn(u32) -> u32,
    ) -> Option<CanonicalForm> {
        let program = self.program;
        let (mut operations, mut values, mut words) = (vec![root], Vec::new(), Vec::new());
        let mut next = 0;
        while let Some(&operation) = operations.get(next) {
            if next > 0 && program.is(operation, Traits::DEFINITION) {
                return None;
            }
            next += 1;
            values.extend(program.results(operation));
            words.push(program.results(operation).len() as u32);
            words.push(program.regions_of(operation).len() as u32);
            for region in program.regions_of(operation) {
                words.push(program.regions[region as usize].is_graph.into());
                words.push(program.blocks_of(region).len() as u32);
                for block in program.blocks_of(region) {
                    values.extend(program.arguments(block));
                    operations.extend(program.operations_of(block).filter(|&id| !is_gone(id)));
                    words.extend([values.len() as u32, operations.len() as u32]);
                }
            }
        }

        self.numbers.resize(program.values.len(), NONE);
        for (number, &value) in (program.values.len() as u32..).zip(&values) {
            self.numbers[value as usize] = number;
            words.push(program.value(value).class);
        }
        let name = |&value: &u32| match self.numbers[leader(value) as usize] {
            NONE => leader(value),
            number => number,
        };
        let mut references = Vec::new();
        for operation in operations {
            let (summary, links) = (program.summary(operation), program.links(operation));
            let operands = program.operands(operation);
            words.extend(summary.head);
            words.extend([summary.effects.0, summary.traits.0].map(u32::from));
            let lists = [operands, &links.in_place, &links.successors, &links.references];
            words.extend(lists.map(|list| list.len() as u32));
            words.push(links.callee.is_some().into());
            let first = words.len();
            words.extend(operands.iter().map(name));
            if self.is_commutative && program.is(operation, Traits::COMMUTATIVE) {
                words[first..].sort_unstable();
            }
            words.extend(links.in_place.iter().map(name));
            let entry = program.region_of(program.at(operation).block).blocks.start;
            words.extend(links.successors.iter().map(|block| block - entry));
            references.extend(links.references.iter().chain(&links.callee));
        }
        values.into_iter().for_each(|value| self.numbers[value as usize] = NONE);
        Some(CanonicalForm { words, references })
    }
}
