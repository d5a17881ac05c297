//! Python's objects as a graph that the core can import.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{Borrowed, ffi};
use structhash::{Arena, Identity, Kind, Opened, Peeked, Projector, SchemaId, Source, Term};

use super::layout::{Instance, Place};
use super::plan::Plan;
use super::{Purpose, arrays, instance, scalars};
use crate::errors::ReadError;
use crate::handle::Handle;
use crate::key::StructuralKey;
use crate::object::Object;
use crate::settings::Settings;
use crate::state::{self, Attached};

/// How many objects are opened between checks for Ctrl-C.
const SIGNAL_INTERVAL: u32 = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Plain,
    /// In a node's field, outside any foreign object: lists become tuples.
    Frozen,
    /// In a foreign object's ignored field, which may lead anywhere: only leaves and
    /// tuples are read.
    Ignored,
}

#[derive(Clone)]
pub struct Item {
    pub object: Object,
    pub mode: Mode,
}

pub struct Objects<'py> {
    pub py: Python<'py>,
    pub purpose: Purpose,
    pub settings: Settings,
    mlir: crate::mlir::Translations<'py>,
    projector: Option<Box<Projector>>,
    /// What getters returned. This stands in for a parent's reference when those are counted.
    computed: Vec<Object>,
    opened: u32,
    has_met_identity: bool,
    /// The address of the value that is being read.
    pub root: usize,
    /// Whether the question may read tensor content.
    pub needs_content: bool,
}

impl<'py> Objects<'py> {
    #[inline]
    pub fn new(py: Python<'py>, purpose: Purpose, settings: Settings) -> Self {
        Self {
            py,
            purpose,
            settings,
            mlir: Default::default(),
            projector: None,
            computed: Vec::new(),
            opened: 0,
            has_met_identity: false,
            root: 0,
            needs_content: !settings.options.skip_tensor_content,
        }
    }

    pub fn forget(&mut self) {
        self.computed.clear();
        self.mlir.forget();
        if let Some(mut projector) = self.projector.take() {
            self.with_arena(|arena| projector.clear(arena));
        }
    }

    /// The term for a small scalar or a node, if it can be had with no further ado.
    #[inline(always)]
    pub fn quick_term(&self, object: Borrowed<'_, 'py, PyAny>) -> Option<Term> {
        self.quick_term_or_plan(object).ok()
    }

    #[inline(always)]
    fn quick_term_or_plan(
        &self,
        object: Borrowed<'_, 'py, PyAny>,
    ) -> Result<Term, Option<&'static Plan>> {
        if let Some(term) = scalars::quick(object) {
            return Ok(term);
        }
        match state::with(
            self.py,
            #[inline(always)]
            |state| state.cache.plans.get(object.get_type_ptr()),
        ) {
            Some(Plan::Handle) if self.settings.filter.is_none() => {
                // SAFETY: only handle types have this plan.
                let handle = unsafe { Handle::of_unchecked(object) };
                Ok(state::with_arena(self.py, |arena| arena.retain(&handle.term)))
            }
            plan => Err(plan),
        }
    }

    #[inline]
    pub fn is_tvm(&self, object: &Bound<'py, PyAny>) -> bool {
        let known = state::with(self.py, |state| state.cache.plans.get(object.get_type_ptr()));
        matches!(known.or_else(|| Plan::make(&object.get_type()).ok()), Some(Plan::Tvm))
    }

    /// Keeps an object without reading it.
    pub fn opaque(&mut self, object: &Object) -> structhash::Result<Term> {
        let identity = Identity::External(object.address() as u64);
        let term = self.with_arena(|arena| arena.build(SchemaId::OPAQUE, identity, []))?;
        Ok(self.with_origin(term, object))
    }

    fn with_origin(&self, term: Term, object: &Object) -> Term {
        state::with(self.py, |state| state.attach(&term, Attached::Origin(object.clone())));
        term
    }

    fn open_key(&self, key: &StructuralKey) -> PyResult<Term> {
        if self.purpose == Purpose::Node {
            return Err(PyTypeError::new_err(
                "a node cannot hold a StructuralKey; give it the value itself",
            ));
        }
        self.settings.require_same(self.py, &key.settings)?;
        Ok(state::with_arena(self.py, |arena| arena.retain(key.term.get(self.py))))
    }

    fn open_handle(&mut self, handle: &Handle) -> Result<Term, ReadError> {
        state::with_arena(self.py, |arena| match self.settings.filter {
            None => Ok(arena.retain(&handle.term)),
            Some(filter) => {
                let projector =
                    self.projector.get_or_insert_with(|| Box::new(Projector::new(filter)));
                let projected = projector.project(arena, &handle.term);
                projected.map_err(|failure| ReadError::Within(Box::new(failure)))
            }
        })
    }

    #[inline(always)]
    fn open_instance(
        &mut self,
        object: Borrowed<'_, 'py, PyAny>,
        instance: &Instance,
        children: &mut Vec<Item>,
    ) -> Result<SchemaId, ReadError> {
        let (layout, start) = (instance.layout, children.len());
        let mut schema = layout.schema;
        if !instance.is_whole() {
            let problem = "a named tuple must have one item for each field; pass tuple(value)";
            return Err(structhash::Error::Schema(problem.into()).into());
        }
        if let Some(filter) = self.settings.filter {
            self.with_arena(|arena| {
                let kept;
                (schema, kept) = arena.filtered_schema(schema, filter)?;
                push_fields(instance, kept, Mode::Plain, children);
                Ok::<_, structhash::Error>(())
            })?;
        } else if self.purpose == Purpose::Node {
            for field in 0..layout.places.len() {
                let mode =
                    if layout.compared.contains(&field) { Mode::Plain } else { Mode::Ignored };
                push_fields(instance, &[field], mode, children);
            }
        } else {
            push_fields(instance, &layout.compared, Mode::Plain, children);
        }
        if layout.has_getters {
            self.mlir.forget();
            // These can run code, so they wait until every borrowed attribute has been taken.
            for child in &mut children[start..] {
                let stands_in = |place: &Place| match place {
                    Place::Getter(getter) => getter.as_ptr() == child.object.as_ptr(),
                    _ => false,
                };
                if layout.places.iter().any(stands_in) {
                    child.object = (&child.object.bind(self.py).call1((object,))?).into();
                    self.computed.push(child.object.clone());
                }
            }
        }
        Ok(schema)
    }
}

