//! Plans made from a description alone. The Python suite runs them on whole programs.

use structhash::passes::{Draft, Effects, Lists, Merge, Summary, Traits, partition};
use structhash::{Arena, Options, SchemaId};

fn pure(opcode: u32) -> Summary {
    Summary { head: [opcode, 0, 0], effects: Effects::PURE, traits: Traits::default() }
}

/// A block with one argument, value 0, and an operation on it with two regions.
fn with_two_regions() -> Draft {
    let mut draft = Draft::new(false);
    draft.add_block(0, [0]);
    draft.add_operation(pure(1), [0], [], [false, false]);
    draft
}

#[test]
fn a_description_with_a_bad_index_is_refused() {
    type Spoil = fn(&mut Draft);
    let faults: [(Spoil, &str); 4] = [
        (|draft| draft.operands_mut(0)[0] = 7, "undefined value"),
        (|draft| draft.links_mut(0).successors.push(7), "not in its region"),
        (|draft| draft.links_mut(0).callee = Some(7), "not a definition"),
        (
            |draft| {
                draft.add_block(1, [0]);
                draft.add_block(2, []);
                draft.add_operation(pure(2), [1], [], []);
            },
            "a region that it is not in",
        ),
    ];
    assert!(with_two_regions().finish().is_ok());
    for (spoil, problem) in faults {
        let mut draft = with_two_regions();
        spoil(&mut draft);
        let error = draft.finish().err().expect("a refusal");
        assert!(error.problem.contains(problem), "{error}");
    }
}

#[test]
fn sealed_and_deferred_regions_limit_what_merges_into_them() {
    let read = Summary { effects: Effects::READS, ..pure(2) };
    for (traits, merged) in [(Traits::default(), 2), (Traits::DEFERRED, 1), (Traits::SEALED, 0)] {
        let mut draft = Draft::new(false);
        for region in 0..2 {
            draft.add_block(region, []);
            draft.add_operation(pure(1), [], [0], []);
            draft.add_operation(read, [], [0], []);
            draft.add_operation(
                Summary { traits, ..pure(3) },
                [],
                [],
                (region == 0).then_some(false),
            );
        }
        let steps = [Merge { duplicate: 3, kept: 0 }, Merge { duplicate: 4, kept: 1 }];
        assert_eq!(draft.finish().unwrap().cse(), steps[..merged]);
    }
}

#[test]
fn an_unfusible_operation_between_two_fusible_ones_parts_them() {
    let inputs: Lists = [vec![], vec![0], vec![1], vec![]].into_iter().collect();
    let groups = partition(&inputs, &[true, false, true, true], &[false; 4]).unwrap();
    assert_eq!(groups, [vec![0, 3], vec![1], vec![2]].into_iter().collect());
}

#[test]
fn sharing_leans_on_no_hash() {
    let mut arena = Arena::with_colliding_hashes();
    let items = [1, 2, 1].map(|number| {
        let number = arena.int(number).unwrap();
        arena.node(SchemaId::TUPLE, &[&number]).unwrap()
    });
    let root = arena.node(SchemaId::TUPLE, &items.each_ref()).unwrap();
    let shared = arena.share(&root, |_| true).unwrap();
    assert!(arena.equal(&root, &shared, Options::EXACT).unwrap());
    let [a, b, c] = [0, 1, 2].map(|position| arena.view(&shared).child(position).address());
    assert!(a == c && a != b);
}
