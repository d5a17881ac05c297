//! The 64-bit structural hash.
//!
//! Each cell already has a name-blind hash of its structure. The fold adds only what that leaves
//! out: which variable stands where and, on request, tensor content.

use hashbrown::HashMap;
use smallvec::SmallVec;
use twox_hash::XxHash3_64;

use crate::schema::Compiled;
use crate::store::{Cell, Id, Store, flag};
use crate::walk::{CanonicalName, Digest, fold};
use crate::{Arena, Options, Result, SchemaId, TensorWork, Term};

/// Combines a state with a word, by a folded 128-bit multiply.
#[inline(always)]
pub(crate) fn mix(state: u64, word: u64) -> u64 {
    let product = u128::from(state ^ word) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

#[inline(always)]
pub(crate) fn immediate_hash(id: Id) -> u64 {
    mix(SEED, id.0.into())
}

/// The name-blind hash of a cell, taken from its children's one at a time.
#[derive(Clone, Copy)]
pub(crate) struct BlindHasher {
    state: u64,
    /// For an unordered collection, the children in an item, and otherwise 0.
    stride: u32,
    /// How many children of the current item are in `item`.
    filled: u32,
    item: u64,
}

impl BlindHasher {
    #[inline(always)]
    pub fn new(schema: &Compiled, children: usize) -> Self {
        let stride = if schema.form.is_unordered() { schema.form.stride() as u32 } else { 0 };
        Self { state: schema.seed ^ children as u64, stride, filled: 0, item: SEED }
    }

    /// Unordered items are summed, so that their hash is known without sorting them.
    #[inline(always)]
    pub fn add(&mut self, child: u64) {
        if self.stride == 0 {
            self.state = mix(self.state, child);
            return;
        }
        (self.item, self.filled) = (mix(self.item, child), self.filled + 1);
        if self.filled == self.stride {
            self.state = self.state.wrapping_add(mix(self.item, SEED));
            (self.item, self.filled) = (SEED, 0);
        }
    }

    #[inline(always)]
    pub fn finish(self, store: &Store) -> u64 {
        (if self.stride == 0 { self.state } else { mix(self.state, SEED) }) & store.hash_mask
    }
}

impl Store {
    #[inline(always)]
    pub(crate) fn blind_hash(&self, id: Id) -> u64 {
        if id.is_immediate() { immediate_hash(id) } else { self.cell(id).blind_hash() }
    }

    #[inline(always)]
    pub(crate) fn scalar_hash(&self, schema: SchemaId, bytes: &[u8]) -> u64 {
        mix(self.schemas[schema].seed, XxHash3_64::oneshot(bytes)) & self.hash_mask
    }
}

pub(crate) const SEED: u64 = 0x243f_6a88_85a3_08d3;

/// A hash that takes no more steps than this is quicker to redo than to cache.
const QUICK_STEPS: usize = 24;

/// A root's hashes, by each of the options. Zero is unknown.
pub(crate) type CachedHashes = [[u64; 2]; 2];

impl Arena {
    /// A hash that equal terms share. It depends on no address and no creation order, unless the
    /// term has something that matches by identity. It may change between releases: store
    /// fingerprints instead. Hashing the same root again takes constant time.
    #[inline]
    pub fn hash(&mut self, term: &Term, options: Options) -> Result<u64> {
        self.hash_id(self.id(term), options)
    }

    /// The free variables, in the order in which [`Options::map_free_vars`] pairs them.
    pub fn free_vars(&mut self, term: &Term) -> Result<Vec<Term>> {
        let (root, mut free) = (self.id(term), Vec::new());
        let Self { store, bindings: [bindings, _], work, interrupt, .. } = self;
        let mut digest = HashDigest { state: SEED, steps: 0, reads_tensors: false, work };
        fold((store, bindings, *interrupt), root, true, &mut digest, |ids| {
            free.extend_from_slice(ids)
        })?;
        free.retain(|&id| !store.cell(id).who().is_dag());
        Ok(free.into_iter().map(|id| self.retained(id)).collect())
    }

    #[inline]
    pub(crate) fn hash_id(&mut self, id: Id, options: Options) -> Result<u64> {
        let (map_free_vars, reads_tensors) = (options.map_free_vars, !options.skip_tensor_content);
        if id.is_immediate() {
            return Ok(mix(immediate_hash(id), SEED) & self.store.hash_mask);
        }
        let header = *self.store.cell(id);
        if !id.is_open() && (!reads_tensors || !header.has(flag::HAS_TENSOR)) {
            return Ok(header.blind_hash());
        }
        let cached =
            |hashes: &CachedHashes| hashes[usize::from(reads_tensors)][usize::from(map_free_vars)];
        let ask_again = |arena: &mut Self| arena.hash_id(id, options);
        if header.has(flag::CACHED)
            && self.store.takes_shortcuts
            && let Some(hash @ 1..) = self.store.hashes.get(&id).map(cached)
        {
            return Ok(self.audited(hash, ask_again));
        }

        let Self { store, bindings: [bindings, _], work, interrupt, .. } = self;
        let mut digest = HashDigest { state: header.blind_hash(), steps: 0, reads_tensors, work };
        fold((store, bindings, *interrupt), id, map_free_vars, &mut digest, |_| ())?;
        let hash = mix(digest.state, SEED) & store.hash_mask;
        if digest.steps > QUICK_STEPS && !work.is_pending() && store.takes_shortcuts {
            store.hashes.entry(id).or_default()[usize::from(reads_tensors)]
                [usize::from(map_free_vars)] = hash;
            store.header_mut(id).bits |= flag::CACHED;
        }
        Ok(self.audited(hash, ask_again))
    }
}

impl Store {
    /// A hash of a few elements of each tensor in a term, in no order, that equal terms share.
    pub(crate) fn sample_hash(&self, root: Id) -> u64 {
        let mut sums: HashMap<Id, u64> = HashMap::new();
        // A value to add, or a shared one to finish, with the sum from before it.
        let mut pending: SmallVec<(Id, Option<u64>), 16> = SmallVec::from([(root, None)]);
        let (mut sum, mut shared) = (0u64, 0);
        while let Some((id, before)) = pending.pop() {
            let cell = (!id.is_immediate()).then(|| self.cell(id));
            let Some(cell) = cell.filter(|cell| cell.has(flag::HAS_TENSOR)) else { continue };
            if let Some(before) = before {
                sums.insert(id, sum.wrapping_sub(before));
            } else if cell.schema() == SchemaId::TENSOR {
                sum = sum.wrapping_add(self.tensor(cell).sample_hash());
            } else if let Some(known) = sums.get(&id) {
                sum = sum.wrapping_add(*known);
            } else {
                // The first few are quicker to walk again than to remember.
                shared += usize::from(cell.has(flag::SHARED));
                if cell.has(flag::SHARED) && shared > QUICK_STEPS {
                    pending.push((id, Some(sum)));
                }
                let children = cell.children().iter().filter(|child| !child.is_immediate());
                children.for_each(|&child| pending.push((child, None)));
            }
        }
        sum & self.hash_mask
    }
}

/// Adds to a name-blind hash what each variable refers to and, on request, tensor content.
struct HashDigest<'a> {
    state: u64,
    steps: usize,
    reads_tensors: bool,
    work: &'a mut TensorWork,
}

