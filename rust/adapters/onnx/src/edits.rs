//! Turns a plan into edits to each graph, in the frontend's own objects.

use pyo3::prelude::*;

use super::body::{Body, Graph, ValueId};
use super::names::Names;
use super::plan::MergePlan;

type Any<'py> = Bound<'py, PyAny>;
type Node<'a> = &'a Option<Py<PyAny>>;

/// The Python side's `Edits`, by keyword. The fields are described there.
#[derive(IntoPyObject)]
struct Edits<'a, 'py> {
    graph: &'a Py<PyAny>,
    rewired: Vec<(Node<'a>, usize, Any<'py>)>,
    renamed_inputs: Vec<(Node<'a>, usize, Any<'py>)>,
    renamed_outputs: Vec<(Node<'a>, usize, Any<'py>)>,
    copies: Vec<(Node<'a>, Any<'py>, Any<'py>, Any<'py>)>,
    outputs: Vec<(usize, Any<'py>, Any<'py>)>,
    removed: Vec<Node<'a>>,
    removed_graphs: Vec<&'a Py<PyAny>>,
    removed_initializers: Vec<Any<'py>>,
    lost_names: Vec<Any<'py>>,
}

/// The fields of an `Edits` for each graph that changes, inner ones first.
pub fn edits<'py>(
    py: Python<'py>,
    body: &Body,
    names: &Names,
    plan: &MergePlan,
) -> PyResult<Vec<Any<'py>>> {
    let mut is_removed = vec![false; body.steps.len()];
    plan.merges.iter().for_each(|&(repeat, _)| is_removed[repeat] = true);
    let mut all = Vec::new();
    for graph in body.graphs.iter().filter(|_| !plan.merges.is_empty()) {
        let edits = Edits::of(py, (body, graph), names, plan, &is_removed)?;
        // An output is renamed or replaced only where a node is removed.
        if !(edits.rewired.is_empty()
            && edits.renamed_inputs.is_empty()
            && edits.removed.is_empty()
            && edits.removed_initializers.is_empty())
        {
            all.push(edits.into_pyobject(py)?.into_any());
        }
    }
    Ok(all)
}

impl<'a, 'py> Edits<'a, 'py> {
    fn of(
        py: Python<'py>,
        (body, graph): (&'a Body, &'a Graph),
        names: &Names,
        plan: &MergePlan,
        is_removed: &[bool],
    ) -> PyResult<Self> {
        let key = |value: ValueId| body.values[value].key(py, names);
        let label = |value: ValueId| names.object(py, body.values[value].label);
        let mut edits = Self {
            graph: &graph.source,
            rewired: Vec::new(),
            renamed_inputs: Vec::new(),
            renamed_outputs: Vec::new(),
            copies: Vec::new(),
            outputs: Vec::new(),
            removed: Vec::new(),
            removed_graphs: Vec::new(),
            removed_initializers: Vec::new(),
            lost_names: Vec::new(),
        };
        // A replaced output keeps its name, in an heir or in a copy.
        let mut outputs = hashbrown::HashSet::new();
        for (slot, output) in graph.outputs.iter().enumerate() {
            if let Some(kept) = plan.replaced[output.value] {
                edits.outputs.push((slot, key(output.value)?, key(kept)?));
                outputs.insert(output.value);
            }
        }
        for id in graph.steps() {
            let (step, node) = (&body.steps[id], &body.steps[id].source);
            if !is_removed[id] {
                for (slot, used) in filled(body.inputs(id)) {
                    let kept = plan.replaced[used].unwrap_or(used);
                    if kept != used {
                        edits.rewired.push((node, slot, key(kept)?));
                    }
                    if let Some(&output) = plan.heirs.get(&kept) {
                        edits.renamed_inputs.push((node, slot, label(output)?));
                    }
                }
                for (slot, made) in filled(body.outputs(id)) {
                    if let Some(&output) = plan.heirs.get(&made) {
                        edits.renamed_outputs.push((node, slot, label(output)?));
                        edits.lost_names.push(label(made)?);
                    }
                }
                continue;
            }
            for made in body.results(id) {
                if let Some(kept) = plan.replaced[made].filter(|_| plan.copies.contains(&made)) {
                    edits.copies.push((
                        node,
                        key(made)?,
                        key(kept)?,
                        label(plan.named_after(made))?,
                    ));
                } else if !outputs.contains(&made) {
                    edits.lost_names.push(label(made)?);
                }
            }
            if step.is_node() {
                edits.removed.push(node);
                let graphs = step.graphs.iter().map(|&inner| &body.graphs[inner].source);
                edits.removed_graphs.extend(graphs);
            } else {
                edits.removed_initializers.push(names.object(py, body.result_label(id))?);
            }
        }
        Ok(edits)
    }
}

fn filled(slots: &[Option<ValueId>]) -> impl Iterator<Item = (usize, ValueId)> {
    slots.iter().enumerate().filter_map(|(slot, value)| Some((slot, (*value)?)))
}
