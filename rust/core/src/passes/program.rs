//! The description of a program that every plan is made from.
//!
//! Operations, values, blocks and regions are each numbered from 0. A region's operations are
//! consecutive, and come after the operation that holds it. Region 0 is the root.

use std::ops::{BitOr, Range};

use super::{Effects, NONE};

/// A program in SSA form with regions, checked by [`Draft::finish`](super::Draft::finish).
pub struct Program {
    pub(super) operations: Vec<Operation>,
    pub(super) operands: Vec<u32>,
    pub(super) values: Vec<Value>,
    pub(super) blocks: Vec<Block>,
    pub(super) regions: Vec<Region>,
    /// The first is empty, and serves most operations.
    pub(super) links: Vec<Links>,
}

/// Why a description was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("operation {operation} {problem}")]
pub struct Malformed {
    /// The operation at fault.
    pub operation: u32,
    /// What it does wrong.
    pub problem: &'static str,
}

/// What an operation is, apart from what it is connected to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The [classes](super::Editor::class) of all that gives it its meaning, the opcode first.
    /// Its [references](Links::references) and the name that it defines are left out.
    pub head: [u32; 3],
    /// Its own effects. For a definition, those of calling it.
    pub effects: Effects,
    /// What kind of operation it is.
    pub traits: Traits,
}

/// Facts about an operation, joined with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits(pub(super) u8);

impl Traits {
    /// Its operands may come in any order.
    pub const COMMUTATIVE: Self = Self(1);
    /// It ends its block.
    pub const TERMINATOR: Self = Self(2);
    /// Its regions see no value around it.
    pub const ISOLATED: Self = Self(4);
    /// It defines a symbol, and its regions run only when that is called.
    pub const DEFINITION: Self = Self(8);
    /// It is a module: a definition that holds only definitions.
    pub const TABLE: Self = Self(16);
    /// It makes one value out of nothing but its head.
    pub const CONSTANT: Self = Self(32);
    /// Its regions may be isolated for all we know, so they gain no use of a value around it.
    pub const SEALED: Self = Self(64);
    /// Its regions may run at some later time, whatever its effects say.
    pub const DEFERRED: Self = Self(128);

    /// The traits with these bits, from 1 for `COMMUTATIVE` to 128 for `DEFERRED`.
    pub fn from_bits(bits: u8) -> Self {
        Self(bits)
    }

    /// These if the condition holds, or else none.
    #[inline]
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self(0) }
    }
}

impl BitOr for Traits {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The connections that few operations have.
#[derive(Clone, Debug, Default)]
pub struct Links {
    /// The blocks that it may branch to.
    pub successors: Vec<u32>,
    /// The values that it changes in place.
    pub in_place: Vec<u32>,
    /// The definitions that its head mentions, in an order that equal heads share.
    pub references: Vec<u32>,
    /// The definition that it calls.
    pub callee: Option<u32>,
}

pub(super) struct Operation {
    pub summary: Summary,
    pub block: u32,
    pub links: u32,
    pub operands: Range<u32>,
    pub results: Range<u32>,
    pub regions: Range<u32>,
}

pub(super) struct Value {
    /// The class of its type.
    pub class: u32,
    pub block: u32,
    /// `NONE` for an argument.
    pub producer: u32,
}

pub(super) struct Block {
    pub region: u32,
    pub arguments: Range<u32>,
    pub operations: Range<u32>,
}

pub(super) struct Region {
    /// `NONE` for the root.
    pub owner: u32,
    pub blocks: Range<u32>,
    pub is_graph: bool,
    /// Whether it is a graph in which a use does come before its definition.
    pub has_feedback: bool,
    pub depth: u32,
    /// The depth of the outermost region whose values it sees.
    pub horizon: u32,
}

impl Region {
    pub fn new(owner: u32, is_graph: bool, depth: u32, horizon: u32) -> Self {
        Self { owner, blocks: 0..0, is_graph, has_feedback: false, depth, horizon }
    }
}

impl Program {
    /// Fails unless there is memory for any one plan, which itself does not check.
    pub fn require_room(&self) -> crate::Result<()> {
        let large = self.operations.len() + self.blocks.len() + self.regions.len();
        crate::require_room_for(256 * large + 64 * (self.values.len() + self.operands.len()))
    }

