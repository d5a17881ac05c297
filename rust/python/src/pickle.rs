//! A node's graph as a flat program, so that pickling needs no recursion.
//!
//! The program is a list of little-endian 32-bit words. Each instruction makes one value, and
//! refers to earlier values by their positions. The last value is the root. This is a stored
//! format: see `docs/formats.md`.

use std::cell::RefCell;

use hashbrown::HashMap;
use host::fallible::{make_room, push};
use host::internal::{Attached, hooks, with_state};
use host::{GilCell, Owned, fallible, from_core};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;
use structhash::{Form, Kind, Options, SchemaId, Term, Value};

use crate::assemble::assemble;
use crate::export::{self, Exporter};
use crate::handle::Handle;
use crate::identity::Identity;
use crate::node::NodeClass;
use crate::read::Reader;
use crate::schemas::class_of;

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

/// How many values are written or read between checks for Ctrl-C.
const SIGNAL_INTERVAL: usize = 1 << 16;

/// A foreign object is pickled as itself, so it must still be what its snapshot says.
pub fn require_unchanged(object: &Any<'_>, snapshot: &Term, now: &Term) -> PyResult<()> {
    if host::ask(object.py(), |arena| arena.equal(snapshot, now, Options::EXACT))? {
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
    with_state(py, |state| {
        let view = state.arena.view(term);
        let is_foreign =
            matches!(state.attached(view), Some(Attached::Origin(_) | Attached::Native(_)));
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

/// A class with the names of its fields. It is made once, so that a pickle stores it once.
fn described(py: Python<'_>, schema: SchemaId) -> PyResult<Bound<'_, PyTuple>> {
    type Described = HashMap<SchemaId, Py<PyTuple>>;
    static MADE: GilCell<RefCell<Option<Described>>> = GilCell::new(RefCell::new(None));
    if let Some(known) = MADE.get(py).borrow().as_ref().and_then(|made| made.get(&schema)) {
        return Ok(known.bind(py).clone());
    }
    let fields = host::with_arena(py, |arena| arena.schema(schema).fields.clone());
    let class = class_of(py, schema);
    let class = class.ok_or_else(|| PyValueError::new_err("the node holds what has no class"))?;
    let names = PyTuple::new(py, fields.iter().map(|field| field.name.as_str()))?;
    let pair = (class.bind(py), names).into_pyobject(py)?;
    let _raced =
        MADE.get(py).borrow_mut().get_or_insert_default().insert(schema, pair.clone().unbind());
    Ok(pair)
}

/// Returns the program, its classes with their fields' names, its leaves and its identities.
#[pyfunction]
pub fn flatten<'py>(node: &Any<'py>) -> PyResult<(Any<'py>, Any<'py>, Any<'py>, Any<'py>)> {
    let py = node.py();
    let root = Handle::of(node.as_borrowed()).ok_or_else(|| PyValueError::new_err("not a node"))?;
    // Room for a small node saves it most of its allocations.
    let (mut program, mut finished) = (Vec::<u32>::with_capacity(64), Vec::with_capacity(16));
    let (mut classes, mut leaves, mut identities) = (Vec::new(), Vec::new(), Vec::new());
    let (mut positions, mut class_indices) =
        (HashMap::<u32, u32>::with_capacity(16), HashMap::<SchemaId, u32>::new());
    let (mut exporter, mut reader) = (Exporter::new(py), Reader::for_node(py));
    // Each entry is a term, and its number of children once those are on their way.
    let mut pending = Vec::with_capacity(16);
    pending.push((Owned::retain(py, &root.term), None));
    while let Some((term, count)) = pending.pop() {
        let (address, shape) = shape(py, &term);
        if let Some(&position) = positions.get(&address) {
            push(&mut finished, position)?;
            continue;
        }
        make_room(&mut program, 3 + count.unwrap_or(0))?;
        match (shape, count) {
            (Shape::Node(..) | Shape::Collection(_), None) => {
                let children = export::children(py, &term)?;
                make_room(&mut pending, 1 + children.len())?;
                pending.push((term, Some(children.len())));
                pending.extend(children.into_iter().rev().map(|child| (child, None)));
                continue;
            }
            (Shape::Node(schema, kind), _) => {
                let index = *class_indices.entry(schema).or_insert(classes.len() as u32);
                if index as usize == classes.len() {
                    classes.push(described(py, schema)?.into_any());
                }
                program.extend([if kind == Kind::Tree { NODE } else { IDENTIFIED_NODE }, index]);
                if kind != Kind::Tree {
                    push(&mut identities, Identity::of(py, term)?)?;
                }
            }
            (Shape::Collection(schema), Some(count)) => {
                let index = COLLECTIONS.iter().position(|&known| known == schema);
                let unknown = || PyValueError::new_err("the node holds an unknown collection");
                program.extend([COLLECTION, index.ok_or_else(unknown)? as u32, count as u32]);
            }
            (Shape::Opaque, _) => {
                program.push(OPAQUE);
                push(&mut leaves, exporter.export(term)?)?;
            }
            (Shape::Leaf { is_foreign }, _) => {
                let leaf = exporter.export(Owned::retain(py, &term))?;
                if is_foreign {
                    require_unchanged(&leaf, &term, &*reader.read(&leaf)?)?;
                }
                program.push(LEAF);
                push(&mut leaves, leaf)?;
            }
        }
        program.extend(finished.drain(finished.len() - count.unwrap_or(0)..));
        push(&mut finished, positions.len() as u32)?;
        positions.try_reserve(1).map_err(|error| from_core(error.into()))?;
        positions.insert(address, positions.len() as u32);
        if positions.len().is_multiple_of(SIGNAL_INTERVAL) {
            py.check_signals()?;
        }
    }
    program.iter_mut().for_each(|word| *word = word.to_le());
    let [classes, leaves, identities] =
        [classes, leaves, identities].map(|all| fallible::tuple(py, all));
    Ok((fallible::bytes(py, bytemuck::cast_slice(&program))?, classes?, leaves?, identities?))
}

fn damaged() -> PyErr {
    PyValueError::new_err("the pickled node is damaged")
}

/// The format allows a list or a tuple.
fn as_tuple<'py>(items: &Any<'py>) -> PyResult<Bound<'py, PyTuple>> {
    match items.cast_exact::<pyo3::types::PyList>() {
        Ok(list) => list.as_sequence().to_tuple(),
        Err(_) => items.cast_exact::<PyTuple>().cloned().map_err(|_| damaged()),
    }
}

/// The class of a stored description, if it still has those fields.
fn stored_class(stored: &Any<'_>) -> PyResult<&'static NodeClass> {
    let (class, names): (Any<'_>, Any<'_>) = stored.extract().map_err(|_| damaged())?;
    let node_class = NodeClass::of(class.as_borrowed())?;
    let fields = described(stored.py(), node_class.schema)?.get_item(1)?;
    if fields.ne(&names)? {
        let error = hooks::call(stored.py(), "fields_changed", (class, names, fields))?;
        return Err(PyErr::from_value(error));
    }
    Ok(node_class)
}

/// Runs a program. It may come from anywhere, so nothing is allocated on the word of a count.
#[pyfunction]
pub fn unflatten<'py>(
    program: &[u8],
    classes: &Any<'py>,
    leaves: &Any<'py>,
    identities: &Any<'py>,
) -> PyResult<Any<'py>> {
    let py = classes.py();
    let (words, []) = program.as_chunks::<4>() else { return Err(damaged()) };
    let mut words = words.iter().map(|word| u32::from_le_bytes(*word));
    let classes = as_tuple(classes)?;
    let classes = classes.as_slice().iter().map(stored_class);
    let classes = classes.collect::<PyResult<SmallVec<_, 8>>>()?;
    let (mut leaves, mut identities) =
        (as_tuple(leaves)?.into_iter(), as_tuple(identities)?.into_iter());
    let mut reader = Reader::for_node(py);
    let (mut values, mut children) = (Vec::<Owned>::with_capacity(16), Vec::new());
    let mut ends_in_node = false;
    while let Some(instruction) = words.next() {
        let mut operand = || words.next().map(|word| word as usize).ok_or_else(damaged);
        ends_in_node = matches!(instruction, NODE | IDENTIFIED_NODE);
        if values.len() % SIGNAL_INTERVAL == SIGNAL_INTERVAL - 1 {
            py.check_signals()?;
        }
        let mut class = None;
        let (schema, count) = match instruction {
            LEAF | OPAQUE => {
                let leaf = leaves.next().ok_or_else(damaged)?;
                let read = if instruction == LEAF { Reader::read } else { Reader::read_or_keep };
                push(&mut values, read(&mut reader, &leaf)?)?;
                continue;
            }
            NODE | IDENTIFIED_NODE => {
                let class = class.insert(classes.get(operand()?).ok_or_else(damaged)?);
                (class.schema, class.parameters.len())
            }
            COLLECTION => (*COLLECTIONS.get(operand()?).ok_or_else(damaged)?, operand()?),
            _ => return Err(damaged()),
        };
        for _ in 0..count {
            push(&mut children, Owned::retain(py, values.get(operand()?).ok_or_else(damaged)?))?;
        }
        let mut value = match class {
            Some(class) => class.assemble(py, children.drain(..))?,
            None => assemble(py, schema, children.drain(..))?,
        };
        if instruction == IDENTIFIED_NODE {
            let identity = identities.next().ok_or_else(damaged)?;
            let first =
                identity.cast_exact::<Identity>().map_err(|_| damaged())?.get().node.get(py);
            let first = Owned::retain(
                py,
                first.borrow_mut().get_or_insert_with(|| Owned::retain(py, &value)),
            );
            if !matches!(shape(py, &first).1, Shape::Node(own, _) if own == schema) {
                return Err(damaged());
            }
            value = first;
        }
        push(&mut values, value)?;
    }
    if !ends_in_node || leaves.len() + identities.len() > 0 {
        return Err(damaged());
    }
    Exporter::new(py).export(values.pop().ok_or_else(damaged)?)
}
