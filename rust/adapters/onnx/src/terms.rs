//! Builds the nodes of `_terms.py` for a body. Fields are pushed in the order declared there.

use hashbrown::HashMap;
use host::{Purpose, Settings};
use pyo3::prelude::*;
use structhash::SchemaId;

use super::body::{AttributeValue, Attributes, Body, BodyId, Graph, StepId, ValueId};
use super::graphs::OnnxGraphs;
use super::names::{Name, Names};
use super::stack::{Class, Stack};

/// What a reading needs besides the compared structure.
#[derive(Clone, Copy)]
pub struct Wanted {
    content: bool,
    labels: bool,
    /// The other ignored fields, which only `include=` can ask for.
    all_fields: bool,
}

impl Wanted {
    pub fn new(purpose: Purpose, settings: Settings, content: bool) -> Self {
        let all_fields = settings.filter.is_some() || purpose == Purpose::Node;
        let is_shown = matches!(purpose, Purpose::Mismatch | Purpose::Key);
        Self { content, labels: all_fields || is_shown, all_fields }
    }
}

/// Builds bodies, each function once however often it is called.
pub struct Builder<'a, 'py> {
    stack: &'a mut Stack<'py>,
    graphs: &'a OnnxGraphs,
    wanted: Wanted,
    /// Where on the stack each body that has been built is.
    built: HashMap<BodyId, usize>,
    /// Likewise for each `Purity`, if that field is wanted.
    purities: usize,
}

impl<'a, 'py> Builder<'a, 'py> {
    pub fn new(
        stack: &'a mut Stack<'py>,
        graphs: &'a OnnxGraphs,
        wanted: Wanted,
    ) -> PyResult<Self> {
        let (py, purities) = (stack.py, stack.height());
        if wanted.all_fields {
            for purity in super::helper(py, "_terms", "Purity")?.try_iter()? {
                stack.push_owned(host::read_value(&purity?, stack.purpose)?);
            }
        }
        Ok(Self { stack, graphs, wanted, built: HashMap::new(), purities })
    }

    /// Builds a function or the main graph, and all that it calls. Returns its position.
    pub fn with_callees(&mut self, root: BodyId) -> PyResult<usize> {
        let mut pending = vec![(root, false)];
        while let Some((id, has_callees)) = pending.pop() {
            if has_callees {
                self.push_body(id, false)?;
                self.built.insert(id, self.stack.height() - 1);
            } else if !self.built.contains_key(&id) {
                pending.push((id, true));
                let callees = self.graphs.body(id)?.steps.iter().filter_map(|step| step.callee);
                pending.extend(callees.map(|callee| (callee, false)));
            }
        }
        Ok(self.built[&root])
    }

    /// A function that `is_anonymous` has `None` for its name and for what it calls.
    pub fn push_body(&mut self, id: BodyId, is_anonymous: bool) -> PyResult<()> {
        let (body, names, start) = (self.graphs.body(id)?, &self.graphs.names, self.stack.height());
        let mut terms = Terms {
            stack: self.stack,
            body,
            names,
            wanted: self.wanted,
            callees: (!is_anonymous).then_some(&self.built),
            purities: self.purities,
            first_weight: start,
            first_value: start + body.weights.len(),
            steps: vec![0; body.steps.len()],
            graphs: Vec::new(),
        };
        terms.push_graphs()?;
        if let Some(&[domain, name, overload]) = self.graphs.functions.get(id) {
            match is_anonymous {
                true => terms.stack.none()?,
                false => terms.stack.names(names, &[name, overload])?,
            }
            terms.stack.name(names, domain)?;
            terms.attributes(&body.parameters)?;
            terms.stack.again(terms.graphs[body.root()])?;
            terms.stack.record(Class::Function)?;
        }
        self.stack.keep_top(start);
        self.stack.py.check_signals()
    }
}

/// The terms of one body. Its weights, values, steps and graphs stay on the stack for their users.
struct Terms<'a, 'py> {
    stack: &'a mut Stack<'py>,
    body: &'a Body,
    names: &'a Names,
    wanted: Wanted,
    callees: Option<&'a HashMap<BodyId, usize>>,
    purities: usize,
    first_weight: usize,
    first_value: usize,
    steps: Vec<usize>,
    graphs: Vec<usize>,
}

impl Terms<'_, '_> {
    /// Leaves the root topmost.
    fn push_graphs(&mut self) -> PyResult<()> {
        let body = self.body;
        for weight in &body.weights {
            weight.push(self.stack, self.wanted.content)?;
        }
        for value in &body.values {
            self.label(value.label)?;
            self.if_included(|terms| match value.constant {
                Some(weight) => terms.stack.again(terms.first_weight + weight),
                None => terms.stack.none(),
            })?;
            self.stack.record(Class::Value)?;
        }
        for graph in &body.graphs {
            for &step in graph.initializers.iter().chain(&graph.nodes) {
                self.steps[step] = self.stack.height();
                self.step(step)?;
            }
            self.graphs.push(self.stack.height());
            self.graph(graph)?;
        }
        Ok(())
    }

