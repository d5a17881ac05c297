//! A question that is interrupted changes no later answer, and leaks nothing.

use std::cell::Cell;

use structhash::{Arena, Error, FieldFilter, Options, Result, Term};

use crate::common::*;

thread_local! {
    static POLLS_LEFT: Cell<usize> = const { Cell::new(0) };
}

fn is_out_of_polls() -> bool {
    POLLS_LEFT.replace(POLLS_LEFT.get().saturating_sub(1)) == 0
}

fn nested_lets(lang: &mut Lang, last: u64) -> Term {
    (0..10_000).fold(lang.var(last), |body, who| {
        let fields = vec![lang.var(who), lang.var(who + 1), body];
        lang.make(Op::Let, 0, fields)
    })
}

type Question = fn(&mut Arena, &Term, &Term) -> Result<String>;

const QUESTIONS: [Question; 7] = [
    |arena, a, _| arena.hash(a, MAPPED).map(|hash| hash.to_string()),
    |arena, a, _| arena.fingerprint(a, true).map(|digest| format!("{digest:?}")),
    |arena, a, b| arena.equal(a, b, MAPPED).map(|verdict| verdict.to_string()),
    |arena, a, b| arena.compare(a, b, MAPPED).map(|order| format!("{order:?}")),
    |arena, a, b| {
        let mismatch = arena.first_mismatch(a, b, MAPPED)?.unwrap();
        let path = mismatch.path.to_string();
        mismatch.release(arena);
        Ok(path)
    },
    |arena, a, b| {
        let filter = arena.define_filter(FieldFilter { commutative: true, ..Default::default() });
        arena.equal_through(a, b, filter, Options::EXACT).map(|verdict| format!("{verdict:?}"))
    },
    |arena, a, _| {
        let ignore = vec!["type".into()];
        let filter = arena.define_filter(FieldFilter { ignore, ..Default::default() });
        let copy = arena.filtered(a, filter)?;
        let digest = arena.fingerprint(&copy, true);
        arena.release(copy);
        digest.map(|digest| format!("{digest:?}"))
    },
];

#[test]
fn every_walk_can_be_interrupted_at_every_poll() {
    for (number, ask) in QUESTIONS.into_iter().enumerate() {
        let [mut lang, mut undisturbed] = [Lang::new(), Lang::new()];
        let [a, b] = [0, 1].map(|last| nested_lets(&mut undisturbed, last));
        let expected = ask(&mut undisturbed.arena, &a, &b);

        let [a, b] = [0, 1].map(|last| nested_lets(&mut lang, last));
        let (arena, mut polls) = (&mut lang.arena, 0);
        let cells = arena.usage().cells;
        let answer = loop {
            POLLS_LEFT.set(polls);
            match arena.interruptible(is_out_of_polls, |arena| ask(arena, &a, &b)) {
                Err(Error::Interrupted) => assert_eq!(arena.usage().cells, cells),
                answer => break answer,
            }
            polls += 1;
        };
        assert!(polls > 1, "question {number} polled {polls} times");
        assert_eq!(answer, expected);
        [a, b].into_iter().for_each(|term| arena.release(term));
        assert_empty(arena);
    }
}
