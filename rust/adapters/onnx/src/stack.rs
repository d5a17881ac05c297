//! Builds terms bottom-up on a stack, which releases whatever an error leaves on it.

use std::cell::OnceCell;

use host::{EMPTIES, GilCell, Owned, Purpose, from_core};
use pyo3::prelude::*;
use structhash::{Arena, DedupTable, Fingerprint, Identity, Options, SchemaId, Term, Value, View};

use super::body::{AttributeValue, Opset};
use super::names::{Name, Names};

/// The node classes of `_terms.py`.
#[derive(Clone, Copy)]
pub enum Class {
    Value,
    Input,
    Output,
    Initializer,
    Packed,
    Sparse,
    Node,
    Graph,
    Function,
}

const CLASSES: [&str; 9] =
    ["Value", "Input", "Output", "Initializer", "Packed", "Sparse", "Node", "Graph", "Function"];

/// For each [`Class`], its schema and its number of fields.
static LAYOUTS: GilCell<OnceCell<Vec<(SchemaId, usize)>>> = GilCell::new(OnceCell::new());

/// Whether a term is of a [`Class`].
pub fn is_term(py: Python<'_>, term: View<'_>) -> bool {
    let Value::Node(schema) = term.unfiltered().value() else { return false };
    LAYOUTS.get(py).get().is_some_and(|layouts| layouts.iter().any(|layout| layout.0 == schema))
}

pub struct Stack<'py> {
    pub py: Python<'py>,
    pub purpose: Purpose,
    layouts: &'static [(SchemaId, usize)],
    terms: Vec<Term>,
}

impl<'py> Stack<'py> {
    pub fn new(py: Python<'py>, purpose: Purpose) -> PyResult<Self> {
        let layout = |name: &&str| {
            let schema = host::node_schema(&super::helper(py, "_terms", name)?)?;
            Ok((schema, host::with_arena(py, |arena| arena.schema(schema).fields.len())))
        };
        let layouts = match LAYOUTS.get(py).get() {
            Some(layouts) => layouts,
            None => {
                let layouts = CLASSES.iter().map(layout).collect::<PyResult<_>>()?;
                LAYOUTS.get(py).get_or_init(|| layouts)
            }
        };
        Ok(Self { py, purpose, layouts, terms: Vec::new() })
    }

    /// The position that the next term gets.
    pub fn height(&self) -> usize {
        self.terms.len()
    }

    #[inline]
    pub fn push(
        &mut self,
        make: impl FnOnce(&mut Arena) -> structhash::Result<Term>,
    ) -> PyResult<()> {
        self.terms.push(host::with_arena(self.py, make).map_err(from_core)?);
        Ok(())
    }

    pub fn push_owned(&mut self, term: Owned) {
        self.terms.push(term.into_term());
    }

    /// Pushes the term at a position once more.
    #[inline]
    pub fn again(&mut self, position: usize) -> PyResult<()> {
        let term = host::with_arena(self.py, |arena| arena.retain(&self.terms[position]));
        self.terms.push(term);
        Ok(())
    }

    #[inline]
    pub fn none(&mut self) -> PyResult<()> {
        self.push(|arena| Ok(arena.none()))
    }

    pub fn bool(&mut self, value: bool) -> PyResult<()> {
        self.push(|arena| Ok(arena.bool(value)))
    }

    #[inline]
    pub fn int(&mut self, value: i64) -> PyResult<()> {
        self.push(|arena| arena.int(value))
    }

    pub fn index(&mut self, value: usize) -> PyResult<()> {
        self.int(value as i64)
    }

    pub fn int_or_none(&mut self, value: Option<i64>) -> PyResult<()> {
        self.push(|arena| value.map_or(Ok(arena.none()), |value| arena.int(value)))
    }

    pub fn opset(&mut self, names: &Names, opset: Option<Opset>) -> PyResult<()> {
        match opset {
            Some(Opset::Version(version)) => self.int(version),
            Some(Opset::Disputed(versions)) => self.name(names, versions),
            None => self.none(),
        }
    }

