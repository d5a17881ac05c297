//! Pairs that are equal for a long time, through shared cells that pair up in changing ways, and
//! that end in any pair of those cells. A proof that is kept too long makes the last pair equal.

use proptest::prelude::*;
use structhash::Options;

use crate::common::*;

struct EqualPair {
    dice: Dice,
    cells: Vec<Expr>,
    /// The variables bound here, on the left and on the right.
    bound: Vec<[u64; 2]>,
}

impl EqualPair {
    fn new(seed: u64) -> Self {
        let mut dice = Dice(seed);
        let mut cells = Vec::new();
        let patterns = [dice.roll(6), dice.roll(6)];
        for index in 0..6 {
            let [x, y] = [(); 2].map(|()| var(dice.roll(2) as u64));
            let core = match patterns[index % 2] {
                0 | 1 => tuple([x]),
                2 => tuple([x.clone(), y, x]),
                3 => tuple([x, y.clone(), y]),
                4 => node(Op::Dict, [&x, &int(0), &y, &int(0)]),
                _ => {
                    let typed = numbered(Op::Var, 2 + x.number, vec![x]);
                    node(Op::Lambda, [&typed, &y])
                }
            };
            cells.push(padded([core]));
        }
        Self { dice, cells, bound: Vec::new() }
    }

    fn any_cells(&mut self) -> [Expr; 2] {
        [(); 2].map(|()| self.cells[self.dice.roll(self.cells.len())].clone())
    }

    fn are_equal_here(&self, cells: &[Expr; 2]) -> bool {
        let [left, right] = [0, 1].map(|side| {
            let wrap = |body, names: &[u64; 2]| node(Op::Lambda, [&var(names[side]), &body]);
            let closed = self.bound.iter().rfold(cells[side].clone(), wrap);
            oracle::read(&closed, Options::EXACT).unwrap().tokens
        });
        left == right
    }

    /// Equal items for each side.
    fn items(&mut self, count: usize) -> [Vec<Expr>; 2] {
        let mut sides = [Vec::new(), Vec::new()];
        for _ in 0..count {
            let pair = if self.bound.len() < 3 && self.dice.roll(3) == 0 {
                self.under_binder(|sides| sides.items(4).map(tuple))
            } else {
                Some(self.any_cells())
                    .filter(|cells| self.are_equal_here(cells))
                    .unwrap_or([int(0), int(0)])
            };
            sides.iter_mut().zip(pair).for_each(|(side, item)| side.push(item));
        }
        sides
    }

    fn under_binder(&mut self, bodies: impl FnOnce(&mut Self) -> [Expr; 2]) -> [Expr; 2] {
        let names = [(); 2].map(|()| self.dice.roll(2) as u64);
        self.bound.push(names);
        let bodies = bodies(self);
        self.bound.pop();
        [0, 1].map(|side| node(Op::Lambda, [&var(names[side]), &bodies[side]]))
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_last_pair_is_judged_afresh(seed: u64, count in 1..80usize, is_reference: bool) {
        let (mut lang, mut sides) = (Lang::in_arena(new_arena(is_reference)), EqualPair::new(seed));
        let history = sides.items(count).map(tuple);
        for ending in 0..16 {
            let last = match ending % 2 {
                0 => sides.any_cells(),
                _ => sides.under_binder(EqualPair::any_cells),
            };
            let exprs = [0, 1].map(|side| node(Op::Tuple, [&history[side], &last[side]]));
            let [a, b] = exprs.map(|expr| lang.build(&expr, Sharing::All));
            let (arena, exact, is_equal) = (&mut lang.arena, Options::EXACT, sides.are_equal_here(&last));
            prop_assert_eq!(arena.equal(&a, &b, exact), Ok(is_equal));
            prop_assert_eq!(arena.compare(&b, &a, exact)?.is_eq(), is_equal);
            prop_assert_eq!(arena.hash(&a, exact)? == arena.hash(&b, exact)?, is_equal);
        }
    }
}

/// A list of free variables leaves out those in open types, so it cannot sum such a cell up.
#[test]
fn a_variable_that_only_a_type_mentions_still_counts() {
    let typed = numbered(Op::Var, 2, vec![var(0)]);
    let binders = vec![node(Op::Lambda, [&var(1), &var(1)]); 3000];
    for cell in [tuple([]), tuple(binders)].map(|body| node(Op::Lambda, [&typed, &body])) {
        let builds = [0, 1].map(|last| {
            let binders = [0; 12].into_iter().chain([last]);
            let uses = binders.map(|who| node(Op::Lambda, [&var(who), &cell]));
            (tuple(uses), Sharing::All)
        });
        check_against_oracle(&mut Lang::new(), &builds, MAPPED);
    }
}
