//! What may cross threads, and that arenas share nothing.

use std::sync::Barrier;
use std::thread::scope;

use structhash::*;

use crate::common::*;

macro_rules! assert_send_and_sync {
    ($($name:ty),*) => {
        const _: () = {
            const fn check<T: Send + Sync>() {}
            $(check::<$name>();)*
        };
    };
}

assert_send_and_sync!(Arena, Term, View<'_>, Value<'_>, Usage, Options, Identity, Error, Island);
assert_send_and_sync!(Schema, SchemaId, Field, FieldFilter, FilterId, Projector, Path, Mismatch);
assert_send_and_sync!(Tensor, TensorWork, ElementType, Strings, Bytes, NamesUsed);
assert_send_and_sync!(DedupTable<u32>, Slot, Importer<usize>, Failure<Error>, Opened, Leaf<'_>);
assert_send_and_sync!(passes::Draft, passes::Program, passes::Editor<'_>, passes::Part);
assert_send_and_sync!(passes::Merge, passes::Redirect, passes::Fusion, passes::Fold, passes::Lists);

fn nested_lets(lang: &mut Lang) -> Term {
    (0..10_000).fold(lang.var(0), |body, who| {
        let fields = vec![lang.var(who), lang.var(who + 1), body];
        lang.make(Op::Let, 0, fields)
    })
}

#[test]
fn two_threads_hash_at_once_as_one_would() {
    let bytes: Vec<u8> = (0..1 << 20).map(|at| (at % 251) as u8).collect();
    let weights = || Tensor::new(ElementType::new("uint8", 1), &[1 << 20], bytes.clone()).unwrap();
    let build = |weights: std::sync::Arc<Tensor>| {
        let mut lang = Lang::new();
        let parts = vec![nested_lets(&mut lang), lang.arena.tensor(weights).unwrap()];
        let term = lang.make(Op::Tuple, 0, parts);
        (lang.arena, term)
    };
    let digests = |(mut arena, term): (Arena, Term)| {
        (arena.hash(&term, MAPPED).unwrap(), arena.fingerprint(&term, true).unwrap())
    };
    let expected = digests(build(weights().into()));

    let (shared, start) = (std::sync::Arc::new(weights()), &Barrier::new(2));
    scope(|scope| {
        for built in [build(shared.clone()), build(shared)] {
            scope.spawn(move || {
                start.wait();
                assert_eq!(digests(built), expected);
            });
        }
    });
}

#[test]
fn a_memory_check_belongs_to_one_arena() {
    let [mut short, mut other] = [Lang::new(), Lang::new()];
    let [a, b] = [&mut short, &mut other].map(nested_lets);
    short.arena.set_memory_check(|| Err(Error::OutOfMemory));
    assert_eq!(short.arena.hash(&a, MAPPED), Err(Error::OutOfMemory));
    assert_eq!(short.arena.bytes(&[0; 1 << 18]).unwrap_err(), Error::OutOfMemory);
    let expected = other.arena.hash(&b, MAPPED).unwrap();
    short.arena.set_memory_check(|| Ok(()));
    assert_eq!(short.arena.hash(&a, MAPPED), Ok(expected));
}
