//! Random expressions that share large parts under many bindings, and their near misses.

use std::collections::HashMap;
use std::rc::Rc;

use proptest::prelude::*;

use super::oracle::{introduced, scope_definitions};
use super::{Dice, Expr, Node, Op, int, node, numbered, padded, tuple, var, weight};

/// Variables numbered from here on have other types than the rest, some of them open.
const TYPED: u64 = 4;
const FIRST_DRAW: u64 = 100;
const FIRST_FRESH: u64 = 10_000;

/// Each step makes one expression out of earlier ones.
pub type Recipe = Vec<(u8, u64)>;

pub fn recipes() -> impl Strategy<Value = Recipe> {
    prop::collection::vec(any::<(u8, u64)>(), 1..20)
}

#[derive(Clone, Copy)]
pub struct Flavor {
    /// Open types, dicts and sets. They turn off the memos that rest on lists of free variables.
    pub contextual: bool,
    /// How many binders to put side by side. Enough of them make a digest cut the cell above.
    pub inner_binders: usize,
    pub max_size: usize,
}

impl Flavor {
    fn variable(self, dice: &mut Dice) -> Expr {
        let typed = |who, ty| numbered(Op::Var, TYPED + who, vec![ty]);
        match dice.roll(if self.contextual { 16 } else { 13 }) as u64 {
            12 => typed(0, tuple([int(1), weight(1)])),
            13 => typed(1, var(0)),
            14 => typed(2, var(1)),
            15 => {
                let lambda = node(Op::Lambda, [&var(1), &tuple([var(0), var(1), var(1)])]);
                typed(3, tuple([lambda.clone(), lambda, typed(1, var(0))]))
            }
            who => var(who % TYPED),
        }
    }

    pub fn cook(self, recipe: &Recipe) -> Expr {
        let mut pool = vec![var(0)];
        for (&(choice, seed), step) in recipe.iter().zip(0..) {
            let dice = &mut Dice(seed);
            let [x, y, z] = [(); 3].map(|()| self.variable(dice));
            let mut earlier = || pool[pool.len() - 1 - dice.roll(pool.len().min(4))].clone();
            let (a, b) = (pool[pool.len() - 1].clone(), earlier());
            let small = dice.roll(2) as u64;
            let xy = tuple([x.clone(), y.clone()]);
            let made = match choice % if self.contextual { 20 } else { 15 } {
                _ if choice >= 200 => {
                    let (terms, value) = match dice.roll(6) {
                        0 => (tuple([a, b]), x),
                        1 => (tuple([x, int(small), y, z]), a),
                        2 => (tuple([x, b]), a),
                        _ => (xy, a),
                    };
                    node(Op::Sum, [&terms, &value])
                }
                0 if dice.roll(2) == 0 => tuple([x, y, z, weight(small)]),
                0 => padded([x, y, z]),
                1 => tuple([a, b, x]),
                2 => node(Op::Lambda, [&x, &a]),
                3 => node(Op::Lambda, [&xy, &tuple([a, b])]),
                4 => node(Op::Let, [&x, &b, &a]),
                5 => tuple([b, node(Op::Def, [&x, &a])]),
                6 => node(Op::Func, [&x, &tuple([a, b])]),
                7 => node(Op::Named, [&x, &a]),
                8 => tuple([numbered(Op::Draw, FIRST_DRAW + step, vec![b]), a]),
                9 => numbered(Op::Draw, FIRST_DRAW + step, vec![a]),
                10 => tuple([a.clone(), node(Op::Lambda, [&x, &a]), a]),
                11 | 12 => tuple((0..dice.roll(14) + 2).map(|_| self.wrap(&a, dice))),
                13 | 14 => {
                    let binder = node(Op::Lambda, [&y, &z]);
                    let binders = std::iter::repeat_n(binder, self.inner_binders);
                    let dense = node(Op::Lambda, [&x, &tuple(binders.chain([xy, b]))]);
                    tuple([self.wrap(&dense, dice), a, self.wrap(&dense, dice)])
                }
                15 => node(Op::Dict, [&int(small + 1), &a, &int(1), &b, &int(0), &x]),
                16 => node(Op::Dict, [&x, &a, &y, &a, &z, &b]),
                17 => node(Op::Dict, [&x, &weight(small), &y, &weight(0), &a, &z]),
                18 => node(Op::Lambda, [&xy, &node(Op::Set, [&y, &x, &a])]),
                _ => node(Op::Set, [&tuple([x, weight(small)]), &tuple([y, weight(0)]), &a]),
            };
            if made.size <= self.max_size {
                pool.push(made);
            }
        }
        pool.pop().unwrap()
    }

