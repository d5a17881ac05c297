//! Scalars, collections, singletons, schemas and the fingerprint format.

use std::collections::HashSet;

use structhash::{
    Arena, Error, Field, Form, Identity, Kind, Options, Role, Schema, SchemaId, Term,
};

use crate::common::*;

fn assert_ascending(arena: &mut Arena, terms: &[Term]) {
    for (i, a) in terms.iter().enumerate() {
        for (j, b) in terms.iter().enumerate() {
            assert_eq!(arena.compare(a, b, Options::EXACT), Ok(i.cmp(&j)), "{i} and {j}");
            assert_eq!(arena.equal(a, b, Options::EXACT), Ok(i == j));
        }
    }
}

#[test]
fn types_are_strict_and_scalars_sort_by_value() {
    for mut arena in [Arena::new(), Arena::with_colliding_hashes(), Arena::reference()] {
        let mut terms = vec![arena.none(), arena.bool(false), arena.bool(true)];
        let edges = [0, 7, 28, 63, 64, 71, 100].map(|bits| 1i128 << bits);
        let mut ints: Vec<_> = edges.iter().flat_map(|&n| [-n - 1, -n, n - 1, n]).collect();
        ints.sort();
        for value in ints {
            terms.push(arena.big_int(&value.to_le_bytes()).unwrap());
            if let Ok(value) = i64::try_from(value) {
                let same = arena.int(value).unwrap();
                assert_eq!(arena.equal(&same, terms.last().unwrap(), Options::EXACT), Ok(true));
            }
        }
        let nans = [0x7ff8 << 48, 0x7ff8 << 48 | 1].map(f64::from_bits);
        terms.extend([-1.5, -0.0, 0.0, 1.0, nans[0], nans[1]].map(|x| arena.float(x).unwrap()));
        terms.extend(["", "\0", "1", "1\0", "é"].map(|text| arena.str(text).unwrap()));
        terms.extend([&b""[..], b"1"].map(|bytes| arena.bytes(bytes).unwrap()));
        let collections = [
            SchemaId::TUPLE,
            SchemaId::LIST,
            SchemaId::DICT,
            SchemaId::SET,
            SchemaId::FROZEN_SET,
            SchemaId::ORDERED_DICT,
            SchemaId::BAG,
        ];
        terms.extend(collections.map(|schema| arena.node(schema, &[]).unwrap()));
        assert_ascending(&mut arena, &terms);
        let fingerprints: HashSet<_> =
            terms.iter().map(|term| arena.fingerprint(term, false).unwrap()).collect();
        assert_eq!(fingerprints.len(), terms.len());
    }
}

#[test]
fn only_an_ordered_dict_keeps_order() {
    let mut arena = Arena::new();
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|text| arena.str(text).unwrap());
    for schema in [SchemaId::DICT, SchemaId::SET, SchemaId::BAG, SchemaId::ORDERED_DICT] {
        let given = [[&a, &b, &c, &d], [&c, &d, &a, &b]];
        let [x, y] = given.map(|items| arena.node(schema, &items).unwrap());
        assert_eq!(arena.equal(&x, &y, Options::EXACT), Ok(schema != SchemaId::ORDERED_DICT));
        let read = arena.view(&y).children().into_iter().map(|child| child.address());
        assert!(read.eq(given[1].map(|item| arena.view(item).address())));
    }
}

#[test]
fn singletons_match_by_identity_and_only_symbols_fingerprint() {
    let mut arena = Arena::new();
    let device = Schema::record("Device", [Field::new("index")]).kind(Kind::Singleton);
    let device = arena.define(device).unwrap();
    let [a, same, other] = [(1, false), (1, true), (2, false)].map(|(key, field)| {
        arena.build(device, Identity::External(key), [arena.bool(field)]).unwrap()
    });
    assert_eq!(arena.equal(&a, &same, MAPPED), Ok(true));
    assert_eq!(arena.equal(&a, &other, MAPPED), Ok(false));
    assert_eq!(arena.fingerprint(&a, true), Err(Error::UnnamedSingleton("Device".into())));

    let symbols = ["add", "add", "mul"].map(|name| arena.symbol(name, Identity::Fresh).unwrap());
    assert_ascending(&mut arena, &symbols);
    let [add, copy, mul] = symbols.map(|symbol| arena.fingerprint(&symbol, false).unwrap());
    assert!(add == copy && add != mul);
}

#[test]
fn a_schema_that_contradicts_itself_is_refused() {
    let refused = [
        Schema::record("A", [Field::new("x"), Field::new("x")]),
        Schema::record("A", [Field::new("x").binds(["body"])]),
        Schema::record("A", []).kind(Kind::Singleton).scope(),
        Schema::collection("A", Form::Scalar),
        Schema::collection("A", Form::Sequence).kind(Kind::Var),
        Schema::collection("A", Form::Set).scope(),
        Schema::collection("tuple", Form::Sequence),
    ];
    let mut arena = Arena::new();
    for schema in refused {
        assert!(matches!(arena.define(schema.clone()), Err(Error::Schema(_))), "{schema:?}");
    }
    assert_eq!(arena.define(Schema::record("A", [])), arena.define(Schema::record("A", [])));
}

