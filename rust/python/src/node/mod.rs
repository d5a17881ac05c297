//! `@sh.node` classes, and their constructors.

mod calls;

use hashbrown::HashMap;
use host::internal::hooks;
use host::{Global, Object, Owned, from_core};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyType};
use pyo3::{Borrowed, ffi, intern};
use smallvec::SmallVec;
use structhash::{SchemaId, Value};

pub use calls::new;

use crate::assemble::{assemble, assemble_as};
use crate::handle::{Handle, require_only_fields};
use crate::read::{Identifier, IdentifierSpec, Reader};
use crate::schemas::{class_of, define_schema};

/// By the address of the class.
pub static NODE_CLASSES: Global<HashMap<usize, &'static NodeClass>> = Global::new();

pub struct NodeClass {
    pub schema: SchemaId,
    pub parameters: Vec<Parameter>,
    /// Whether it is an adapter's, and so only ever stands for an object of another compiler.
    pub is_translation: bool,
    /// The fields that positional arguments fill, in order.
    positional: Vec<usize>,
    has_post_init: bool,
    identifier: Option<Identifier>,
}

pub struct Parameter {
    name: Object,
    /// How to name the field in an error.
    place: String,
    /// Whether it may hold what cannot be read.
    pub ignored: bool,
    settable: bool,
    /// A value, or a function that makes one.
    default: Option<(Object, bool)>,
}

impl Parameter {
    /// Reads a value for this field.
    #[inline]
    pub fn read<'py>(
        &self,
        reader: &mut Reader<'py>,
        value: &Bound<'py, PyAny>,
    ) -> PyResult<Owned> {
        match reader.quick_field(value) {
            Some(term) => Ok(term),
            None if self.ignored => reader.read_or_keep(value),
            None => reader.read_at(value, &|| self.place.clone()),
        }
    }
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
    identifier: Option<IdentifierSpec<'_>>,
) -> PyResult<()> {
    let py = owner.py();
    let identifier = identifier.map(Identifier::new).transpose()?;
    let identifying = identifier.as_ref().and_then(|identifier| identifier.field);
    let schema = define_schema(owner, spec)?;
    let (class_name, fields) =
        (owner.name()?, host::with_arena(py, |arena| arena.schema(schema).fields.clone()));
    let is_positional = |&index: &usize| parameters[index].init && !parameters[index].kw_only;
    let node_class = NodeClass {
        schema,
        is_translation: owner
            .getattr("__module__")?
            .to_string()
            .starts_with("structhash.adapters."),
        positional: (0..parameters.len()).filter(is_positional).collect(),
        parameters: (parameters.iter().zip(fields).enumerate())
            .map(|(index, (parameter, field))| Parameter {
                name: (&parameter.name).into(),
                place: format!("{class_name}.{}", field.name),
                ignored: field.ignored && identifying != Some(index),
                settable: parameter.init,
                default: parameter
                    .default
                    .as_ref()
                    .map(|(default, is_factory)| (default.into(), *is_factory)),
            })
            .collect(),
        has_post_init: owner.hasattr(intern!(py, "__post_init__"))?,
        identifier,
    };
    let node_class = Box::leak(Box::new(node_class));
    NODE_CLASSES.with(py, |classes| classes.insert(owner.as_ptr().addr(), node_class));
    calls::enable_fast_calls(owner);
    Ok(())
}

type Arguments<'py> = SmallVec<Option<Bound<'py, PyAny>>, 8>;

impl NodeClass {
    #[inline]
    pub fn of(class: Borrowed<'_, '_, PyAny>) -> PyResult<&'static Self> {
        let find = || {
            NODE_CLASSES.with(class.py(), |classes| classes.get(&class.as_ptr().addr()).copied())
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

    #[inline]
    pub fn assemble(&self, py: Python<'_>, fields: impl Iterator<Item = Owned>) -> PyResult<Owned> {
        match &self.identifier {
            None => assemble(py, self.schema, fields),
            Some(identifier) => {
                self.assemble_variable(py, identifier, &fields.collect::<SmallVec<_, 4>>())
            }
        }
    }

    fn assemble_variable(
        &self,
        py: Python<'_>,
        identifier: &Identifier,
        fields: &[Owned],
    ) -> PyResult<Owned> {
        let copies =
            || fields.iter().map(|field| Owned::retain(py, field)).collect::<SmallVec<_, 4>>();
        let value = match identifier.field {
            Some(position) => Owned::retain(py, &fields[position]),
            None => {
                // A function needs an instance, so it is shown a new variable with the same fields.
                let class = class_of(py, self.schema).expect("a node class has been defined");
                let draft = assemble(py, self.schema, copies().into_iter())?;
                identifier.value_of(&Handle::wrap(class.bind(py), draft)?)?
            }
        };
        let variable = identifier.variable_for(py, &value).map_err(from_core)?;
        assemble_as(py, self.schema, variable.identity(py), copies().into_iter())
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
        let mut children = SmallVec::<Owned, 8>::new();
        for (index, (argument, parameter)) in arguments.iter().zip(&self.parameters).enumerate() {
            children.push(match argument {
                Some(argument) => parameter.read(&mut reader, argument)?,
                None => missing(index, &mut reader)?,
            });
        }
        let node = Handle::wrap(class, self.assemble(py, children.drain(..))?)?;
        if self.has_post_init {
            node.call_method0(intern!(py, "__post_init__"))?;
            require_only_fields(node.as_borrowed())?;
            // Checking its fields is part of building it, and should not cost a handle for good.
            let handle = Handle::of(node.as_borrowed()).expect("it was just made");
            host::internal::with_state(py, |state| state.set_was_read(&handle.term, false));
        }
        Ok(node)
    }
}

#[cold]
fn call_error(class: Borrowed<'_, '_, PyAny>, problem: &str) -> PyErr {
    match class.getattr("__qualname__") {
        Ok(name) => PyTypeError::new_err(format!("{name}() {problem}")),
        Err(error) => error,
    }
}

#[inline]
fn construct<'py>(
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
            Some((factory, true)) => parameter.read(reader, &factory.bind(py).call0()?),
            Some((value, false)) => parameter.read(reader, &value.bind(py)),
            None => Err(call_error(
                class,
                &format!("missing required argument {:?}", *parameter.name.bind(py)),
            )),
        }
    })
}

/// Return a node like `node`, with the given fields changed.
///
/// Replacing in a variable, dag node or singleton makes a new one, unless `identity=` says otherwise.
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
    require_only_fields(node.as_borrowed())?;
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
    pub fn field(
        &self,
        py: Python<'_>,
        schema: SchemaId,
        position: Option<usize>,
    ) -> PyResult<Owned> {
        host::with_arena(py, |arena| {
            let fits = matches!(arena.view(&self.term).value(), Value::Node(own) if own == schema);
            fits.then(|| {
                arena.select(&self.term, |node| position.map_or(node, |at| node.child(at)))
            })
        })
        .map(Owned::new)
        .ok_or_else(|| PyTypeError::new_err("the node was built as another class"))
    }
}
