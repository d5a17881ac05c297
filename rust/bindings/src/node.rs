//! `@sh.node` classes: their constructors and their fields.

use pyo3::exceptions::{PyAttributeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use pyo3::{Borrowed, ffi, intern};
use smallvec::SmallVec;
use structhash::{Identity, SchemaId, Value};

use crate::errors::from_core;
use crate::export::Exporter;
use crate::handle::{self, Handle, KeptTuples};
use crate::hooks;
use crate::object::Object;
use crate::read::{Reader, define_schema};
use crate::state::{self, Owned};

/// A shorter tuple is quicker to make again than to keep.
const KEPT_TUPLE_LEN: usize = 16;

pub struct NodeClass {
    pub schema: SchemaId,
    pub parameters: Vec<Parameter>,
    /// The fields that positional arguments fill, in order.
    positional: Vec<usize>,
    has_post_init: bool,
    has_dict: bool,
}

pub struct Parameter {
    name: Object,
    /// How to name the field in an error.
    pub place: String,
    pub ignored: bool,
    settable: bool,
    /// A value, or a function that makes one.
    default: Option<(Object, bool)>,
}

/// The Python side's `Parameter`.
#[derive(FromPyObject)]
pub struct ParameterSpec<'py> {
    name: Bound<'py, PyString>,
    init: bool,
    kw_only: bool,
    default: Option<(Bound<'py, PyAny>, bool)>,
}

/// Makes a subclass of `Handle` constructible.
#[pyfunction]
pub fn define_node(
    owner: &Bound<'_, PyType>,
    spec: &Bound<'_, PyAny>,
    parameters: Vec<ParameterSpec<'_>>,
) -> PyResult<()> {
    let py = owner.py();
    let schema = define_schema(owner, spec)?;
    let (class_name, fields) =
        (owner.name()?, state::with_arena(py, |arena| arena.schema(schema).fields.clone()));
    let is_positional = |&index: &usize| parameters[index].init && !parameters[index].kw_only;
    let node_class = NodeClass {
        schema,
        positional: (0..parameters.len()).filter(is_positional).collect(),
        parameters: (parameters.iter().zip(fields))
            .map(|(parameter, field)| Parameter {
                name: (&parameter.name).into(),
                place: format!("{class_name}.{}", field.name),
                ignored: field.ignored,
                settable: parameter.init,
                default: parameter
                    .default
                    .as_ref()
                    .map(|(default, is_factory)| (default.into(), *is_factory)),
            })
            .collect(),
        has_dict: owner.getattr("__dictoffset__")?.is_truthy()?,
        has_post_init: owner.hasattr(intern!(py, "__post_init__"))?,
    };
    state::with(py, |state| {
        state.node_classes.insert(owner.as_ptr().addr(), Box::leak(Box::new(node_class)))
    });
    handle::enable_fast_calls(owner);
    Ok(())
}

type Arguments<'py> = SmallVec<[Option<Bound<'py, PyAny>>; 8]>;

