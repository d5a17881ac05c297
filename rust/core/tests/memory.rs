//! Memory comes back, and is used again.

use std::sync::Arc;

use structhash::{Arena, ElementType, Identity, Options, SchemaId, Tensor, Term, Value};

use crate::common::*;

/// A tuple of `len` copies of a string that shows `len`.
fn labelled(arena: &mut Arena, len: usize) -> Term {
    let label = arena.str(&len.to_string()).unwrap();
    let term = arena.node(SchemaId::TUPLE, &vec![&label; len]).unwrap();
    arena.release(label);
    term
}

#[test]
fn cells_of_every_size_survive_their_neighbours_being_freed() {
    let (mut arena, mut dice, mut live) = (Arena::new(), Dice(1), Vec::new());
    for step in 0..40_000 {
        if live.is_empty() || dice.roll(3) < 2 - step / 20_000 {
            let limit = if dice.roll(50) == 0 { 70_000 } else { [8, 40, 600][dice.roll(3)] };
            let len = 1 + dice.roll(limit);
            live.push((len, labelled(&mut arena, len)));
            continue;
        }
        let (len, term) = live.swap_remove(dice.roll(live.len()));
        let view = arena.view(&term);
        assert_eq!(view.child_count(), len);
        for child in [view.child(0), view.child(len - 1)] {
            assert!(
                matches!(child.value(), Value::Str(text) if text == len.to_string().as_bytes())
            );
        }
        arena.release(term);
    }
    live.into_iter().for_each(|(_, term)| arena.release(term));
    assert_empty(&arena);
}

#[test]
fn building_and_dropping_again_reserves_no_more() {
    let mut lang = Lang::new();
    let rounds = [0, 1, 2, 3].map(|round| {
        let variables = (0..100_000).map(|who| lang.var(round * 100_000 + who)).collect();
        let term = lang.make(Op::Tuple, 0, variables);
        lang.arena.hash(&term, MAPPED).unwrap();
        let peak = lang.arena.usage().cell_bytes;
        lang.arena.release(term);
        assert_empty(&lang.arena);
        peak
    });
    assert_eq!(rounds, [rounds[0]; 4]);
}

#[test]
fn a_pair_takes_32_bytes_and_pages_go_back() {
    let mut arena = Arena::new();
    let chain = (0..2_000_000).fold(arena.none(), |inner, _| {
        arena.build(SchemaId::TUPLE, Identity::Fresh, [inner, arena.none()]).unwrap()
    });
    assert_eq!(arena.usage().cell_bytes / arena.usage().cells, 32);
    arena.release(chain);
    assert!(arena.usage().cell_bytes < 17 << 20);
}

#[test]
fn a_cached_hash_does_not_outlive_its_cell() {
    let mut lang = Lang::new();
    let [first, second] = [[0, 0], [0, 1]].map(|[x, y]| {
        let expr = tuple([var(x), var(y)].into_iter().chain((0..40).map(int)));
        let term = lang.build(&expr, Sharing::All);
        let address = lang.arena.view(&term).address();
        let hashes = [Options::EXACT, MAPPED].map(|options| lang.arena.hash(&term, options));
        lang.arena.release(term);
        (address, hashes)
    });
    assert_eq!(first.0, second.0);
    assert!(first.1[0] != second.1[0] && first.1[1] != second.1[1]);
}

#[test]
fn a_part_keeps_only_itself_alive() {
    let mut arena = Arena::new();
    let weights = Arc::new(Tensor::new(ElementType::new("uint8", 1), &[1], [0]).unwrap());
    let parts = [arena.tensor(weights.clone()).unwrap(), labelled(&mut arena, 1)];
    arena.attach(&parts[1], 2);
    let whole = arena.build(SchemaId::LIST, Identity::Fresh, parts).unwrap();
    arena.attach(&whole, 1);
    let part = arena.select(&whole, |view| view.child(1));
    arena.release(whole);
    assert_eq!((Arc::strong_count(&weights), arena.usage().cells), (1, 2));
    assert_eq!([arena.pop_detached(), arena.pop_detached()], [Some(1), None]);
    arena.release(part);
    assert_eq!(arena.pop_detached(), Some(2));
    assert_empty(&arena);
}
