//! Sizes at which recursion would overflow, and quadratic or exponential work would never finish.

use structhash::{FieldFilter, Options, Term};

use crate::common::*;

/// Checks that the first two terms are equal and the third is not, then releases them.
fn check_equal_pair_and_miss(lang: &mut Lang, terms: [Term; 3], free_vars: usize) {
    assert_eq!(lang.free_vars(&terms[0]).len(), free_vars);
    let (arena, [term, others @ ..]) = (&mut lang.arena, &terms);
    let (hash, fingerprint) = (arena.hash(term, MAPPED), arena.fingerprint(term, true));
    for (other, is_equal) in others.iter().zip([true, false]) {
        assert_eq!(arena.equal(term, other, MAPPED), Ok(is_equal));
        assert_eq!(arena.compare(other, term, MAPPED).unwrap().is_eq(), is_equal);
        assert_eq!(hash == Ok(arena.hash(other, MAPPED).unwrap()), is_equal);
        assert_eq!(fingerprint == Ok(arena.fingerprint(other, true).unwrap()), is_equal);
        let mismatch = arena.first_mismatch(term, other, MAPPED).unwrap();
        assert_eq!(mismatch.map(|mismatch| mismatch.release(arena)).is_none(), is_equal);
    }
    terms.into_iter().for_each(|term| arena.release(term));
    assert_empty(arena);
}

/// `build` is given the number of its first variable, and whether to make the near miss.
fn check_builder(free_vars: usize, build: impl Fn(&mut Lang, u64, bool) -> Term) {
    let mut lang = Lang::new();
    let terms = [(0, false), (1 << 24, false), (0, true)]
        .map(|(first, is_miss)| build(&mut lang, first, is_miss));
    check_equal_pair_and_miss(&mut lang, terms, free_vars);
}

fn check_expr(free_vars: usize, expr: impl Fn(u64, bool) -> Expr) {
    check_builder(free_vars, |lang, first, miss| lang.build(&expr(first, miss), Sharing::All));
}

fn lambda(who: u64, body: &Expr) -> Expr {
    node(Op::Lambda, [&var(who), body])
}

#[test]
fn a_million_deep_chain_fits_a_small_stack() {
    const DEPTH: usize = 1_000_000;
    let check = || {
        let mut lang = Lang::new();
        let [a, b, miss] = [0, 0, 1].map(|leaf| {
            let bottom = lang.build(&tuple([var(0), int(leaf)]), Sharing::All);
            (1..DEPTH).fold(bottom, |inner, level| match level % 64 {
                0 => {
                    let variable = lang.var(1);
                    lang.make(Op::Lambda, 0, vec![variable, inner])
                }
                _ => lang.make(Op::Tuple, 0, vec![inner]),
            })
        });
        let arena = &mut lang.arena;
        let mismatch = arena.first_mismatch(&a, &miss, Options::EXACT).unwrap().unwrap();
        assert_eq!(mismatch.path.0.len(), DEPTH);
        mismatch.release(arena);

        let filter = FieldFilter { ignore: vec!["type".into()], ..Default::default() };
        let filter = arena.define_filter(filter);
        let copies = [&a, &b].map(|term| arena.filtered(term, filter).unwrap());
        assert_eq!(arena.equal(&copies[0], &copies[1], Options::EXACT), Ok(true));
        copies.into_iter().for_each(|copy| arena.release(copy));
        check_equal_pair_and_miss(&mut lang, [a, b, miss], 1);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap().join().unwrap();
}

#[test]
fn doubling_under_a_binder() {
    for op in [Op::Lambda, Op::Func] {
        check_expr(0, |first, is_miss| {
            let params = tuple([var(first), var(first + 1)]);
            let base = var(first + u64::from(is_miss));
            node(op, [&params, &(0..200).fold(base, |x, _| tuple([x.clone(), x]))])
        });
    }
}

#[test]
fn doubling_of_draws_definitions_and_open_types() {
    check_expr(0, |first, is_miss| {
        let base = node(Op::Def, [&var(first), &int(is_miss.into())]);
        let draws = (1..200)
            .fold(base, |x, level| numbered(Op::Draw, first + level, vec![tuple([x.clone(), x])]));
        node(Op::Func, [&tuple([]), &draws])
    });
    check_expr(1, |first, is_miss| {
        let typed = numbered(Op::Var, first + 1, vec![tuple([var(first), int(is_miss.into())])]);
        (0..200).fold(node(Op::Lambda, [&typed, &typed]), |x, _| tuple([x.clone(), x]))
    });
}

#[test]
fn binders_swapped_at_every_level() {
    const LEVELS: u64 = 60;
    check_expr(1, |first, is_miss| {
        let mut variables: Vec<_> = (first..=first + 2 * LEVELS).map(var).collect();
        variables.swap(0, if is_miss { 2 } else { 0 });
        (0..LEVELS).fold(tuple(variables), |t, level| {
            let (x, y) = (first + 2 * level, first + 2 * level + 1);
            tuple([lambda(x, &lambda(y, &t)), lambda(y, &lambda(x, &t))])
        })
    });
}

#[test]
fn nested_lets_that_all_stay_live() {
    const LETS: u64 = 100_000;
    check_builder(0, |lang, first, is_miss| {
        let mut uses: Vec<_> = (first..first + LETS).map(|who| lang.var(who)).collect();
        uses.swap(0, is_miss.into());
        let body = lang.make(Op::Tuple, 0, uses);
        (first..first + LETS).fold(body, |body, who| {
            let children = vec![lang.var(who), lang.arena.none(), body];
            lang.make(Op::Let, 0, children)
        })
    });
}

#[test]
fn layers_shared_in_different_ways() {
    const WIDTH: usize = 2000;
    check_builder(1, |lang, first, is_miss| {
        let mut dice = Dice(first);
        let mut layer: Vec<_> = (0..WIDTH).map(|_| lang.var(first)).collect();
        for _ in 0..60 {
            let mut next = Vec::new();
            for _ in 0..WIDTH {
                let parts = [(); 2].map(|()| lang.arena.retain(&layer[dice.roll(WIDTH)]));
                next.push(lang.make(Op::Tuple, 0, parts.into()));
            }
            std::mem::replace(&mut layer, next).into_iter().for_each(|old| lang.arena.release(old));
        }
        layer.push(lang.var(first + u64::from(is_miss)));
        lang.make(Op::Tuple, 0, layer)
    });
}

#[test]
fn one_big_body_under_thousands_of_binders() {
    for rebinds in [false, true] {
        check_expr(usize::from(!rebinds), |first, is_miss| {
            let body = tuple((0..100_000).map(|_| tuple([var(first)])));
            let binder = |index| if rebinds { first } else { first + 1 + index };
            let last = if is_miss == rebinds { first + 1 } else { first };
            tuple((0..50_000).map(binder).chain([last]).map(|who| lambda(who, &body)))
        });
    }
}

#[test]
fn each_open_type_binds_the_variable_before_twice() {
    check_expr(1, |first, is_miss| {
        let base = tuple([var(first), int(is_miss.into())]);
        (1..200).fold(base, |ty, level| {
            let params = tuple([numbered(Op::Var, first + level, vec![ty])]);
            tuple([0, 1].map(|body| node(Op::Lambda, [&params, &int(body)])))
        })
    });
}
