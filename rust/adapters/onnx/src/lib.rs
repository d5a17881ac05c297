//! Reads ONNX graphs onto the nodes of `structhash.adapters.onnx._terms`, and plans their merges.
//!
//! The Python side has a frontend for protobufs and one for `onnx_ir`. Each lists a graph's parts in
//! the forms that `listing` takes, and applies the edits that come back. All between is here.

mod body;
mod colours;
mod edits;
mod elements;
mod graphs;
mod link;
mod listing;
mod names;
mod order;
mod plan;
mod reader;
mod repeats;
mod roles;
mod stack;
mod survey;
mod terms;
mod weight;
mod wire;

use host::refusal;
use host::{Adapter, Claim, Root, RootReader, Watch};
use pyo3::prelude::*;
use structhash::{Term, View};

use graphs::{OnnxGraphs, OnnxTerm};
use stack::Stack;
use weight::OnnxWeight;

/// Plugs ONNX's graphs and tensors into structhash.
pub struct OnnxAdapter;

impl Adapter for OnnxAdapter {
    fn claim(&self, how: &str, _: &Bound<'_, PyAny>) -> PyResult<Option<Claim>> {
        Ok((how == "onnx").then(Claim::default))
    }

    fn reader<'py>(&self, _: Python<'py>) -> RootReader<'py> {
        Box::new(|root| Ok(read(root)?))
    }

    fn add_to_module(&self, module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add_class::<OnnxGraphs>()?;
        module.add_class::<OnnxTerm>()?;
        module.add_class::<OnnxWeight>()
    }

    fn is_shown_to_restaters(&self, py: Python<'_>, node: View<'_>) -> bool {
        stack::is_term(py, node)
    }
}

/// Reads an [`OnnxTerm`] or an [`OnnxWeight`].
fn read(root: &Root<'_, '_>) -> PyResult<Term> {
    let &Root { object: root, purpose, settings, needs_content, .. } = root;
    let (mut stack, files) = (Stack::new(root.py(), purpose)?, Watch::start());
    match root.cast_exact::<OnnxWeight>() {
        Ok(weight) => weight.get().0.push(&mut stack, needs_content)?,
        Err(_) => {
            let wanted = terms::Wanted::new(purpose, settings, needs_content);
            root.cast_exact::<OnnxTerm>()?.get().push(&mut stack, wanted)?;
        }
    }
    if let Some(filter) = settings.filter {
        let whole = stack.pop();
        stack.push(|arena| arena.filtered(&whole, filter))?;
    }
    files.require_clear()?;
    Ok(stack.pop().into_term())
}

/// A function of one of the adapter's modules.
fn helper<'py>(py: Python<'py>, module: &str, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import(format!("structhash.adapters.onnx.{module}"))?.getattr(name)
}
