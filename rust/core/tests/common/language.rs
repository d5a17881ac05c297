//! Expressions as ordinary Rust values, and how they are built in an arena.

use std::collections::HashMap;
use std::rc::Rc;

use structhash::{
    Arena, Commutes, ElementType, Field, Identity, Kind, Role, Schema, SchemaId, Tensor, Term,
    Value,
};

use super::{Dice, oracle};

/// In the order in which the arena sorts them: built-in types, then records by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Op {
    Int,
    Tuple,
    Dict,
    Set,
    Bag,
    Weight,
    Def,
    Draw,
    Func,
    Lambda,
    Let,
    Named,
    Sum,
    Var,
}

const RECORDS: [Op; 8] =
    [Op::Def, Op::Draw, Op::Func, Op::Lambda, Op::Let, Op::Named, Op::Sum, Op::Var];

impl Op {
    pub fn fields(self) -> &'static [&'static str] {
        match self {
            Op::Def => &["result", "value"],
            Op::Draw => &["value"],
            Op::Func | Op::Lambda => &["params", "body"],
            Op::Let => &["var", "value", "body"],
            Op::Named => &["name", "body"],
            Op::Sum => &["terms", "value"],
            Op::Var => &["type"],
            _ => &[],
        }
    }

    fn schema(self) -> Schema {
        let fields = self.fields().iter().copied().map(Field::new);
        let mut schema = Schema::record(format!("{self:?}"), fields);
        schema.fields[0].role = match self {
            Op::Def | Op::Func => Role::Defines,
            Op::Named => Role::DefinesOuter,
            Op::Lambda => Role::Binds(vec!["params".into(), "body".into()]),
            Op::Let => Role::Binds(vec!["body".into()]),
            _ => Role::Plain,
        };
        match self {
            Op::Func | Op::Named => schema.scope(),
            Op::Sum => {
                schema.fields[0].commutes = Commutes::Always;
                schema
            }
            Op::Draw => schema.kind(Kind::Dag),
            Op::Var => {
                schema.fields.push(Field::new("number").ignored());
                schema.kind(Kind::Var)
            }
            _ => schema,
        }
    }
}

pub type Expr = Rc<Node>;

#[derive(Debug)]
pub struct Node {
    pub op: Op,
    /// An integer, a weight's one element, or who a variable or draw is.
    pub number: u64,
    pub children: Vec<Expr>,
    /// Unfolded, saturating.
    pub size: usize,
    pub is_open: bool,
    /// For a dict or set, the positions of its items, in groups that only context can order.
    pub groups: Vec<Vec<usize>>,
}

pub fn numbered(op: Op, number: u64, children: Vec<Expr>) -> Expr {
    let size = children.iter().fold(1, |size: usize, child| size.saturating_add(child.size));
    let is_open = matches!(op, Op::Var | Op::Draw) || children.iter().any(|child| child.is_open);
    let groups = oracle::group_items(op, &children);
    Rc::new(Node { op, number, children, size, is_open, groups })
}

pub fn node<const N: usize>(op: Op, children: [&Expr; N]) -> Expr {
    numbered(op, 0, children.map(Rc::clone).into())
}

pub fn tuple(items: impl IntoIterator<Item = Expr>) -> Expr {
    numbered(Op::Tuple, 0, items.into_iter().collect())
}

pub fn int(value: u64) -> Expr {
    numbered(Op::Int, value, vec![])
}

pub fn weight(value: u64) -> Expr {
    numbered(Op::Weight, value, vec![])
}

pub fn var(who: u64) -> Expr {
    numbered(Op::Var, who, vec![int(0)])
}

/// Which repeated subexpressions become one cell.
#[derive(Clone, Copy, Debug)]
pub enum Sharing {
    All,
    None,
    Random(u64),
}

/// A tuple large enough for walks to remember it when it is shared.
pub fn padded(items: impl IntoIterator<Item = Expr>) -> Expr {
    tuple(items.into_iter().chain((0..31).map(int)))
}

