//! What must be known of a whole model before its first edit: all that can fail is done here.

use std::hash::Hash;

use hashbrown::HashMap;
use host::Purpose;
use pyo3::prelude::*;

use super::body::{Body, BodyId, StepId, ValueId};
use super::names::Names;
use super::roles::{Roles, is_quantizing};
use super::stack::Stack;
use super::weight::Weight;

/// From this many bytes, tensors are told apart by a sample before any is held whole.
const SAMPLED_FROM: u128 = 4096;

pub struct Survey {
    /// For each weight, the first of the body that equals it.
    pub weights: Vec<usize>,
    /// For each value, whether it may neither go nor gain a user.
    pub is_pinned: Vec<bool>,
    pub roles: Roles,
    /// Whether a call may write over its inputs.
    updates: bool,
}

impl Survey {
    /// Surveys a body. Its callees must have been surveyed first.
    pub fn of(
        py: Python<'_>,
        body: &Body,
        is_function: bool,
        names: &Names,
        all: &[Option<Body>],
    ) -> PyResult<Self> {
        let survey = |callee: BodyId| all[callee].as_ref()?.survey.as_ref();
        let (is_pinned, updates) =
            pinned_values(body, names, |callee| survey(callee).is_none_or(|it| it.updates));
        let roles = Roles::of(body, names, is_function, |callee| Some(&survey(callee)?.roles));
        Ok(Self { weights: first_equal_weights(py, &body.weights)?, is_pinned, roles, updates })
    }
}

/// For each weight, the first that equals it. Only weights whose samples are equal are ever in
/// memory together.
fn first_equal_weights(py: Python<'_>, weights: &[Weight]) -> PyResult<Vec<usize>> {
    let mut firsts: Vec<_> = (0..weights.len()).collect();
    for alike in ties(&firsts, |id| Ok((&weights[id].element.name, &weights[id].shape[..])))? {
        let is_sampled = weights[alike[0]].nbytes >= SAMPLED_FROM;
        for tied in
            if is_sampled { ties(&alike, |id| weights[id].sample(py))? } else { vec![alike] }
        {
            let mut stack = Stack::new(py, Purpose::Question)?;
            tied.iter().try_for_each(|&id| weights[id].push(&mut stack, true))?;
            tied.iter().zip(stack.into_firsts()?).for_each(|(&id, first)| firsts[id] = tied[first]);
        }
    }
    Ok(firsts)
}

/// The groups of several that have one key, in the order of their first members.
fn ties<K: Hash + Eq>(
    ids: &[usize],
    key: impl Fn(usize) -> PyResult<K>,
) -> PyResult<Vec<Vec<usize>>> {
    let mut groups = HashMap::<K, Vec<usize>>::new();
    for &id in ids {
        groups.entry(key(id)?).or_default().push(id);
    }
    let mut tied: Vec<_> = groups.into_values().filter(|group| group.len() > 1).collect();
    tied.sort_unstable_by_key(|group| group[0]);
    Ok(tied)
}

fn pinned_values(
    body: &Body,
    names: &Names,
    callee_updates: impl Fn(BodyId) -> bool,
) -> (Vec<bool>, bool) {
    let (mut is_pinned, mut updated) = (vec![false; body.values.len()], Vec::<ValueId>::new());
    let mut updates = vec![false; body.graphs.len()];
    for (id, graph) in body.graphs.iter().enumerate() {
        // Neither a name that something mentions nor a subgraph's borrowed output can change.
        graph.named.iter().for_each(|&value| is_pinned[value] = true);
        for output in &graph.outputs {
            let maker = body.values[output.value].maker;
            is_pinned[output.value] |= maker.is_some_and(|maker| body.steps[maker].home != id);
        }
        for &node in &graph.listed {
            if is_quantizing(body, names, node) {
                body.uses(node).chain(body.results(node)).for_each(|value| is_pinned[value] = true);
            }
            let step = &body.steps[node];
            let first_updated = if is_training_normalization(body, names, node) {
                // onnxruntime writes the running mean and variance over these inputs.
                3
            } else if step.graphs.iter().any(|&inner| updates[inner])
                || step.callee.is_some_and(&callee_updates)
            {
                0
            } else {
                continue;
            };
            updates[id] = true;
            updated.extend(body.inputs(node).iter().skip(first_updated).flatten());
            body.results(node).for_each(|value| is_pinned[value] = true);
        }
    }
    // An output may share its memory with an input, as that of an Identity does.
    let mut is_followed = vec![false; body.steps.len()];
    while let Some(value) = updated.pop() {
        is_pinned[value] = true;
        if let Some(maker) = body.values[value].maker.filter(|&maker| !is_followed[maker]) {
            is_followed[maker] = true;
            updated.extend(body.uses(maker));
        }
    }
    (is_pinned, updates[body.root()])
}

fn is_training_normalization(body: &Body, names: &Names, node: StepId) -> bool {
    let step = &body.steps[node];
    names.bytes(step.op_type) == b"BatchNormalization"
        && (body.outputs(node).iter().skip(1).any(Option::is_some)
            || step.attribute(names, b"training_mode").is_some_and(|mode| !mode.is_number(0)))
}