    /// As a tuple.
    pub fn ints(&mut self, values: &[i64]) -> PyResult<()> {
        values.iter().try_for_each(|&value| self.int(value))?;
        self.tuple_of(values.len())
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> PyResult<()> {
        self.push(|arena| arena.bytes(bytes))
    }

    #[inline]
    pub fn name(&mut self, names: &Names, name: Name) -> PyResult<()> {
        let text = names.bytes(name);
        self.push(|arena| if names.is_str(name) { arena.wtf8(text) } else { arena.bytes(text) })
    }

    /// As a tuple.
    pub fn names(&mut self, names: &Names, listed: &[Name]) -> PyResult<()> {
        listed.iter().try_for_each(|&name| self.name(names, name))?;
        self.tuple_of(listed.len())
    }

    /// A number or a string. Whatever has parts is its caller's to push.
    pub fn plain(&mut self, names: &Names, item: &AttributeValue) -> PyResult<()> {
        match item {
            AttributeValue::Missing => self.none(),
            AttributeValue::Int(value) => self.int(*value),
            AttributeValue::BigInt(bytes) => self.push(|arena| arena.big_int(bytes)),
            AttributeValue::Float(value) => self.push(|arena| arena.float(*value)),
            AttributeValue::Bytes(bytes) => self.bytes(bytes),
            AttributeValue::Text(text) => self.name(names, *text),
            AttributeValue::Weight(_)
            | AttributeValue::Sparse(_)
            | AttributeValue::Graph(_)
            | AttributeValue::Tuple(_) => {
                unreachable!("every caller matches these first")
            }
        }
    }

    /// Replaces the topmost terms by a collection or record of them.
    #[inline]
    pub fn close(&mut self, schema: SchemaId, count: usize) -> PyResult<()> {
        if count == 0 && EMPTIES.contains(&schema) {
            self.terms.push(host::empty(self.py, schema));
            return Ok(());
        }
        let children = self.terms.drain(self.terms.len() - count..);
        let term = host::with_arena(self.py, |arena| match self.purpose {
            Purpose::Key | Purpose::Node => arena.build(schema, Identity::Fresh, children),
            _ => arena.build_transient(schema, children),
        });
        self.terms.push(term.map_err(from_core)?);
        Ok(())
    }

    #[inline]
    pub fn tuple_of(&mut self, count: usize) -> PyResult<()> {
        self.close(SchemaId::TUPLE, count)
    }

    /// Takes all of its fields, the ignored ones too.
    #[inline]
    pub fn record(&mut self, class: Class) -> PyResult<()> {
        let (schema, fields) = self.layouts[class as usize];
        self.close(schema, fields)
    }

    pub fn pop(&mut self) -> Owned {
        Owned::new(self.terms.pop().expect("a term was pushed"))
    }

    /// Drops the terms from this position on, but for the topmost.
    pub fn keep_top(&mut self, position: usize) {
        let dropped = self.terms.drain(position..self.terms.len() - 1);
        host::with_arena(self.py, |arena| dropped.for_each(|term| arena.release(term)));
    }

    pub fn pop_fingerprint(&mut self) -> PyResult<Fingerprint> {
        let term = self.pop();
        host::ask(self.py, |arena| arena.fingerprint(&term, false))
    }

    /// Takes every term, and gives for each the position of the first that equals it.
    pub fn into_firsts(self) -> PyResult<Vec<usize>> {
        let mut table = DedupTable::new(Options::EXACT);
        let first = |(position, term)| {
            let find = |arena: &mut Arena| table.find_or_insert(arena, term, || position);
            let (slot, _) = host::ask(self.py, find)?;
            Ok(table[slot])
        };
        let firsts = self.terms.iter().enumerate().map(first).collect();
        host::with_arena(self.py, |arena| table.take_all().for_each(|(key, _)| arena.release(key)));
        firsts
    }
}

impl Drop for Stack<'_> {
    fn drop(&mut self) {
        let terms = self.terms.drain(..);
        host::with_arena(self.py, |arena| terms.for_each(|term| arena.release(term)));
        host::sweep(self.py);
    }
}