#[test]
fn a_node_that_does_not_fit_is_refused_and_frees_its_children() {
    let mut arena = Arena::new();
    let def = arena.define(Schema::record("Def", [Field::new("x").role(Role::Defines)])).unwrap();
    let cases =
        [(def, 2), (SchemaId::DICT, 3), (SchemaId::INT, 1), (SchemaId::SYMBOL, 1), (def, 1)];
    for (case, (schema, count)) in cases.into_iter().enumerate() {
        let children: Vec<_> = (0..count).map(|_| arena.float(1.0).unwrap()).collect();
        match arena.build(schema, Identity::Fresh, children) {
            Err(Error::NotVariables { found, .. }) => assert_eq!((case, &*found), (4, "float")),
            other => assert!(matches!(other, Err(Error::Schema(_))), "{case}"),
        }
        assert_empty(&arena);
    }
}

#[test]
fn a_binder_field_that_unfolds_without_end_is_refused() {
    let mut arena = Arena::new();
    let def = arena.define(Schema::record("Def", [Field::new("x").role(Role::Defines)])).unwrap();
    let nothing =
        (0..200).fold(arena.none(), |x, _| arena.node(SchemaId::TUPLE, &[&x, &x]).unwrap());
    assert!(matches!(arena.node(def, &[&nothing]), Err(Error::Limit(_))));
}

#[test]
fn roles_hold_in_a_record_of_many_fields() {
    let mut lang = Lang::new();
    let field = |at: usize| Field::new(format!("f{at}"));
    let mut fields: Vec<_> = (0..70).map(field).collect();
    fields[0] = field(0).ignored();
    fields[40] = field(40).binds(["f1", "f69"]);
    let wide = lang.arena.define(Schema::record("Wide", fields)).unwrap();
    for at in (0..70).filter(|&at| at != 40) {
        let (x, none) = (lang.var(0), lang.arena.none());
        let mut children = [&none; 70];
        (children[at], children[40]) = (&x, &x);
        let term = lang.arena.node(wide, &children).unwrap();
        assert_eq!(lang.free_vars(&term).is_empty(), [0, 1, 69].contains(&at), "{at}");
    }
}

#[test]
#[should_panic(expected = "another arena")]
fn a_term_of_another_arena_panics() {
    Arena::new().release(Arena::new().none());
}

/// A change here needs a new `FINGERPRINT_VERSION`.
#[test]
fn golden_fingerprints() {
    let (x, y) = (var(0), var(1));
    let identity = node(Op::Lambda, [&x, &x]);
    let dense = node(Op::Lambda, [&x, &tuple(vec![node(Op::Lambda, [&y, &x]); 300])]);
    let draw = numbered(Op::Draw, 9, vec![y.clone()]);
    let cases = [
        (
            tuple([int(1), int(1 << 40)]),
            "01fba532951483adc45481d17dcf14540e490b608958de109723ec7444dd4005",
        ),
        (identity.clone(), "01536b6b1d3e274d9c079dd5305d0e81212dfebae8c6ee8714ca1c8afa15f51a"),
        (
            node(Op::Func, [&x, &node(Op::Def, [&y, &weight(3)])]),
            "01609eb887e69764bb9d7b305dd170f8111f76b443912af63fd7e611e9d052e6",
        ),
        (
            node(Op::Dict, [&x, &draw, &int(1), &draw]),
            "01a328b65723d3921cc98b2e6dc9bb355632bb7d704e8945f2fed87a6b3a8ff9",
        ),
        (
            numbered(Op::Var, 2, vec![identity]),
            "01384685f77dee385347a70eab51af7d2900e49aaa227dcc564215880aa02b38",
        ),
        (tuple([dense]), "018864f7e0f2cd93204d59d5fb791b2d22e783d25525e4c5c849109e79483e82"),
    ];
    let mut lang = Lang::new();
    let found = cases.each_ref().map(|(expr, _)| {
        let term = lang.build(expr, Sharing::All);
        let fingerprint = lang.arena.fingerprint(&term, true).unwrap();
        fingerprint.map(|byte| format!("{byte:02x}")).concat()
    });
    assert_eq!(found, cases.map(|(_, golden)| golden));

    let none = lang.arena.none();
    let variants = [(false, &b""[..]), (true, b""), (false, b"context")]
        .map(|(map, context)| lang.arena.fingerprint_with(&none, map, context).unwrap().0);
    assert_eq!(HashSet::from(variants).len(), 3);
}
