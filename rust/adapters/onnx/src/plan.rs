//! Chooses the repeats that can go while a model stays valid, keeps its interface, and computes
//! the same in onnxruntime.

use hashbrown::{HashMap, HashSet};

use super::body::{Body, GraphId, StepId, ValueId};
use super::names::{Name, Names};
use super::roles::{Class, Roles};

/// What happens to one body.
#[derive(Default)]
pub struct MergePlan {
    /// For each value whose definition goes, the value that its users get.
    pub replaced: Vec<Option<ValueId>>,
    /// Values that become a graph's output, and the replaced output whose name each takes.
    pub heirs: HashMap<ValueId, ValueId>,
    /// Replaced values that stay a graph's output, as an `Identity` of their replacement.
    pub copies: HashSet<ValueId>,
    /// Each step that goes, with the one that is kept for it.
    pub merges: Vec<(StepId, StepId)>,
}

struct Planner<'a> {
    body: &'a Body,
    names: &'a Names,
    output_types: HashMap<ValueId, Name>,
    /// For each graph, the outermost one that it can take any value from.
    enclosures: Vec<GraphId>,
    /// The names that a graph's subgraphs define, which would hide a value of its own.
    hidden: HashMap<GraphId, HashSet<Name>>,
    plan: MergePlan,
}

impl MergePlan {
    pub fn of(body: &Body, names: &Names, roles: &Roles, repeats: &[(StepId, StepId)]) -> Self {
        let mut enclosures: Vec<_> = (0..body.graphs.len()).collect();
        for (id, graph) in body.graphs.iter().enumerate().rev() {
            for step in graph.listed.iter().map(|&node| &body.steps[node]) {
                // A custom operator's subgraph may not be able to take another value from outside.
                if step.domain.is_empty()
                    && matches!(names.bytes(step.op_type), b"If" | b"Loop" | b"Scan")
                {
                    step.graphs.iter().for_each(|&inner| enclosures[inner] = enclosures[id]);
                }
            }
        }
        let outputs = body.graphs.iter().flat_map(|graph| &graph.outputs);
        let output_types = outputs.map(|output| (output.value, output.declared)).collect();
        let plan = Self { replaced: vec![None; body.values.len()], ..Self::default() };
        let mut planner =
            Planner { body, names, output_types, enclosures, hidden: HashMap::new(), plan };
        let (classes, mut held) = (roles.classes(body, repeats), Vec::new());
        for &(repeat, first) in repeats {
            if classes[repeat].is_some() && classes[repeat] == classes[first] {
                planner.merge(repeat, first);
            } else {
                held.push((repeat, first));
            }
        }
        if !held.is_empty() {
            let used = planner.merge_unused(held);
            planner.merge_within_classes(&classes, &used);
            let places: HashMap<_, _> = repeats.iter().map(|each| each.0).zip(0..).collect();
            planner.plan.merges.sort_by_cached_key(|(repeat, _)| places[repeat]);
        }
        planner.plan
    }

    /// The value whose name the users of this one will have.
    pub fn named_after(&self, value: ValueId) -> ValueId {
        let kept = self.replaced[value].unwrap_or(value);
        self.heirs.get(&kept).copied().unwrap_or(kept)
    }
}