/// An arena that knows the language.
pub struct Lang {
    pub arena: Arena,
    pub collides: bool,
    /// If present, each variable is built once with a fresh identity, as node classes do. Only
    /// such variables take a flatterm's quick path.
    pub own_variables: Option<HashMap<u64, Term>>,
    /// The same language in a reference arena, once a check has needed it.
    pub reference: Option<Box<Lang>>,
    schemas: HashMap<Op, SchemaId>,
}

impl Lang {
    pub fn new() -> Self {
        Self::with_collisions(false)
    }

    pub fn with_collisions(collides: bool) -> Self {
        let arena = if collides { Arena::with_colliding_hashes() } else { Arena::new() };
        Self { collides, ..Self::in_arena(arena) }
    }

    pub fn in_arena(mut arena: Arena) -> Self {
        let records = RECORDS.map(|op| (op, arena.define(op.schema()).unwrap()));
        let built_in =
            [(Op::Tuple, SchemaId::TUPLE), (Op::Dict, SchemaId::DICT), (Op::Set, SchemaId::SET)];
        Self {
            arena,
            collides: false,
            reference: None,
            own_variables: None,
            schemas: records.into_iter().chain(built_in).collect(),
        }
    }

    pub fn build(&mut self, expr: &Expr, sharing: Sharing) -> Term {
        let mut dice = Dice(if let Sharing::Random(seed) = sharing { seed } else { 0 });
        let mut reuses = || match sharing {
            Sharing::All => true,
            Sharing::None => false,
            Sharing::Random(_) => dice.roll(4) > 0,
        };
        let mut built = HashMap::new();
        let term = self.build_with(expr, &mut reuses, &mut built);
        built.into_values().flatten().for_each(|term| self.arena.release(term));
        term
    }

    fn build_with(
        &mut self,
        expr: &Expr,
        reuses: &mut impl FnMut() -> bool,
        built: &mut HashMap<*const Node, Vec<Term>>,
    ) -> Term {
        if let Some(copies) = built.get_mut(&Rc::as_ptr(expr)).filter(|_| reuses()) {
            let last = copies.len() - 1;
            copies.swap(0, last);
            return self.arena.retain(&copies[0]);
        }
        let children = expr.children.iter().map(|child| self.build_with(child, reuses, built));
        let children = children.collect();
        let term = self.make(expr.op, expr.number, children);
        built.entry(Rc::as_ptr(expr)).or_default().push(self.arena.retain(&term));
        term
    }

    /// Builds one node, taking its children.
    pub fn make(&mut self, op: Op, number: u64, mut children: Vec<Term>) -> Term {
        let arena = &mut self.arena;
        children.extend((op == Op::Var).then(|| arena.int(number as i64).unwrap()));
        let made = match op {
            Op::Int => arena.int(number as i64),
            Op::Weight => {
                let element = ElementType::new("uint8", 1);
                arena.tensor(Tensor::new(element, &[1], [number as u8]).unwrap())
            }
            Op::Var if self.own_variables.is_some() => {
                let own = self.own_variables.get_or_insert_default();
                let made = arena.build(self.schemas[&op], Identity::Fresh, children).unwrap();
                own.entry(number).or_insert_with(|| arena.retain(&made));
                arena.release(made);
                Ok(arena.retain(&own[&number]))
            }
            _ => arena.build(self.schemas[&op], Identity::External(number), children),
        };
        made.unwrap()
    }

    pub fn var(&mut self, who: u64) -> Term {
        self.build(&var(who), Sharing::None)
    }

    /// Who the free variables are.
    pub fn free_vars(&mut self, term: &Term) -> Vec<u64> {
        let free = self.arena.free_vars(term).unwrap();
        let who = |variable: Term| {
            let Value::Int(who) =
                self.arena.view(&variable).unfiltered().field("number").unwrap().value()
            else {
                panic!("not a variable")
            };
            self.arena.release(variable);
            who as u64
        };
        free.into_iter().map(who).collect()
    }
}

#[track_caller]
pub fn assert_empty(arena: &Arena) {
    assert_eq!((arena.usage().cells, arena.usage().tensors), (0, 0));
}
