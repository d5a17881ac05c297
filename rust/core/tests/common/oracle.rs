//! The meaning of an expression: its whole unfolded tree as a list of tokens, with no memo and no
//! hash. Terms are equal when their lists are, and are ordered as their lists are.

use structhash::{Options, Path, PathStep};

use super::{Expr, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Token {
    Op(Op),
    Number(u64),
    /// Which enclosing binder, from the outside, and which of its variables.
    Bound(usize, usize),
    Numbered(usize),
    Identity(u64),
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
enum Site {
    Use,
    Binder,
    Definition,
}

#[derive(Default)]
pub struct Reading {
    pub tokens: Vec<Token>,
    pub free_vars: Vec<u64>,
    options: Options,
    /// Whether to leave out what depends on context: open types and the order of tied items.
    isolated: bool,
    /// The variables of each enclosing binder, and whether it is a scope.
    binders: Vec<(Vec<u64>, bool)>,
    free: Vec<Expr>,
    places: Vec<Place>,
}

/// A value that was read: its first token, its parent's place, its parent, and where it is in that.
type Place = (usize, usize, Option<(Expr, usize)>);

/// `None` if a set in it has no order.
pub fn read(expr: &Expr, options: Options) -> Option<Reading> {
    let mut reading = Reading { options, ..Reading::default() };
    reading.places.push((0, 0, None));
    reading.visit(expr, Site::Use)?;
    Some(reading)
}

fn isolate(expr: &Expr, skip_tensor_content: bool) -> Reading {
    let options = Options { map_free_vars: true, skip_tensor_content };
    let mut reading = Reading { options, isolated: true, ..Reading::default() };
    reading.places.push((0, 0, None));
    reading.visit(expr, Site::Use).unwrap();
    reading
}

fn item(op: Op, children: &[Expr], position: usize) -> &[Expr] {
    children.chunks(stride(op)).nth(position).unwrap()
}

fn stride(op: Op) -> usize {
    if op == Op::Dict { 2 } else { 1 }
}

fn structure(item: &[Expr], skip_tensor_content: bool) -> Vec<Token> {
    item.iter().flat_map(|part| isolate(part, skip_tensor_content).tokens).collect()
}

pub fn group_items(op: Op, children: &[Expr]) -> Vec<Vec<usize>> {
    if !matches!(op, Op::Dict | Op::Set | Op::Bag) {
        return Vec::new();
    }
    let items = children.chunks(stride(op)).zip(0..);
    let mut keyed: Vec<_> =
        items.map(|(item, at)| (structure(item, true), structure(item, false), at)).collect();
    keyed.sort();
    let is_open = |at| item(op, children, at).iter().any(|part| part.is_open);
    let groups = keyed.chunk_by(|a, b| a.0 == b.0 && is_open(a.2));
    groups.map(|group| group.iter().map(|key| key.2).collect()).collect()
}

pub fn introduced(field: &Expr) -> Vec<u64> {
    match field.op {
        Op::Var => vec![field.number],
        _ => field.children.iter().flat_map(introduced).collect(),
    }
}

/// The variables that an expression defines in the scope above it.
fn defined_above(expr: &Expr) -> Vec<u64> {
    let children = &expr.children;
    match expr.op {
        Op::Var | Op::Func => Vec::new(),
        Op::Named => introduced(&children[0]),
        Op::Def => [introduced(&children[0]), defined_above(&children[1])].concat(),
        Op::Dict | Op::Set | Op::Bag => {
            let items = expr.groups.iter().flatten().flat_map(|&at| item(expr.op, children, at));
            items.flat_map(defined_above).collect()
        }
        _ => children.iter().flat_map(defined_above).collect(),
    }
}

pub fn scope_definitions(scope: &Expr) -> Vec<u64> {
    let params = if scope.op == Op::Func { introduced(&scope.children[0]) } else { Vec::new() };
    let mut seen = std::collections::HashSet::new();
    let all = params.into_iter().chain(defined_above(&scope.children[1]));
    all.filter(|&who| seen.insert(who)).collect()
}

fn depends_on_context(expr: &Expr) -> bool {
    expr.op == Op::Var && expr.children[0].is_open
        || expr.groups.iter().any(|group| group.len() > 1)
        || expr.children.iter().any(depends_on_context)
}

impl Reading {
    pub fn first_mismatch(&self, other: &Self) -> Option<Path> {
        let token = self.tokens.iter().zip(&other.tokens).position(|(a, b)| a != b)?;
        let mut place = self.places.partition_point(|place| place.0 <= token) - 1;
        let mut steps = Vec::new();
        while let (_, above, Some((parent, at))) = &self.places[place] {
            steps.push(match parent.op {
                Op::Tuple | Op::Set | Op::Bag => PathStep::Item(*at),
                Op::Dict if at % 2 == 0 => PathStep::Key(at / 2),
                Op::Dict => {
                    let key = Some(&parent.children[at - 1]).filter(|key| key.op == Op::Int);
                    PathStep::Entry { position: at / 2, key: key.map(|key| key.number.to_string()) }
                }
                op => PathStep::Field(op.fields()[*at].into()),
            });
            place = *above;
        }
        steps.reverse();
        Some(Path(steps))
    }

    fn name(&self, expr: &Expr, site: Site) -> Token {
        for (depth, (variables, is_scope)) in self.binders.iter().enumerate().rev() {
            if let Some(position) = variables.iter().rposition(|&who| who == expr.number)
                && (*is_scope || site == Site::Use)
            {
                return Token::Bound(depth, position);
            }
        }
        if expr.op == Op::Var && !self.options.map_free_vars {
            return Token::Identity(expr.number);
        }
        let number = self.free.iter().position(|free| free.number == expr.number);
        number.map_or(Token::Unknown, Token::Numbered)
    }

    /// Returns whether this is the first free occurrence.
    fn write_name(&mut self, expr: &Expr, site: Site) -> bool {
        let is_first = !matches!(self.name(expr, site), Token::Bound(..))
            && self.free.iter().all(|free| free.number != expr.number);
        if is_first {
            self.free.push(expr.clone());
            self.free_vars.extend((expr.op == Op::Var).then_some(expr.number));
        }
        self.tokens.push(self.name(expr, site));
        is_first
    }

    fn visit(&mut self, expr: &Expr, site: Site) -> Option<()> {
        let (place, children) = (self.places.len() - 1, &expr.children);
        let child = |this: &mut Self, at: usize, site| {
            this.places.push((this.tokens.len(), place, Some((expr.clone(), at))));
            this.visit(&children[at], site)
        };
        let depth = self.binders.len();
        self.tokens.push(Token::Op(expr.op));
        match expr.op {
            Op::Weight if self.options.skip_tensor_content => {}
            Op::Int | Op::Weight => self.tokens.push(Token::Number(expr.number)),
            Op::Tuple => {
                self.tokens.push(Token::Number(children.len() as u64));
                (0..children.len()).try_for_each(|at| child(self, at, site))?;
            }
            Op::Dict | Op::Set | Op::Bag => {
                self.tokens.push(Token::Number(children.len() as u64));
                let stride = stride(expr.op);
                let slots = self.order_items(expr)?.into_iter();
                let mut slots = slots.flat_map(|at| at * stride..(at + 1) * stride);
                slots.try_for_each(|at| child(self, at, Site::Use))?;
            }
            Op::Var => {
                let is_first = site != Site::Binder && self.write_name(expr, site);
                let is_open = children[0].is_open;
                self.tokens.push(Token::Number(is_open.into()));
                if !is_open || !self.isolated && (is_first || site != Site::Use) {
                    child(self, 0, Site::Use)?;
                }
            }
            Op::Draw => {
                self.write_name(expr, Site::Use);
                child(self, 0, Site::Use)?;
            }
            Op::Sum => (0..2).try_for_each(|at| child(self, at, Site::Use))?,
            Op::Def => {
                child(self, 0, Site::Definition)?;
                child(self, 1, Site::Use)?;
            }
            Op::Lambda => {
                self.binders.push((introduced(&children[0]), false));
                child(self, 0, Site::Binder)?;
                child(self, 1, Site::Use)?;
            }
            Op::Let => {
                child(self, 0, Site::Binder)?;
                child(self, 1, Site::Use)?;
                self.binders.push((introduced(&children[0]), false));
                child(self, 2, Site::Use)?;
            }
            Op::Func => {
                self.binders.push((scope_definitions(expr), true));
                child(self, 0, Site::Definition)?;
                child(self, 1, Site::Use)?;
            }
            Op::Named => {
                child(self, 0, Site::Definition)?;
                self.binders.push((scope_definitions(expr), true));
                child(self, 1, Site::Use)?;
            }
        }
        self.binders.truncate(depth);
        Some(())
    }

    fn order_items(&self, expr: &Expr) -> Option<Vec<usize>> {
        let mut order = expr.groups.clone();
        for group in order.iter_mut().filter(|group| group.len() > 1 && !self.isolated) {
            let item = |at: usize| item(expr.op, &expr.children, at);
            let names = |at: usize| -> Vec<Token> {
                item(at).iter().flat_map(|part| self.names_in(part)).collect()
            };
            group.sort_by_cached_key(|&at| names(at));
            let unsettled = |pair: &[usize]| {
                names(pair[0]) == names(pair[1])
                    && names(pair[0]).contains(&Token::Unknown)
                    && structure(item(pair[0]), false) == structure(item(pair[1]), false)
            };
            if expr.op == Op::Set && group.windows(2).any(unsettled) {
                return None;
            }
        }
        Some(order.concat())
    }

    fn names_in(&self, part: &Expr) -> Vec<Token> {
        if part.op != Op::Var && (depends_on_context(part) || !defined_above(part).is_empty()) {
            let own = (part.op == Op::Draw).then(|| self.name(part, Site::Use));
            return own.into_iter().chain([Token::Unknown]).collect();
        }
        isolate(part, true).free.iter().map(|free| self.name(free, Site::Use)).collect()
    }
}
