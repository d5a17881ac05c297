//! The reference mode, and the audit that checks the shortcuts against it.
//!
//! A shortcut is code that only saves time. Each one stands behind
//! [`Store::takes_shortcuts`](crate::store::Store::takes_shortcuts), so that the plain path can
//! always be run alone.

use std::fmt::Debug;
use std::mem::take;

use crate::{Arena, Result, TensorWork};

/// An arena audits this many answers in a row, which covers a small test whole...
const FIRST_AUDITS: u32 = 256;
/// ...and then one in this many. It is a prime, so that every kind of question has its turn.
const AUDIT_PERIOD: u32 = 251;

impl Arena {
    /// An arena that takes no shortcuts, to check that a surprising answer does not come from one.
    ///
    /// It gives the same answers, hashes and fingerprints as [`Arena::new`], more slowly. But it
    /// reads on where a shortcut would find a difference at once, so it may refuse a pair of
    /// unequal terms for a part that would otherwise go unread.
    ///
    /// It keeps what sharing needs: a cell equals itself, a walk remembers the shared cells that
    /// it has met, and a tensor keeps its digests.
    pub fn reference() -> Self {
        let mut arena = Self::new();
        arena.store.takes_shortcuts = false;
        arena
    }

    /// Whether it was made by [`Arena::reference`].
    #[inline]
    pub fn is_reference(&self) -> bool {
        !self.store.takes_shortcuts
    }

    /// Returns `answer`. A debug build first checks it by calling `ask` with the shortcuts off.
    ///
    /// To keep tests quick, only a sample of answers is checked, and a check is given up after a
    /// few thousand steps or a mebibyte of tensor content.
    #[inline(always)]
    pub(crate) fn audited<T: PartialEq + Debug>(
        &mut self,
        answer: T,
        ask: impl FnOnce(&mut Self) -> Result<T>,
    ) -> T {
        if cfg!(debug_assertions) && self.is_audit_due() {
            let (outer_work, mut work) = (take(&mut self.work), TensorWork::default());
            self.store.takes_shortcuts = false;
            let expected = self.interruptible(|| true, |arena| arena.attempt(&mut work, ask));
            (self.store.takes_shortcuts, self.work) = (true, outer_work);
            if let (Ok(expected), false) = (expected, work.is_pending()) {
                assert_eq!(answer, expected, "a shortcut changed an answer");
            }
        }
        answer
    }

    fn is_audit_due(&mut self) -> bool {
        // While tensor work is pending, an answer is only a guess.
        if self.is_reference() || self.work.is_pending() {
            return false;
        }
        self.answers = self.answers.wrapping_add(1);
        self.answers <= FIRST_AUDITS || self.answers.is_multiple_of(AUDIT_PERIOD)
    }
}

/// Each test damages one cache, which only code inside the crate can do.
#[cfg(all(test, debug_assertions))]
mod tests {
    use crate::store::HEADER_WORDS;
    use crate::walk::compare_isolated;
    use crate::{Arena, Field, Kind, Options, Schema, SchemaId, Term};

    /// A tuple of 40 pairs, each of a number and one of two variables.
    fn pairs(arena: &mut Arena) -> Term {
        let var = arena.define(Schema::record("Var", [] as [Field; 0]).kind(Kind::Var)).unwrap();
        let variables = [(); 2].map(|()| arena.node(var, &[]).unwrap());
        let pairs: [Term; 40] = std::array::from_fn(|index| {
            let number = arena.int(index as i64).unwrap();
            arena.node(SchemaId::TUPLE, &[&number, &variables[index % 2]]).unwrap()
        });
        arena.node(SchemaId::TUPLE, &pairs.each_ref()).unwrap()
    }

    #[test]
    #[should_panic = "a shortcut changed an answer"]
    fn a_wrong_cached_hash_is_caught() {
        let mut arena = Arena::new();
        let term = pairs(&mut arena);
        arena.hash(&term, Options::STRUCTURE).unwrap();
        arena.store.hashes.values_mut().for_each(|hashes| hashes[0][0] ^= 2);
        arena.hash(&term, Options::STRUCTURE).unwrap();
    }

    #[test]
    #[should_panic = "a shortcut changed an answer"]
    fn a_wrong_flatterm_is_caught() {
        let mut arena = Arena::new();
        let term = pairs(&mut arena);
        let words = arena.store.pages.get_mut(arena.id(&term).address());
        // The flatterm's variables come after the children and two lengths.
        words[HEADER_WORDS + 40 + 2..].swap(0, 1);
        arena.hash(&term, Options::STRUCTURE).unwrap();
    }

    #[test]
    #[should_panic = "a shortcut changed an answer"]
    fn a_wrong_rank_is_caught() {
        let mut arena = Arena::with_colliding_hashes();
        let [a, b] = [0, 1].map(|number| {
            let number = arena.int(number).unwrap();
            let inner = arena.node(SchemaId::TUPLE, &[&number]).unwrap();
            let term = arena.node(SchemaId::TUPLE, &[&inner; 40]).unwrap();
            arena.id(&term)
        });
        compare_isolated(&mut arena, a, b, true).unwrap();
        let ranks = &mut arena.store.ranks[1];
        let shape = ranks.get(a).unwrap().shape;
        ranks.add_cell(b, shape, Default::default());
        compare_isolated(&mut arena, a, b, true).unwrap();
    }
}
