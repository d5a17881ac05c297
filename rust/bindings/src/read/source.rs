//! Python's objects as a graph that the core can import.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use pyo3::{Borrowed, intern};
use structhash::{Arena, Identity, Kind, Opened, Peeked, Projector, SchemaId, Source, Term};

use super::plan::{Layout, Place, Plan};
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
    /// In a foreign object's ignored field, which may lead anywhere: only leaves are read.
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
    settings: Settings,
    projector: Option<Box<Projector>>,
    opened: u32,
}

impl<'py> Objects<'py> {
    #[inline]
    pub fn new(py: Python<'py>, purpose: Purpose, settings: Settings) -> Self {
        Self { py, purpose, settings, projector: None, opened: 0 }
    }

    pub fn forget(&mut self) {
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
        state::with(self.py, |state| match state.cache.plans.get(object.get_type_ptr()) {
            Some(Plan::Handle) if self.settings.filter.is_none() => {
                // SAFETY: only handle types have this plan.
                Ok(state.arena.retain(&unsafe { Handle::of_unchecked(object) }.term))
            }
            plan => Err(plan),
        })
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

    fn open_handle(&mut self, handle: &Handle) -> structhash::Result<Term> {
        state::with_arena(self.py, |arena| match self.settings.filter {
            None => Ok(arena.retain(&handle.term)),
            Some(filter) => {
                let projector =
                    self.projector.get_or_insert_with(|| Box::new(Projector::new(filter)));
                projector.project(arena, &handle.term).map_err(|failure| failure.error)
            }
        })
    }

    #[inline(always)]
    fn open_instance(
        &mut self,
        object: Borrowed<'_, 'py, PyAny>,
        layout: &Layout,
        attributes: &instance::Attributes,
        children: &mut Vec<Item>,
    ) -> Result<SchemaId, ReadError> {
        let start = children.len();
        let mut push = |field: usize, mode| {
            // SAFETY: the layout was made for this type and these attributes, and no code has run since.
            let object = unsafe { layout.places[field].read(object, attributes, &layout.absent) };
            children.push(Item { object, mode });
        };
        let mut schema = layout.schema;
        if let Some(filter) = self.settings.filter {
            schema = self.with_arena(|arena| {
                let (filtered, kept) = arena.filtered_schema(schema, filter)?;
                kept.iter().for_each(|&field| push(field, Mode::Plain));
                Ok::<_, structhash::Error>(filtered)
            })?;
        } else if self.purpose == Purpose::Node {
            let mode =
                |field| if layout.compared.contains(&field) { Mode::Plain } else { Mode::Ignored };
            (0..layout.places.len()).for_each(|field| push(field, mode(field)));
        } else {
            layout.compared.iter().for_each(|&field| push(field, Mode::Plain));
        }
        if layout.has_getters {
            // These can run code, so they wait until every borrowed attribute has been taken.
            for child in &mut children[start..] {
                let pending = |place: &&Place| matches!(place, Place::Getter(getter) if getter.as_ptr() == child.object.as_ptr());
                if layout.places.iter().any(|place| pending(&place)) {
                    child.object = (&child.object.bind(self.py).call1((object,))?).into();
                }
            }
        }
        Ok(schema)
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
        if item.mode == Mode::Ignored && !matches!(plan, Ok(Plan::Scalar | Plan::Handle)) {
            return Ok(Peeked::Built(self.opaque(&item.object)?));
        }
        let plan = plan?;
        // One reference is its parent's, and one is the item's. With no other, it is not shared.
        let may_recur = item.object.reference_count() > 2 || plan.has_identity();
        let is_frozen = item.mode == Mode::Frozen && !matches!(plan, Plan::Instance(_));
        Ok(Peeked::Object(
            may_recur.then_some(item.object.address() | usize::from(is_frozen)),
            plan,
        ))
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
                let mut attributes = instance::Attributes::default();
                let layout = plan.layout(object, &mut attributes)?;
                self.open_instance(object, layout, &attributes, children)?
            }
            Plan::Tuple => {
                children.extend(
                    object.cast::<PyTuple>().map_err(PyErr::from)?.as_slice().iter().map(child),
                );
                SchemaId::TUPLE
            }
            Plan::List => {
                children.extend(
                    object.cast::<PyList>().map_err(PyErr::from)?.iter().map(|item| child(&item)),
                );
                if item.mode == Mode::Frozen { SchemaId::TUPLE } else { SchemaId::LIST }
            }
            Plan::Dict => {
                let entries = object.cast::<PyDict>().map_err(PyErr::from)?.iter();
                children.extend(entries.flat_map(|(key, value)| [child(&key), child(&value)]));
                SchemaId::DICT
            }
            Plan::Mapping(schema) => {
                for entry in object.call_method0(intern!(py, "items"))?.try_iter()? {
                    let (key, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = entry?.extract()?;
                    children.extend([child(&key), child(&value)]);
                }
                *schema
            }
            Plan::Set(schema) => {
                for member in object.try_iter()? {
                    children.push(child(&member?));
                }
                *schema
            }
            Plan::Translated(translate) => {
                children.push(child(&translate.bind(py).call1((object,))?));
                return Ok(Opened::Child);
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
                self.with_arena(|arena| arena.schema(schema).kind != Kind::Tree)
            }
        };
        if keeps_origin {
            state::with(self.py, |state| state.attach(node, Attached::Origin(item.object.clone())));
        }
    }
}
