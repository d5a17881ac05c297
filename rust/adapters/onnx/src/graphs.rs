//! The graphs of one model, as the Python side drives them a body at a time.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use pyo3::{PyTraverseError, PyVisit};
use structhash::SchemaId;

use super::body::{Body, BodyId, GraphId, Opset, Port, StepId};
use super::link::{Linker, Listings};
use super::names::Names;
use super::plan::MergePlan;
use super::reader::{Context, FunctionId, Opsets, Reader, is_runtimes_own};
use super::stack::Stack;
use super::survey::Survey;
use super::terms::{Builder, Wanted};
use super::weight::OnnxWeight;
use super::{edits, order, repeats};

type Any<'py> = Bound<'py, PyAny>;
type List<'py> = Bound<'py, PyList>;

/// The bodies of a model. A function's number is its position, and the main graph's is the next.
///
/// `functions` has the domain, name and overload of each. `opsets` is `None` without a model.
#[pyclass(module = "structhash._core")]
pub struct OnnxGraphs {
    frontend: Py<PyAny>,
    context: Context,
    listings: Listings,
    pub names: Names,
    pub functions: Vec<FunctionId>,
    /// The bodies that have been read, and wait for their callees to be linked.
    unlinked: Vec<Option<Body>>,
    bodies: Vec<Option<Body>>,
}

impl OnnxGraphs {
    pub fn body(&self, id: BodyId) -> PyResult<&Body> {
        self.bodies.get(id).and_then(Option::as_ref).ok_or_else(not_ready)
    }

    fn callees_in(body: &Body, graph: GraphId, callees: &mut Vec<Option<BodyId>>) {
        let nodes = body.graphs[graph].nodes.iter().map(|&node| &body.steps[node]);
        callees.extend(nodes.clone().map(|node| node.callee));
        for &inner in nodes.flat_map(|node| &node.graphs) {
            Self::callees_in(body, inner, callees);
        }
    }
}

pub fn not_ready() -> PyErr {
    PyValueError::new_err("that body has not been read")
}

fn opset_table(opsets: &Bound<'_, PyDict>, names: &mut Names) -> PyResult<Opsets> {
    let entry = |(domain, version): (Any<'_>, Any<'_>)| {
        let opset = match version.is_instance_of::<PyString>() {
            true => Opset::Disputed(names.of(&version)?),
            false => Opset::Version(version.extract()?),
        };
        Ok((names.of(&domain)?, opset))
    };
    opsets.iter().map(entry).collect()
}

#[pymethods]
impl OnnxGraphs {
    #[new]
    fn new(
        frontend: Py<PyAny>,
        functions: Vec<[Any<'_>; 3]>,
        opsets: Option<Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let mut names = Names::default();
        let id = |[domain, name, overload]: &[Any<'_>; 3]| {
            Ok([names.of(domain)?, names.of(name)?, names.of(overload)?])
        };
        let functions = functions.iter().map(id).collect::<PyResult<Vec<_>>>()?;
        let context = Context {
            opsets: opsets.map(|opsets| opset_table(&opsets, &mut names)).transpose()?,
            functions: functions.iter().copied().zip(0..).collect(),
        };
        let [unlinked, bodies] = [(); 2].map(|()| (0..=functions.len()).map(|_| None).collect());
        Ok(Self {
            frontend,
            context,
            listings: Listings::new(),
            names,
            functions,
            unlinked,
            bodies,
        })
    }

    /// Read a body, which imports these opsets itself, and return the function of each call.
    fn read(
        &mut self,
        body: BodyId,
        source: &Any<'_>,
        opsets: &Bound<'_, PyDict>,
    ) -> PyResult<Vec<BodyId>> {
        let (place, names) = (self.unlinked.get_mut(body).ok_or_else(not_ready)?, &mut self.names);
        let opsets = opset_table(opsets, names)?;
        let reader = Reader::new(self.frontend.bind(source.py()), &self.context, names, opsets);
        let read = place.insert(reader.read(source, body < self.functions.len())?);
        Ok(read.steps.iter().filter_map(|step| step.callee).collect())
    }

    /// Finish a body, after those that it calls. All else takes only finished bodies.
    fn link(&mut self, py: Python<'_>, body: BodyId) -> PyResult<()> {
        let mut read = self.unlinked.get_mut(body).and_then(Option::take).ok_or_else(not_ready)?;
        let Self { names, listings, bodies, .. } = self;
        Linker { py, names, listings, bodies }.link(&mut read)?;
        bodies[body] = Some(read);
        Ok(())
    }

    fn put_in_order(&mut self, py: Python<'_>, body: BodyId) -> PyResult<()> {
        let body = self.bodies.get_mut(body).and_then(Option::as_mut).ok_or_else(not_ready)?;
        order::put_in_order(py, body, &self.names, &self.functions)
    }

    /// Return the names of a body's inputs, and those of its outputs.
    fn interface<'py>(&self, py: Python<'py>, body: BodyId) -> PyResult<[Vec<Any<'py>>; 2]> {
        let body = self.body(body)?;
        let label = |port: &Port| self.names.object(py, body.values[port.value].label);
        let labels = |ports: &[Port]| ports.iter().map(label).collect::<PyResult<_>>();
        let root = &body.graphs[body.root()];
        Ok([labels(&root.inputs)?, labels(&root.outputs)?])
    }

