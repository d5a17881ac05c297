//! Puts nodes and initializers in an order that depends only on how they are wired.
//!
//! Each step comes after what it uses. Impure nodes go first, as they are listed, then what the
//! outputs need, then what nothing uses. The order is part of the fingerprint format.

use hashbrown::{HashMap, HashSet};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::body::{Body, GraphId, Purity, StepId, ValueId};
use super::colours::Colours;
use super::names::Names;
use super::reader::FunctionId;

/// The places that have been given so far. Steps and the inputs of graphs are counted together.
pub struct Ranks {
    pub steps: Vec<Option<usize>>,
    pub inputs: HashMap<ValueId, usize>,
    given: usize,
}

enum Task {
    Visit(StepId),
    Place(StepId),
    Enter(GraphId),
    VisitUnused(GraphId),
}

pub fn put_in_order(
    py: Python<'_>,
    body: &mut Body,
    names: &Names,
    functions: &[FunctionId],
) -> PyResult<()> {
    let ranks = rank(body, &mut Colours::new(py, body, names, functions))?;
    for graph in &mut body.graphs {
        graph.nodes.sort_by_cached_key(|&step| ranks[step]);
        graph.initializers.sort_by_cached_key(|&step| ranks[step]);
    }
    Ok(())
}

/// The body has no cycle, since every graph has an order to run in.
fn rank(body: &Body, colours: &mut Colours<'_, '_>) -> PyResult<Vec<Option<usize>>> {
    let mut ranks = Ranks { steps: vec![None; body.steps.len()], inputs: HashMap::new(), given: 0 };
    let mut tasks: Vec<_> = body.outermost().map(Task::Enter).collect();
    let mut is_met = vec![false; body.steps.len()];
    let visit_maker = |value: ValueId| body.values[value].maker.map(Task::Visit);
    while let Some(task) = tasks.pop() {
        match task {
            Task::Visit(step) if is_met[step] => {}
            Task::Visit(step) => {
                is_met[step] = true;
                tasks.push(Task::Place(step));
                tasks.extend(body.steps[step].graphs.iter().rev().copied().map(Task::Enter));
                let inputs = body.inputs(step).iter().rev().flatten();
                tasks.extend(inputs.copied().filter_map(visit_maker));
            }
            Task::Place(step) => {
                ranks.steps[step] = Some(ranks.given);
                ranks.given += 1;
            }
            Task::Enter(id) => {
                let graph = &body.graphs[id];
                for input in &graph.inputs {
                    ranks.inputs.insert(input.value, ranks.given);
                    ranks.given += 1;
                }
                tasks.push(Task::VisitUnused(id));
                tasks.extend(graph.outputs.iter().rev().filter_map(|each| visit_maker(each.value)));
                let is_impure = |step: &StepId| body.steps[*step].purity == Purity::Impure;
                tasks.extend(graph.listed.iter().rev().copied().filter(is_impure).map(Task::Visit));
            }
            Task::VisitUnused(graph) => {
                let unused = body.graphs[graph].steps().filter(|&step| ranks.steps[step].is_none());
                let last = last_of(body, &unused.collect::<Vec<_>>(), &ranks, colours)?;
                tasks.extend(last.into_iter().rev().map(Task::Visit));
            }
        }
    }
    Ok(ranks.steps)
}

/// Those that no other uses, by what they compute. Listed order breaks a tie.
fn last_of(
    body: &Body,
    unused: &[StepId],
    ranks: &Ranks,
    colours: &mut Colours<'_, '_>,
) -> PyResult<Vec<StepId>> {
    let mut users = HashMap::<StepId, i64>::new();
    for used in unused.iter().flat_map(|&step| body.needs(step)) {
        *users.entry(used).or_default() += 1;
    }
    let last: Vec<_> = unused.iter().copied().filter(|step| !users.contains_key(step)).collect();
    if last.len() <= 1 {
        return Ok(last);
    }
    let outlines = colours.of(&last, &users, ranks, false)?;
    let mut counts = HashMap::<_, usize>::new();
    outlines.iter().for_each(|outline| *counts.entry(outline).or_default() += 1);
    let tied = last.iter().zip(&outlines).filter(|(_, outline)| counts[outline] > 1);
    let tied: Vec<_> = tied.map(|(&step, _)| step).collect();
    let contents: HashMap<_, _> =
        tied.iter().zip(colours.of(&tied, &users, ranks, true)?).collect();
    let mut keyed: Vec<_> = last.iter().zip(&outlines).collect();
    keyed.sort_by_key(|&(step, outline)| (outline, contents.get(step)));
    Ok(keyed.into_iter().map(|(&step, _)| step).collect())
}

/// The steps that `is_wanted` and that the roots reach through such steps, each after those that it
/// needs. The error is a step that needs itself.
pub fn after_needs(
    body: &Body,
    roots: &[StepId],
    is_wanted: impl Fn(StepId) -> bool,
) -> Result<Vec<StepId>, StepId> {
    let (mut order, mut met, mut done) = (Vec::new(), HashSet::new(), HashSet::new());
    let mut pending: Vec<_> = roots.iter().rev().map(|&step| (step, false)).collect();
    while let Some((step, has_needs)) = pending.pop() {
        if has_needs {
            done.insert(step);
            order.push(step);
        } else if !is_wanted(step) || done.contains(&step) {
            continue;
        } else if met.insert(step) {
            pending.push((step, true));
            pending.extend(body.needs(step).rev().map(|need| (need, false)));
        } else {
            return Err(step);
        }
    }
    Ok(order)
}

/// The nodes of one graph, with each moved ahead of its first user.
pub fn runnable(
    py: Python<'_>,
    body: &Body,
    names: &Names,
    listed: &[StepId],
) -> PyResult<Vec<StepId>> {
    // A graph's nodes are numbered in one run.
    let is_own = |step| listed.first() <= Some(&step) && Some(&step) <= listed.last();
    after_needs(body, listed, is_own).map_err(|step| {
        let step = &body.steps[step];
        let (op_type, label) = (names.shown(step.op_type), names.quoted(py, step.label));
        PyValueError::new_err(format!("the {op_type} node {label} needs its own output"))
    })
}
