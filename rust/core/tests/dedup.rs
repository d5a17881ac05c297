//! The dedup table against a list that is searched with the oracle.

use proptest::prelude::*;
use structhash::{Arena, DedupTable, ElementType, Error, Options, SchemaId, Tensor, TensorWork};

use crate::common::*;

/// 64 bytes that differ in one that is sampled, and in one that is not.
fn weights(sampled: u8, hidden: u16) -> Tensor {
    let mut bytes = [0; 64];
    bytes[0] = sampled;
    bytes[1..3].copy_from_slice(&hidden.to_le_bytes());
    Tensor::new(ElementType::new("uint8", 1), &[64], bytes).unwrap()
}

proptest! {
    #![proptest_config(seeded(450))]

    #[test]
    fn a_table_acts_like_a_list(
        steps in prop::collection::vec((0..3, 0..2u64, 0..2u64, 0..3u8, 0..3u16), 0..120),
        options in prop::sample::select(&ALL_OPTIONS[..]),
        new in prop::sample::select(&[Arena::new, Arena::with_colliding_hashes, Arena::reference][..]),
    ) {
        let mut lang = Lang::in_arena(new());
        let (mut table, mut list) = (DedupTable::new(options), Vec::new());
        for (step, (action, x, y, sampled, hidden)) in steps.into_iter().enumerate() {
            let code = node(Op::Lambda, [&var(x), &var(y)]);
            let content = (!options.skip_tensor_content).then_some((sampled, hidden));
            let meaning = (oracle::read(&code, options).unwrap().tokens, content);
            let position = list.iter().position(|(other, _)| *other == meaning);
            let expected = position.map(|at| list[at].1);

            let tensor = lang.arena.tensor(weights(sampled, hidden))?;
            let parts = vec![lang.build(&code, Sharing::All), tensor];
            let key = lang.make(Op::Tuple, 0, parts);
            let arena = &mut lang.arena;
            let found = table.find(arena, &key)?;
            prop_assert_eq!(found.map(|slot| table[slot]), expected);
            if action > 0 {
                let (slot, is_new) = table.find_or_insert(arena, &key, || step)?;
                prop_assert_eq!((table[slot], is_new), (expected.unwrap_or(step), found.is_none()));
                list.extend(is_new.then_some((meaning, step)));
            } else if let Some((slot, at)) = found.zip(position) {
                let (key, value) = table.remove(slot);
                prop_assert_eq!(value, list.remove(at).1);
                arena.release(key);
            }
            arena.release(key);
            prop_assert!(table.slots().map(|slot| table[slot]).eq(list.iter().map(|entry| entry.1)));
            prop_assert_eq!(table.last().map(|slot| table[slot]), list.last().map(|entry| entry.1));
            prop_assert_eq!(table.len(), list.len());
        }
        table.take_all().for_each(|(key, _)| lang.arena.release(key));
        assert_empty(&lang.arena);
    }
}

#[test]
fn same_shaped_layers_stay_linear() {
    let (mut arena, mut table) = (Arena::new(), DedupTable::new(Options::EXACT));
    for round in 0..2 {
        for layer in 0..=u16::MAX {
            let key = arena.tensor(weights(0, layer)).unwrap();
            let (slot, is_new) = table.find_or_insert(&mut arena, &key, || layer).unwrap();
            assert_eq!((table[slot], is_new), (layer, round == 0));
        }
    }
}

#[test]
fn a_refused_key_leaves_the_table_unchanged() {
    let (mut lang, mut table) = (Lang::new(), DedupTable::new(MAPPED));
    let key = lang.build(&node(Op::Set, [&var(0), &var(1)]), Sharing::All);
    assert_eq!(table.find_or_insert(&mut lang.arena, &key, || ()), Err(Error::UnorderedSet));
    assert!(table.is_empty());
    lang.arena.release(key);
    assert_empty(&lang.arena);
}

#[test]
fn an_attempt_that_must_be_repeated_adds_nothing() {
    const LEN: usize = 3 << 19;
    let (mut arena, mut table) = (Arena::new(), DedupTable::new(Options::EXACT));
    let mut repeats = 0;
    let firsts = [(0, 1), (1, 2), (2, 1), (3, 3), (4, 2)].map(|(index, byte)| {
        let mut bytes = vec![0; LEN];
        bytes[LEN - 2] = byte;
        let tensor = Tensor::new(ElementType::new("uint8", 1), &[LEN], bytes).unwrap();
        let tensor = arena.tensor(tensor).unwrap();
        let key = arena.node(SchemaId::TUPLE, &[&tensor; 3]).unwrap();
        let (mut work, before) = (TensorWork::default(), table.len());
        loop {
            let found =
                arena.attempt(&mut work, |arena| table.find_or_insert(arena, &key, || index));
            if !work.is_pending() {
                break table[found.unwrap().0];
            }
            assert_eq!(table.len(), before);
            repeats += 1;
            work.run();
        }
    });
    assert_eq!(firsts, [0, 1, 0, 3, 1]);
    assert!(repeats >= 4);
}