impl Digest for HashDigest<'_> {
    type Summary = u64;
    type EncodedName = u64;
    const BINDER_DENSITY: u64 = 1024;
    const SKIPS_STRUCTURE: bool = true;

    #[inline(always)]
    fn reads_plain(&mut self, store: &Store, id: Id) -> bool {
        self.steps += 1;
        self.reads_tensors && store.cell(id).has(flag::HAS_TENSOR)
    }

    #[inline(always)]
    fn reads_tensors(&self) -> bool {
        self.reads_tensors
    }

    #[inline(always)]
    fn immediate(&mut self, _: Id) {
        self.steps += 1;
    }

    #[inline(always)]
    fn cell(&mut self, store: &Store, _: Id, cell: Cell<'_>) -> Result<()> {
        if cell.schema() == SchemaId::TENSOR {
            let hash = self.work.hash(store.tensor(cell));
            self.absorb(hash);
        }
        Ok(())
    }

    fn open_typed(&mut self, store: &Store, id: Id, is_read: bool) -> Result<()> {
        for &child in store.cell(id).children().iter().filter(|_| is_read) {
            self.absorb(store.blind_hash(child));
        }
        Ok(())
    }

    #[inline(always)]
    fn encode_name((class, value): CanonicalName) -> u64 {
        // Names are small and regular, so each is spread over the word before it is mixed in.
        mix(SEED.wrapping_mul(u64::from(class) * 2 + 3), value)
    }

    #[inline(always)]
    fn name(&mut self, name: u64) {
        self.absorb(name);
    }

    #[inline(always)]
    fn free_by_identity(&mut self, _: &Store, _: Id) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn begin(&mut self) -> u64 {
        std::mem::replace(&mut self.state, SEED)
    }

    #[inline(always)]
    fn end(&mut self, outer: u64) -> u64 {
        // The rotation keeps a summary from cancelling an outer state that went the same way.
        std::mem::replace(&mut self.state, outer).rotate_left(29)
    }

    #[inline(always)]
    fn absorb(&mut self, summary: u64) {
        self.state = mix(self.state, summary);
        self.steps += 1;
    }
}
