//! Finishes a body once its callees are finished: which nodes are pure, and whose names count.

use hashbrown::{HashMap, HashSet};
use pyo3::prelude::*;

use super::body::{Body, Item, Purity, StepId, is_standard};
use super::names::{Name, Names};
use super::{helper, refusal};

const DROPOUT_TAKES_ITS_MODE: i64 = 12;

/// Whether the installed `onnx` defines an operator as pure, by its domain, name and opset.
pub type Listings = HashMap<(Name, Name, i64), bool>;

pub struct Linker<'a, 'py> {
    pub py: Python<'py>,
    pub names: &'a Names,
    pub listings: &'a mut Listings,
    pub bodies: &'a [Option<Body>],
}

impl Linker<'_, '_> {
    pub fn link(&mut self, body: &mut Body) -> PyResult<()> {
        for graph in 0..body.graphs.len() {
            for position in 0..body.graphs[graph].listed.len() {
                let id = body.graphs[graph].listed[position];
                let step = &body.steps[id];
                let callee = step.callee.map(|callee| {
                    let root = self.bodies[callee].as_ref().and_then(|body| body.graphs.last());
                    root.map_or(Purity::Impure, |root| root.purity)
                });
                let held = step.graphs.iter().map(|&inner| body.graphs[inner].purity).chain(callee);
                let purity = held.fold(self.own_purity(body, id)?, Purity::max);
                body.steps[id].purity = purity;
                body.graphs[graph].purity = body.graphs[graph].purity.max(purity);
            }
            if !body.mentioned.is_empty() {
                body.graphs[graph].named = self.named(body, graph)?;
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
    fn own_purity(&mut self, body: &Body, id: StepId) -> PyResult<Purity> {
        let (step, names) = (&body.steps[id], self.names);
        // Then the caller gives the graph, which may hold anything.
        let refers_to_graph = |(_, item): &(Name, Item)| matches!(item, Item::Spelled(text) if names.bytes(*text).starts_with(b"GRAPH"));
        let is_impure = match names.bytes(step.op_type) {
            _ if step.attributes.iter().any(refers_to_graph) => true,
            b"" if step.callee.is_some() => return Ok(Purity::Pure),
            _ if !is_standard(names.bytes(step.domain)) => true,
            b"Bernoulli" | b"Multinomial" | b"RandomNormal" | b"RandomNormalLike" => true,
            b"RandomUniform" | b"RandomUniformLike" | b"Gradient" => true,
            b"Dropout" => !self.is_inference(body, id)?,
            _ => false,
        };
        if is_impure {
            return Ok(Purity::Impure);
        }
        let key = (step.domain, step.op_type, step.opset.unwrap_or(0));
        let is_listed = match self.listings.get(&key) {
            Some(&known) => known,
            None => {
                let operator =
                    (names.object(self.py, key.0)?, names.object(self.py, key.1)?, key.2);
                let answer = helper(self.py, "_purity", "is_listed_as_pure")?.call1(operator)?;
                *self.listings.entry(key).or_insert(answer.is_truthy()?)
            }
        };
        Ok(if is_listed { Purity::Pure } else { Purity::Unlisted })
    }

    fn is_inference(&self, body: &Body, dropout: StepId) -> PyResult<bool> {
        let step = &body.steps[dropout];
        if step.opset.unwrap_or(0) < DROPOUT_TAKES_ITS_MODE {
            return Ok(step.attribute(self.names, b"is_test").is_some_and(|is| is.is_number(1)));
        }
        let Some(&Some(mode)) = body.inputs(dropout).get(2) else { return Ok(true) };
        body.values[mode].constant.map_or(Ok(false), |flag| body.weights[flag].is_false(self.py))
    }
}
