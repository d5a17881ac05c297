//! Every answer against the oracle's, on terms whose large parts are shared under many bindings.
//!
//! The oracle's order is that of lists, so agreeing with it also shows that ours is total.

use std::collections::HashMap;

use proptest::prelude::*;
use structhash::Options;

use crate::common::generate::{Flavor, Recipe, freshen, recipes, renumber};
use crate::common::*;

const LISTED: Flavor = Flavor { contextual: false, inner_binders: 1, max_size: 3000 };
const CONTEXTUAL: Flavor = Flavor { contextual: true, inner_binders: 1, max_size: 1500 };

fn check_family(mut lang: Lang, flavor: Flavor, recipe: &Recipe, seed: u64) {
    let dice = &mut Dice(seed);
    let expr = flavor.cook(recipe);
    let renumbered = renumber(&expr, &mut HashMap::new());
    let tokens = |expr, options| oracle::read(expr, options).map(|reading| reading.tokens);
    assert_eq!(tokens(&expr, MAPPED), tokens(&renumbered, MAPPED));

    let sharings = [Sharing::All, Sharing::None, Sharing::Random(seed)];
    let mut builds = Vec::from(sharings.map(|sharing| (expr.clone(), sharing)));
    builds.push((renumbered.clone(), Sharing::All));
    let fresh = (!flavor.contextual).then(|| freshen(&expr, &[], &mut 0));
    if let Some(fresh) = &fresh {
        assert_eq!(tokens(&expr, Options::EXACT), tokens(fresh, Options::EXACT));
        builds.push((fresh.clone(), Sharing::All));
    }
    for sharing in [Sharing::All, Sharing::All, Sharing::All, Sharing::Random(!seed)] {
        builds.push((flavor.mutate(&expr, dice), sharing));
    }
    check_against_oracle(&mut lang, &builds, ALL_OPTIONS[dice.roll(4)]);
    assert_empty(&lang.arena);
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn binders_scopes_and_dags(recipe in recipes(), seed: u64) {
        check_family(Lang::new(), LISTED, &recipe, seed);
    }

    #[test]
    fn variables_with_fresh_identities(recipe in recipes(), seed: u64) {
        let mut lang = Lang::new();
        lang.own_variables = Some(HashMap::new());
        check_family(lang, LISTED, &recipe, seed);
    }

    #[test]
    fn open_types_dicts_and_sets(recipe in recipes(), seed: u64) {
        check_family(Lang::new(), CONTEXTUAL, &recipe, seed);
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn no_answer_leans_on_a_hash(recipe in recipes(), seed: u64, contextual: bool) {
        check_family(Lang::with_collisions(true), Flavor { contextual, ..CONTEXTUAL }, &recipe, seed);
    }
}

/// A recipe that makes a binder-dense cell while that is still low enough to be cut, and reuses it.
fn binder_dense_recipes() -> impl Strategy<Value = Recipe> {
    let step = |choices: std::ops::Range<u8>| (choices, any::<u64>());
    (step(0..10), step(13..14), prop::collection::vec(step(1..11), 0..3))
        .prop_map(|(first, dense, rest)| [vec![first, dense], rest].concat())
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn cells_that_a_fingerprint_cuts(recipe in binder_dense_recipes(), seed: u64, contextual: bool) {
        let flavor = Flavor { contextual, inner_binders: 400, max_size: 15_000 };
        check_family(Lang::new(), flavor, &recipe, seed);
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn cells_that_a_hash_cuts(recipe in binder_dense_recipes(), seed: u64) {
        let flavor = Flavor { inner_binders: 3200, max_size: 70_000, ..LISTED };
        check_family(Lang::new(), flavor, &recipe, seed);
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    /// Long flatterms are compared from their first arguments, whatever their skeletons are.
    #[test]
    fn very_wide_nodes(recipes in prop::collection::vec(recipes(), 6), seed: u64) {
        let (mut lang, dice) = (Lang::new(), &mut Dice(seed));
        lang.own_variables = Some(HashMap::new());
        let small = Flavor { max_size: 12, ..LISTED };
        let mut parts: Vec<_> = recipes.iter().map(|recipe| small.cook(recipe)).collect();
        parts.extend([var(0), var(1), var(2), weight(0), tuple([var(1), int(1)])]);
        let mut items: Vec<_> = (0..1200).map(|_| parts[dice.roll(parts.len())].clone()).collect();
        let mut builds = Vec::new();
        for _ in 0..3 {
            for (first, sharing) in [(0, Sharing::None), (dice.roll(2) as u64, Sharing::All)] {
                let bound = tuple([var(first), var(1 - first)]);
                builds.push((node(Op::Lambda, [&bound, &tuple(items.clone())]), sharing));
            }
            let at = [dice.roll(8), 1199][dice.roll(2)];
            items[at] = small.mutate(&items[at], dice);
        }
        check_against_oracle(&mut lang, &builds, ALL_OPTIONS[dice.roll(4)]);
        assert_empty(&lang.arena);
    }
}

#[test]
fn skipped_tensor_content_does_not_order_a_dict() {
    let (x, y) = (var(0), var(1));
    let mut lang = Lang::new();
    let [a, b] = [[1, 2], [2, 1]].map(|[first, second]| {
        lang.build(&node(Op::Dict, [&x, &weight(first), &y, &weight(second)]), Sharing::All)
    });
    assert_eq!(lang.arena.equal(&a, &b, Options::STRUCTURE), Ok(true));
    assert_eq!(lang.arena.equal(&a, &b, Options::EXACT), Ok(false));
}
