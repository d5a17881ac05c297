//! The values of `structhash.graph`. Each is imported as it is listed, and then put in order.

use std::cell::Cell;

use host::internal::hooks;
use host::{GilCell, Owned, ReadError, Settings, from_core};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use structhash::{Field, Mismatch, Schema, SchemaId, Term};
use structhash_graph::{GraphPair, Graphs, Wiring};

use crate::export::{self, Exporter};
use crate::settings::keywords;

type Any<'py> = Bound<'py, PyAny>;

/// Set when the first graph is read, so that other mismatches are not searched for one.
static GRAPHS: GilCell<Cell<Option<Graphs>>> = GilCell::new(Cell::new(None));

/// A graph as it is listed. The fields are those of `Graph`, so that an error's path can be followed.
pub fn listing_schema(py: Python<'_>) -> PyResult<SchemaId> {
    let schema = Schema::record("structhash.graph.listing", ["labels", "inputs"].map(Field::new));
    host::with_arena(py, |arena| arena.define(schema)).map_err(from_core)
}

fn wiring_of(graph: &Any<'_>) -> PyResult<Wiring> {
    let py = graph.py();
    let edges = graph.getattr(intern!(py, "_edges"))?.try_iter()?;
    let ordered = graph.getattr(intern!(py, "_ordered"))?.try_iter()?;
    let mut wiring = Wiring::default();
    for (operands, is_ordered) in edges.zip(ordered) {
        wiring.push(operands?.extract::<Vec<Option<usize>>>()?, is_ordered?.is_truthy()?);
    }
    match wiring.is_complete() {
        true => Ok(wiring),
        false => Err(PyValueError::new_err("the graph is damaged")),
    }
}

/// Return the positions of a graph's nodes, each after its operands. Refuses a cycle.
#[pyfunction]
pub fn topological_order(graph: &Any<'_>) -> PyResult<Vec<usize>> {
    wiring_of(graph)?.topological_order().map_err(|node| {
        PyValueError::new_err(format!(
            "nodes[{node}] depends on itself. To cut a cycle, give the back edge a variable, as in \
             sh.Name(\"i\"): use it as the operand, and put it in the label of the node that it \
             stands for"
        ))
    })
}

/// The term of a graph, given that of its listing. `check_tensors` is called just before their
/// content may be read.
pub fn build(
    graph: &Any<'_>,
    listing: &Term,
    check_tensors: impl FnOnce() -> PyResult<()>,
) -> Result<Term, ReadError> {
    let (py, wiring) = (graph.py(), wiring_of(graph)?);
    check_tensors()?;
    let lists = export::children(py, listing)?;
    Ok(host::with_arena(py, |arena| {
        let graphs = GRAPHS.get(py).get().map_or_else(|| Graphs::define(arena), Ok)?;
        GRAPHS.get(py).set(Some(graphs));
        let [labels, inputs] = [0, 1].map(|list| arena.try_children(&lists[list]));
        let built = match (&labels, &inputs) {
            (Ok(labels), Ok(inputs)) => graphs.build(arena, &wiring, labels, inputs),
            (Err(error), _) | (_, Err(error)) => Err(error.clone()),
        };
        [labels, inputs].into_iter().flatten().flatten().for_each(|term| arena.release(term));
        built
    })?)
}

/// Describes a mismatch, by their listed nodes where it leads into graphs.
pub fn explain<'py>(
    py: Python<'py>,
    mut found: Mismatch,
    settings: Settings,
    describe: impl FnOnce(Python<'py>, Mismatch) -> PyResult<Any<'py>>,
) -> PyResult<Any<'py>> {
    let innermost = host::with_arena(py, |arena| GRAPHS.get(py).get()?.restate(arena, &mut found));
    let Some(GraphPair { path, graphs }) = innermost else { return describe(py, found) };
    let [left, right] = graphs.map(Owned::new);
    let (found, mut exporter) = (describe(py, found)?, Exporter::new(py));
    let (left, right) = (exporter.export(left)?, exporter.export(right)?);
    hooks::call(py, "match_nodes", (found, path.to_string(), left, right, keywords(py, &settings)?))
}
