//! A tiny language, its oracle, and the check that the arena agrees with the oracle.

pub mod generate;
pub mod language;
pub mod oracle;

use proptest::test_runner::{Config, RngSeed};
use structhash::{Error, Options};

pub use language::*;

pub const MAPPED: Options = Options { map_free_vars: true, skip_tensor_content: false };
pub const ALL_OPTIONS: [Options; 4] = [
    Options::EXACT,
    Options::STRUCTURE,
    MAPPED,
    Options { map_free_vars: true, skip_tensor_content: true },
];

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Small choices that are not worth shrinking.
pub struct Dice(pub u64);

impl Dice {
    pub fn roll(&mut self, sides: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % sides
    }
}

/// Builds each expression as asked, and checks every answer about each, and about each pair.
pub fn check_against_oracle(lang: &mut Lang, builds: &[(Expr, Sharing)], options: Options) {
    let mut readable = Vec::new();
    for (expr, sharing) in builds {
        let term = lang.build(expr, *sharing);
        let arena = &mut lang.arena;
        let Some(reading) = oracle::read(expr, options) else {
            assert_eq!(arena.hash(&term, options), Err(Error::UnorderedSet));
            arena.release(term);
            continue;
        };
        let hash = arena.hash(&term, options).unwrap();
        assert_eq!(arena.hash(&term, options), Ok(hash));
        let fingerprint = (!options.skip_tensor_content)
            .then(|| arena.fingerprint(&term, options.map_free_vars))
            .and_then(|result| {
                let is_stable = options.map_free_vars || reading.free_vars.is_empty();
                assert_eq!(result.is_ok(), is_stable, "{result:?}");
                result.ok()
            });
        if options.map_free_vars {
            assert_eq!(lang.free_vars(&term), reading.free_vars);
        }
        readable.push((term, reading, hash, fingerprint));
    }

    let arena = &mut lang.arena;
    for (i, (a, reading_a, hash_a, fingerprint_a)) in readable.iter().enumerate() {
        for (j, (b, reading_b, hash_b, fingerprint_b)) in readable.iter().enumerate() {
            let order = reading_a.tokens.cmp(&reading_b.tokens);
            let case = format!("builds {i} and {j} with {options:?}");
            assert_eq!(arena.equal(a, b, options), Ok(order.is_eq()), "equal: {case}");
            assert_eq!(arena.compare(a, b, options), Ok(order), "compare: {case}");
            assert_eq!(hash_a == hash_b, order.is_eq() || lang.collides, "hash: {case}");
            if fingerprint_a.is_some() && fingerprint_b.is_some() {
                assert_eq!(fingerprint_a == fingerprint_b, order.is_eq(), "fingerprint: {case}");
            }
            let path = arena.first_mismatch(a, b, options).unwrap().map(|mismatch| {
                let path = mismatch.path.clone();
                mismatch.release(arena);
                path
            });
            assert_eq!(path, reading_a.first_mismatch(reading_b), "mismatch: {case}");
        }
    }
    readable.into_iter().for_each(|(term, ..)| arena.release(term));
}
