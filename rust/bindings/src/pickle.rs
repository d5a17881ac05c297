//! A node's graph as a flat program, so that pickling needs no recursion.
//!
//! The program is a list of little-endian 32-bit words. Each instruction makes one value, and
//! refers to earlier values by their positions. The last value is the root. This is a stored
//! format: see `docs/formats.md`.

use hashbrown::HashMap;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use structhash::{Form, Kind, Options, SchemaId, Term, Value};

use crate::export::{self, Exporter};
use crate::handle::Handle;
use crate::node::{NodeClass, assemble};
use crate::read::Reader;
use crate::state::{self, Attached, Owned};

type Any<'py> = Bound<'py, PyAny>;

/// Takes the next leaf.
const LEAF: u32 = 0;
/// Takes the next leaf, which need not be readable.
const OPAQUE: u32 = 1;
/// Followed by a class's index and a value for each field.
const NODE: u32 = 2;
/// Like `NODE`, and takes the next identity.
const IDENTIFIED_NODE: u32 = 3;
/// Followed by an index into `COLLECTIONS`, a count and that many values.
const COLLECTION: u32 = 4;

const COLLECTIONS: [SchemaId; 5] =
    [SchemaId::TUPLE, SchemaId::DICT, SchemaId::SET, SchemaId::FROZEN_SET, SchemaId::ORDERED_DICT];

/// A foreign object is pickled as itself, so it must still be what its snapshot says.
pub fn require_unchanged(object: &Any<'_>, snapshot: &Term, now: &Term) -> PyResult<()> {
    if state::ask(object.py(), |arena| arena.equal(snapshot, now, Options::EXACT))? {
        return Ok(());
    }
    let name = object.get_type().qualname()?;
    Err(PyValueError::new_err(format!(
        "cannot pickle a snapshot of a {name} that has changed since it was taken"
    )))
}

enum Shape {
    Leaf { is_foreign: bool },
    Opaque,
    Node(SchemaId, Kind),
    Collection(SchemaId),
}

fn shape(py: Python<'_>, term: &Term) -> (u32, Shape) {
    state::with(py, |state| {
        let view = state.arena.view(term);
        let is_foreign =
            matches!(state.attached(view), Some(Attached::Origin(_) | Attached::Tvm(_)));
        let shape = match (view.value(), view.schema()) {
            (Value::Node(SchemaId::OPAQUE), _) => Shape::Opaque,
            (Value::Node(id), Some(schema)) if !is_foreign => match schema.form {
                Form::Record => Shape::Node(id, schema.kind),
                _ => Shape::Collection(id),
            },
            _ => Shape::Leaf { is_foreign },
        };
        (view.address(), shape)
    })
}

type Flat<'py> = (Bound<'py, PyBytes>, Vec<Any<'py>>, Vec<Any<'py>>, Vec<Any<'py>>);

