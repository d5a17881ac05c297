//! What a filter means, as a change to an expression.

use structhash::FieldFilter;

use super::{Dice, Expr, Op, int, numbered, tuple};

#[derive(Clone, Copy, Debug)]
pub struct Sieve {
    pub ignored: Option<&'static str>,
    pub includes_numbers: bool,
    pub commutative: bool,
}

impl Sieve {
    pub fn any(dice: &mut Dice) -> Self {
        let fields = ["value", "value", "type", "body", "terms", "params", "result", "var", "name"];
        Self {
            ignored: fields.get(dice.roll(fields.len() + 4)).copied(),
            includes_numbers: dice.roll(4) == 0,
            commutative: dice.roll(3) > 0,
        }
    }

    pub fn filter(self) -> FieldFilter {
        FieldFilter {
            ignore: self.ignored.into_iter().map(Into::into).collect(),
            include: self.includes_numbers.then(|| "number".into()).into_iter().collect(),
            commutative: self.commutative,
        }
    }

    pub fn apply(self, expr: &Expr) -> Expr {
        let children = expr.children.iter().enumerate().map(|(at, child)| {
            let field = expr.op.fields().get(at).copied();
            let is_ignored = field.is_some() && field == self.ignored;
            let child = if is_ignored { tuple([]) } else { self.apply(child) };
            match field {
                Some("type") if self.includes_numbers => tuple([child, int(expr.number)]),
                Some("terms") if self.commutative && child.op == Op::Tuple => {
                    numbered(Op::Bag, 0, child.children.clone())
                }
                _ => child,
            }
        });
        numbered(expr.op, expr.number, children.collect())
    }
}
