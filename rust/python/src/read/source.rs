//! Python's objects as a graph that the core can import.

use std::ptr::null_mut;

use host::internal::{count_pause, failed_reads, instance, with_interruptible_arena};
use host::{Object, Purpose, ReadError, Root, Settings, read_ahead, scalars};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString, PyTuple};
use pyo3::{Borrowed, ffi};
use smallvec::SmallVec;
use structhash::{
    Arena, Error, Failure, Identity, Kind, Leaf, Opened, Peeked, Projector, SchemaId, Source, Term,
};

use super::arrays;
use super::identifier::Variable;
use super::layout::{Instance, Layout, Place};
use super::plan::{AdapterPlan, Plan, note_kept_as_tensor};
use super::roots::AdapterReaders;
use crate::handle::{self, Handle};
use crate::settings;
use crate::snapshot::StructuralKey;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Plain,
    /// In a node's field, outside any foreign object: lists become tuples.
    Frozen,
    /// In a foreign object's ignored field, which may lead anywhere: only leaves and
    /// tuples are read.
    Ignored,
    /// Like `Plain`, for what a getter gave. [`Objects::computed`] holds one more reference each
    /// time that it is given, so it counts as shared from the second time on.
    Computed,
    /// What a getter made anew. If it is a collection, its items are `Computed`.
    Fresh,
}

impl Mode {
    /// The mode of a collection's items.
    #[inline(always)]
    fn inside(self) -> Self {
        match self {
            Self::Fresh => Self::Computed,
            Self::Computed => Self::Plain,
            mode => mode,
        }
    }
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
    pub adapters: AdapterReaders<'py>,
    projector: Option<Box<Projector>>,
    /// What getters returned. This stands in for a parent's reference when those are counted.
    computed: Vec<Object>,
    has_met_identity: bool,
    /// The variables that go by a value, each held until its instance has been built.
    variables: Vec<Variable>,
    /// For each borrowed array whose owner can free it, a function that raises once it has.
    pub loans: Vec<Object>,
    /// See [`failed_reads`].
    failed_before: u32,
    /// The address of the value that is being read.
    pub root: usize,
    /// Whether the question may read tensor content.
    pub needs_content: bool,
    /// See [`Root::is_closed`].
    pub is_closed: bool,
}

impl<'py> Objects<'py> {
    #[inline]
    pub fn new(py: Python<'py>, purpose: Purpose, settings: Settings) -> Self {
        Self {
            py,
            purpose,
            settings,
            adapters: AdapterReaders::default(),
            projector: None,
            computed: Vec::new(),
            has_met_identity: false,
            variables: Vec::new(),
            loans: Vec::new(),
            failed_before: failed_reads(py),
            root: 0,
            needs_content: !settings.options.skip_tensor_content,
            is_closed: false,
        }
    }

    pub fn forget(&mut self) {
        self.computed.clear();
        self.variables.clear();
        self.loans.clear();
        if let Some(mut projector) = self.projector.take() {
            self.with_arena(|arena| projector.clear(arena));
        }
    }

    /// Any code that ran since an array was borrowed may have freed it, so call this before its
    /// content can be read.
    #[inline]
    pub fn require_loans_intact(&self) -> PyResult<()> {
        self.loans.iter().try_for_each(|check| check.bind(self.py).call0().map(drop))
    }

    /// Whether what is read outlasts the call.
    fn is_snapshot(&self) -> bool {
        !matches!(self.purpose, Purpose::Question | Purpose::Mismatch)
    }

    fn open_array(&mut self, item: &Item) -> Result<Term, ReadError> {
        let (array, is_snapshot) = (item.object.bind(self.py), self.is_snapshot());
        let (tensor, check) = arrays::tensor(&array, is_snapshot)?;
        self.loans.extend(check);
        if is_snapshot {
            note_kept_as_tensor(&array.get_type());
        }
        let is_shown = self.purpose == Purpose::Mismatch;
        Ok(if is_shown { self.with_origin(tensor, &item.object) } else { tensor })
    }

    #[inline(never)]
    fn open_root(&mut self, item: &Item, plan: &AdapterPlan) -> Result<Term, ReadError> {
        let root = Root {
            object: &item.object.bind(self.py),
            detail: &plan.detail.bind(self.py),
            purpose: self.purpose,
            settings: self.settings,
            needs_content: self.needs_content,
            is_whole_value: item.object.address() == self.root,
            is_closed: self.is_closed,
            may_have_changed: self.adapters.begin_root(plan.claim, self.purpose),
        };
        self.adapters.get(self.py, plan.adapter)(&root)
    }

