//! A reference arena really takes the long way. The property tests check that it answers alike.

use structhash::{Arena, Error, Options, Result, Term};

use crate::common::*;

/// Asserts that `ask` takes thousands of steps in a reference arena, and in no other. It is asked
/// about two terms that have each been hashed.
#[track_caller]
fn assert_has_shortcut<T>(
    build: impl Fn(&mut Lang, u64) -> Term,
    ask: impl Fn(&mut Arena, &Term, &Term) -> Result<T>,
) {
    for is_reference in [false, true] {
        let mut lang = Lang::in_arena(new_arena(is_reference));
        assert_eq!(lang.arena.is_reference(), is_reference);
        let [a, b] = [0, 1].map(|side| build(&mut lang, side));
        for term in [&a, &b] {
            lang.arena.hash(term, Options::EXACT).unwrap();
        }
        let answer = lang.arena.interruptible(|| true, |arena| ask(arena, &a, &b));
        assert_eq!(answer.err(), is_reference.then_some(Error::Interrupted));
    }
}

fn chain(lang: &mut Lang, leaf: u64) -> Term {
    let bottom = lang.build(&tuple([var(0), int(leaf)]), Sharing::All);
    (0..10_000).fold(bottom, |inner, _| lang.make(Op::Tuple, 0, vec![inner]))
}

#[test]
fn no_hash_rejects_a_pair() {
    assert_has_shortcut(chain, |arena, a, b| arena.equal(a, b, Options::EXACT));
}

#[test]
fn no_hash_is_cached() {
    let wide = |lang: &mut Lang, _| lang.build(&tuple(vec![tuple([var(0)]); 10_000]), Sharing::All);
    assert_has_shortcut(wide, |arena, a, _| arena.hash(a, Options::EXACT));
}

#[test]
fn no_flatterm_is_read() {
    let wide = |lang: &mut Lang, _| {
        lang.build(&tuple((0..10_000).map(|index| tuple([tuple([int(index)])]))), Sharing::None)
    };
    assert_has_shortcut(wide, |arena, a, b| arena.equal(a, b, Options::EXACT));
}
