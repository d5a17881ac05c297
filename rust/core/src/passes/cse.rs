//! Common subexpressions: an operation merges into an equal one that dominates it.
//!
//! Each point of the program has an epoch, which changes at every write and wherever paths with
//! different writes meet. A read is keyed by its epoch, so it finds only reads that must have seen
//! the same memory. Anything else is keyed by the epoch at which its isolated region began.

use hashbrown::hash_table::Entry;
use hashbrown::{HashMap, HashSet, HashTable};
use smallvec::SmallVec;

use super::canonical::Canonicalizer;
use super::dominance::Dominance;
use super::effects::Analysis;
use super::{Effects, Lists, Program, Traits};
use crate::hash::{SEED, mix};

/// One step of a plan: remove `duplicate`, and use the results of `kept` for its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Merge {
    /// The operation to remove.
    pub duplicate: u32,
    /// The operation that stands in for it. No step removes it, but with an operation around it.
    pub kept: u32,
}

impl Program {
    /// Plans the removal of each operation that repeats one that dominates it. Steps inside an
    /// operation come before the step that removes it. Unreachable blocks are not searched.
    pub fn cse(&self) -> Vec<Merge> {
        Search::new(self, false).run()
    }

    /// Like [`Program::cse`], for constants alone.
    pub fn cse_of_constants(&self) -> Vec<Merge> {
        Search::new(self, true).run()
    }
}

#[derive(Clone, Copy)]
struct Place {
    epoch: u32,
    island: u32,
}

enum Task {
    Region(u32, Place),
    Block(u32, Place),
    /// Goes on in a block from an operation whose regions have been searched.
    Resume(u32, Place),
    Close(u32),
}

struct Search<'a> {
    program: &'a Program,
    analysis: Analysis,
    only_constants: bool,
    tasks: Vec<Task>,
    epochs: u32,
    /// By block: the blocks that it immediately dominates, and whether each starts an epoch.
    dominated: HashMap<u32, Vec<(u32, bool)>>,
    /// By block: whether what has been seen of it dominates the current point.
    is_open: Vec<bool>,
    /// Operations with their epochs, by all but what their regions hold. One that has gone out of
    /// scope never comes back, so it is overwritten rather than removed.
    known: HashTable<(u32, u32)>,
    /// Operations with regions, by canonical form. That is made only once another of the same size
    /// is in scope.
    by_form: HashMap<Vec<u32>, u32>,
    has_form: HashSet<u32>,
    canonicalizer: Canonicalizer<'a>,
    /// By region: how many operations remain in it, at any depth.
    sizes: Vec<u32>,
    leaders: Vec<u32>,
    is_gone: Vec<bool>,
    merges: Vec<Merge>,
}

impl<'a> Search<'a> {
    fn new(program: &'a Program, only_constants: bool) -> Self {
        Self {
            program,
            analysis: program.analyze(),
            only_constants,
            tasks: vec![Task::Region(0, Place { epoch: 0, island: 0 })],
            epochs: 0,
            dominated: HashMap::new(),
            is_open: vec![false; program.blocks.len()],
            known: HashTable::with_capacity(program.operations.len()),
            by_form: HashMap::new(),
            has_form: HashSet::new(),
            canonicalizer: Canonicalizer::new(program, true),
            sizes: vec![0; program.regions.len()],
            leaders: (0..program.values.len() as u32).collect(),
            is_gone: vec![false; program.operations.len()],
            merges: Vec::new(),
        }
    }

    fn run(mut self) -> Vec<Merge> {
        while let Some(task) = self.tasks.pop() {
            match task {
                Task::Region(region, place) => self.enter_region(region, place),
                Task::Block(block, place) => {
                    self.is_open[block as usize] = true;
                    self.search_from(block, self.program.operations_of(block).start, place);
                }
                Task::Resume(operation, place) => {
                    let place = self.pass(operation, place);
                    self.search_from(self.program.at(operation).block, operation + 1, place);
                }
                Task::Close(block) => self.is_open[block as usize] = false,
            }
        }
        self.merges
    }

