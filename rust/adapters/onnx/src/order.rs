//! Shows a body to the canonical order, which then depends only on how its steps are wired.
//!
//! Impure nodes go first, as they are listed, then what the outputs need, then what nothing uses.
//! The order is part of the fingerprint format.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use structhash_graph::{Dataflow, order, postorder};

use super::body::{Body, GraphId, Purity, StepId, ValueId};
use super::colours::Painter;
use super::names::Names;
use super::reader::FunctionId;

/// The body has no cycle, since every graph has an order to run in.
pub fn put_in_order(
    py: Python<'_>,
    body: &mut Body,
    names: &Names,
    functions: &[FunctionId],
) -> PyResult<()> {
    let ranks = order(body, &mut Painter { py, body, names, functions })?;
    for graph in &mut body.graphs {
        graph.nodes.sort_by_cached_key(|&step| ranks.of_node(step));
        graph.initializers.sort_by_cached_key(|&step| ranks.of_node(step));
    }
    Ok(())
}

impl Dataflow for Body {
    fn node_count(&self) -> usize {
        self.steps.len()
    }

    fn outermost(&self) -> impl DoubleEndedIterator<Item = GraphId> {
        Body::outermost(self).collect::<Vec<_>>().into_iter().rev()
    }

    fn nodes(&self, graph: GraphId) -> impl Iterator<Item = StepId> {
        self.graphs[graph].steps()
    }

    fn roots(&self, graph: GraphId) -> impl DoubleEndedIterator<Item = StepId> {
        let graph = &self.graphs[graph];
        let is_impure = |step: &StepId| self.steps[*step].purity == Purity::Impure;
        let outputs = graph.outputs.iter().filter_map(|output| self.values[output.value].maker);
        graph.listed.iter().copied().filter(is_impure).chain(outputs)
    }

    fn operands(&self, step: StepId) -> impl DoubleEndedIterator<Item = StepId> {
        Body::inputs(self, step).iter().flatten().filter_map(|&value| self.values[value].maker)
    }

    fn inputs(&self, graph: GraphId) -> impl Iterator<Item = ValueId> {
        self.graphs[graph].inputs.iter().map(|input| input.value)
    }

    fn regions(&self, step: StepId) -> &[GraphId] {
        &self.steps[step].graphs
    }

    fn needs(&self, step: StepId) -> impl DoubleEndedIterator<Item = StepId> {
        Body::needs(self, step)
    }
}

/// The nodes of one graph, with each moved ahead of its first user.
pub fn runnable(
    py: Python<'_>,
    body: &Body,
    names: &Names,
    listed: &[StepId],
) -> PyResult<Vec<StepId>> {
    // A graph's nodes are numbered in one run.
    let is_own = |step: &StepId| listed.first() <= Some(step) && Some(step) <= listed.last();
    postorder(listed.iter().copied(), |step| body.needs(step).filter(is_own)).map_err(|step| {
        let step = &body.steps[step];
        let (op_type, label) = (names.shown(step.op_type), names.quoted(py, step.label));
        PyValueError::new_err(format!("the {op_type} node {label} needs its own output"))
    })
}
