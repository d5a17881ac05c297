//! All small terms over two variables, and all small ways to meet one shared cell.

use std::collections::HashSet;

use structhash::Options;

use crate::common::*;

/// Every expression with up to `operators` operators over the leaves.
fn all_terms(leaves: &[Expr], operators: usize) -> Vec<Expr> {
    let mut by_size = vec![leaves.to_vec()];
    for size in 0..operators {
        let mut terms = Vec::new();
        for op in [Op::Lambda, Op::Def, Op::Func, Op::Named] {
            for variable in [var(0), var(1)] {
                terms.extend(by_size[size].iter().map(|body| node(op, [&variable, body])));
            }
        }
        for left in 0..=size {
            for a in &by_size[left] {
                for b in &by_size[size - left] {
                    terms.push(node(Op::Tuple, [a, b]));
                    terms.extend([0, 1].map(|who| node(Op::Let, [&var(who), a, b])));
                }
            }
        }
        by_size.push(terms);
    }
    by_size.concat()
}

/// Sorts by the oracle, so that neighbours are the nearest misses and the classes are runs.
fn check_classes(exprs: &[Expr], options: Options) {
    let mut lang = Lang::new();
    let mut read: Vec<_> =
        exprs.iter().map(|expr| (oracle::read(expr, options).unwrap().tokens, expr)).collect();
    read.sort_by(|a, b| a.0.cmp(&b.0));
    for pair in read.windows(2) {
        let builds = [0, 1].map(|side| (pair[side].1.clone(), Sharing::All));
        check_against_oracle(&mut lang, &builds, options);
    }

    read.dedup_by(|a, b| a.0 == b.0);
    assert!(read.len() < exprs.len());
    let (mut hashes, mut fingerprints) = (HashSet::new(), HashSet::new());
    for (_, expr) in read {
        let term = lang.build(expr, Sharing::All);
        assert!(hashes.insert(lang.arena.hash(&term, options).unwrap()));
        if let Ok(fingerprint) = lang.arena.fingerprint(&term, options.map_free_vars) {
            assert!(fingerprints.insert(fingerprint));
        }
    }
}

#[test]
fn every_small_term() {
    let terms = all_terms(&[var(0), var(1)], 3);
    check_classes(&terms, Options::EXACT);
    check_classes(&terms, MAPPED);
}

#[test]
fn every_small_context_of_a_shared_cell() {
    let uses_both = padded([var(0), var(1)]);
    let defines_one = padded([node(Op::Def, [&var(0), &var(0)])]);
    for shared in [uses_both, defines_one] {
        check_classes(&all_terms(&[shared], 3), MAPPED);
    }
}

#[test]
fn every_small_type_of_a_bound_variable() {
    let under_binders = |ty| {
        let typed = numbered(Op::Var, 2, vec![ty]);
        node(Op::Lambda, [&var(0), &node(Op::Lambda, [&typed, &typed])])
    };
    let types = all_terms(&[var(0), var(1)], 2);
    check_classes(&types.into_iter().map(under_binders).collect::<Vec<_>>(), MAPPED);
}

/// Snapshots of one variable can differ in type.
#[test]
fn a_plain_type_counts_at_every_occurrence() {
    let snapshots = [0, 0, 1, 1].map(|ty| numbered(Op::Var, 0, vec![tuple([int(ty)])]));
    let uses = |choice: usize| tuple([0, 2, 4].map(|shift| snapshots[choice >> shift & 3].clone()));
    let builds: Vec<_> = (0..64).map(|choice| (uses(choice), Sharing::All)).collect();
    check_against_oracle(&mut Lang::new(), &builds, MAPPED);
}

#[test]
fn every_pair_of_tiny_terms() {
    let builds: Vec<_> =
        all_terms(&[var(0), var(1)], 1).into_iter().map(|expr| (expr, Sharing::All)).collect();
    for options in [Options::EXACT, MAPPED] {
        check_against_oracle(&mut Lang::with_collisions(true), &builds, options);
    }
}
