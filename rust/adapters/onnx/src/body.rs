//! A main graph or a function, with all that is nested in it, once its names are resolved.

use std::ops::Range;

use hashbrown::HashSet;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::names::{Name, Names};
use super::survey::Survey;
use super::weight::Weight;

// Positions in the lists of one body.
pub type ValueId = usize;
pub type StepId = usize;
pub type GraphId = usize;
pub type WeightId = usize;
/// A function's position in its model. The main graph comes after the last.
pub type BodyId = usize;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purity {
    #[default]
    Pure,
    /// In a standard domain, but unknown to the installed `onnx`. It may move, but never merges.
    Unlisted,
    Impure,
}

/// The version of a domain that a node binds to.
#[derive(Clone, Copy)]
pub enum Opset {
    Version(i64),
    /// The versions, as text, of a domain that is imported several times, so that tools take
    /// different ones.
    Disputed(Name),
}

impl Opset {
    /// Zero, at which no operator is defined, unless there is one version.
    pub fn number(opset: Option<Self>) -> i64 {
        if let Some(Self::Version(version)) = opset { version } else { 0 }
    }
}

/// What an attribute or initializer holds.
pub enum AttributeValue {
    /// A function's attribute has no default.
    Missing,
    Int(i64),
    /// Little-endian two's complement, which only `onnx_ir` can hold.
    BigInt(Box<[u8]>),
    Float(f64),
    Bytes(Box<[u8]>),
    /// Text that stands for what Python has no exact value for, such as a type.
    Text(Name),
    Weight(WeightId),
    Sparse(Box<Sparse>),
    Graph(GraphId),
    /// Never empty, and never nested.
    Tuple(Box<[AttributeValue]>),
}

pub struct Sparse {
    pub shape: Vec<i64>,
    pub indices: WeightId,
    pub values: WeightId,
}

pub type Attributes = Vec<(Name, AttributeValue)>;
/// A value's name, and those of its quantization parameters by their roles.
pub type Annotation = (Name, Vec<(Name, Name)>);

pub struct Value {
    pub label: Name,
    /// The `onnx_ir` value. In a protobuf, the label is all there is.
    pub source: Option<Py<PyAny>>,
    /// `None` for an input of a graph.
    pub maker: Option<StepId>,
    /// Which of its maker's outputs it is.
    pub slot: usize,
    pub constant: Option<WeightId>,
}

/// A node, or an initializer, which has only a tensor and one output.
#[derive(Default)]
pub struct Step {
    pub tensor: Option<AttributeValue>,
    /// Empty for a call that only `callee` gives a meaning.
    pub op_type: Name,
    pub domain: Name,
    pub overload: Name,
    pub label: Name,
    pub opset: Option<Opset>,
    /// In [`Body::slots`].
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
    /// By name.
    pub attributes: Attributes,
    pub graphs: Box<[GraphId]>,
    pub devices: Box<[AttributeValue]>,
    /// The types of its outputs where only a declaration gives them, since those may choose a
    /// kernel.
    pub output_types: Box<[Name]>,
    /// Whether it is in a standard domain, but the standard does not define it at its opset.
    pub is_plugin: bool,
    pub callee: Option<BodyId>,
    pub purity: Purity,
    pub home: GraphId,
    pub source: Option<Py<PyAny>>,
}

/// An input or output of a graph.
pub struct Port {
    pub value: ValueId,
    pub declared: Name,
    /// The initializer that an input overrides.
    pub default: Option<AttributeValue>,
}

pub struct Graph {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub initializers: Vec<StepId>,
    /// The nodes as they are stored, or if that is no order to run them in, in one that is.
    pub listed: Vec<StepId>,
    /// The nodes as they are compared.
    pub nodes: Vec<StepId>,
    pub annotations: Vec<Annotation>,
    /// The values that something refers to by name, whose names therefore count.
    pub named: Vec<ValueId>,
    pub captures: Vec<ValueId>,
    /// The graphs in it, at any depth.
    pub nested: Range<GraphId>,
    pub purity: Purity,
    pub source: Py<PyAny>,
    /// Takes a value's key, and returns as text the type that the graph declares for it.
    pub type_of: Py<PyAny>,
}

#[derive(Default)]
pub struct Body {
    pub values: Vec<Value>,
    pub steps: Vec<Step>,
    pub slots: Vec<Option<ValueId>>,
    /// Each comes after those inside it, so the last is the root.
    pub graphs: Vec<Graph>,
    pub weights: Vec<Weight>,
    /// A function's attributes.
    pub parameters: Attributes,
    /// The names that annotations, devices and gradients refer to.
    pub mentioned: HashSet<Name>,
    /// Whether a `Gradient` takes names from a caller, so that it may refer to any value.
    pub may_mention_any: bool,
    /// Whether it returns a value whose type only a declaration tells, which its caller may make.
    pub returns_untyped: bool,
    pub standard_opset: i64,
    pub survey: Option<Survey>,
}

