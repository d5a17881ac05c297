//! Leaving fields out of a question, and taking ignored ones in.

use std::cell::Cell;
use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use structhash::{
    Arena, Commutes, Error, Field, FieldFilter, FieldName, FilterId, Identity, Options, Schema,
    SchemaId, Term,
};

use crate::common::generate::{Flavor, Recipe, recipes, renumber};
use crate::common::*;

fn filter(arena: &mut Arena, ignore: &[&str], include: &[&str]) -> FilterId {
    let [ignore, include] =
        [ignore, include].map(|names| names.iter().map(|&name| name.into()).collect());
    arena.define_filter(FieldFilter { ignore, include, commutative: false })
}

fn equal_under(arena: &mut Arena, terms: [&Term; 2], filter: FilterId) -> structhash::Result<bool> {
    let [a, b] = terms.map(|term| arena.filtered(term, filter).unwrap());
    let verdict = arena.equal(&a, &b, Options::EXACT);
    arena.release(a);
    arena.release(b);
    verdict
}

/// Returns how many pairs were compared without copies.
fn check_family(recipe: &Recipe, seed: u64, contextual: bool) -> usize {
    let (flavor, dice) = (Flavor { contextual, inner_binders: 1, max_size: 600 }, &mut Dice(seed));
    let expr = flavor.cook(recipe);
    // Most of what is delicate needs a scope around it.
    let expr = if dice.roll(2) == 0 { node(Op::Func, [&var(0), &expr]) } else { expr };
    let mut builds = vec![(expr.clone(), Sharing::All), (expr.clone(), Sharing::None)];
    builds.push((renumber(&expr, &mut HashMap::new()), Sharing::Random(seed)));
    builds.extend([(); 4].map(|()| (flavor.mutate(&expr, dice), Sharing::Random(!seed))));
    let mut lang = Lang::with_collisions(dice.roll(8) == 0);
    lang.own_variables = (!contextual && dice.roll(2) == 0).then(HashMap::new);
    let options = ALL_OPTIONS[dice.roll(4)];
    let uncopied = check_through(&mut lang, &builds, options, Some(Sieve::any(dice)));
    assert_empty(&lang.arena);
    uncopied
}

#[test]
fn every_answer_under_a_filter_is_that_of_the_changed_term() {
    let (config, uncopied) = (seeded(500), Cell::new(0));
    let cases = config.cases as usize;
    let check = |(recipe, seed, kind): (Recipe, u64, u8)| {
        uncopied.set(uncopied.get() + check_family(&recipe, seed, kind == 0));
        Ok(())
    };
    TestRunner::new(config).run(&(recipes(), any::<u64>(), 0..3u8), check).unwrap();
    assert!(uncopied.get() > 15 * cases, "of 42 pairs a case, only {uncopied:?} in all");
}

proptest! {
    #![proptest_config(seeded(400))]

    /// What was found at one meeting must not be taken to hold at the next.
    #[test]
    fn a_shared_part_is_met_free_and_bound(recipe in recipes(), seed: u64) {
        let flavor = Flavor { contextual: false, inner_binders: 1, max_size: 60 };
        let dice = &mut Dice(seed);
        let operands = tuple([var(dice.roll(4) as u64), var(dice.roll(4) as u64)]);
        let rest = flavor.cook(&recipe[..recipe.len().min(1 + dice.roll(3))].to_vec());
        let rest = if dice.roll(2) == 0 { rest } else { int(0) };
        let shared = node(Op::Sum, [&operands, &padded([rest])]);
        let binders = [(); 3].map(|()| [None, Some(Op::Lambda), Some(Op::Func)][dice.roll(3)]);
        let builds = [(); 5].map(|()| {
            let meet = |binder: Option<Op>| match binder {
                Some(op) => node(op, [&var(dice.roll(4) as u64), &shared]),
                None => shared.clone(),
            };
            (tuple(binders.map(meet)), Sharing::All)
        });
        let mut lang = Lang::new();
        lang.own_variables = (dice.roll(2) == 0).then(HashMap::new);
        check_through(&mut lang, &builds, ALL_OPTIONS[dice.roll(4)], Some(Sieve::any(dice)));
        assert_empty(&lang.arena);
    }
}

