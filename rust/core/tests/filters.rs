//! Leaving fields out of a question, and taking ignored ones in.

use proptest::prelude::*;
use structhash::{
    Arena, Commutes, Error, Field, FieldFilter, FieldName, FilterId, Identity, Options, Schema,
    SchemaId, Term,
};

use crate::common::generate::{Flavor, recipes};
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

fn without_values(expr: &Expr) -> Expr {
    let children = expr.children.iter().enumerate().map(|(at, child)| {
        if expr.op.fields().get(at) == Some(&"value") { int(0) } else { without_values(child) }
    });
    numbered(expr.op, expr.number, children.collect())
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn ignoring_a_field_is_like_erasing_it(recipe in recipes(), seed: u64) {
        let flavor = Flavor { contextual: true, bush: 1, max_size: 1000 };
        let expr = flavor.cook(&recipe);
        let exprs = [flavor.mutate(&expr, &mut Dice(seed)), expr];
        let [erased_a, erased_b] =
            exprs.each_ref().map(|expr| oracle::read(&without_values(expr), Options::EXACT));

        let mut lang = Lang::new();
        let [a, b] = exprs.map(|expr| lang.build(&expr, Sharing::Random(seed)));
        let arena = &mut lang.arena;
        let filter = filter(arena, &["value"], &[]);
        let verdict = equal_under(arena, [&a, &b], filter);
        if let Some((erased_a, erased_b)) = erased_a.zip(erased_b) {
            prop_assert_eq!(verdict, Ok(erased_a.tokens == erased_b.tokens));
        }
        arena.release(a);
        arena.release(b);
        assert_empty(arena);
    }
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
    let schema = arena.define(Schema::record("Op", [Field::new("span").ignored()])).unwrap();
    let opaque = arena.node(SchemaId::OPAQUE, &[]).unwrap();
    let term = arena.node(schema, &[&opaque]).unwrap();
    let (including, plain) = (filter(&mut arena, &[], &["span"]), filter(&mut arena, &[], &[]));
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
