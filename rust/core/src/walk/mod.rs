//! The two visitors: a fold over one term, and a three-way walk over a pair.
//!
//! Both give the answer that a walk of the fully unfolded tree would give. They remember what they
//! found at a shared cell in two ways. First, a result stands while the bindings it saw stand
//! ([`Scopes`]). Second, for a cell that keeps coming back under new bindings, a result is tied to
//! the cell's free variables ([`FreeLists`]), and meeting it again costs one step for each.

mod bindings;
mod fold;
mod free_lists;
mod interrupt;
mod occurrences;
mod pair;
mod scopes;
mod ties;

pub(crate) use bindings::{Bindings, Name};
pub(crate) use fold::{CanonicalName, Digest, fold};
pub(crate) use free_lists::FreeLists;
pub(crate) use interrupt::Interrupt;
pub(crate) use occurrences::{
    Occurrence, OccurrenceTable, Occurrences, bottom_up, find_occurrences,
};
pub(crate) use pair::{EQUALITY, FILTERED, ORDER, PATH, Stop, Trail, compare_isolated, walk_pair};

use scopes::Scopes;

use crate::{Error, Result};

/// How often a shared cell is walked afresh before its free variables are listed. Lists can be
/// long, so a few walks are cheaper.
const WALKS_BEFORE_LISTING: u32 = 8;

/// The allocations of one walk's stacks, kept for the next. On a small term they would otherwise
/// cost as much as the walk.
#[derive(Default)]
pub(crate) struct Spare {
    groups: Vec<scopes::Group>,
    bound_names: Vec<u64>,
    fold_frames: Vec<fold::FoldFrame<'static>>,
    pair_frames: Vec<pair::PairFrame<'static>>,
}

/// The most that one stack keeps between walks. It is generous, because page faults on fresh memory
/// cost more than the walk that fills it.
const SPARE_BYTES: usize = 8 << 20;

/// Takes a vector's allocation for another type of the same layout.
#[inline]
fn reuse<A, B>(vector: &mut Vec<A>) -> Vec<B> {
    let mut vector = std::mem::take(vector);
    vector.clear();
    vector.shrink_to(SPARE_BYTES / size_of::<A>());
    vector.into_iter().map(|_| unreachable!("it is empty")).collect()
}

/// Counts the walks of shared cells that neither kind of memo could save.
#[derive(Default)]
struct Rewalks(usize);

impl Rewalks {
    fn spend(&mut self, shared_cells: usize) -> Result<()> {
        self.0 += 1;
        if self.0 > (1 << 21) + 64 * shared_cells {
            return Err(TOO_MANY_BINDINGS);
        }
        Ok(())
    }
}

const TOO_MANY_BINDINGS: Error =
    Error::Limit("shared subterms are met under millions of different bindings of their variables");