    /// The body under up to two binders of any sort.
    fn wrap(self, body: &Expr, dice: &mut Dice) -> Expr {
        (0..dice.roll(3)).fold(body.clone(), |body, _| {
            let op = [Op::Lambda, Op::Lambda, Op::Func, Op::Named][dice.roll(4)];
            node(op, [&self.variable(dice), &body])
        })
    }

    /// Changes one place in the unfolded tree, and keeps the sharing of all the rest.
    pub fn mutate(self, expr: &Expr, dice: &mut Dice) -> Expr {
        let mut children = expr.children.clone();
        match expr.op {
            Op::Var => return self.variable(dice),
            Op::Int | Op::Weight => return numbered(expr.op, expr.number ^ 1, children),
            Op::Draw if dice.roll(2) == 0 => return numbered(Op::Draw, 99, children),
            Op::Sum if children[0].op == Op::Tuple && dice.roll(3) == 0 => {
                children[0] = tuple(children[0].children.iter().rev().cloned());
            }
            Op::Dict | Op::Set if dice.roll(2) == 0 => children.rotate_left(2),
            _ => {
                // What comes last is the most likely to be answered from a memo.
                let from_end = dice.roll(children.len()).min(dice.roll(6));
                let at = children.len() - 1 - from_end;
                children[at] = self.mutate(&children[at], dice);
            }
        }
        numbered(expr.op, expr.number, children)
    }
}

/// Gives every variable and draw another identity, keeping their order and the sharing.
pub fn renumber(expr: &Expr, done: &mut HashMap<*const Node, Expr>) -> Expr {
    if let Some(copy) = done.get(&Rc::as_ptr(expr)) {
        return copy.clone();
    }
    let shift = if matches!(expr.op, Op::Var | Op::Draw) { 1000 } else { 0 };
    let children = expr.children.iter().map(|child| renumber(child, done)).collect();
    let copy = numbered(expr.op, expr.number + shift, children);
    done.insert(Rc::as_ptr(expr), copy.clone());
    copy
}

/// Gives each lambda and let of the unfolded tree variables of its own. Needs plain types.
pub fn freshen(expr: &Expr, renamed: &[(u64, u64)], fresh: &mut u64) -> Expr {
    let mut inner = renamed.to_vec();
    match expr.op {
        Op::Var => {
            let new = renamed.iter().rfind(|(old, _)| *old == expr.number);
            return numbered(Op::Var, new.map_or(expr.number, |new| new.1), expr.children.clone());
        }
        Op::Lambda | Op::Let => {
            inner.extend(introduced(&expr.children[0]).into_iter().map(|old| {
                *fresh += 1;
                (old, FIRST_FRESH + *fresh)
            }))
        }
        Op::Func | Op::Named => {
            let defined = scope_definitions(expr);
            inner.retain(|(old, _)| !defined.contains(old));
        }
        _ => {}
    }
    let children = expr.children.iter().enumerate().map(|(at, child)| match (expr.op, at) {
        (Op::Def | Op::Func | Op::Named, 0) => child.clone(),
        (Op::Let, 1) => freshen(child, renamed, fresh),
        _ => freshen(child, &inner, fresh),
    });
    numbered(expr.op, expr.number, children.collect())
}