#[test]
fn a_copy_keeps_what_the_filter_does_not_change() {
    let mut lang = Lang::new();
    let kept = node(Op::Lambda, [&var(0), &padded([var(0)])]);
    let term = lang.build(&node(Op::Let, [&var(1), &int(1), &kept]), Sharing::All);
    let arena = &mut lang.arena;
    let (filter, before) = (filter(arena, &["value"], &[]), arena.usage().cells);
    let _copy = arena.filtered(&term, filter).unwrap();
    assert_eq!(arena.usage().cells, before + 1);
}

#[test]
fn including_wins_and_an_owner_selects_its_subtypes() {
    let mut arena = Arena::new();
    let fields = [Field::new("span").ignored(), Field::new("axis")];
    let schema =
        arena.define(Schema { lineage: vec![1, 2], ..Schema::record("Sum", fields) }).unwrap();
    let (no, yes) = (arena.bool(false), arena.bool(true));
    let [base, other_span, other_axis] =
        [[&no, &no], [&yes, &no], [&no, &yes]].map(|fields| arena.node(schema, &fields).unwrap());
    let mut owned = |owner| {
        let ignore = vec![FieldName { owner: Some(owner), name: "axis".into() }];
        arena.define_filter(FieldFilter { ignore, ..Default::default() })
    };
    let cases = [
        (owned(2), [true, true]),
        (owned(3), [true, false]),
        (filter(&mut arena, &["axis"], &["span"]), [false, true]),
        (filter(&mut arena, &["axis", "span"], &["span", "axis"]), [false, false]),
    ];
    for (filter, expected) in cases {
        let verdicts = [&other_span, &other_axis]
            .map(|other| equal_under(&mut arena, [&base, other], filter).unwrap());
        assert_eq!(verdicts, expected);
    }
    assert_eq!(filter(&mut arena, &["a", "b", "a"], &[]), filter(&mut arena, &["b", "a"], &[]));
}

#[test]
fn what_cannot_be_filtered_is_refused() {
    let mut arena = Arena::new();
    let fields = [Field::new("span").ignored(), Field::new("axis")];
    let schema = arena.define(Schema::record("Op", fields)).unwrap();
    let opaque = arena.node(SchemaId::OPAQUE, &[]).unwrap();
    let term = arena.node(schema, &[&opaque, &arena.none()]).unwrap();
    let (including, plain) =
        (filter(&mut arena, &[], &["span"]), filter(&mut arena, &["axis"], &[]));
    assert_eq!(arena.filtered(&term, including).unwrap_err(), Error::Opaque);
    let copy = arena.filtered(&term, plain).unwrap();
    assert_eq!(arena.view(&copy).unfiltered().address(), arena.view(&term).address());
    assert!(matches!(arena.filtered(&copy, plain), Err(Error::Schema(_))));
    [opaque, term, copy].into_iter().for_each(|term| arena.release(term));
    assert_empty(&arena);
}

#[test]
fn marked_sequences_commute_only_under_a_commutative_filter() {
    let mut arena = Arena::new();
    let fields = [Field::new("args").commutes(Commutes::If("flag".into())), Field::new("flag")];
    let schema = arena.define(Schema::record("Op", fields)).unwrap();
    let commuting = arena.define_filter(FieldFilter { commutative: true, ..Default::default() });
    let plain = filter(&mut arena, &[], &[]);
    let [x, y] = ["x", "y"].map(|text| arena.str(text).unwrap());
    for (sequence, flag) in
        [(SchemaId::TUPLE, true), (SchemaId::LIST, true), (SchemaId::TUPLE, false)]
    {
        let [a, b] = [[&x, &y], [&y, &x]].map(|items| {
            let fields = [arena.node(sequence, &items).unwrap(), arena.bool(flag)];
            arena.build(schema, Identity::Fresh, fields).unwrap()
        });
        assert_eq!(equal_under(&mut arena, [&a, &b], commuting), Ok(flag));
        assert_eq!(equal_under(&mut arena, [&a, &b], plain), Ok(false));
        [a, b].into_iter().for_each(|term| arena.release(term));
    }
    [x, y].into_iter().for_each(|term| arena.release(term));
    assert_empty(&arena);
}
