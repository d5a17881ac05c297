//! Finishes a body once its callees are finished: which nodes are pure, and which declared types and
//! names count.

use hashbrown::{HashMap, HashSet};
use pyo3::prelude::*;

use super::body::{
    AttributeValue, Body, GraphId, Opset, Purity, Step, StepId, ValueId, is_standard,
};
use super::graphs::not_ready;
use super::names::{Name, Names};
use super::{helper, refusal};

const DROPOUT_TAKES_ITS_MODE: i64 = 12;
const GRAPH_ATTRIBUTES: [&[u8]; 5] =
    [b"body", b"else_branch", b"prob_mod", b"score_mod", b"then_branch"];

/// The Python side's `Listing`.
#[derive(Clone, Copy, Default, FromPyObject)]
pub struct Listing {
    is_standard: bool,
    is_pure: bool,
}

/// What is known of each operator, by its domain, name and opset.
pub type Listings = HashMap<(Name, Name, i64), Listing>;

pub struct Linker<'a, 'py> {
    pub py: Python<'py>,
    pub names: &'a mut Names,
    pub listings: &'a mut Listings,
    pub bodies: &'a [Option<Body>],
}

impl<'a> Linker<'a, '_> {
    pub fn link(&mut self, body: &mut Body) -> PyResult<()> {
        for graph in 0..body.graphs.len() {
            let mut untyped = Vec::new();
            for position in 0..body.graphs[graph].listed.len() {
                let id = body.graphs[graph].listed[position];
                let step = &body.steps[id];
                let (listing, callee) = (self.listing(step)?, self.callee(step)?);
                let graphs = step.graphs.iter().map(|&inner| &body.graphs[inner]);
                let held = graphs.chain(callee.map(|callee| &callee.graphs[callee.root()]));
                let own = self.own_purity(body, id, listing)?;
                let purity = held.map(|graph| graph.purity).fold(own, Purity::max);
                body.graphs[graph].purity = body.graphs[graph].purity.max(purity);
                body.may_mention_any |= callee.is_some_and(|callee| callee.may_mention_any);

                let step = &mut body.steps[id];
                let is_unknown = !listing.is_standard && !step.op_type.is_empty();
                step.purity = purity;
                step.is_plugin = is_unknown && is_standard(self.names.bytes(step.domain));
                if is_unknown || callee.is_some_and(|callee| callee.returns_untyped) {
                    untyped.push(id);
                }
            }
            if !untyped.is_empty() {
                self.output_types(body, graph, &untyped)?;
            }
        }
        if body.may_mention_any {
            body.mentioned.extend(body.values.iter().map(|value| value.label));
        }
        if !body.mentioned.is_empty() {
            for graph in 0..body.graphs.len() {
                body.graphs[graph].named = self.named(body, graph)?;
            }
        }
        Ok(())
    }

    fn callee(&self, step: &Step) -> PyResult<Option<&'a Body>> {
        let bodies = self.bodies;
        step.callee.map(|callee| bodies[callee].as_ref().ok_or_else(not_ready)).transpose()
    }

    /// Records the declared types of what these nodes make, since nothing else tells them.
    fn output_types(&mut self, body: &mut Body, graph: GraphId, nodes: &[StepId]) -> PyResult<()> {
        let (py, undeclared) = (self.py, self.names.intern(b"undeclared"));
        let outputs = body.graphs[graph].outputs.iter();
        let outputs: HashMap<ValueId, Name> = outputs.map(|it| (it.value, it.declared)).collect();
        for &id in nodes {
            let step = &body.steps[id];
            let is_custom = !step.is_plugin && !step.op_type.is_empty();
            let mut types = Vec::new();
            for value in body.results(id) {
                // The type of a graph's output counts already.
                let is_counted = outputs.get(&value).is_some_and(|&it| it != undeclared);
                types.push(if is_counted && !is_custom {
                    undeclared
                } else {
                    let key = body.values[value].key(py, self.names)?;
                    self.names.of(&body.graphs[graph].type_of.bind(py).call1((key,))?)?
                });
            }
            let is_returned = body.results(id).any(|value| outputs.contains_key(&value));
            body.returns_untyped |= is_returned && graph == body.root();
            // In the fingerprint format, only a custom domain's operator lists undeclared types.
            if is_custom || types.iter().any(|&declared| declared != undeclared) {
                body.steps[id].output_types = types.into();
            }
        }
        Ok(())
    }

    fn named(&self, body: &Body, graph: usize) -> PyResult<Vec<usize>> {
        let (mut named, mut labels) = (Vec::new(), HashSet::new());
        for value in body.values_of(&body.graphs[graph]) {
            let label = body.values[value].label;
            if body.mentioned.contains(&label) {
                if !labels.insert(label) {
                    let label = self.names.quoted(self.py, label);
                    let problem = format!("the name {label} is given twice; remove one");
                    return Err(refusal(self.py, problem));
                }
                named.push(value);
            }
        }
        Ok(named)
    }

    /// A node's purity, apart from that of its subgraphs and its function.
    ///
    /// What is impure decides the order of nodes, and so fingerprints. It may not depend on the
    /// version of `onnx`: an operator that is added later can only be unlisted.
    fn own_purity(&self, body: &Body, id: StepId, listing: Listing) -> PyResult<Purity> {
        let (step, names) = (&body.steps[id], &*self.names);
        // Then the caller gives the graph, which may hold anything. A runtime fills a reference in
        // whatever type it states, so the standard operators' graphs are known by name too.
        let refers_to_graph = |(name, item): &(Name, AttributeValue)| match item.parts() {
            [AttributeValue::Text(text), ..] => {
                names.bytes(*text).starts_with(b"GRAPH")
                    || listing.is_standard && GRAPH_ATTRIBUTES.contains(&names.bytes(*name))
            }
            _ => false,
        };
        let is_impure = match names.bytes(step.op_type) {
            _ if step.attributes.iter().any(refers_to_graph) => true,
            b"" if step.callee.is_some() => return Ok(Purity::Pure),
            _ if !is_standard(names.bytes(step.domain)) => true,
            b"Bernoulli" | b"Multinomial" | b"RandomNormal" | b"RandomNormalLike" => true,
            b"RandomUniform" | b"RandomUniformLike" | b"Gradient" => true,
            b"Dropout" if !self.is_inference(body, id)? => true,
            // Training may set the constant that holds its mode.
            b"Dropout"
                if body
                    .uses(id)
                    .skip(1)
                    .any(|it| body.mentioned.contains(&body.values[it].label)) =>
            {
                return Ok(Purity::Unlisted);
            }
            _ => false,
        };
        Ok(match (is_impure, listing.is_pure) {
            (true, _) => Purity::Impure,
            (false, true) => Purity::Pure,
            (false, false) => Purity::Unlisted,
        })
    }

    fn listing(&mut self, step: &Step) -> PyResult<Listing> {
        let (py, names) = (self.py, &*self.names);
        if !is_standard(names.bytes(step.domain)) {
            return Ok(Listing::default());
        }
        let key = (step.domain, step.op_type, Opset::number(step.opset));
        if let Some(&known) = self.listings.get(&key) {
            return Ok(known);
        }
        let operator = (names.object(py, key.0)?, names.object(py, key.1)?, key.2);
        let listing = helper(py, "_operators", "listing")?.call1(operator)?.extract()?;
        Ok(*self.listings.entry(key).or_insert(listing))
    }

    fn is_inference(&self, body: &Body, dropout: StepId) -> PyResult<bool> {
        let step = &body.steps[dropout];
        if Opset::number(step.opset) < DROPOUT_TAKES_ITS_MODE {
            return Ok(step.attribute(self.names, b"is_test").is_some_and(|is| is.is_number(1)));
        }
        let Some(&Some(mode)) = body.inputs(dropout).get(2) else { return Ok(true) };
        body.values[mode].constant.map_or(Ok(false), |flag| body.weights[flag].is_false(self.py))
    }
}