impl NodeClass {
    #[inline]
    pub fn of(class: Borrowed<'_, '_, PyAny>) -> PyResult<&'static Self> {
        let find = || {
            state::with(class.py(), |state| state.node_classes.get(&class.as_ptr().addr()).copied())
        };
        if let Some(found) = find() {
            return Ok(found);
        }
        hooks::call(class.py(), "define_undecorated", (class,))?;
        find().ok_or_else(|| PyTypeError::new_err("not a node class"))
    }

    fn bind_keywords<'py>(
        &self,
        arguments: &mut Arguments<'py>,
        names: &[Bound<'py, PyAny>],
        values: &[Bound<'py, PyAny>],
    ) -> Result<(), String> {
        for (name, value) in names.iter().zip(values) {
            let find = |matches: &dyn Fn(&Object) -> bool| {
                self.parameters
                    .iter()
                    .position(|parameter| parameter.settable && matches(&parameter.name))
            };
            let index = find(&|other| other.as_ptr() == name.as_ptr())
                .or_else(|| find(&|other| name.eq(other.bind(name.py())).unwrap_or(false)))
                .ok_or_else(|| format!("got an unexpected keyword argument {name:?}"))?;
            if arguments[index].replace(value.clone()).is_some() {
                return Err(format!("got multiple values for argument {name:?}"));
            }
        }
        Ok(())
    }

    /// Builds a node, reading each argument and asking `missing` for each absent one.
    #[inline]
    fn build<'py>(
        &self,
        class: Borrowed<'_, 'py, PyAny>,
        arguments: &Arguments<'py>,
        mut missing: impl FnMut(usize, &mut Reader<'py>) -> PyResult<Owned>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = class.py();
        let mut reader = Reader::for_node(py);
        let mut children = SmallVec::<[Owned; 8]>::new();
        for (index, (argument, parameter)) in arguments.iter().zip(&self.parameters).enumerate() {
            children.push(match argument {
                Some(argument) => reader.read_field(argument, parameter)?,
                None => missing(index, &mut reader)?,
            });
        }
        let node = Handle::wrap(class, assemble(py, self.schema, children.drain(..))?)?;
        if self.has_post_init {
            node.call_method0(intern!(py, "__post_init__"))?;
            if self.has_dict {
                hooks::call(py, "require_only_fields", (&node,))?;
            }
        }
        Ok(node)
    }
}

#[inline]
pub fn assemble(
    py: Python<'_>,
    schema: SchemaId,
    children: impl Iterator<Item = Owned>,
) -> PyResult<Owned> {
    let built = state::with_arena(py, |arena| {
        arena.build(schema, Identity::Fresh, children.map(Owned::into_term))
    });
    built.map(Owned::new).map_err(|error| {
        state::sweep(py);
        from_core(error)
    })
}

#[cold]
fn call_error(class: Borrowed<'_, '_, PyAny>, problem: &str) -> PyErr {
    match class.getattr("__qualname__") {
        Ok(name) => PyTypeError::new_err(format!("{name}() {problem}")),
        Err(error) => error,
    }
}

#[inline]
pub fn construct<'py>(
    class: Borrowed<'_, 'py, PyAny>,
    args: &[Bound<'py, PyAny>],
    names: &[Bound<'py, PyAny>],
    values: &[Bound<'py, PyAny>],
) -> PyResult<Bound<'py, PyAny>> {
    let (py, node_class) = (class.py(), NodeClass::of(class)?);
    // SAFETY: `NodeClass::of` only knows types.
    if unsafe { ffi::PyType_HasFeature(class.as_ptr().cast(), ffi::Py_TPFLAGS_IS_ABSTRACT) } != 0 {
        return Err(call_error(class, "is abstract, so it cannot be built"));
    }
    let (allowed, given) = (node_class.positional.len(), args.len());
    if given > allowed {
        return Err(call_error(
            class,
            &format!("takes {allowed} positional arguments but {given} were given"),
        ));
    }
    let mut arguments: Arguments<'py> = node_class.parameters.iter().map(|_| None).collect();
    for (&index, argument) in node_class.positional.iter().zip(args) {
        arguments[index] = Some(argument.clone());
    }
    node_class
        .bind_keywords(&mut arguments, names, values)
        .map_err(|problem| call_error(class, &problem))?;
    node_class.build(class, &arguments, |index, reader| {
        let parameter = &node_class.parameters[index];
        match &parameter.default {
            Some((factory, true)) => reader.read_field(&factory.bind(py).call0()?, parameter),
            Some((value, false)) => reader.read_field(&value.bind(py), parameter),
            None => Err(call_error(
                class,
                &format!("missing required argument {:?}", *parameter.name.bind(py)),
            )),
        }
    })
}

/// Return a node like `node`, with the given fields changed.
///
/// Replacing in a variable, dag node or singleton makes a new one.
#[pyfunction]
#[pyo3(signature = (node, /, **changes))]
pub fn replace<'py>(
    node: &Bound<'py, PyAny>,
    changes: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, class) = (node.py(), node.get_type().into_any());
    let Some(handle) = Handle::of(node.as_borrowed()) else {
        return Err(PyTypeError::new_err(format!(
            "replace() needs an @sh.node instance, not {class}"
        )));
    };
    let (class, node_class) = (class.as_borrowed(), NodeClass::of(class.as_borrowed())?);
    handle.field(py, node_class.schema, None)?;
    let (names, values): (Vec<_>, Vec<_>) =
        changes.iter().flat_map(|changes| changes.iter()).unzip();
    let mut arguments: Arguments<'py> = node_class.parameters.iter().map(|_| None).collect();
    node_class
        .bind_keywords(&mut arguments, &names, &values)
        .map_err(|problem| call_error(class, &problem))?;
    node_class.build(class, &arguments, |index, _| handle.field(py, node_class.schema, Some(index)))
}

