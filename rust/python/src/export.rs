//! Terms back into Python objects, for attribute reads and mismatches.

use hashbrown::HashMap;
use host::fallible::{bytes, tuple, with_room};
use host::internal::{Attached, State, hooks, with_state};
use host::{Adapter, NativeValue, Object, Owned, from_core};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyFrozenSet, PyInt, PyList, PySet, PyString};
use pyo3::{IntoPyObjectExt, ffi};
use structhash::{Form, SchemaId, Term, Value};

use crate::handle::{Handle, is_handle_type};
use crate::schemas::class_of;

pub struct Exporter<'py> {
    py: Python<'py>,
    /// The mutable collections made so far, so that shared ones are made once.
    made: HashMap<u32, (Owned, Bound<'py, PyAny>)>,
    made_mutable: bool,
}

/// What a term is, as learned while the state was borrowed.
enum Found<'py> {
    Ready(PyResult<Bound<'py, PyAny>>),
    /// These two hold the `bytes` that they are to be decoded from.
    Text(PyResult<Bound<'py, PyAny>>),
    BigInt(PyResult<Bound<'py, PyAny>>),
    Node(Option<Object>, Term),
    Tensor,
    /// The term keeps the value alive.
    Native(&'static dyn Adapter, NativeValue),
    Collection(SchemaId, u32),
}

struct Unfinished<'py> {
    term: Owned,
    schema: SchemaId,
    address: u32,
    children: std::vec::IntoIter<Owned>,
    items: Vec<Bound<'py, PyAny>>,
}

/// The fields or items of a term, in the order in which they were given.
pub fn children(py: Python<'_>, term: &Term) -> PyResult<Vec<Owned>> {
    let children = host::with_arena(py, |arena| arena.try_children(term));
    Ok(children.map_err(from_core)?.into_iter().map(Owned::new).collect())
}

#[inline]
fn find<'py>(py: Python<'py>, state: &mut State, term: &Term) -> Found<'py> {
    if let Some(handle) = state.read_handle(term) {
        return Found::Ready(Ok(handle.bind(py).to_owned()));
    }
    let view = state.arena.view(term).unfiltered();
    match state.attached(view) {
        Some(Attached::Origin(object) | Attached::Collection(object)) => {
            return Found::Ready(Ok(object.bind(py).to_owned()));
        }
        Some(Attached::Native(native)) => {
            let (adapter, value) = native.parts();
            return Found::Native(adapter, value);
        }
        Some(Attached::Handle(_)) | None => {}
    }
    // The collector does not track numbers and strings, so making them runs no Python code.
    Found::Ready(match view.value() {
        Value::None => Ok(py.None().into_bound(py)),
        Value::Bool(value) => value.into_bound_py_any(py),
        // SAFETY: it returns a new reference or null.
        Value::Int(value) => unsafe {
            Bound::from_owned_ptr_or_err(py, ffi::PyLong_FromLongLong(value))
        },
        // SAFETY: as above.
        Value::Float(value) => unsafe {
            Bound::from_owned_ptr_or_err(py, ffi::PyFloat_FromDouble(value))
        },
        Value::Bytes(stored) => bytes(py, stored),
        Value::Str(stored) if std::str::from_utf8(stored).is_ok() => {
            PyString::from_bytes(py, stored).map(Bound::into_any)
        }
        Value::Str(stored) => return Found::Text(bytes(py, stored)),
        Value::BigInt(stored) => return Found::BigInt(bytes(py, stored)),
        Value::Tensor(_) => return Found::Tensor,
        Value::Node(schema) if state.arena.schema(schema).form != Form::Record => {
            return Found::Collection(schema, view.address());
        }
        Value::Node(schema) => {
            return Found::Node(
                class_of(py, schema),
                state.arena.select(term, |node| node.unfiltered()),
            );
        }
    })
}

impl<'py> Exporter<'py> {
    #[inline]
    pub fn new(py: Python<'py>) -> Self {
        Self { py, made: HashMap::new(), made_mutable: false }
    }

