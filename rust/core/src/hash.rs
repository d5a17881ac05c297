//! The 64-bit structural hash.
//!
//! Each cell already has a name-blind hash of its structure. The fold adds only what that leaves
//! out: which variable stands where and, on request, tensor content.

use crate::store::{Cell, Id, Store, flag};
use crate::walk::{Digest, Spelling, fold};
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

const SEED: u64 = 0x243f_6a88_85a3_08d3;

/// How much of each tensor a hash reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    None,
    Sample,
    All,
}

/// A root's hashes, for each [`Content`] with and without mapped free variables. Zero is unknown.
pub(crate) type CachedHashes = [[u64; 2]; 3];

impl Arena {
    /// A hash that equal terms share. It depends on no address and no creation order, unless the
    /// term has something that matches by identity. It may change between releases: store
    /// fingerprints instead. Hashing the same root again takes constant time.
    #[inline]
    pub fn hash(&mut self, term: &Term, options: Options) -> Result<u64> {
        let content = if options.skip_tensor_content { Content::None } else { Content::All };
        self.hash_id(self.id(term), options.map_free_vars, content)
    }

    /// The free variables, in the order in which [`Options::map_free_vars`] pairs them.
    pub fn free_vars(&mut self, term: &Term) -> Result<Vec<Term>> {
        let (root, mut free) = (self.id(term), Vec::new());
        let Self { store, bindings: [bindings, _], work, .. } = self;
        let mut wiring = Wiring { state: SEED, content: Content::None, work };
        fold(store, bindings, root, true, &mut wiring, |ids| free.extend_from_slice(ids))?;
        free.retain(|&id| !store.cell(id).who().is_dag());
        Ok(free.into_iter().map(|id| self.retained(id)).collect())
    }

    #[inline]
    pub(crate) fn hash_id(&mut self, id: Id, map_free_vars: bool, content: Content) -> Result<u64> {
        if id.is_immediate() {
            return Ok(mix(immediate_hash(id), SEED) & self.store.hash_mask);
        }
        let header = *self.store.cell(id);
        if !id.is_open() && (content == Content::None || !header.has(flag::HAS_TENSOR)) {
            return Ok(header.blind_hash());
        }
        let cached = |hashes: &CachedHashes| hashes[content as usize][usize::from(map_free_vars)];
        if header.has(flag::HASH_CACHED)
            && let Some(hash @ 1..) = self.store.hashes.get(&id).map(cached)
        {
            return Ok(hash);
        }

        let Self { store, bindings: [bindings, _], work, .. } = self;
        let mut wiring = Wiring { state: header.blind_hash(), content, work };
        fold(store, bindings, id, map_free_vars, &mut wiring, |_| ())?;
        let hash = mix(wiring.state, SEED) & store.hash_mask;
        if header.is_large() && !work.is_pending() {
            store.hashes.entry(id).or_default()[content as usize][usize::from(map_free_vars)] =
                hash;
            store.header_mut(id).bits |= flag::HASH_CACHED;
        }
        Ok(hash)
    }
}

struct Wiring<'a> {
    state: u64,
    content: Content,
    work: &'a mut TensorWork,
}

impl Digest for Wiring<'_> {
    type Summary = u64;
    type Spelled = u64;
    const BUSHINESS: u64 = 1024;
    const SKIPS_STRUCTURE: bool = true;

    #[inline(always)]
    fn reads_plain(&self, store: &Store, id: Id) -> bool {
        self.content != Content::None && store.cell(id).has(flag::HAS_TENSOR)
    }

    #[inline(always)]
    fn immediate(&mut self, _: Id) {}

    #[inline(always)]
    fn cell(&mut self, store: &Store, _: Id, cell: Cell<'_>) -> Result<()> {
        if cell.schema() == SchemaId::TENSOR {
            let tensor = store.tensor(cell);
            let is_sampled = self.content == Content::Sample;
            let hash = if is_sampled { tensor.sample_hash() } else { self.work.hash(tensor) };
            self.absorb(hash);
        }
        Ok(())
    }

    fn open_typed(&mut self, store: &Store, id: Id, is_read: bool) -> Result<()> {
        for &child in store.cell(id).children().iter().filter(|_| is_read) {
            let is_cell = !child.is_immediate();
            self.absorb(if is_cell {
                store.cell(child).blind_hash()
            } else {
                immediate_hash(child)
            });
        }
        Ok(())
    }

    #[inline(always)]
    fn spell((class, value): Spelling) -> u64 {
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
    }
}