impl AttributeValue {
    /// Itself, or the items of a tuple.
    pub fn parts(&self) -> &[Self] {
        if let Self::Tuple(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// Its tensors, but not those of a subgraph.
    pub fn weights(&self) -> impl Iterator<Item = WeightId> {
        let of_part = |part: &Self| match part {
            Self::Weight(weight) => [Some(*weight), None],
            Self::Sparse(sparse) => [Some(sparse.indices), Some(sparse.values)],
            _ => [None, None],
        };
        self.parts().iter().flat_map(of_part).flatten()
    }

    pub fn graphs(&self) -> impl Iterator<Item = GraphId> {
        self.parts()
            .iter()
            .filter_map(|part| if let Self::Graph(id) = part { Some(*id) } else { None })
    }

    pub fn is_number(&self, number: u8) -> bool {
        match *self {
            Self::Int(value) => value == i64::from(number),
            Self::Float(value) => value == f64::from(number),
            _ => false,
        }
    }
}

impl Value {
    /// What its frontend knows it by.
    pub fn key<'py>(&self, py: Python<'py>, names: &Names) -> PyResult<Bound<'py, PyAny>> {
        match &self.source {
            Some(source) => Ok(source.bind(py).clone()),
            None => names.object(py, self.label),
        }
    }
}

impl Step {
    pub fn is_node(&self) -> bool {
        self.tensor.is_none()
    }

    pub fn attribute(&self, names: &Names, wanted: &[u8]) -> Option<&AttributeValue> {
        self.attributes.iter().find(|(name, _)| names.bytes(*name) == wanted).map(|(_, item)| item)
    }
}

impl Graph {
    pub fn steps(&self) -> impl Iterator<Item = StepId> {
        self.initializers.iter().chain(&self.listed).copied()
    }
}

impl Body {
    pub fn root(&self) -> GraphId {
        self.graphs.len() - 1
    }

    /// The graphs that no node holds: the root, and the defaults of a function's attributes.
    pub fn outermost(&self) -> impl Iterator<Item = GraphId> {
        let defaults = self.parameters.iter().flat_map(|(_, item)| item.graphs());
        std::iter::once(self.root()).chain(defaults)
    }

    pub fn inputs(&self, step: StepId) -> &[Option<ValueId>] {
        &self.slots[self.steps[step].inputs.clone()]
    }

    pub fn outputs(&self, step: StepId) -> &[Option<ValueId>] {
        &self.slots[self.steps[step].outputs.clone()]
    }

    pub fn results(&self, step: StepId) -> impl Iterator<Item = ValueId> {
        self.outputs(step).iter().flatten().copied()
    }

    /// Its inputs, and what its subgraphs take from outside.
    pub fn uses(&self, step: StepId) -> impl DoubleEndedIterator<Item = ValueId> {
        let captures =
            self.steps[step].graphs.iter().flat_map(|&graph| &self.graphs[graph].captures);
        self.inputs(step).iter().flatten().chain(captures).copied()
    }

    /// The makers of [`Body::uses`].
    pub fn needs(&self, step: StepId) -> impl DoubleEndedIterator<Item = StepId> {
        self.uses(step).filter_map(|value| self.values[value].maker)
    }

    pub fn values_of(&self, graph: &Graph) -> impl Iterator<Item = ValueId> {
        let made = graph.steps().flat_map(|step| self.results(step));
        graph.inputs.iter().map(|input| input.value).chain(made)
    }

    /// The name of its first output, which unlike its own is never missing or shared.
    pub fn result_label(&self, step: StepId) -> Name {
        self.results(step).next().map_or(self.steps[step].label, |value| self.values[value].label)
    }

    /// The tensors of a graph, but not of its subgraphs, each with the name of what holds it.
    pub fn weights_of<'a>(&'a self, graph: &'a Graph) -> impl Iterator<Item = (Name, WeightId)> {
        let defaults = graph
            .inputs
            .iter()
            .filter_map(|input| Some((self.values[input.value].label, input.default.as_ref()?)));
        let held = graph.steps().flat_map(move |id| {
            let step = &self.steps[id];
            let items = step.tensor.iter().chain(step.attributes.iter().map(|(_, item)| item));
            items.map(move |item| (self.result_label(id), item))
        });
        defaults.chain(held).flat_map(|(name, item)| item.weights().map(move |id| (name, id)))
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.values.iter().try_for_each(|value| visit.call(&value.source))?;
        self.steps.iter().try_for_each(|step| visit.call(&step.source))?;
        self.graphs.iter().try_for_each(|graph| visit.call(&graph.source))?;
        self.graphs.iter().try_for_each(|graph| visit.call(&graph.type_of))?;
        self.weights.iter().try_for_each(|weight| weight.traverse(visit))
    }
}

pub fn is_standard(domain: &[u8]) -> bool {
    matches!(domain, b"" | b"ai.onnx.ml" | b"ai.onnx.preview" | b"ai.onnx.preview.training")
}
