//! A tiny language, its oracle, and the check that the arena agrees with the oracle.

pub mod generate;
pub mod language;
pub mod oracle;
pub mod sieve;

use std::collections::{BTreeMap, HashMap};

use proptest::test_runner::{Config, RngSeed};
use structhash::{Arena, Error, Fingerprint, Options};

pub use language::*;
pub use sieve::Sieve;

pub const MAPPED: Options = Options { map_free_vars: true, skip_tensor_content: false };
pub const ALL_OPTIONS: [Options; 4] = [
    Options::EXACT,
    Options::STRUCTURE,
    MAPPED,
    Options { map_free_vars: true, skip_tensor_content: true },
];

/// `STRUCTHASH_FUZZ=20` runs twenty times the cases, from a seed that also goes by that number.
pub fn seeded(cases: u32) -> Config {
    let times = std::env::var("STRUCTHASH_FUZZ").map_or(1, |times| times.parse().unwrap());
    let (cases, rng_seed) = (cases * times, RngSeed::Fixed(times.into()));
    Config { cases, rng_seed, failure_persistence: None, ..Config::default() }
}

pub fn new_arena(is_reference: bool) -> Arena {
    if is_reference { Arena::reference() } else { Arena::new() }
}

/// Small choices that are not worth shrinking.
pub struct Dice(pub u64);

impl Dice {
    pub fn roll(&mut self, sides: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % sides
    }
}

/// Builds each expression as asked, and checks every answer about each, and about each pair. It
/// does so again in a reference arena, which must give the same hashes and fingerprints too.
pub fn check_against_oracle(lang: &mut Lang, builds: &[(Expr, Sharing)], options: Options) {
    check_through(lang, builds, options, None);
}

/// Likewise, under a filter. Returns how many pairs were compared without copies.
pub fn check_through(
    lang: &mut Lang,
    builds: &[(Expr, Sharing)],
    options: Options,
    sieve: Option<Sieve>,
) -> usize {
    let new_reference = || Box::new(Lang::in_arena(Arena::reference()));
    let mut reference = lang.reference.take().unwrap_or_else(new_reference);
    reference.own_variables = lang.own_variables.is_some().then(HashMap::new);
    let (expected, uncopied) = check_in(&mut reference, builds, options, sieve);
    assert_eq!(uncopied, 0);
    assert_empty(&reference.arena);
    lang.reference = Some(reference);

    let (digests, uncopied) = check_in(lang, builds, options, sieve);
    for ((hash, fingerprint), expected) in digests.into_iter().zip(expected) {
        assert_eq!((if lang.collides { expected.0 } else { hash }, fingerprint), expected);
    }
    uncopied
}

/// Also returns the hash and the fingerprint of each build that has them.
fn check_in(
    lang: &mut Lang,
    builds: &[(Expr, Sharing)],
    options: Options,
    sieve: Option<Sieve>,
) -> (Vec<(u64, Option<Fingerprint>)>, usize) {
    if lang.own_variables.is_some() {
        // The oracle orders free variables by number, and fresh identities go by creation.
        let mut variables = BTreeMap::new();
        builds.iter().for_each(|(expr, _)| gather_variables(expr, &mut variables));
        for variable in variables.values() {
            let term = lang.build(variable, Sharing::None);
            lang.arena.release(term);
        }
    }
    let filter = sieve.map(|sieve| lang.arena.define_filter(sieve.filter()));
    let (mut readable, mut originals, mut uncopied) = (Vec::new(), Vec::new(), 0);
    for (expr, sharing) in builds {
        let original = lang.build(expr, *sharing);
        let arena = &mut lang.arena;
        let term = match filter {
            Some(filter) => arena.filtered(&original, filter).unwrap(),
            None => arena.retain(&original),
        };
        let expr = sieve.map_or_else(|| expr.clone(), |sieve| sieve.apply(expr));
        let Some(reading) = oracle::read(&expr, options) else {
            arena.release(original);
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
        originals.push(original);
        readable.push((term, reading, hash, fingerprint));
    }

    let arena = &mut lang.arena;
    for (i, (a, reading_a, hash_a, fingerprint_a)) in readable.iter().enumerate() {
        for (j, (b, reading_b, hash_b, fingerprint_b)) in readable.iter().enumerate() {
            let order = reading_a.tokens.cmp(&reading_b.tokens);
            let case = format!("builds {i} and {j} with {options:?}");
            assert_eq!(arena.equal(a, b, options), Ok(order.is_eq()), "equal: {case}");
            if let Some(filter) = filter
                && let Some(verdict) =
                    arena.equal_through(&originals[i], &originals[j], filter, options).unwrap()
            {
                assert_eq!(verdict, order.is_eq(), "equal without copies: {case}");
                uncopied += usize::from(i != j);
            }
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
            assert_eq!(path.is_none(), order.is_eq(), "mismatch: {case}");
            // The oracle keeps an included field inside another.
            if sieve.is_none_or(|sieve| !sieve.includes_numbers) {
                assert_eq!(path, reading_a.first_mismatch(reading_b), "mismatch: {case}");
            }
        }
    }
    let digests = readable.iter().map(|&(_, _, hash, fingerprint)| (hash, fingerprint)).collect();
    let terms = readable.into_iter().map(|(term, ..)| term).chain(originals);
    let terms =
        terms.chain(lang.own_variables.take().into_iter().flat_map(|own| own.into_values()));
    terms.for_each(|term| arena.release(term));
    (digests, uncopied)
}

fn gather_variables(expr: &Expr, variables: &mut BTreeMap<u64, Expr>) {
    variables.extend((expr.op == Op::Var).then(|| (expr.number, expr.clone())));
    expr.children.iter().for_each(|child| gather_variables(child, variables));
}
