//! How to read each type. `structhash._plans` decides; this keeps the decisions.

use std::cell::RefCell;

use hashbrown::HashMap;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};
use pyo3::{Borrowed, ffi};
use structhash::{Field, Kind, Role, Schema, SchemaId};

use super::instance::{self, Attributes};
use crate::errors::from_core;
use crate::key::StructuralKey;
use crate::object::Object;
use crate::{handle, hooks, state};

pub enum Plan {
    Scalar,
    Handle,
    Key,
    Tuple,
    List,
    Dict,
    /// Read through `items()`.
    Mapping(SchemaId),
    Set(SchemaId),
    Array,
    /// Compared by identity, and named by this function.
    Symbol(Object),
    /// Stands for whatever this function returns.
    Translated(Object),
    Instance(InstancePlan),
}

/// Plans are never freed, so that a read in progress survives a call of `register`.
#[derive(Default)]
pub struct Plans(HashMap<usize, (&'static Plan, &'static Object)>);

impl Plans {
    #[inline(always)]
    pub fn get(&self, class: *mut ffi::PyTypeObject) -> Option<&'static Plan> {
        self.0.get(&class.addr()).map(|&(plan, _)| plan)
    }
}

/// Makes the next read of `owner` or a subclass decide afresh.
#[pyfunction]
pub fn forget_plans(owner: &Bound<'_, PyType>) {
    // SAFETY: a planned type is kept alive, and the check runs no Python code.
    let is_affected = |planned: &Object| unsafe {
        ffi::PyType_IsSubtype(planned.as_ptr().cast(), owner.as_type_ptr()) != 0
    };
    state::with(owner.py(), |state| {
        state.cache.plans.0.retain(|_, (_, planned)| !is_affected(planned))
    });
}