    #[inline]
    pub fn export(&mut self, term: Owned) -> PyResult<Bound<'py, PyAny>> {
        let mut unfinished = Vec::new();
        let mut latest = self.start(term, &mut unfinished)?;
        while let Some(top) = unfinished.last_mut() {
            top.items.extend(latest.take());
            latest = match top.children.next() {
                Some(child) => self.start(child, &mut unfinished)?,
                None => {
                    let Unfinished { term, schema, address, items, .. } =
                        unfinished.pop().expect("the top");
                    let collection = self.collect(schema, items)?;
                    self.remember(term, address, &collection)?;
                    Some(collection)
                }
            };
        }
        Ok(latest.expect("the root is finished last"))
    }

    /// `None` if the term is a collection, which is then on the stack.
    #[inline]
    fn start(
        &mut self,
        term: Owned,
        unfinished: &mut Vec<Unfinished<'py>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = self.py;
        Ok(Some(match with_state(py, |state| find(py, state, &term)) {
            Found::Ready(object) => object?,
            Found::Text(bytes) => bytes?.call_method1("decode", ("utf-8", "surrogatepass"))?,
            Found::BigInt(bytes) => {
                let signed = [("signed", true)].into_py_dict(py)?;
                py.get_type::<PyInt>().call_method(
                    "from_bytes",
                    (bytes?, "little"),
                    Some(&signed),
                )?
            }
            // SAFETY: the adapter attached the value to a node that `term` still holds.
            Found::Native(adapter, value) => unsafe { adapter.native_to_python(py, value)? },
            Found::Tensor => Handle::read(hooks::get(py, "Tensor")?.as_borrowed(), term)?,
            Found::Node(class, node) => {
                let node = Owned::new(node);
                let class = class.filter(|class| is_handle_type(py, class.as_ptr().cast()));
                let class = class.ok_or_else(|| {
                    PyTypeError::new_err(
                        "the snapshot did not keep the object that it was taken of",
                    )
                })?;
                Handle::read(class.bind(py), node)?
            }
            Found::Collection(_, address) if self.made.contains_key(&address) => {
                self.made[&address].1.clone()
            }
            Found::Collection(schema, address) => {
                let children = children(py, &term)?.into_iter();
                let items = with_room(children.len())?;
                unfinished.push(Unfinished { term, schema, address, children, items });
                return Ok(None);
            }
        }))
    }

    /// A collection that cannot change stays with its node, and so keeps its identity.
    fn remember(&mut self, term: Owned, address: u32, made: &Bound<'py, PyAny>) -> PyResult<()> {
        if self.made_mutable {
            self.made.try_reserve(1).map_err(|error| from_core(error.into()))?;
            self.made.insert(address, (term, made.clone()));
            return Ok(());
        }
        with_state(self.py, |state| {
            // Making a set runs code, which may have read this one too.
            if state.arena.view(&term).attachment() == 0 {
                state.attach(&term, Attached::Collection(made.into()));
            }
        });
        Ok(())
    }

    fn collect(
        &mut self,
        schema: SchemaId,
        items: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py;
        self.made_mutable |= !matches!(schema, SchemaId::TUPLE | SchemaId::FROZEN_SET);
        let fill = |map: Bound<'py, PyAny>| {
            items
                .as_chunks::<2>()
                .0
                .iter()
                .try_for_each(|entry| map.set_item(&entry[0], &entry[1]))
                .map(|()| map)
        };
        match schema {
            SchemaId::LIST => py.get_type::<PyList>().call1((tuple(py, items)?,)),
            SchemaId::SET => py.get_type::<PySet>().call1((tuple(py, items)?,)),
            SchemaId::FROZEN_SET => py.get_type::<PyFrozenSet>().call1((tuple(py, items)?,)),
            SchemaId::DICT => fill(PyDict::new(py).into_any()),
            SchemaId::ORDERED_DICT => fill(py.import("collections")?.call_method0("OrderedDict")?),
            _ => tuple(py, items),
        }
    }
}
