//! Reads a graph or function into a [`Body`], resolving every name to what it stands for.

mod attributes;
mod headroom;
mod operators;
mod scopes;

use hashbrown::HashMap;
use host::fallible::make_room;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::body::{
    Annotation, AttributeValue, Body, BodyId, Graph, GraphId, Opset, Port, Purity, Step, StepId,
    ValueId,
};
use super::listing::{Attribute, Key, Node};
use super::names::{Name, Names};
use super::order;
use scopes::Scope;

pub use operators::is_runtimes_own;

type Any<'py> = Bound<'py, PyAny>;
pub type Opsets = HashMap<Name, Opset>;
/// A domain, a name and an overload.
pub type FunctionId = [Name; 3];

/// Bounds every recursion over subgraphs. Protobuf reads a file only if they nest about a third as
/// deep.
const MAX_NESTING: usize = 100;
const NODES_BETWEEN_SIGNALS: usize = 1 << 12;

/// What all bodies of a model are read with.
#[derive(Default)]
pub struct Context {
    /// `None` for a part that is read without its model.
    pub opsets: Option<Opsets>,
    pub functions: HashMap<FunctionId, BodyId>,
}

/// The Python side's `Parts`.
#[derive(FromPyObject)]
struct GraphParts<'py> {
    inputs: Vec<(Any<'py>, Any<'py>)>,
    outputs: Vec<(Any<'py>, Any<'py>)>,
    initializers: Vec<(Any<'py>, Any<'py>)>,
    nodes: Vec<Any<'py>>,
    listed: Any<'py>,
    annotations: Bound<'py, PyDict>,
    type_of: Any<'py>,
}

pub struct Reader<'a, 'py> {
    py: Python<'py>,
    frontend: &'a Any<'py>,
    context: &'a Context,
    names: &'a mut Names,
    /// What the body itself imports.
    opsets: Opsets,
    /// While a function's default graph is read, the values that it uses and does not define.
    free: Option<Vec<ValueId>>,
    scopes: Vec<Scope>,
    body: Body,
}

impl<'a, 'py> Reader<'a, 'py> {
    pub fn new(
        frontend: &'a Any<'py>,
        context: &'a Context,
        names: &'a mut Names,
        opsets: Opsets,
    ) -> Self {
        let (py, (scopes, body)) = (frontend.py(), Default::default());
        Self { py, frontend, context, names, opsets, free: None, scopes, body }
    }

    pub fn read(mut self, source: &Any<'py>, is_function: bool) -> PyResult<Body> {
        if is_function {
            self.body.parameters = self.parameters(source)?;
        }
        self.body.standard_opset = Opset::number(self.opset(Name::EMPTY));
        self.graph(source)?;
        Ok(self.body)
    }

    fn opset(&self, domain: Name) -> Option<Opset> {
        self.opsets.get(&domain).or_else(|| self.context.opsets.as_ref()?.get(&domain)).copied()
    }

    fn graph(&mut self, source: &Any<'py>) -> PyResult<GraphId> {
        if self.scopes.len() > MAX_NESTING {
            return Err(PyValueError::new_err(format!(
                "subgraphs nest at most {MAX_NESTING} deep"
            )));
        }
        if !self.scopes.is_empty() {
            headroom::require_headroom(self.py)?;
        }
        let parts: GraphParts<'py> =
            self.frontend.call_method1(intern!(self.py, "parts"), (source,))?.extract()?;
        let first_nested = self.body.graphs.len();
        let defined = parts.inputs.len() + parts.initializers.len() + parts.nodes.len();
        self.scopes.push(Scope::with_room(defined));
        make_room(&mut self.body.values, defined)?;
        make_room(&mut self.body.steps, defined)?;

        let (inputs, initializers) = self.arguments(&parts)?;
        let mut listed = self.nodes(&parts)?;
        self.pass_to(self.body.values.len());
        let output = |(key, declared): &(Any<'py>, Any<'py>)| {
            let key = Key::of(key.clone(), self.names)?;
            Ok(Port { value: self.find(&key)?, declared: self.names.of(declared)?, default: None })
        };
        let outputs = parts.outputs.iter().map(output).collect::<PyResult<_>>()?;
        let annotations = self.annotations(&parts.annotations)?;

        let (id, scope) = (self.body.graphs.len(), self.scopes.pop().unwrap_or_default());
        for &step in initializers.iter().chain(&listed) {
            self.body.steps[step].home = id;
        }
        if scope.has_early_use {
            listed = order::runnable(self.py, &self.body, self.names, &listed)?;
        }
        self.body.graphs.push(Graph {
            inputs,
            outputs,
            initializers,
            nodes: listed.clone(),
            listed,
            annotations,
            named: Vec::new(),
            captures: scope.captures,
            nested: first_nested..id,
            purity: Purity::Pure,
            source: source.clone().unbind(),
            type_of: parts.type_of.unbind(),
        });
        Ok(id)
    }

