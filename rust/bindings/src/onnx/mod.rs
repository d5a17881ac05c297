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

use pyo3::prelude::*;
use structhash::Term;

pub use graphs::{OnnxGraphs, OnnxTerm};
pub use stack::is_term;
pub use weight::OnnxWeight;

use crate::errors::refusal;
use crate::mapped_file::Watch;
use crate::read::Purpose;
use crate::settings::Settings;
use stack::Stack;

/// Reads an [`OnnxTerm`] or an [`OnnxWeight`].
pub fn read(
    root: &Bound<'_, PyAny>,
    purpose: Purpose,
    settings: Settings,
    needs_content: bool,
) -> PyResult<Term> {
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