impl Planner<'_> {
    /// Merges the repeats whose users all go, since nothing gains a user by that. Returns the rest.
    fn merge_unused(&mut self, mut repeats: Vec<(StepId, StepId)>) -> Vec<(StepId, StepId)> {
        let body = self.body;
        // A use in a subgraph counts for the node that holds the subgraph.
        let own_uses = |step: StepId| {
            let is_own = move |maker: StepId| body.steps[maker].home == body.steps[step].home;
            body.uses(step).filter(move |&value| body.values[value].maker.is_some_and(is_own))
        };
        let mut users = vec![0_usize; body.values.len()];
        self.output_types.keys().for_each(|&output| users[output] += 1);
        (0..body.steps.len()).flat_map(own_uses).for_each(|value| users[value] += 1);
        self.plan.merges.iter().flat_map(|each| own_uses(each.0)).for_each(|it| users[it] -= 1);
        repeats.reverse();
        repeats.retain(|&(repeat, first)| {
            let goes = body.results(repeat).all(|it| users[it] == 0) && self.merge(repeat, first);
            if goes {
                own_uses(repeat).for_each(|value| users[value] -= 1);
            }
            !goes
        });
        repeats.reverse();
        repeats
    }

    /// Repeats that are not used like their first may still be used like each other.
    fn merge_within_classes(&mut self, classes: &[Option<Class>], repeats: &[(StepId, StepId)]) {
        let (body, mut firsts) = (self.body, HashMap::new());
        for &(repeat, first) in repeats {
            let Some(class) = classes[repeat] else { continue };
            let kept = *firsts.entry((first, class, body.steps[repeat].home)).or_insert(repeat);
            if kept != repeat {
                self.merge(repeat, kept);
            }
        }
    }

    /// Returns whether the repeat can go.
    fn merge(&mut self, repeat: StepId, first: StepId) -> bool {
        let body = self.body;
        let (graph, home) = (body.steps[repeat].home, body.steps[first].home);
        let goes =
            self.enclosures[graph] == self.enclosures[home] && self.keep_names(repeat, first);
        if goes {
            for (old, new) in body.results(repeat).zip(body.results(first)) {
                self.plan.replaced[old] = Some(new);
            }
            self.plan.merges.push((repeat, first));
        }
        goes
    }

    /// Plans how the graph keeps its outputs, if it can and no subgraph hides what is kept.
    fn keep_names(&mut self, repeat: StepId, first: StepId) -> bool {
        let Self { body, names, ref output_types, ref mut plan, .. } = *self;
        let (home, label) = (body.steps[first].home, |value: ValueId| body.values[value].label);
        let hidden = self.hidden.entry(home).or_insert_with(|| {
            let nested = &body.graphs[body.graphs[home].nested.clone()];
            let labels = nested.iter().flat_map(|inner| body.values_of(inner)).map(label);
            labels.filter(|label| !label.is_empty()).collect()
        });
        let is_near = body.steps[repeat].home == home && body.steps[first].is_node();
        let (mut heirs, mut copies) = (Vec::new(), Vec::new());
        for (old, new) in body.results(repeat).zip(body.results(first)) {
            if let Some(&declared) = output_types.get(&old) {
                let is_free = !output_types.contains_key(&new) && !plan.heirs.contains_key(&new);
                if is_free && is_near && !hidden.contains(&label(old)) {
                    heirs.push((new, old));
                    continue;
                }
                if !can_copy(body, names, repeat, declared) {
                    return false;
                }
                copies.push(old);
            }
            if hidden.contains(&label(plan.named_after(new))) {
                return false;
            }
        }
        plan.heirs.extend(heirs);
        plan.copies.extend(copies);
        true
    }
}

/// Whether an `Identity` can stand in for the step that makes an output of this type, and would be
/// a saving.
fn can_copy(body: &Body, names: &Names, repeat: StepId, declared: Name) -> bool {
    let step = &body.steps[repeat];
    let is_identity = step.domain.is_empty() && names.bytes(step.op_type) == b"Identity";
    let from = copied_from(&names.shown(declared));
    step.is_node() && !is_identity && from.is_some_and(|from| body.standard_opset >= from)
}

/// The opset from which `Identity` takes a type. ONNX allows more types, but onnxruntime does not.
fn copied_from(declared: &str) -> Option<i64> {
    match declared.split('[').next()?.strip_prefix("tensor(")?.strip_suffix(')')? {
        "bool" | "string" | "float16" | "float" | "double" => Some(1),
        "int8" | "int16" | "int32" | "int64" | "uint8" | "uint16" | "uint32" | "uint64" => Some(1),
        "bfloat16" => Some(13),
        "float8e4m3fn" | "float8e4m3fnuz" | "float8e5m2" | "float8e5m2fnuz" => Some(19),
        _ => None,
    }
}