    /// All operations.
    pub fn operations(&self) -> Range<u32> {
        0..self.operations.len() as u32
    }

    /// All regions.
    pub fn regions(&self) -> Range<u32> {
        0..self.regions.len() as u32
    }

    /// What an operation is.
    #[inline]
    pub fn summary(&self, operation: u32) -> &Summary {
        &self.at(operation).summary
    }

    /// Whether an operation has any of these traits.
    #[inline]
    pub fn is(&self, operation: u32, traits: Traits) -> bool {
        self.summary(operation).traits.0 & traits.0 != 0
    }

    /// The values that an operation uses.
    #[inline]
    pub fn operands(&self, operation: u32) -> &[u32] {
        let Range { start, end } = self.at(operation).operands;
        &self.operands[start as usize..end as usize]
    }

    /// The values that an operation defines.
    #[inline]
    pub fn results(&self, operation: u32) -> Range<u32> {
        self.at(operation).results.clone()
    }

    /// An operation's other connections.
    #[inline]
    pub fn links(&self, operation: u32) -> &Links {
        &self.links[self.at(operation).links as usize]
    }

    /// The regions that an operation holds.
    #[inline]
    pub fn regions_of(&self, operation: u32) -> Range<u32> {
        self.at(operation).regions.clone()
    }

    /// The blocks of a region, the entry first.
    #[inline]
    pub fn blocks_of(&self, region: u32) -> Range<u32> {
        self.regions[region as usize].blocks.clone()
    }

    /// The arguments of a block.
    pub fn arguments(&self, block: u32) -> Range<u32> {
        self.blocks[block as usize].arguments.clone()
    }

    /// The operations of a block.
    #[inline]
    pub fn operations_of(&self, block: u32) -> Range<u32> {
        self.blocks[block as usize].operations.clone()
    }

    /// The operations of all blocks of a region.
    pub fn operations_in(&self, region: u32) -> Range<u32> {
        match self.blocks_of(region) {
            blocks if blocks.is_empty() => 0..0,
            Range { start, end } => {
                self.operations_of(start).start..self.operations_of(end - 1).end
            }
        }
    }

    /// The operation that holds this one.
    #[inline]
    pub fn parent(&self, operation: u32) -> Option<u32> {
        Some(self.region_of(self.at(operation).block).owner).filter(|&owner| owner != NONE)
    }

    #[inline]
    pub(super) fn at(&self, operation: u32) -> &Operation {
        &self.operations[operation as usize]
    }

    #[inline]
    pub(super) fn value(&self, value: u32) -> &Value {
        &self.values[value as usize]
    }

    #[inline]
    pub(super) fn region_of(&self, block: u32) -> &Region {
        &self.regions[self.blocks[block as usize].region as usize]
    }

    #[inline]
    pub(super) fn ends_block(&self, operation: u32) -> bool {
        self.is(operation, Traits::TERMINATOR) || !self.links(operation).successors.is_empty()
    }

    pub(super) fn successors(&self, block: u32) -> &[u32] {
        self.operations_of(block).next_back().map_or(&[], |last| &self.links(last).successors)
    }

    /// Visits these operations and all inside them, in written order. Each is given with the way
    /// to it, as the last of a list that starts at one of `roots`.
    #[inline]
    pub(super) fn walk(&self, roots: Range<u32>, mut visit: impl FnMut(u32, &[u32])) {
        let (mut pending, mut path) = (vec![(roots, 0)], Vec::new());
        while let Some((mut operations, depth)) = pending.pop() {
            path.resize(depth + 1, NONE);
            while let Some(operation) = operations.next() {
                path[depth] = operation;
                visit(operation, &path);
                let regions = self.regions_of(operation);
                if !regions.is_empty() {
                    pending.push((operations, depth));
                    pending.extend(regions.rev().map(|id| (self.operations_in(id), depth + 1)));
                    break;
                }
            }
        }
    }

    /// Visits each use of a value, with the operation of the value's own region that is the user
    /// or holds it.
    pub(super) fn each_use(&self, mut visit: impl FnMut(&Value, u32)) {
        self.walk(self.operations_in(0), |operation, path| {
            for value in self.operands(operation).iter().map(|&value| self.value(value)) {
                visit(value, path[self.region_of(value.block).depth as usize]);
            }
        });
    }
}