#[inline(always)]
fn push_fields(instance: &Instance, fields: &[usize], mode: Mode, children: &mut Vec<Item>) {
    for &field in fields {
        // SAFETY: `open_instance` has just found it whole, and taking references runs no code.
        children.push(Item { object: unsafe { instance.field(field) }, mode });
    }
}

impl Source for Objects<'_> {
    type Item = Item;
    type Plan = &'static Plan;
    type Error = ReadError;

    #[inline(always)]
    fn with_arena<T>(&mut self, use_arena: impl FnOnce(&mut Arena) -> T) -> T {
        state::with_arena(self.py, use_arena)
    }

    #[inline(always)]
    fn peek(&mut self, item: &Item) -> Result<Peeked<Self::Plan>, ReadError> {
        let object = item.object.bind(self.py);
        let plan = match self.quick_term_or_plan(object) {
            Ok(term) => return Ok(Peeked::Built(term)),
            Err(Some(plan)) => Ok(plan),
            Err(None) => Plan::make(&object.get_type()),
        };
        if item.mode == Mode::Ignored
            && !matches!(plan, Ok(Plan::Scalar | Plan::Handle | Plan::Tuple))
        {
            return Ok(Peeked::Built(self.opaque(&item.object)?));
        }
        let plan = plan?;
        // One reference is its parent's, and one is the item's. With no other, it is not shared.
        let may_recur = item.object.reference_count() > 2 || plan.has_identity();
        // A TVM object reads differently alone and inside a value.
        let may_recur =
            may_recur && !(matches!(plan, Plan::Tvm) && item.object.address() == self.root);
        // An object is aligned, which leaves its address room for how it is read.
        let mode = if matches!(plan, Plan::Instance(_)) { Mode::Plain } else { item.mode };
        Ok(Peeked::Object(may_recur.then_some(item.object.address() | mode as usize), plan))
    }

    #[inline(always)]
    fn open(
        &mut self,
        item: &Item,
        plan: Self::Plan,
        children: &mut Vec<Item>,
    ) -> Result<Opened, ReadError> {
        let (py, object) = (self.py, item.object.bind(self.py));
        self.opened = self.opened.wrapping_add(1);
        if self.opened.is_multiple_of(SIGNAL_INTERVAL) {
            py.check_signals()?;
        }
        let child = |object: &Bound<'_, PyAny>| Item { object: object.into(), mode: item.mode };
        let identity = Identity::External(item.object.address() as u64);
        let schema = match plan {
            Plan::Instance(plan) => {
                instance::read_ahead(object.as_ptr());
                let mut gathered;
                let instance = match plan.look_at_usual(object) {
                    Some(instance) => instance,
                    None => {
                        gathered = instance::Gathered::new();
                        plan.look_at(object, &mut gathered)?
                    }
                };
                self.has_met_identity |= plan.has_identity;
                self.open_instance(object, &instance, children)?
            }
            Plan::Tuple => {
                children.extend(
                    object.cast::<PyTuple>().map_err(PyErr::from)?.as_slice().iter().map(child),
                );
                SchemaId::TUPLE
            }
            Plan::List => {
                let list = object.as_ptr();
                // SAFETY: only `list` has this plan, and taking references runs no code.
                children.extend((0..unsafe { ffi::PyList_GET_SIZE(list) }).map(|index| Item {
                    // SAFETY: as above, so the index is still in range.
                    object: unsafe { Object::from_borrowed(ffi::PyList_GET_ITEM(list, index)) },
                    mode: item.mode,
                }));
                if item.mode == Mode::Frozen { SchemaId::TUPLE } else { SchemaId::LIST }
            }
            Plan::Dict => {
                let entries = object.cast::<PyDict>().map_err(PyErr::from)?.iter();
                children.extend(entries.flat_map(|(key, value)| [child(&key), child(&value)]));
                SchemaId::DICT
            }
            Plan::Listed(schema, list) => {
                self.mlir.forget();
                for member in list.bind(py).call1((object,))?.try_iter()? {
                    children.push(child(&member?));
                }
                *schema
            }
            Plan::Translated(translate) => {
                self.mlir.forget();
                children.push(child(&translate.bind(py).call1((object,))?));
                return Ok(Opened::Child);
            }
            Plan::Deferred(fetch) => {
                children.push(child(&fetch.bind(py).call1((object, self.needs_content))?));
                return Ok(Opened::Child);
            }
            Plan::Mlir(package) => {
                let term = self.mlir.read(package, &object, self.purpose, self.settings)?;
                return Ok(Opened::Built(term));
            }
            Plan::Scalar => return Ok(Opened::Built(scalars::any(object)?)),
            Plan::Handle => {
                // SAFETY: only handle types have this plan.
                let handle = unsafe { Handle::of_unchecked(object) };
                return Ok(Opened::Built(self.open_handle(handle)?));
            }
            Plan::Key => {
                return Ok(Opened::Built(
                    self.open_key(object.cast().map_err(PyErr::from)?.get())?,
                ));
            }
            Plan::Symbol(name_of) => {
                let name: String = name_of.bind(py).call1((object,))?.extract()?;
                let symbol = self.with_arena(|arena| arena.symbol(&name, identity))?;
                return Ok(Opened::Built(self.with_origin(symbol, &item.object)));
            }
            Plan::Tvm => {
                let is_root = item.object.address() == self.root;
                let term = crate::tvm::read(&object, is_root, self.purpose, self.settings)?;
                return Ok(Opened::Built(term));
            }
            Plan::Array => {
                let is_kept = !matches!(self.purpose, Purpose::Question | Purpose::Mismatch);
                let tensor = arrays::tensor(&object, is_kept)?;
                let is_shown = self.purpose == Purpose::Mismatch;
                return Ok(Opened::Built(if is_shown {
                    self.with_origin(tensor, &item.object)
                } else {
                    tensor
                }));
            }
        };
        Ok(Opened::Node(schema, identity))
    }

    #[inline(always)]
    fn is_kept(&self) -> bool {
        // The other side of a look-up in a map has no outline, so the key's would go unused.
        matches!(self.purpose, Purpose::Node | Purpose::Key)
    }

    #[inline(always)]
    fn built(&mut self, item: &Item, schema: SchemaId, node: &Term) {
        let keeps_origin = match self.purpose {
            Purpose::Mismatch => true,
            _ if schema.is_built_in() => false,
            Purpose::Key | Purpose::Node => true,
            // An identity is an address, which must stay in use.
            Purpose::Question | Purpose::Map => {
                self.has_met_identity
                    && self.with_arena(|arena| arena.schema(schema).kind != Kind::Tree)
            }
        };
        if keeps_origin {
            state::with(self.py, |state| state.attach(node, Attached::Origin(item.object.clone())));
        }
    }
}