/// Returns the program, its classes, its leaves, and the nodes that have an identity.
#[pyfunction]
pub fn flatten<'py>(node: &Any<'py>) -> PyResult<Flat<'py>> {
    let py = node.py();
    let root = Handle::of(node.as_borrowed()).ok_or_else(|| PyValueError::new_err("not a node"))?;
    let (mut program, mut classes, mut leaves, mut identified) =
        (Vec::<u32>::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut positions, mut class_indices) =
        (HashMap::<u32, u32>::new(), HashMap::<SchemaId, u32>::new());
    let (mut exporter, mut reader) = (Exporter::new(py), Reader::for_node(py));
    // Each entry is a term, and its number of children once those are on their way.
    let mut pending = vec![(Owned::retain(py, &root.term), None)];
    let mut finished: Vec<u32> = Vec::new();
    while let Some((term, count)) = pending.pop() {
        let (address, shape) = shape(py, &term);
        if let Some(&position) = positions.get(&address) {
            finished.push(position);
            continue;
        }
        match (shape, count) {
            (Shape::Node(..) | Shape::Collection(_), None) => {
                let children = export::children(py, &term);
                pending.push((term, Some(children.len())));
                pending.extend(children.into_iter().rev().map(|child| (child, None)));
                continue;
            }
            (Shape::Node(schema, kind), _) => {
                let index = *class_indices.entry(schema).or_insert_with(|| {
                    classes
                        .push(state::with(py, |state| state.classes[&schema].bind(py).to_owned()));
                    classes.len() as u32 - 1
                });
                program.extend([if kind == Kind::Tree { NODE } else { IDENTIFIED_NODE }, index]);
                if kind != Kind::Tree {
                    identified.push(exporter.export(term)?);
                }
            }
            (Shape::Collection(schema), Some(count)) => {
                let index = COLLECTIONS
                    .iter()
                    .position(|&known| known == schema)
                    .expect("a node holds no other");
                program.extend([COLLECTION, index as u32, count as u32]);
            }
            (Shape::Opaque, _) => {
                program.push(OPAQUE);
                leaves.push(exporter.export(term)?);
            }
            (Shape::Leaf { is_foreign }, _) => {
                let leaf = exporter.export(Owned::retain(py, &term))?;
                if is_foreign {
                    require_unchanged(&leaf, &term, &*reader.read(&leaf)?)?;
                }
                program.push(LEAF);
                leaves.push(leaf);
            }
        }
        program.extend(finished.drain(finished.len() - count.unwrap_or(0)..));
        finished.push(positions.len() as u32);
        positions.insert(address, positions.len() as u32);
    }
    let bytes: Vec<u8> = program.into_iter().flat_map(u32::to_le_bytes).collect();
    Ok((PyBytes::new(py, &bytes), classes, leaves, identified))
}

/// Runs a program. Each identity is an object whose `node` is the node that has it, or `None`.
#[pyfunction]
pub fn unflatten<'py>(
    py: Python<'py>,
    program: &[u8],
    classes: Vec<Any<'py>>,
    leaves: Vec<Any<'py>>,
    identities: Vec<Any<'py>>,
) -> PyResult<Any<'py>> {
    let damaged = || PyValueError::new_err("the pickled node is damaged");
    let (words, []) = program.as_chunks::<4>() else { return Err(damaged()) };
    let mut words = words.iter().map(|word| u32::from_le_bytes(*word));
    let (mut leaves, mut identities) = (leaves.into_iter(), identities.into_iter());
    let (mut exporter, mut reader) = (Exporter::new(py), Reader::for_node(py));
    let mut values: Vec<Owned> = Vec::new();
    while let Some(instruction) = words.next() {
        let mut operand = || words.next().map(|word| word as usize).ok_or_else(damaged);
        let (schema, count) = match instruction {
            LEAF | OPAQUE => {
                let leaf = leaves.next().ok_or_else(damaged)?;
                values.push(if instruction == LEAF {
                    reader.read(&leaf)?
                } else {
                    reader.read_or_keep(&leaf)?
                });
                continue;
            }
            NODE | IDENTIFIED_NODE => {
                let class =
                    NodeClass::of(classes.get(operand()?).ok_or_else(damaged)?.as_borrowed())?;
                (class.schema, class.parameters.len())
            }
            COLLECTION => (*COLLECTIONS.get(operand()?).ok_or_else(damaged)?, operand()?),
            _ => return Err(damaged()),
        };
        let child = |_| Ok(Owned::retain(py, values.get(operand()?).ok_or_else(damaged)?));
        let children = (0..count).map(child).collect::<PyResult<Vec<_>>>()?;
        let mut value = assemble(py, schema, children.into_iter())?;
        if instruction == IDENTIFIED_NODE {
            let (identity, name) =
                (identities.next().ok_or_else(damaged)?, pyo3::intern!(py, "node"));
            match Handle::of(identity.getattr(name)?.as_borrowed()) {
                Some(earlier) => value = Owned::retain(py, &earlier.term),
                None => identity.setattr(name, exporter.export(Owned::retain(py, &value))?)?,
            }
        }
        values.push(value);
    }
    exporter.export(values.pop().ok_or_else(damaged)?)
}