    fn step(&mut self, id: StepId) -> PyResult<()> {
        let (body, names) = (self.body, self.names);
        let step = &body.steps[id];
        if let Some(tensor) = &step.tensor {
            self.slot(body.outputs(id)[0])?;
            self.item(tensor)?;
            return self.stack.record(Class::Initializer);
        }
        for name in [step.op_type, step.domain, step.overload] {
            self.stack.name(names, name)?;
        }
        self.stack.opset(names, step.opset)?;
        for slots in [body.inputs(id), body.outputs(id)] {
            self.sequence(SchemaId::LIST, slots, |terms, &slot| terms.slot(slot))?;
        }
        self.attributes(&step.attributes)?;
        self.sequence(SchemaId::TUPLE, &step.devices, Self::item)?;
        self.label(step.label)?;
        match step.callee.zip(self.callees) {
            Some((callee, built)) => self.stack.again(built[&callee])?,
            None => self.stack.none()?,
        }
        self.stack.names(names, &step.output_types)?;
        self.if_included(|terms| {
            terms.sequence(SchemaId::TUPLE, &step.graphs, |terms, &graph| {
                terms.stack.again(terms.graphs[graph])
            })
        })?;
        self.if_included(|terms| terms.stack.again(terms.purities + step.purity as usize))?;
        self.stack.record(Class::Node)
    }

    fn graph(&mut self, graph: &Graph) -> PyResult<()> {
        let (body, names) = (self.body, self.names);
        self.sequence(SchemaId::LIST, &graph.inputs, |terms, input| {
            terms.slot(Some(input.value))?;
            terms.stack.name(names, input.declared)?;
            terms.item(input.default.as_ref().unwrap_or(&AttributeValue::Missing))?;
            terms.stack.record(Class::Input)
        })?;
        self.steps(&graph.nodes)?;
        self.sequence(SchemaId::LIST, &graph.outputs, |terms, output| {
            terms.slot(Some(output.value))?;
            terms.stack.name(names, output.declared)?;
            terms.stack.record(Class::Output)
        })?;
        self.steps(&graph.initializers)?;
        self.dict(&graph.annotations, |terms, parameters| {
            terms.dict(parameters, |terms, &name| terms.stack.name(names, name))
        })?;
        let named: Vec<_> = graph.named.iter().map(|&id| (body.values[id].label, id)).collect();
        self.dict(&named, |terms, &value| terms.slot(Some(value)))?;
        self.if_included(|terms| terms.steps(&graph.listed))?;
        self.if_included(|terms| {
            terms.sequence(SchemaId::LIST, &graph.captures, |terms, &id| terms.slot(Some(id)))
        })?;
        self.stack.record(Class::Graph)
    }

    fn item(&mut self, item: &AttributeValue) -> PyResult<()> {
        match item {
            AttributeValue::Weight(weight) => self.stack.again(self.first_weight + weight),
            AttributeValue::Sparse(sparse) => {
                self.stack.ints(&sparse.shape)?;
                self.stack.again(self.first_weight + sparse.indices)?;
                self.stack.again(self.first_weight + sparse.values)?;
                self.stack.record(Class::Sparse)
            }
            AttributeValue::Graph(graph) => self.stack.again(self.graphs[*graph]),
            AttributeValue::Tuple(items) => self.sequence(SchemaId::TUPLE, items, Self::item),
            plain => self.stack.plain(self.names, plain),
        }
    }

    fn attributes(&mut self, attributes: &Attributes) -> PyResult<()> {
        self.dict(attributes, Self::item)
    }

    fn steps(&mut self, steps: &[StepId]) -> PyResult<()> {
        self.sequence(SchemaId::LIST, steps, |terms, &step| terms.stack.again(terms.steps[step]))
    }

    fn slot(&mut self, slot: Option<ValueId>) -> PyResult<()> {
        match slot {
            Some(value) => self.stack.again(self.first_value + value),
            None => self.stack.none(),
        }
    }

    fn label(&mut self, label: Name) -> PyResult<()> {
        if self.wanted.labels { self.stack.name(self.names, label) } else { self.stack.none() }
    }

    fn if_included(&mut self, push: impl FnOnce(&mut Self) -> PyResult<()>) -> PyResult<()> {
        if self.wanted.all_fields { push(self) } else { self.stack.none() }
    }

    fn sequence<T>(
        &mut self,
        schema: SchemaId,
        items: &[T],
        push: impl Fn(&mut Self, &T) -> PyResult<()>,
    ) -> PyResult<()> {
        items.iter().try_for_each(|item| push(self, item))?;
        self.stack.close(schema, items.len())
    }

    fn dict<T>(
        &mut self,
        entries: &[(Name, T)],
        push: impl Fn(&mut Self, &T) -> PyResult<()>,
    ) -> PyResult<()> {
        for (name, value) in entries {
            self.stack.name(self.names, *name)?;
            push(self, value)?;
        }
        self.stack.close(SchemaId::DICT, 2 * entries.len())
    }
}