    /// The term for a small scalar, a node or the empty tuple, none of which needs the importer.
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
        match Plan::known(self.py, object.get_type_ptr()) {
            Some(Plan::Handle) if self.settings.filter.is_none() && !handle::has_dict(object) => {
                // SAFETY: only handle types have this plan.
                let handle = unsafe { Handle::of_unchecked(object) };
                Ok(host::with_arena(self.py, |arena| arena.retain(&handle.term)))
            }
            // SAFETY: only `tuple` has this plan.
            Some(Plan::Tuple) if unsafe { ffi::PyTuple_GET_SIZE(object.as_ptr()) } == 0 => {
                Ok(host::empty(self.py, SchemaId::TUPLE))
            }
            plan => Err(plan),
        }
    }

    #[inline]
    pub fn plan_of(&self, object: &Bound<'py, PyAny>) -> Option<&'static Plan> {
        let known = Plan::known(self.py, object.get_type_ptr());
        known.or_else(|| Plan::make(&object.get_type()).ok())
    }

    /// Keeps an object without reading it.
    pub fn opaque(&mut self, object: &Object) -> structhash::Result<Term> {
        let identity = Identity::External(object.address() as u64);
        let term = self.with_arena(|arena| arena.build(SchemaId::OPAQUE, identity, []))?;
        Ok(self.with_origin(term, object))
    }

    fn with_origin(&self, term: Term, object: &Object) -> Term {
        host::attach_origin(self.py, &term, object);
        term
    }

    fn open_key(&self, key: &StructuralKey) -> PyResult<Term> {
        if self.purpose == Purpose::Node {
            return Err(PyTypeError::new_err(
                "a node cannot hold a StructuralKey; give it the value itself",
            ));
        }
        settings::require_same(self.py, &self.settings, &key.settings)?;
        Ok(host::with_arena(self.py, |arena| arena.retain(key.term.get(self.py))))
    }

    fn open_handle(&mut self, handle: &Handle) -> Result<Term, ReadError> {
        let Some(filter) = self.settings.filter else {
            return Ok(self.with_arena(|arena| arena.retain(&handle.term)));
        };
        let projector = self.projector.get_or_insert_with(|| Box::new(Projector::new(filter)));
        loop {
            match with_interruptible_arena(self.py, |arena| projector.project(arena, &handle.term))
            {
                Err(Failure { error: Error::Interrupted, .. }) => {
                    host::handle_interrupt(self.py).map_err(ReadError::signal)?;
                }
                result => return result.map_err(|failure| ReadError::Within(Box::new(failure))),
            }
        }
    }

    /// Whether a value that is no leaf may be read for an ignored field. In a foreign object's,
    /// which may lead anywhere, few may.
    pub fn may_read_ignored(&self, item: &Item) -> PyResult<bool> {
        let object = item.object.bind(self.py);
        let plan = match Plan::known(self.py, object.get_type_ptr()) {
            None => Plan::make_if_readable(&object.get_type())?,
            known => known,
        };
        Ok(match plan {
            Some(Plan::Handle) => handle::require_only_fields(object).is_ok(),
            Some(Plan::Scalar | Plan::Tuple) => true,
            Some(Plan::Instance(plan)) if plan.is_opaque_if_ignored => false,
            _ => plan.is_some() && item.mode != Mode::Ignored,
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
        make_room(children, layout.places.len())?;
        if !instance.is_whole() {
            let problem = "a named tuple must have one item for each field; pass tuple(value)";
            return Err(Error::Schema(problem.into()).into());
        }
        if let Some(filter) = self.settings.filter {
            self.with_arena(|arena| {
                let kept;
                (schema, kept) = arena.filtered_schema(schema, filter)?;
                push_fields(instance, kept, Mode::Plain, children);
                Ok::<_, Error>(())
            })?;
        } else if self.purpose == Purpose::Node {
            for field in 0..layout.places.len() {
                let is_compared = layout.compared.binary_search(&field).is_ok();
                let mode = if is_compared { Mode::Plain } else { Mode::Ignored };
                push_fields(instance, &[field], mode, children);
            }
        } else {
            push_fields(instance, &layout.compared, Mode::Plain, children);
        }
        if layout.has_getters {
            // These can run code, so they wait until every borrowed attribute has been taken.
            self.call_getters(object, layout, &mut children[start..])?;
        }
        Ok(schema)
    }

    /// Replaces each getter among the `children` that were just pushed with what it returns.
    #[inline(never)]
    fn call_getters(
        &mut self,
        object: Borrowed<'_, 'py, PyAny>,
        layout: &Layout,
        children: &mut [Item],
    ) -> Result<(), ReadError> {
        self.adapters.note_user_code();
        let fields: SmallVec<usize, 8> = match self.settings.filter {
            Some(filter) => self.with_arena(|arena| {
                arena.filtered_schema(layout.schema, filter).map(|(_, kept)| kept.into())
            })?,
            None if self.purpose == Purpose::Node => (0..layout.places.len()).collect(),
            None => layout.compared[..].into(),
        };
        for (child, field) in children.iter_mut().zip(fields) {
            let Place::Getter(getter) = &layout.places[field] else { continue };
            child.object = (&getter.bind(self.py).call1((object,))?).into();
            if child.mode == Mode::Plain {
                let is_fresh = child.object.reference_count() == 1;
                child.mode = if is_fresh { Mode::Fresh } else { Mode::Computed };
            }
            if scalars::leaf(child.object.bind(self.py)).is_none() {
                self.computed.push(child.object.clone());
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn make_room(children: &mut Vec<Item>, more: usize) -> Result<(), Error> {
    Ok(children.try_reserve(more)?)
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
        host::with_arena(self.py, use_arena)
    }

    #[inline(always)]
    fn peek(&mut self, item: &Item) -> Result<Peeked<Self::Plan>, ReadError> {
        let object = item.object.bind(self.py);
        let plan = match self.quick_term_or_plan(object) {
            Ok(term) => return Ok(Peeked::Built(term)),
            Err(_) if item.mode == Mode::Ignored && !self.may_read_ignored(item)? => {
                return Ok(Peeked::Built(self.opaque(&item.object)?));
            }
            Err(Some(plan)) => plan,
            Err(None) => {
                count_pause(self.py);
                Plan::of(&object.get_type())?
            }
        };
        let plan = match plan {
            Plan::Chosen(chooser) => {
                self.adapters.note_user_code();
                Plan::choose(chooser, &object)?
            }
            plan => plan,
        };
        // One reference is its parent's, and one is the item's. With no other, it is not shared.
        let is_computed = matches!(item.mode, Mode::Computed | Mode::Fresh);
        let may_recur =
            item.object.reference_count() > 2 + isize::from(is_computed) || plan.has_identity();
        let may_recur = may_recur
            && !matches!(plan, Plan::Adapter(plan)
                if plan.claim.reads_differently_alone && item.object.address() == self.root);
        // An object is aligned, which leaves its address room for how it is read.
        let is_plain = is_computed || matches!(plan, Plan::Instance(_));
        let mode = if is_plain { Mode::Plain } else { item.mode };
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
        let mode = || item.mode.inside();
        let child = |object: &Bound<'_, PyAny>| Item { object: object.into(), mode: mode() };
        let mut identity = Identity::External(item.object.address() as u64);
        // Reading any other kind of object may run the program's code.
        match plan {
            Plan::Instance(_) | Plan::Tuple | Plan::List | Plan::Dict => {}
            Plan::Scalar | Plan::Key | Plan::Adapter(_) => {}
            _ => self.adapters.note_user_code(),
        }
        let schema = match plan {
            Plan::Instance(plan) => {
                if let Some(identifier) = &plan.identifier {
                    self.adapters.note_user_code();
                    let variable = identifier.variable_for(py, &*identifier.value_of(&object)?)?;
                    identity = variable.identity(py);
                    self.variables.push(variable);
                }
                read_ahead(object.as_ptr());
                let mut gathered;
                let instance = match plan.look_at_usual(object) {
                    Some(instance) => instance,
                    None => {
                        count_pause(py);
                        gathered = instance::Gathered::new();
                        plan.look_at(object, &mut gathered)?
                    }
                };
                self.has_met_identity |= plan.has_identity;
                self.open_instance(object, &instance, children)?
            }
            Plan::Tuple => {
                let tuple = object.cast::<PyTuple>().map_err(PyErr::from)?;
                make_room(children, tuple.len())?;
                children.extend(tuple.as_slice().iter().map(child));
                SchemaId::TUPLE
            }
            Plan::List => {
                let list = object.as_ptr();
                // SAFETY: only `list` has this plan, and taking references runs no code.
                let len = unsafe { ffi::PyList_GET_SIZE(list) };
                make_room(children, len as usize)?;
                children.extend((0..len).map(|index| Item {
                    // SAFETY: as above, so the index is still in range.
                    object: unsafe { Object::from_borrowed(ffi::PyList_GET_ITEM(list, index)) },
                    mode: mode(),
                }));
                if item.mode == Mode::Frozen { SchemaId::TUPLE } else { SchemaId::LIST }
            }
            Plan::Dict => {
                let (mut position, mut key, mut value) = (0, null_mut(), null_mut());
                // SAFETY: only `dict` has this plan, and taking references runs no code.
                unsafe {
                    make_room(children, 2 * ffi::PyDict_Size(object.as_ptr()) as usize)?;
                    while ffi::PyDict_Next(object.as_ptr(), &mut position, &mut key, &mut value)
                        != 0
                    {
                        let entry = [key, value].map(|part| Object::from_borrowed(part));
                        children.extend(entry.map(|object| Item { object, mode: mode() }));
                    }
                }
                SchemaId::DICT
            }
            Plan::Listed(schema, list) => {
                for member in list.bind(py).call1((object,))?.try_iter()? {
                    make_room(children, 1)?;
                    children.push(child(&member?));
                }
                *schema
            }
            Plan::Translated(translate) => {
                children.push(child(&translate.bind(py).call1((object,))?));
                return Ok(Opened::Child);
            }
            Plan::Graph(listing_of) => {
                let listing = listing_of.bind(py).call1((object,))?;
                children.push(Item { object: (&listing).into(), mode: Mode::Plain });
                return Ok(Opened::Child);
            }
            Plan::Adapter(plan) => return Ok(Opened::Built(self.open_root(item, plan)?)),
            Plan::Scalar => return Ok(Opened::Built(scalars::any(object)?)),
            Plan::Handle => {
                handle::require_only_fields(object)?;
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
            Plan::Array => return Ok(Opened::Built(self.open_array(item)?)),
            Plan::Chosen(_) => unreachable!("`peek` makes the choice"),
        };
        Ok(Opened::Node(schema, identity))
    }

    #[inline(always)]
    fn leaf<'a>(&self, item: &'a Item) -> Option<Leaf<'a>> {
        scalars::leaf(item.object.bind(self.py))
    }

    #[inline(always)]
    fn are_equal_leaves(&self, a: &Item, b: &Item) -> Option<bool> {
        let (a, b) = (a.object.bind(self.py), b.object.bind(self.py));
        if a.is(b) && (a.is_exact_instance_of::<PyString>() || a.is_exact_instance_of::<PyInt>()) {
            return Some(true);
        }
        Some(scalars::leaf(a)? == scalars::leaf(b)?)
    }

    #[inline(always)]
    fn is_light(&self, plan: &Self::Plan) -> bool {
        plan.is_light()
    }

    #[cold]
    fn pause(&mut self, next: &Item) -> Result<(), ReadError> {
        // User code can cut a cycle loose from its parent, which makes it look unshared. One more
        // reference gets it noticed.
        self.computed.push(next.object.clone());
        self.adapters.check_signals(self.py).map_err(ReadError::signal)
    }

    fn before_reading_tensors(&mut self) -> Result<(), ReadError> {
        Ok(self.require_loans_intact()?)
    }

    fn stand_in(&mut self, item: &Item, child: Term) -> Result<Term, ReadError> {
        let (object, child) = (item.object.bind(self.py), host::Owned::new(child));
        if !matches!(self.plan_of(&object), Some(Plan::Graph(_))) {
            return Ok(child.into_term());
        }
        let graph = crate::graph::build(&object, &child, || self.require_loans_intact())?;
        let is_shown = !matches!(self.purpose, Purpose::Question | Purpose::Map);
        Ok(if is_shown { self.with_origin(graph, &item.object) } else { graph })
    }

    fn is_interruption(&self, error: &ReadError) -> bool {
        error.is_interruption(self.py)
    }

    fn may_read_again(&self, error: &ReadError) -> bool {
        // Where `key=` functions call us in turn, reading again at every level would take for ever.
        let failed_inside = failed_reads(self.py).wrapping_sub(self.failed_before);
        failed_inside < 4 && !self.is_interruption(error)
    }

    #[inline(always)]
    fn is_kept(&self) -> bool {
        // The other side of a look-up in a map has no flatterm, so the key's would go unused.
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
            host::attach_origin(self.py, node, &item.object);
        }
    }
}