impl Plan {
    #[cold]
    pub fn make(class: &Bound<'_, PyType>) -> PyResult<&'static Self> {
        let py = class.py();
        let plan = if handle::is_handle_type(py, class.as_type_ptr()) {
            Self::Handle
        } else if class.is(py.get_type::<StructuralKey>()) {
            Self::Key
        } else {
            let (how, detail): (String, Bound<'_, PyAny>) =
                hooks::call(py, "plan_for", (class,))?.extract()?;
            match how.as_str() {
                "scalar" => Self::Scalar,
                "tuple" => Self::Tuple,
                "list" => Self::List,
                "dict" => Self::Dict,
                "mapping" => Self::Mapping(SchemaId::DICT),
                "ordered mapping" => Self::Mapping(SchemaId::ORDERED_DICT),
                "set" => Self::Set(SchemaId::SET),
                "frozenset" => Self::Set(SchemaId::FROZEN_SET),
                "array" => Self::Array,
                "symbol" => Self::Symbol((&detail).into()),
                "translated" => Self::Translated((&detail).into()),
                "instance" => Self::Instance(InstancePlan::new(&detail)?),
                _ => return Err(PyTypeError::new_err(format!("unknown plan {how:?}"))),
            }
        };
        let entry = (&*Box::leak(Box::new(plan)), &*Box::leak(Box::new(Object::from(class))));
        state::with(py, |state| state.cache.plans.0.insert(class.as_ptr().addr(), entry));
        Ok(entry.0)
    }

    #[inline(always)]
    pub fn has_identity(&self) -> bool {
        matches!(self, Self::Instance(plan) if plan.has_identity)
    }
}

/// The Python side's `SchemaSpec`.
#[derive(FromPyObject)]
struct SchemaSpec {
    name: String,
    kind: String,
    scope: bool,
    fields: Vec<FieldSpec>,
}

#[derive(FromPyObject)]
struct FieldSpec {
    name: String,
    ignore: bool,
    binds: Option<Vec<String>>,
    defines: Option<String>,
}

pub fn define_schema(class: &Bound<'_, PyType>, spec: &Bound<'_, PyAny>) -> PyResult<SchemaId> {
    let SchemaSpec { name, kind, scope, fields } = spec.extract()?;
    let kind = match kind.as_str() {
        "var" => Kind::Var,
        "dag" => Kind::Dag,
        "singleton" => Kind::Singleton,
        _ => Kind::Tree,
    };
    let fields = fields.into_iter().map(|FieldSpec { name, ignore, binds, defines }| {
        let role = match (binds, defines.as_deref()) {
            (Some(targets), _) => Role::Binds(targets),
            (None, Some("outer")) => Role::DefinesOuter,
            (None, Some(_)) => Role::Defines,
            (None, None) => Role::Plain,
        };
        Field { name, role, ignored: ignore }
    });
    let lineage = class.mro().iter().map(|base| base.as_ptr().addr() as u64).collect();
    let schema = Schema { kind, scope, lineage, ..Schema::record(name, fields) };
    state::with(class.py(), |state| {
        let id = state.arena.define(schema).map_err(from_core)?;
        state.remember_class(id, class);
        Ok(id)
    })
}

/// Reads the instances of one class. Their fields depend on which attributes each has.
pub struct InstancePlan {
    /// The Python side's `InstancePlan`.
    planner: Object,
    has_identity: bool,
    reads_dict: bool,
    /// The latest layouts, each with the very string objects that it was last met with.
    recent: RefCell<Vec<(Vec<Object>, &'static Layout)>>,
    all: RefCell<HashMap<Vec<String>, &'static Layout>>,
}

const RECENT_LAYOUTS: usize = 16;

pub struct Layout {
    pub schema: SchemaId,
    /// Where each field is found.
    pub places: Vec<Place>,
    /// The fields that are not ignored.
    pub compared: Vec<usize>,
    pub has_getters: bool,
    /// Stands for a slot that is not set.
    pub absent: Object,
}

pub enum Place {
    /// The instance's attribute at this position.
    Attribute(usize),
    /// The `__slots__` member at this offset.
    Slot(isize),
    /// The item of a tuple.
    Item(isize),
    Constant(Object),
    /// What this function returns for the instance.
    Getter(Object),
}

impl Place {
    /// For a getter, returns the function.
    ///
    /// # Safety
    /// The place must be from the layout of `object`, and `attributes` must be current.
    #[inline(always)]
    pub unsafe fn read(
        &self,
        object: Borrowed<'_, '_, PyAny>,
        attributes: &Attributes,
        absent: &Object,
    ) -> Object {
        // SAFETY: `Layout::new` checked the slot against the type, and the caller promises the rest.
        unsafe {
            let value = match *self {
                Self::Attribute(position) => attributes.values[position],
                Self::Slot(offset) => {
                    *object.as_ptr().byte_offset(offset).cast::<*mut ffi::PyObject>()
                }
                Self::Item(index) if index < ffi::Py_SIZE(object.as_ptr()) => {
                    ffi::PyTuple_GET_ITEM(object.as_ptr(), index)
                }
                Self::Item(_) => std::ptr::null_mut(),
                Self::Constant(ref value) | Self::Getter(ref value) => value.as_ptr(),
            };
            Object::from_borrowed(if value.is_null() { absent.as_ptr() } else { value })
        }
    }
}

impl InstancePlan {
    fn new(planner: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self {
            planner: planner.into(),
            has_identity: planner.getattr("has_identity")?.extract()?,
            reads_dict: planner.getattr("reads_dict")?.extract()?,
            recent: RefCell::default(),
            all: RefCell::default(),
        })
    }

    /// The layout of an instance. Leaves its attributes in `attributes`, borrowed.
    #[inline(always)]
    pub fn layout(
        &self,
        object: Borrowed<'_, '_, PyAny>,
        attributes: &mut Attributes,
    ) -> PyResult<&'static Layout> {
        loop {
            if self.reads_dict {
                instance::gather(object, attributes)?;
            }
            let has_these = |names: &[Object]| {
                names.iter().map(Object::as_ptr).eq(attributes.names.iter().copied())
            };
            if let Some(&(_, layout)) =
                self.recent.borrow().iter().find(|(names, _)| has_these(names))
            {
                return Ok(layout);
            }
            // Learning can run code that changes the instance, so it is gathered again.
            self.learn(object, attributes)?;
        }
    }

    #[cold]
    fn learn(&self, object: Borrowed<'_, '_, PyAny>, attributes: &Attributes) -> PyResult<()> {
        let py = object.py();
        // SAFETY: the attributes were just gathered.
        let names: Vec<Object> =
            attributes.names.iter().map(|&name| unsafe { Object::from_borrowed(name) }).collect();
        let text = |name: &Object| Ok(name.bind(py).cast::<PyString>()?.to_str()?.to_owned());
        let texts = names.iter().map(text).collect::<PyResult<Vec<String>>>()?;
        let known = self.all.borrow().get(&texts).copied();
        let layout = match known {
            Some(layout) => layout,
            None => {
                let described = self.planner.bind(py).call_method1("layout", (&texts,))?;
                &*Box::leak(Box::new(Layout::new(&object.get_type(), &described, texts.len())?))
            }
        };
        self.all.borrow_mut().insert(texts, layout);
        let _evicted = {
            let mut recent = self.recent.borrow_mut();
            let evicted = (recent.len() == RECENT_LAYOUTS).then(|| recent.remove(0));
            recent.push((names, layout));
            evicted
        };
        Ok(())
    }
}

impl Layout {
    fn new(
        class: &Bound<'_, PyType>,
        described: &Bound<'_, PyAny>,
        attributes: usize,
    ) -> PyResult<Self> {
        let py = class.py();
        let (named, spec, places): (_, _, Vec<_>) = described.extract()?;
        let schema = define_schema(&named, &spec)?;
        let place = |(how, detail): &(String, Bound<'_, PyAny>)| match how.as_str() {
            "attribute" if detail.extract::<usize>()? < attributes => {
                Ok(Place::Attribute(detail.extract()?))
            }
            "item" if class.is_subclass_of::<pyo3::types::PyTuple>()? => {
                Ok(Place::Item(detail.extract::<u16>()? as isize))
            }
            "slot" => Ok(Place::Slot(instance::slot_offset(class, detail)?)),
            "constant" => Ok(Place::Constant(detail.into())),
            "getter" => Ok(Place::Getter(detail.into())),
            _ => Err(PyTypeError::new_err(format!("unknown place {how:?}"))),
        };
        let places = places.iter().map(place).collect::<PyResult<Vec<_>>>()?;
        let fields = state::with_arena(py, |arena| arena.schema(schema).fields.clone());
        Ok(Self {
            schema,
            compared: (0..places.len()).filter(|&field| !fields[field].ignored).collect(),
            has_getters: places.iter().any(|place| matches!(place, Place::Getter(_))),
            absent: (&hooks::get(py, "ABSENT")?).into(),
            places,
        })
    }
}