impl Handle {
    /// A field of a node of this schema, or the node itself.
    #[inline]
    fn field(&self, py: Python<'_>, schema: SchemaId, position: Option<usize>) -> PyResult<Owned> {
        state::with_arena(py, |arena| {
            let fits = matches!(arena.view(&self.term).value(), Value::Node(own) if own == schema);
            fits.then(|| {
                arena.select(&self.term, |node| position.map_or(node, |at| node.child(at)))
            })
        })
        .map(Owned::new)
        .ok_or_else(|| PyTypeError::new_err("the node was built as another class"))
    }
}

/// The descriptor of one field of a node class.
#[pyclass(frozen, module = "structhash._core")]
pub struct FieldReader {
    name: String,
    schema: SchemaId,
    position: usize,
}

#[pymethods]
impl FieldReader {
    #[new]
    fn new(owner: &Bound<'_, PyAny>, name: String) -> PyResult<Self> {
        let schema = NodeClass::of(owner.as_borrowed())?.schema;
        let find = |arena: &mut structhash::Arena| {
            arena.schema(schema).fields.iter().position(|field| field.name == name)
        };
        let position = state::with_arena(owner.py(), find)
            .ok_or_else(|| PyAttributeError::new_err(name.clone()))?;
        Ok(Self { name, schema, position })
    }

    fn __get__<'py>(
        this: &Bound<'py, Self>,
        node: &Bound<'py, PyAny>,
        _class: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, reader) = (this.py(), this.get());
        let Some(handle) = Handle::of(node.as_borrowed()) else {
            return Ok(this.clone().into_any());
        };
        let Ok(field) = handle.field(py, reader.schema, Some(reader.position)) else {
            // Reached through `super()`, from a subclass that lays its fields out otherwise.
            let find = |arena: &mut structhash::Arena| {
                arena.view(&handle.term).field(&reader.name)?;
                Some(arena.select(&handle.term, |node| node.field(&reader.name).unwrap_or(node)))
            };
            let field = state::with_arena(py, find)
                .ok_or_else(|| PyAttributeError::new_err(reader.name.clone()))?;
            return Exporter::new(py).export(Owned::new(field));
        };
        let kept =
            |tuples: &KeptTuples| tuples.iter().find(|kept| kept.0 == reader.position).cloned();
        if let Some((_, tuple)) = handle.tuples.borrow().as_deref().and_then(kept) {
            return Ok(tuple.bind(py).to_owned());
        }
        let mut exporter = Exporter::new(py);
        let value = exporter.export(field)?;
        if !exporter.made_mutable
            && value.cast_exact::<PyTuple>().is_ok_and(|tuple| tuple.len() >= KEPT_TUPLE_LEN)
        {
            handle
                .tuples
                .borrow_mut()
                .get_or_insert_default()
                .push((reader.position, (&value).into()));
        }
        Ok(value)
    }

    fn __set__(&self, _node: &Bound<'_, PyAny>, _value: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(PyAttributeError::new_err(format!(
            "cannot assign to field {:?}: a node is frozen when built; use sh.replace",
            self.name
        )))
    }
}
