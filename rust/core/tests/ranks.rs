//! The order of sorted items that share long chains, against the oracle's.
//!
//! An arena whose hashes collide ranks every large cell at once, and takes two variables for many.

use proptest::prelude::*;

use crate::common::*;

const VARIABLES: usize = 5;

/// A large value, so that all above it are ranked.
fn bottom(variables: usize, dice: &mut Dice) -> Expr {
    let content = weight(u64::from(dice.roll(6) == 0));
    padded((0..variables).map(|_| var(dice.roll(VARIABLES) as u64)).chain([content]))
}

/// Each layer has one structure, filled with variables and with values of the layer below, so most
/// of its values have the same shape or first differ in a variable.
fn next_layer(below: &[Expr], draws: &mut u64, dice: &mut Dice) -> Vec<Expr> {
    let choice = dice.roll(12);
    let mut make = || {
        let [x, y] = [(); 2].map(|()| var(dice.roll(VARIABLES) as u64));
        let [a, b] = [(); 2].map(|()| below[dice.roll(below.len())].clone());
        *draws += 1;
        match choice {
            0 => tuple([a, x]),
            1 => tuple([x, y, a]),
            2 => tuple([a, b]),
            3 => tuple([tuple([a.clone(), x]), tuple([a, y])]),
            4 => node(Op::Lambda, [&tuple([x, y]), &a]),
            5 => tuple([node(Op::Lambda, [&x, &a]), y, a]),
            6 => tuple([a.clone(), node(Op::Let, [&x, &y, &a])]),
            7 => node(Op::Def, [&x, &a]),
            8 => node(Op::Func, [&x, &tuple([a, y])]),
            9 => numbered(Op::Draw, *draws, vec![a]),
            10 => node(Op::Dict, [&a, &x, &b, &y]),
            _ => node(Op::Named, [&x, &a]),
        }
    };
    (0..below.len()).map(|_| make()).collect()
}

fn check_layers(seed: u64) {
    let (dice, mut draws) = (&mut Dice(seed), 100);
    let variables = dice.roll(4);
    let bottoms = (0..6).map(|_| bottom(variables, dice));
    let (mut layer, mut items): (Vec<_>, Vec<_>) = (bottoms.collect(), Vec::new());
    for _ in 0..1 + dice.roll(4) {
        layer = next_layer(&layer, &mut draws, dice);
        items.extend(layer.iter().cloned());
    }
    let entries = |items: &[Expr]| items.iter().flat_map(|item| [item.clone(), int(0)]).collect();
    let params = tuple((0..dice.roll(VARIABLES + 1) as u64).rev().map(var));
    let mut builds = Vec::new();
    for sharing in [Sharing::All, Sharing::Random(seed)] {
        builds
            .push((node(Op::Lambda, [&params, &numbered(Op::Dict, 0, entries(&items))]), sharing));
        items.reverse();
    }
    let mut lang = Lang::with_collisions(true);
    let options = ALL_OPTIONS[dice.roll(4)];
    check_against_oracle(&mut lang, &builds, options);

    let mut plain = Lang::new();
    let [ranked, walked] = [&mut lang, &mut plain].map(|lang| {
        let term = lang.build(&builds[0].0, Sharing::All);
        let fingerprint = lang.arena.fingerprint(&term, true);
        lang.arena.release(term);
        fingerprint
    });
    assert_eq!(ranked, walked);
    assert_empty(&lang.arena);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn ranks_give_the_order_of_a_walk(seed: u64) {
        check_layers(seed);
    }
}
