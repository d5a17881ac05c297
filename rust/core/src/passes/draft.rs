//! Describing a program, and checking the description before any plan trusts it.

use super::program::{Block, Operation, Region, Value};
use super::{Links, Malformed, NONE, Program, Summary, Traits};

/// A [`Program`] being described, a whole region at a time.
///
/// Values are numbered as they are added. An operation may name values, blocks and definitions
/// that come later.
pub struct Draft(Program);

impl std::ops::Deref for Draft {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.0
    }
}

impl Draft {
    /// A program whose root region has no block yet. In a graph region a definition need not come
    /// before its uses.
    pub fn new(is_graph: bool) -> Self {
        let (operations, operands, values, blocks) = Default::default();
        let regions = vec![Region::new(NONE, is_graph, 0, 0)];
        let links = vec![Links::default()];
        Self(Program { operations, operands, values, blocks, regions, links })
    }

    /// Makes room for this many more operations.
    pub fn reserve(&mut self, operations: usize) {
        self.0.operations.reserve(operations);
        self.0.values.reserve(operations);
        self.0.operands.reserve(2 * operations);
    }

    /// Adds a block, with an argument for each class of type.
    ///
    /// # Panics
    ///
    /// If another region got a block since this one did.
    pub fn add_block(&mut self, region: u32, arguments: impl IntoIterator<Item = u32>) -> u32 {
        let block = self.blocks.len() as u32;
        let blocks = &mut self.0.regions[region as usize].blocks;
        if blocks.start == blocks.end {
            *blocks = block..block;
        }
        assert!(blocks.end == block, "a region's blocks are added together");
        blocks.end += 1;
        let (arguments, next) = (self.add_values(arguments, block, NONE), self.operations().end);
        self.0.blocks.push(Block { region, arguments, operations: next..next });
        block
    }

    /// Adds an operation to the newest block, with a result for each class of type, and with empty
    /// regions, each a graph or not.
    ///
    /// # Panics
    ///
    /// If there is no block.
    #[inline(always)]
    pub fn add_operation(
        &mut self,
        summary: Summary,
        operands: impl IntoIterator<Item = u32>,
        results: impl IntoIterator<Item = u32>,
        regions: impl IntoIterator<Item = bool>,
    ) -> u32 {
        self.0.blocks.last_mut().expect("a block to add to").operations.end += 1;
        let (owner, block) = (self.operations().end, self.blocks.len() as u32 - 1);
        let results = self.add_values(results, block, owner);
        let (first_operand, first_region) = (self.operands.len() as u32, self.regions().end);
        operands.into_iter().for_each(|operand| self.0.operands.push(operand));
        for is_graph in regions {
            let outer = self.region_of(block);
            let depth = outer.depth + 1;
            let is_isolated = summary.traits.0 & Traits::ISOLATED.0 != 0;
            let horizon = if is_isolated { depth } else { outer.horizon };
            self.0.regions.push(Region::new(owner, is_graph, depth, horizon));
        }
        let operands = first_operand..self.operands.len() as u32;
        let regions = first_region..self.regions().end;
        self.0.operations.push(Operation { summary, block, links: 0, operands, results, regions });
        owner
    }

    #[inline(always)]
    fn add_values(
        &mut self,
        classes: impl IntoIterator<Item = u32>,
        block: u32,
        producer: u32,
    ) -> std::ops::Range<u32> {
        let first = self.values.len() as u32;
        classes.into_iter().for_each(|class| self.0.values.push(Value { class, block, producer }));
        first..self.values.len() as u32
    }

    /// Changes what an operation is. Whether it is isolated must stay as it was.
    pub fn summary_mut(&mut self, operation: u32) -> &mut Summary {
        &mut self.0.operations[operation as usize].summary
    }

    /// Changes the values that an operation uses.
    #[inline]
    pub fn operands_mut(&mut self, operation: u32) -> &mut [u32] {
        let std::ops::Range { start, end } = self.at(operation).operands;
        &mut self.0.operands[start as usize..end as usize]
    }

    /// Changes an operation's other connections.
    pub fn links_mut(&mut self, operation: u32) -> &mut Links {
        let Program { operations, links, .. } = &mut self.0;
        let index = &mut operations[operation as usize].links;
        if *index == 0 {
            *index = links.len() as u32;
            links.push(Links::default());
        }
        &mut links[*index as usize]
    }

    /// Checks the description.
    pub fn finish(mut self) -> Result<Program, Malformed> {
        let (mut checked, mut with_feedback) = (Ok(()), Vec::new());
        self.walk(self.operations_in(0), |operation, path| {
            if checked.is_ok()
                && let Err(problem) = self.check(operation, path, &mut with_feedback)
            {
                checked = Err(Malformed { operation, problem });
            }
        });
        for region in with_feedback {
            self.0.regions[region as usize].has_feedback = true;
        }
        checked.map(|()| self.0)
    }

    #[inline]
    fn check(
        &self,
        operation: u32,
        path: &[u32],
        with_feedback: &mut Vec<u32>,
    ) -> Result<(), &'static str> {
        let (block, links) = (self.at(operation).block, self.links(operation));
        for &value in self.operands(operation) {
            let value = self.values.get(value as usize).ok_or("uses an undefined value")?;
            let is_near = value.block == block && (value.producer < operation);
            if !is_near && self.is_early_use(value, block, path)? {
                with_feedback.push(self.blocks[value.block as usize].region);
            }
        }
        if self.ends_block(operation) && operation + 1 != self.operations_of(block).end {
            return Err("ends its block, but is not the last in it");
        }
        if self.at(operation).links == 0 {
            return Ok(());
        }
        if !links.successors.iter().all(|to| self.region_of(block).blocks.contains(to)) {
            return Err("branches to a block that is not in its region");
        }
        if !links.in_place.iter().all(|value| self.operands(operation).contains(value)) {
            return Err("changes a value in place that is not one of its operands");
        }
        let is_defined = |&id: &u32| id < self.operations().end && self.is(id, Traits::DEFINITION);
        if !links.references.iter().chain(&links.callee).all(is_defined) {
            return Err("refers to something that is not a definition");
        }
        Ok(())
    }

    fn is_early_use(&self, value: &Value, block: u32, path: &[u32]) -> Result<bool, &'static str> {
        let home = self.region_of(value.block);
        let user = path.get(home.depth as usize).copied();
        let user = (user.filter(|&user| home.blocks.contains(&self.at(user).block)))
            .ok_or("uses a value of a region that it is not in")?;
        if home.depth < self.region_of(block).horizon {
            return Err("is in an isolated region, but uses a value from outside");
        }
        let is_early = self.at(user).block == value.block && (user..NONE).contains(&value.producer);
        if is_early && !home.is_graph {
            return Err("uses a value before its definition; only a graph region may hold a cycle");
        }
        Ok(is_early)
    }
}
