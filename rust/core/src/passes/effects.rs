//! All that running an operation may do, counting its regions, its callee and changes in place.

use std::ops::{BitOr, BitOrAssign};

use super::{Lists, Program, Traits};

/// A set of effects, joined with `|`. The default is [`Effects::UNKNOWN`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effects(pub(super) u8);

impl Effects {
    /// None at all.
    pub const PURE: Self = Self(0);
    /// Reads memory.
    pub const READS: Self = Self(1);
    /// Writes memory, or anything else that can be observed.
    pub const WRITES: Self = Self(2);
    /// Makes something with an identity of its own.
    pub const ALLOCATES: Self = Self(4);
    /// Ends the life of an allocation.
    pub const FREES: Self = Self(8);
    /// Draws a random number.
    pub const RANDOM: Self = Self(16);
    /// May stop the program.
    pub const MAY_TRAP: Self = Self(32);
    /// May do anything. It holds every other effect, and is more than their union.
    pub const UNKNOWN: Self = Self(127);

    /// What may change the answer of a read.
    pub(super) const CLOBBERS: Self = Self(Self::WRITES.0 | Self::FREES.0);
    /// What happens anew each time.
    pub(super) const UNREPEATABLE: Self =
        Self(Self::CLOBBERS.0 | Self::ALLOCATES.0 | Self::RANDOM.0);

    /// The set with these bits, from 1 for `READS` to 32 for `MAY_TRAP`, if it has no others.
    #[inline]
    pub fn from_bits(bits: i64) -> Option<Self> {
        (0..64).contains(&bits).then_some(Self(bits as u8))
    }

    #[inline]
    pub(super) fn has_any(self, others: Self) -> bool {
        self.0 & others.0 != 0
    }
}

impl Default for Effects {
    fn default() -> Self {
        Self::UNKNOWN
    }
}

impl BitOr for Effects {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Effects {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

pub(super) struct Analysis {
    /// By operation. Using a value that may change is a read, and changing one is a write.
    pub effects: Vec<Effects>,
    /// By value: whether it may be changed in place, itself or through a view of it.
    pub is_changed: Vec<bool>,
}

impl Program {
    pub(super) fn analyze(&self) -> Analysis {
        let mut effects: Vec<_> = self.operations.iter().map(|op| op.summary.effects).collect();
        let mut is_changed = vec![false; self.values.len()];
        let changed = self.links.iter().flat_map(|links| &links.in_place).copied();
        if changed.clone().next().is_some() {
            let flows = self.flows();
            is_changed = reach(&flows.reversed(), changed.collect());
            let origins = (0..flows.len() as u32).filter(|&node| is_changed[node as usize]);
            let is_volatile = reach(&flows, origins.collect());
            for (operation, effects) in (0..).zip(&mut effects) {
                if !self.links(operation).in_place.is_empty() {
                    *effects |= Effects::WRITES;
                }
                if self.operands(operation).iter().any(|&value| is_volatile[value as usize]) {
                    *effects |= Effects::READS;
                }
            }
        }
        self.spread(&mut effects);
        Analysis { effects, is_changed }
    }

    /// Passes effects on to parents and callers. An operation's set grows at most seven times.
    fn spread(&self, effects: &mut [Effects]) {
        let mut calls: Vec<_> =
            self.operations().filter_map(|call| Some((self.links(call).callee?, call))).collect();
        calls.sort_unstable();
        let mut grown = Vec::new();
        for start in self.operations().rev() {
            grown.extend((effects[start as usize] != Effects::PURE).then_some(start));
            while let Some(operation) = grown.pop() {
                let gained = effects[operation as usize];
                let mut pass_on = |to: u32| {
                    if effects[to as usize] | gained != effects[to as usize] {
                        effects[to as usize] |= gained;
                        grown.push(to);
                    }
                };
                if self.is(operation, Traits::DEFINITION) {
                    let calls = &calls[calls.partition_point(|call| call.0 < operation)..];
                    let calls = calls.iter().take_while(|call| call.0 == operation);
                    calls.for_each(|call| pass_on(call.1));
                }
                // An operation may both run and define a symbol, as a named store does.
                self.parent(operation).into_iter().for_each(pass_on);
            }
        }
    }

    /// Where each value's storage may go. Nothing says which operations make views, so any result
    /// but a lone allocation may be a view of any operand.
    ///
    /// The nodes are the values, then a way in and a way out for each operation, then memory.
    fn flows(&self) -> Lists {
        let way_in = |operation: u32| self.values.len() as u32 + 2 * operation;
        let way_out = |operation: u32| way_in(operation) + 1;
        let memory = way_in(self.operations().end);
        let mut edges = Vec::new();
        for operation in self.operations() {
            let (inward, outward) = (way_in(operation), way_out(operation));
            let (effects, links) = (self.summary(operation).effects, self.links(operation));
            edges.extend(self.operands(operation).iter().map(|&value| (value, inward)));
            edges.extend(self.results(operation).map(|value| (outward, value)));
            let entries = self.regions_of(operation).filter_map(|id| self.blocks_of(id).next());
            let entered = entries.chain(links.successors.iter().copied());
            edges.extend(entered.flat_map(|to| self.arguments(to)).map(|value| (inward, value)));
            edges.extend(links.references.iter().map(|&data| (way_out(data), outward)));
            if let Some(callee) = links.callee {
                edges.extend([(inward, way_in(callee)), (way_out(callee), outward)]);
            }
            let is_only_called = self.is(operation, Traits::DEFINITION)
                && self.operands(operation).is_empty()
                && self.results(operation).is_empty();
            if !self.regions_of(operation).is_empty() && !is_only_called {
                edges.push((outward, inward)); // It may be a loop.
            }
            // A block need not mark its terminator, so its last operation stands in for one.
            let is_last = operation + 1 == self.operations_of(self.at(operation).block).end;
            if is_last && links.successors.is_empty() {
                edges.extend(self.parent(operation).map(|parent| (inward, way_out(parent))));
            }
            let allocates = effects.has_any(Effects::ALLOCATES) && effects != Effects::UNKNOWN;
            if !(allocates && self.results(operation).len() == 1) {
                edges.push((inward, outward));
                edges.extend(effects.has_any(Effects::READS).then_some((memory, outward)));
            }
            edges.extend(effects.has_any(Effects::WRITES).then_some((inward, memory)));
        }
        Lists::from_pairs(memory as usize + 1, edges.into_iter())
    }
}

fn reach(graph: &Lists, mut pending: Vec<u32>) -> Vec<bool> {
    let mut is_reached = vec![false; graph.len()];
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut is_reached[node as usize], true) {
            pending.extend(&graph[node]);
        }
    }
    is_reached
}
