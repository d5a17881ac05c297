//! Digests of what unused steps compute, which put them in order.
//!
//! Each is the fingerprint of plain tuples and lists, whose layout is part of the fingerprint format.

use hashbrown::HashMap;
use host::Purpose;
use pyo3::prelude::*;
use structhash::{Fingerprint, SchemaId};
use structhash_graph::{Colouring, Detail, Ranks};

use super::body::{AttributeValue, Body, GraphId, StepId, ValueId, WeightId};
use super::names::{Name, Names};
use super::reader::FunctionId;
use super::stack::Stack;

pub struct Painter<'a, 'py> {
    pub py: Python<'py>,
    pub body: &'a Body,
    pub names: &'a Names,
    pub functions: &'a [FunctionId],
}

/// A value of a subgraph of the step that is being digested.
enum Inner {
    /// Its position and its type.
    Input(usize, Name),
    /// The digest of its maker.
    Made(Fingerprint),
}

/// Writes one step as a term.
struct Writer<'a, 'py> {
    stack: Stack<'py>,
    body: &'a Body,
    names: &'a Names,
    functions: &'a [FunctionId],
    known: &'a HashMap<StepId, Fingerprint>,
    ranks: &'a Ranks,
    inner: HashMap<ValueId, Inner>,
    detail: Detail,
}

impl Colouring for Painter<'_, '_> {
    type Colour = Fingerprint;
    type Error = PyErr;

    fn colour(
        &mut self,
        step: StepId,
        users: usize,
        detail: Detail,
        ranks: &Ranks,
        known: &HashMap<StepId, Fingerprint>,
    ) -> PyResult<Fingerprint> {
        let Self { py, body, names, functions } = *self;
        let (stack, inner) = (Stack::new(py, Purpose::Question)?, HashMap::new());
        let mut writer = Writer { stack, body, names, functions, known, ranks, inner, detail };
        writer.step(step)?;
        writer.stack.index(users)?;
        writer.stack.tuple_of(2)?;
        writer.stack.pop_fingerprint()
    }
}

impl Writer<'_, '_> {
    fn step(&mut self, id: StepId) -> PyResult<()> {
        let (body, names) = (self.body, self.names);
        let step = &body.steps[id];
        if let Some(tensor) = &step.tensor {
            return self.item(tensor);
        }
        self.stack.name(names, step.domain)?;
        self.stack.name(names, step.op_type)?;
        match step.callee {
            Some(callee) => self.stack.names(names, &self.functions[callee][1..])?,
            None => self.stack.none()?,
        }
        self.stack.tuple_of(3)?;
        for (name, item) in &step.attributes {
            self.stack.name(names, *name)?;
            self.item(item)?;
        }
        self.stack.close(SchemaId::DICT, 2 * step.attributes.len())?;
        for input in body.inputs(id) {
            match input {
                Some(value) => self.value(*value)?,
                None => self.stack.none()?,
            }
        }
        self.stack.close(SchemaId::LIST, step.inputs.len())?;
        body.outputs(id).iter().try_for_each(|output| self.stack.bool(output.is_none()))?;
        self.stack.close(SchemaId::LIST, step.outputs.len())?;
        self.stack.tuple_of(4)
    }

    fn value(&mut self, id: ValueId) -> PyResult<()> {
        let (value, stack) = (&self.body.values[id], &mut self.stack);
        match (self.inner.get(&id), value.maker) {
            (Some(&Inner::Input(position, declared)), _) => {
                stack.index(position)?;
                stack.name(self.names, declared)?;
                return stack.tuple_of(2);
            }
            (Some(Inner::Made(digest)), _) => stack.bytes(digest)?,
            (None, None) => return stack.index(self.ranks.of_input(id)),
            (None, Some(maker)) => match (self.ranks.of_node(maker), self.known.get(&maker)) {
                (Some(rank), _) => stack.index(rank)?,
                (None, Some(colour)) => stack.bytes(colour)?,
                (None, None) => stack.none()?,
            },
        }
        stack.index(value.slot)?;
        stack.tuple_of(2)
    }

    fn item(&mut self, item: &AttributeValue) -> PyResult<()> {
        match item {
            AttributeValue::Weight(weight) => self.weight(*weight),
            AttributeValue::Sparse(sparse) => {
                self.stack.ints(&sparse.shape)?;
                self.weight(sparse.indices)?;
                self.weight(sparse.values)?;
                self.stack.tuple_of(3)
            }
            AttributeValue::Graph(graph) => self.graph(*graph),
            AttributeValue::Tuple(items) => {
                items.iter().try_for_each(|item| self.item(item))?;
                self.stack.tuple_of(items.len())
            }
            plain => self.stack.plain(self.names, plain),
        }
    }

    fn weight(&mut self, id: WeightId) -> PyResult<()> {
        let weight = &self.body.weights[id];
        match self.detail {
            Detail::Content => weight.push(&mut self.stack, true),
            Detail::Structure => self.stack.push(|arena| arena.str(&weight.to_string())),
        }
    }

    fn graph(&mut self, id: GraphId) -> PyResult<()> {
        let (body, mut digests) = (self.body, Vec::new());
        let graph = &body.graphs[id];
        for (position, input) in graph.inputs.iter().enumerate() {
            self.inner.insert(input.value, Inner::Input(position, input.declared));
        }
        for step in graph.steps() {
            self.step(step)?;
            let digest = self.stack.pop_fingerprint()?;
            self.inner.extend(body.results(step).map(|value| (value, Inner::Made(digest))));
            digests.push(digest);
        }
        digests.sort_unstable();
        digests.iter().try_for_each(|digest| self.stack.bytes(digest))?;
        self.stack.close(SchemaId::LIST, digests.len())?;
        for output in &graph.outputs {
            self.value(output.value)?;
            self.stack.name(self.names, output.declared)?;
            self.stack.tuple_of(2)?;
        }
        self.stack.close(SchemaId::LIST, graph.outputs.len())?;
        self.stack.tuple_of(2)
    }
}