    #[inline]
    fn clobbers(&self, operation: u32) -> bool {
        self.analysis.effects[operation as usize].has_any(Effects::CLOBBERS)
    }

    #[inline]
    fn new_epoch_if(&mut self, condition: bool, place: Place) -> Place {
        self.epochs += u32::from(condition);
        if condition { Place { epoch: self.epochs, ..place } } else { place }
    }

    fn enter_region(&mut self, region: u32, place: Place) {
        let (program, blocks) = (self.program, self.program.blocks_of(region));
        let (entry, count) = (blocks.start, blocks.len());
        if count == 0 {
            return;
        }
        if program.regions[region as usize].has_feedback
            && program.operations_in(region).any(|id| self.clobbers(id))
        {
            // A write may come between any two reads.
            for operation in program.operations_in(region) {
                let effects = &mut self.analysis.effects[operation as usize];
                if effects.has_any(Effects::READS) {
                    *effects |= Effects::WRITES;
                }
            }
        }
        let mut loops_back = false;
        if !program.successors(entry).is_empty() {
            let targets = |block| program.successors(block).iter().map(|to| to - entry);
            let successors: Lists = blocks.clone().map(targets).collect();
            let dominance = Dominance::new(&successors);
            let writes = |&at: &u32| program.operations_of(entry + at).any(|id| self.clobbers(id));
            let is_join = dominance.joins(&successors, (0..count as u32).filter(writes));
            let child = |&at: &u32| (entry + at, is_join[at as usize]);
            let children = dominance.children.iter().map(|list| list.iter().map(child).collect());
            self.dominated.extend(blocks.zip(children));
            loops_back = is_join[0];
        }
        let place = self.new_epoch_if(loops_back, place);
        self.tasks.push(Task::Block(entry, place));
    }

    fn search_from(&mut self, block: u32, first: u32, mut place: Place) {
        let program = self.program;
        for operation in first..program.operations_of(block).end {
            if program.regions_of(operation).is_empty() {
                place = self.pass(operation, place);
                continue;
            }
            self.tasks.push(Task::Resume(operation, place));
            let is_isolated =
                program.is(operation, Traits::ISOLATED | Traits::SEALED | Traits::DEFINITION);
            // Its regions may run in any order, and more than once.
            let is_stale =
                is_isolated || self.clobbers(operation) || program.is(operation, Traits::DEFERRED);
            for region in program.regions_of(operation).rev() {
                let mut inner = self.new_epoch_if(is_stale, place);
                if is_isolated {
                    inner.island = inner.epoch;
                }
                self.tasks.push(Task::Region(region, inner));
            }
            return;
        }
        self.tasks.push(Task::Close(block));
        for (child, is_join) in self.dominated.remove(&block).into_iter().flatten().rev() {
            let place = self.new_epoch_if(is_join, place);
            self.tasks.push(Task::Block(child, place));
        }
    }

    /// Merges an operation if it can, and returns the place after it.
    #[inline(always)]
    fn pass(&mut self, operation: u32, place: Place) -> Place {
        let (program, effects) = (self.program, self.analysis.effects[operation as usize]);
        let is_fixed = effects.has_any(Effects::UNREPEATABLE)
            || !program.is_movable(operation)
            || self.only_constants && !program.is(operation, Traits::CONSTANT)
            || program.results(operation).any(|value| self.analysis.is_changed[value as usize]);
        let epoch = if effects.has_any(Effects::READS) { place.epoch } else { place.island };
        if !is_fixed && let Some(kept) = self.find_or_add(operation, epoch) {
            for (value, leader) in program.results(operation).zip(program.results(kept)) {
                self.leaders[value as usize] = leader;
            }
            self.is_gone[operation as usize] = true;
            self.merges.push(Merge { duplicate: operation, kept });
        } else {
            let region = program.blocks[program.at(operation).block as usize].region;
            self.sizes[region as usize] += 1 + size(program, &self.sizes, operation);
        }
        self.new_epoch_if(self.clobbers(operation), place)
    }