    /// Return what each node calls, at any depth and in the order in which they are compared.
    fn callees(&self, body: BodyId) -> PyResult<Vec<Option<BodyId>>> {
        let (body, mut callees) = (self.body(body)?, Vec::new());
        body.outermost().for_each(|graph| Self::callees_in(body, graph, &mut callees));
        Ok(callees)
    }

    /// Return whether a runtime may know a function's domain, and prefer its own operator.
    fn is_runtimes_own(&self, function: BodyId) -> bool {
        self.functions.get(function).is_some_and(|id| is_runtimes_own(self.names.bytes(id[0])))
    }

    /// Return what each graph of a body was read from.
    fn sources<'py>(&self, py: Python<'py>, body: BodyId) -> PyResult<List<'py>> {
        PyList::new(py, self.body(body)?.graphs.iter().map(|graph| &graph.source))
    }

    /// Return each tensor of a body's graphs, with the name of what holds it.
    fn weights<'py>(&self, py: Python<'py>, body: BodyId) -> PyResult<Vec<(Any<'py>, OnnxWeight)>> {
        let body = self.body(body)?;
        let named = |(name, id): (_, usize)| {
            Ok((self.names.object(py, name)?, OnnxWeight(body.weights[id].clone_ref(py))))
        };
        body.graphs.iter().flat_map(|graph| body.weights_of(graph)).map(named).collect()
    }

    /// Do all of `merge` that can fail, after doing so for the body's callees.
    fn survey(&mut self, py: Python<'_>, body: BodyId) -> PyResult<()> {
        let is_function = body < self.functions.len();
        let survey = Survey::of(py, self.body(body)?, is_function, &self.names, &self.bodies)?;
        self.bodies[body].as_mut().ok_or_else(not_ready)?.survey = Some(survey);
        Ok(())
    }

    /// MergePlan a body's merges. `kept` has the number of the function that is kept for each.
    ///
    /// Returns the fields of each `Edits`, the kinds and names of what goes and what is kept for it,
    /// and the nodes that call a function that is not kept, each with the one that is.
    fn merge<'py>(&self, body: BodyId, kept: &List<'py>) -> PyResult<[List<'py>; 3]> {
        let (py, body, names) = (kept.py(), self.body(body)?, &self.names);
        let kept = |function| kept.get_item(function)?.extract();
        let survey = body.survey.as_ref().ok_or_else(not_ready)?;
        let repeats = repeats::find(py, (body, survey), names, &kept)?;
        let plan = MergePlan::of(body, names, &survey.roles, &repeats);

        let (merges, calls) = (PyList::empty(py), PyList::empty(py));
        let kind = |step: StepId| match body.steps[step].is_node() {
            true => pyo3::intern!(py, "node"),
            false => pyo3::intern!(py, "weight"),
        };
        let label = |step| names.object(py, body.result_label(step));
        for &(old, new) in &plan.merges {
            merges.append((kind(old), label(old)?, kind(new), label(new)?))?;
        }
        for (step, callee) in body.steps.iter().filter_map(|step| Some((step, step.callee?))) {
            if kept(callee)? != callee {
                calls.append((&step.source, kept(callee)?))?;
            }
        }
        Ok([PyList::new(py, edits::edits(py, body, names, &plan)?)?, merges, calls])
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.frontend)?;
        self.unlinked
            .iter()
            .chain(&self.bodies)
            .flatten()
            .try_for_each(|body| body.traverse(&visit))
    }
}

#[derive(FromPyObject)]
enum Bodies {
    One(BodyId),
    Several(Vec<BodyId>),
}

/// Stands for a function, the main graph, or a list of functions, which are built when it is read.
///
/// A function that `is_anonymous` has `None` for its name and for what it calls.
#[pyclass(frozen, module = "structhash._core")]
pub struct OnnxTerm {
    graphs: Py<OnnxGraphs>,
    bodies: Bodies,
    is_anonymous: bool,
}

#[pymethods]
impl OnnxTerm {
    #[new]
    #[pyo3(signature = (graphs, bodies, is_anonymous=false))]
    fn new(graphs: Py<OnnxGraphs>, bodies: Bodies, is_anonymous: bool) -> Self {
        Self { graphs, bodies, is_anonymous }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.graphs)
    }
}

impl OnnxTerm {
    pub fn push(&self, stack: &mut Stack<'_>, wanted: Wanted) -> PyResult<()> {
        let graphs = self.graphs.try_borrow(stack.py)?;
        let mut builder = Builder::new(stack, &graphs, wanted)?;
        match &self.bodies {
            Bodies::One(body) if self.is_anonymous => builder.push_body(*body, true),
            Bodies::One(body) => builder.with_callees(*body).and_then(|built| stack.again(built)),
            Bodies::Several(bodies) => {
                let built = bodies.iter().map(|&body| builder.with_callees(body));
                let built = built.collect::<PyResult<Vec<_>>>()?;
                built.into_iter().try_for_each(|position| stack.again(position))?;
                stack.close(SchemaId::LIST, bodies.len())
            }
        }
    }
}
