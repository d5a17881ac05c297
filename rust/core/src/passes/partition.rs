//! The fewest fusible groups that keep every dependence.
//!
//! The schedule is a row of stages, each with some unfusible operations and then one fusible group.
//! An operation goes in the earliest stage that it can, and only an unfusible one that follows a
//! fusible one has to move on to the next. So the last stage is reached by a chain of dependences
//! that goes through a fusible operation of each, and no schedule has fewer groups.

use super::{Effects, Lists, Malformed, NONE, Program, Traits};

/// Groups operations that are given in program order, and returns the groups in execution order.
///
/// `inputs` lists the earlier operations that each must follow. Those with `effects` keep their
/// order. Each one that is not `fusible` is a group of its own.
///
/// # Panics
///
/// If the three differ in length.
pub fn partition(inputs: &Lists, fusible: &[bool], effects: &[bool]) -> Result<Lists, Malformed> {
    assert!(inputs.len() == fusible.len() && inputs.len() == effects.len(), "one of each");
    // Twice the stage, plus one if it is fusible.
    let mut levels: Vec<u32> = Vec::with_capacity(inputs.len());
    let (mut last_effect, mut highest) = (0, 0);
    for (operation, inputs) in inputs.iter().enumerate() {
        let mut level = if effects[operation] { last_effect } else { 0 };
        for &input in inputs {
            let problem = "has an input that is not an earlier operation";
            let malformed = Malformed { operation: operation as u32, problem };
            level = level.max(*levels.get(input as usize).ok_or(malformed)?);
        }
        level += (level ^ u32::from(fusible[operation])) & 1;
        last_effect = if effects[operation] { level } else { last_effect };
        highest = highest.max(level);
        levels.push(level);
    }
    let by_level = Lists::from_pairs(highest as usize + 1, levels.iter().copied().zip(0..));
    let mut groups = Lists::default();
    for (level, members) in by_level.iter().enumerate() {
        for (position, &member) in members.iter().enumerate() {
            groups.push(member);
            if level % 2 == 0 || position + 1 == members.len() {
                groups.end_list();
            }
        }
    }
    Ok(groups)
}

/// What the operations of each block must follow.
pub(super) struct Dependences<'a> {
    program: &'a Program,
    effects: &'a [Effects],
    /// By operation: those of its block whose results it uses, or its regions do.
    producers: Lists,
}

impl<'a> Dependences<'a> {
    pub fn new(program: &'a Program, effects: &'a [Effects]) -> Self {
        let mut edges = Vec::new();
        program.each_use(|value, user| {
            if value.producer != NONE && value.block == program.at(user).block {
                edges.push((user, value.producer));
            }
        });
        let producers = Lists::from_pairs(program.operations.len(), edges.iter().copied());
        Self { program, effects, producers }
    }

    /// Counts operations from the start of the block, whose operations must run in order.
    pub fn of(&self, block: u32) -> Lists {
        let (program, mut inputs) = (self.program, Lists::default());
        let operations = program.operations_of(block);
        let (mut last_effect, mut last_write, mut reads) = (None, None, Vec::new());
        for (position, operation) in (0..).zip(operations.clone()) {
            let producers = self.producers[operation].iter();
            producers.for_each(|producer| inputs.push(producer - operations.start));
            let effects = self.effects[operation as usize];
            // A trap is one of the effects: what comes after it must not happen if it does.
            if effects.has_any(Effects::UNREPEATABLE | Effects::MAY_TRAP) {
                last_effect.replace(position).into_iter().for_each(|before| inputs.push(before));
            }
            if effects.has_any(Effects::CLOBBERS) {
                reads.drain(..).for_each(|read| inputs.push(read));
                last_write = Some(position);
            } else if effects.has_any(Effects::READS) {
                last_write.into_iter().for_each(|write| inputs.push(write));
                reads.push(position);
            }
            if program.ends_block(operation) {
                (0..position).for_each(|before| inputs.push(before));
            }
            inputs.end_list();
        }
        inputs
    }
}

impl Program {
    /// Whether an operation can be in a group with others.
    pub(super) fn is_movable(&self, operation: u32) -> bool {
        !self.ends_block(operation) && !self.is(operation, Traits::DEFINITION)
    }

    /// Whether a block's operations run in order, so that they can be scheduled.
    pub(super) fn is_ordered(&self, block: u32) -> bool {
        let region = self.region_of(block);
        !region.has_feedback && (region.owner == NONE || !self.is(region.owner, Traits::TABLE))
    }

    /// Runs [`partition`] on each block whose operations run in order, counting them from its
    /// start. `fusible` is by operation; terminators and definitions never are.
    pub fn partition(&self, fusible: &[bool]) -> Vec<(u32, Lists)> {
        let analysis = self.analyze();
        let dependences = Dependences::new(self, &analysis.effects);
        let blocks = (0..self.blocks.len() as u32).filter(|&block| self.is_ordered(block));
        let group =
            |block| self.partition_block(block, &dependences.of(block), |id| fusible[id as usize]);
        blocks.map(|block| (block, group(block))).collect()
    }

    pub(super) fn partition_block(
        &self,
        block: u32,
        inputs: &Lists,
        is_fusible: impl Fn(u32) -> bool,
    ) -> Lists {
        let is_fusible = |operation| is_fusible(operation) && self.is_movable(operation);
        let fusible: Vec<bool> = self.operations_of(block).map(is_fusible).collect();
        partition(inputs, &fusible, &vec![false; fusible.len()]).expect("the program was checked")
    }
}
