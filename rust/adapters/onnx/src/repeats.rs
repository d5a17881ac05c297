//! Asks the core which initializers and nodes of a body repeat an earlier one.

use std::collections::VecDeque;
use std::iter::repeat_n;

use host::Purpose;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use structhash::passes::{Draft, Effects, Summary};

use super::body::{AttributeValue, Body, BodyId, Graph, Purity, StepId, ValueId, WeightId};
use super::names::Names;
use super::stack::Stack;
use super::survey::Survey;

/// Each repeat with the step that it equals. Equal functions have one `kept`.
pub fn find(
    py: Python<'_>,
    (body, survey): (&Body, &Survey),
    names: &Names,
    kept: &dyn Fn(BodyId) -> PyResult<BodyId>,
) -> PyResult<Vec<(StepId, StepId)>> {
    let mut describer = Describer {
        body,
        survey,
        names,
        kept,
        heads: Stack::new(py, Purpose::Question)?,
        draft: Draft::new(false),
        numbers: vec![u32::MAX; body.values.len()],
        defined: 0,
        steps: Vec::new(),
        movable: Vec::new(),
    };
    describer.draft.reserve(body.steps.len() + body.graphs.len());
    // A draft takes its regions in the order in which they were mentioned.
    let (mut pending, mut region) = (VecDeque::from([body.root()]), 0);
    while let Some(graph) = pending.pop_front() {
        let graph = &body.graphs[graph];
        describer.region(graph, region)?;
        pending.extend(graph.listed.iter().flat_map(|&node| &body.steps[node].graphs));
        region += 1;
    }
    let Describer { heads, mut draft, steps, movable, .. } = describer;
    for (operation, first) in movable.into_iter().zip(heads.into_firsts()?) {
        draft.summary_mut(operation).head[0] = first as u32;
    }
    let program = draft.finish().map_err(|error| PyValueError::new_err(error.to_string()))?;
    let step = |operation: u32| steps[operation as usize];
    Ok(program.cse().iter().filter_map(|each| step(each.duplicate).zip(step(each.kept))).collect())
}

struct Describer<'a, 'py> {
    body: &'a Body,
    survey: &'a Survey,
    names: &'a Names,
    kept: &'a dyn Fn(BodyId) -> PyResult<BodyId>,
    /// For each operation that may merge, a term of all but its inputs, outputs and subgraphs.
    heads: Stack<'py>,
    movable: Vec<u32>,
    draft: Draft,
    /// The draft's number for each value.
    numbers: Vec<u32>,
    defined: u32,
    /// For each operation. The one that ends a region has none.
    steps: Vec<Option<StepId>>,
}

impl Describer<'_, '_> {
    fn region(&mut self, graph: &Graph, region: u32) -> PyResult<()> {
        let body = self.body;
        let arguments = self.define(graph.inputs.iter().map(|input| input.value));
        self.draft.add_block(region, repeat_n(0, arguments));
        for id in graph.steps() {
            let may_merge = body.steps[id].purity == Purity::Pure
                && !body.results(id).any(|value| self.survey.is_pinned[value]);
            if may_merge {
                self.head(id)?;
            }
            self.operation(Some(id), may_merge, body.inputs(id).iter().flatten().copied());
        }
        // A default is no part of the head, so a graph that has one never merges.
        let is_whole =
            graph.named.is_empty() && graph.inputs.iter().all(|input| input.default.is_none());
        if is_whole {
            for ports in [&graph.inputs, &graph.outputs] {
                ports.iter().try_for_each(|port| self.heads.name(self.names, port.declared))?;
                self.heads.tuple_of(ports.len())?;
            }
            self.heads.tuple_of(2)?;
        }
        self.operation(None, is_whole, graph.outputs.iter().map(|output| output.value));
        Ok(())
    }

    /// Numbers values as the draft will, and returns how many they are.
    fn define(&mut self, values: impl Iterator<Item = ValueId>) -> usize {
        let first = self.defined;
        for value in values {
            self.numbers[value] = self.defined;
            self.defined += 1;
        }
        (self.defined - first) as usize
    }

    fn operation(
        &mut self,
        step: Option<StepId>,
        may_merge: bool,
        operands: impl Iterator<Item = ValueId>,
    ) {
        let body = self.body;
        let effects = if may_merge { Effects::PURE } else { Effects::ALLOCATES };
        let results = step.map_or(0, |step| self.define(body.results(step)));
        let operation = self.draft.add_operation(
            Summary { effects, ..Summary::default() },
            operands.map(|value| self.numbers[value]),
            // Values have no types here, so all are of one class.
            repeat_n(0, results),
            repeat_n(false, step.map_or(0, |step| body.steps[step].graphs.len())),
        );
        self.steps.push(step);
        self.movable.extend(may_merge.then_some(operation));
    }

    fn head(&mut self, id: StepId) -> PyResult<()> {
        let (body, names, start) = (self.body, self.names, self.heads.height());
        let (step, inputs, outputs) = (&body.steps[id], body.inputs(id), body.outputs(id));
        if let Some(tensor) = &step.tensor {
            return self.item(tensor);
        }
        // A bare Constant is as good as an initializer.
        if let ([], &[Some(output)], [_], []) = (inputs, outputs, &*step.attributes, &*step.devices)
            && let Some(weight) = body.values[output].constant
        {
            return self.weight(weight);
        }
        for name in [step.op_type, step.domain, step.overload] {
            self.heads.name(names, name)?;
        }
        self.heads.opset(names, step.opset)?;
        self.heads.int_or_none(step.callee.map(self.kept).transpose()?.map(|kept| kept as i64))?;
        // Devices and empty slots are rare, so they are added as a tuple only if present. No
        // attribute's name is a tuple, so it cannot be taken for one.
        if !step.devices.is_empty() || inputs.contains(&None) || outputs.contains(&None) {
            self.items(&step.devices)?;
            for slots in [inputs, outputs] {
                slots.iter().try_for_each(|slot| self.heads.bool(slot.is_some()))?;
                self.heads.tuple_of(slots.len())?;
            }
        }
        for (name, item) in &step.attributes {
            self.heads.name(names, *name)?;
            self.item(item)?;
        }
        self.heads.tuple_of(self.heads.height() - start)
    }

    /// An attribute with its tensors as numbers, and without its graphs. No node's attribute holds
    /// `None`, so that marks them.
    fn item(&mut self, item: &AttributeValue) -> PyResult<()> {
        match item {
            AttributeValue::Weight(weight) => self.weight(*weight),
            AttributeValue::Sparse(sparse) => {
                self.heads.none()?;
                self.heads.ints(&sparse.shape)?;
                self.weight(sparse.indices)?;
                self.weight(sparse.values)?;
                self.heads.tuple_of(4)
            }
            AttributeValue::Graph(_) => self.heads.none(),
            AttributeValue::Tuple(items) => {
                self.items(items)?;
                // The extra tuple sets it apart from the tuples that stand for tensors.
                self.heads.tuple_of(1)
            }
            plain => self.heads.plain(self.names, plain),
        }
    }

    fn items(&mut self, items: &[AttributeValue]) -> PyResult<()> {
        items.iter().try_for_each(|item| self.item(item))?;
        self.heads.tuple_of(items.len())
    }

    fn weight(&mut self, weight: WeightId) -> PyResult<()> {
        self.heads.none()?;
        self.heads.index(self.survey.weights[weight])?;
        self.heads.tuple_of(2)
    }
}
