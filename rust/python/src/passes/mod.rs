//! The passes: Python's values described to the core, and its plans applied to them.

mod describe;
mod layout;
mod program;
mod rewrite;

use host::internal::with_state;
use host::{Owned, Purpose, Settings, from_core};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use structhash::Value;
use structhash::passes::Lists;

pub use program::{Merges, Program};

use crate::allocator::require_room;
use crate::export::Exporter;
use crate::read::Reader;

type Any<'py> = Bound<'py, PyAny>;

/// Return an equal value in which equal subterms are one node.
///
/// Distinct variables and dag nodes stay distinct. Of nodes that differ only in ignored fields, the
/// first is kept. `x` is an `@sh.node`, or a built-in collection of them.
#[pyfunction]
pub fn share<'py>(x: &Any<'py>) -> PyResult<Any<'py>> {
    let py = x.py();
    let term = Reader::new(py, Purpose::Key, Settings::default()).read(x)?;
    let class = x.get_type().qualname()?.to_string();
    let shared = with_state(py, |state| {
        let rebuildable = layout::rebuildable(py);
        match state.arena.view(&term).value() {
            Value::Node(schema) if !rebuildable(schema) => Err(PyTypeError::new_err(format!(
                "share() builds new nodes, so it needs @sh.node classes, not {class}"
            ))),
            _ => state.arena.share(&term, rebuildable).map_err(from_core),
        }
    });
    host::sweep(py);
    Exporter::new(py).export(Owned::new(shared?))
}

/// Group operations into the fewest fusible groups, and return those in execution order.
///
/// For operations in program order, `inputs[i]` lists the earlier ones that `i` must follow, and
/// `fusible` and `effects` hold a boolean for each. Each unfusible operation stands alone, and
/// those with effects keep their order.
#[pyfunction]
pub fn partition<'py>(
    inputs: &Any<'py>,
    fusible: &Any<'py>,
    effects: &Any<'py>,
) -> PyResult<Bound<'py, PyList>> {
    let mut lists = Lists::default();
    each_item(inputs, |list| {
        each_item(list, |input| {
            // What does not fit is no earlier operation either, which the core will say.
            lists.push(input.extract().or_else(|error: PyErr| {
                if error.is_instance_of::<PyTypeError>(input.py()) {
                    Err(error)
                } else {
                    Ok(u32::MAX)
                }
            })?);
            require_room().map_err(from_core)
        })?;
        lists.end_list();
        require_room().map_err(from_core)
    })?;
    let edges: usize = lists.iter().map(<[u32]>::len).sum();
    structhash::require_room_for(64 * lists.len() + 8 * edges).map_err(from_core)?;
    let flags = |given: &Any<'py>, name: &str| {
        let mut flags = Vec::with_capacity(lists.len());
        each_item(given, |flag| {
            flags.push(flag.is_truthy()?);
            require_room().map_err(from_core)
        })?;
        match (flags.len(), lists.len()) {
            (given, needed) if given == needed => Ok(flags),
            (given, needed) => Err(PyValueError::new_err(format!(
                "{name} has {given} entries, but inputs has {needed}"
            ))),
        }
    };
    let (fusible, effects) = (flags(fusible, "fusible")?, flags(effects, "effects")?);
    let groups = structhash::passes::partition(&lists, &fusible, &effects)
        .map_err(|error| PyValueError::new_err(error.to_string()))?;
    let py = inputs.py();
    PyList::new(py, groups.iter())
}

/// Lists and tuples are read without an iterator, which would cost more than their few items.
#[inline(always)]
fn each_item<'py>(
    items: &Any<'py>,
    mut visit: impl FnMut(&Any<'py>) -> PyResult<()>,
) -> PyResult<()> {
    if let Ok(list) = items.cast_exact::<PyList>() {
        list.iter().try_for_each(|item| visit(&item))
    } else if let Ok(tuple) = items.cast_exact::<PyTuple>() {
        tuple.as_slice().iter().try_for_each(visit)
    } else {
        items.try_iter()?.try_for_each(|item| visit(&item?))
    }
}