    #[inline(always)]
    fn find_or_add(&mut self, operation: u32, epoch: u32) -> Option<u32> {
        let Self { program, leaders, sizes, known, .. } = self;
        let keys = Keys { program, leaders, sizes };
        let is_same = |&(other, its): &(u32, u32)| its == epoch && keys.are_same(operation, other);
        let rehash = |&(other, epoch): &(u32, u32)| keys.hash(other, epoch);
        let rival = match known.entry(keys.hash(operation, epoch), is_same, rehash) {
            Entry::Occupied(entry) if self.is_open[program.at(entry.get().0).block as usize] => {
                entry.get().0
            }
            entry => {
                entry.insert((operation, epoch));
                return None;
            }
        };
        if program.regions_of(operation).is_empty() {
            return Some(rival);
        }
        if !self.has_form.contains(&rival) {
            self.find_or_add_by_form(rival, epoch);
        }
        self.find_or_add_by_form(operation, epoch)
    }

    #[inline(never)]
    fn find_or_add_by_form(&mut self, operation: u32, epoch: u32) -> Option<u32> {
        self.has_form.insert(operation);
        let is_gone = |id: u32| self.is_gone[id as usize];
        let form =
            self.canonicalizer.canonicalize(operation, is_gone, |id| self.leaders[id as usize])?;
        let key = [form.words, form.references, vec![epoch]].concat();
        let kept = self.by_form.entry(key).or_insert(operation);
        if !self.is_open[self.program.at(*kept).block as usize] {
            *kept = operation;
        }
        Some(*kept).filter(|&kept| kept != operation)
    }
}

#[inline]
fn size(program: &Program, sizes: &[u32], operation: u32) -> u32 {
    program.regions_of(operation).map(|region| sizes[region as usize]).sum()
}

/// Hashes and compares all of an operation but what its regions hold.
struct Keys<'a> {
    program: &'a Program,
    leaders: &'a [u32],
    sizes: &'a [u32],
}

impl Keys<'_> {
    #[inline(always)]
    fn operands(&self, operation: u32) -> impl Iterator<Item = u32> {
        self.program.operands(operation).iter().map(|&value| self.leaders[value as usize])
    }

    #[inline(always)]
    fn types(&self, operation: u32) -> impl Iterator<Item = u32> {
        self.program.results(operation).map(|value| self.program.value(value).class)
    }

    #[inline(always)]
    fn hash(&self, operation: u32, epoch: u32) -> u64 {
        let (program, [opcode, second, third]) =
            (self.program, self.program.summary(operation).head);
        let join = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let head = mix(mix(SEED, join(opcode, epoch)), join(second, third));
        let turn = u32::from(!program.is(operation, Traits::COMMUTATIVE));
        let operands = self.operands(operation).map(|value| mix(SEED, value.into()));
        let inputs = operands.fold(0u64, |sum, hash| sum.rotate_left(turn).wrapping_add(hash));
        let rest = self.types(operation).chain(program.links(operation).references.iter().copied());
        let hash = rest.fold(mix(head, inputs), |hash, word| mix(hash, word.into()));
        mix(hash, size(program, self.sizes, operation).into())
    }

    fn are_same(&self, a: u32, b: u32) -> bool {
        let program = self.program;
        let sorted = |operation| {
            let mut operands: SmallVec<u32, 4> = self.operands(operation).collect();
            operands.sort_unstable();
            operands
        };
        let rest = |id| {
            let links = program.links(id);
            (program.regions_of(id).len(), size(program, self.sizes, id), links.callee)
        };
        program.summary(a) == program.summary(b)
            && (self.operands(a).eq(self.operands(b))
                || program.is(a, Traits::COMMUTATIVE) && sorted(a) == sorted(b))
            && self.types(a).eq(self.types(b))
            && program.links(a).references.iter().eq(&program.links(b).references)
            && rest(a) == rest(b)
    }
}