    /// Defines a graph's inputs, and those of its initializers that no input overrides.
    fn arguments(&mut self, parts: &GraphParts<'py>) -> PyResult<(Vec<Port>, Vec<StepId>)> {
        let (mut inputs, mut initializers) = (Vec::new(), Vec::new());
        let first_input = self.body.values.len();
        for (key, declared) in &parts.inputs {
            let key = Key::of(key.clone(), self.names)?;
            let label = key.label(self.py, self.names)?;
            let value = self.define(key, label, None)?;
            inputs.push(Port { value, declared: self.names.of(declared)?, default: None });
        }
        for (key, tensor) in &parts.initializers {
            let key = Key::of(key.clone(), self.names)?;
            let tensor = match tensor.is_exact_instance_of::<PyTuple>() {
                true => self.sparse(tensor)?,
                false => AttributeValue::Weight(self.weight(tensor)?),
            };
            let input = self.own(&key).and_then(|value| inputs.get_mut(value - first_input));
            if let Some(Port { default: default @ None, .. }) = input {
                *default = Some(tensor);
                continue;
            }
            let (step, slot) = (self.body.steps.len(), self.body.slots.len());
            let label = key.label(self.py, self.names)?;
            let value = self.define(key, label, Some((step, 0)))?;
            if let AttributeValue::Weight(weight) = tensor {
                self.body.values[value].constant = Some(weight);
            }
            self.body.slots.push(Some(value));
            let outputs = slot..slot + 1;
            self.body.steps.push(Step { tensor: Some(tensor), outputs, ..Step::default() });
            initializers.push(step);
        }
        Ok((inputs, initializers))
    }

    /// Reads each node as it comes, while its objects are in the processor's cache. One that has a
    /// subgraph, or an input from elsewhere than before it, waits until all values are known.
    fn nodes(&mut self, parts: &GraphParts<'py>) -> PyResult<Vec<StepId>> {
        let (first, mut waiting) = (self.body.steps.len(), Vec::new());
        for (listed, source) in parts.listed.try_iter()?.zip(&parts.nodes) {
            let mut node = Node::default();
            node.read(&listed?, self.names)?;
            let is_ready = !node.attributes.iter().any(Attribute::holds_graphs)
                && node.inputs.iter().all(|key| key.is_empty() || self.own(key).is_some());
            let first_output = self.body.values.len();
            let step = self.declare_node(&mut node, source)?;
            if is_ready {
                self.pass_to(first_output);
                self.node(step, &mut node)?;
            } else {
                waiting.push((step, first_output, node));
            }
        }
        let listed = (first..self.body.steps.len()).collect();
        for (step, first_output, mut node) in waiting {
            self.pass_to(first_output);
            self.node(step, &mut node)?;
        }
        Ok(listed)
    }

    /// Defines a node's outputs, which nodes that are listed before it may use.
    fn declare_node(&mut self, node: &mut Node<'py>, source: &Any<'py>) -> PyResult<StepId> {
        let (step, start) = (self.body.steps.len(), self.body.slots.len());
        for (slot, key) in node.outputs.drain(..).enumerate() {
            let label = key.label(self.py, self.names)?;
            let value = match label.is_empty() && key.is_unfilled()? {
                true => None,
                false => Some(self.define(key, label, Some((step, slot)))?),
            };
            self.body.slots.push(value);
        }
        let (outputs, source) = (start..self.body.slots.len(), Some(source.clone().unbind()));
        self.body.steps.push(Step { outputs, source, ..Step::default() });
        Ok(step)
    }

    fn node(&mut self, id: StepId, node: &mut Node<'py>) -> PyResult<()> {
        if id.is_multiple_of(NODES_BETWEEN_SIGNALS) {
            self.py.check_signals()?;
        }
        let start = self.body.slots.len();
        for key in &node.inputs {
            let value = if key.is_empty() { None } else { Some(self.find(key)?) };
            self.body.slots.push(value);
        }
        let inputs = start..self.body.slots.len();
        let (attributes, graphs) = self.attributes(std::mem::take(&mut node.attributes))?;
        let opset = node.opset.map(Opset::Version).or_else(|| self.opset(node.domain));
        let step = &mut self.body.steps[id];
        (step.op_type, step.domain, step.overload) = (node.op_type, node.domain, node.overload);
        (step.label, step.opset, step.inputs) = (node.label, opset, inputs);
        (step.attributes, step.graphs) = (attributes, graphs.into());
        if node.has_devices {
            self.devices(id)?;
        }
        self.settle_operator(id)
    }

    fn devices(&mut self, step: StepId) -> PyResult<()> {
        let source = (&self.body.steps[step].source,);
        let (devices, mentioned): (Vec<Vec<u8>>, Vec<Any<'py>>) =
            self.frontend.call_method1("devices", source)?.extract()?;
        self.body.steps[step].devices =
            devices.into_iter().map(|device| AttributeValue::Bytes(device.into())).collect();
        mentioned.iter().try_for_each(|name| self.mention(name).map(drop))
    }

    fn annotations(&mut self, given: &Bound<'py, PyDict>) -> PyResult<Vec<Annotation>> {
        let mut annotations = Vec::new();
        for (name, parameters) in given {
            let parameter = |(role, name)| Ok((self.names.of(&role)?, self.mention(&name)?));
            let parameters = parameters.cast::<PyDict>()?.iter().map(parameter);
            let parameters = parameters.collect::<PyResult<_>>()?;
            annotations.push((self.mention(&name)?, parameters));
        }
        Ok(annotations)
    }

    fn mention(&mut self, name: &Any<'py>) -> PyResult<Name> {
        let name = self.names.of(name)?;
        self.body.mentioned.insert(name);
        Ok(name)
    }
}
