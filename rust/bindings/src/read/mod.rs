//! Reads Python objects into the arena, with no Python call for each object.
//!
//! How to read a type is decided once, in Python, and kept as a [`Plan`].

mod arrays;
mod dlpack;
mod instance;
mod layout;
mod plan;
pub mod scalars;
mod schemas;
mod source;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use smallvec::SmallVec;
use structhash::{Failure, Importer, Options, SchemaId, Term};

pub use arrays::{borrow, tensor};
pub use dlpack::{CPU, DlTensor};
pub use instance::{has_attributes, instance_dict, prefetch, read_ahead, stored};
pub use plan::{forget_plans, has_snapshots};
pub use schemas::define_schema;

use crate::errors::{ReadError, from_core};
use crate::node::Parameter;
use crate::settings::Settings;
use crate::state::{self, Owned};
use plan::Plan;
use source::{Item, Mode, Objects};

/// What a term is read for, which decides what is copied and what is remembered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It lives for one call, so arrays are borrowed.
    Question,
    /// Likewise, and any part of it may be shown.
    Mismatch,
    /// It is kept, but never shown.
    Map,
    /// It is kept and shown.
    Key,
    /// It is kept and shown, lists become tuples, and ignored fields may be included later.
    Node,
}

/// What reading keeps between calls.
#[derive(Default)]
pub struct Cache {
    plans: plan::Plans,
    element_types: arrays::ElementTypes,
    pub mlir: crate::mlir::Packages,
    /// Its buffers save the next call its allocations.
    importer: Option<Box<Importer<Item>>>,
    /// One for each of [`EMPTIES`].
    empties: Vec<Term>,
}

/// Many nodes have several empty collections, so one of each of these is kept for all.
pub const EMPTIES: [SchemaId; 2] = [SchemaId::TUPLE, SchemaId::DICT];

/// A longer sequence is read by the importer.
const SHORT_SEQUENCE: usize = 8;

pub fn initialize(py: Python<'_>) -> PyResult<()> {
    state::with(py, |state| {
        for &schema in &EMPTIES[state.cache.empties.len()..] {
            state.cache.empties.push(state.arena.node(schema, &[]).map_err(from_core)?);
        }
        Ok(())
    })
}

#[inline]
pub fn empty(py: Python<'_>, schema: SchemaId) -> Term {
    let index = usize::from(schema == EMPTIES[1]);
    state::with(py, |state| state.arena.retain(&state.cache.empties[index]))
}

/// Whether iterating runs no code, which could change the items that were given before.
pub fn is_settled(items: &Bound<'_, PyAny>) -> bool {
    items.is_exact_instance_of::<PyList>() || items.is_exact_instance_of::<PyTuple>()
}

/// Reads values, keeping what they share.
pub struct Reader<'py> {
    objects: Objects<'py>,
    importer: Option<Box<Importer<Item>>>,
}

impl<'py> Reader<'py> {
    #[inline]
    pub fn new(py: Python<'py>, purpose: Purpose, settings: Settings) -> Self {
        Self { objects: Objects::new(py, purpose, settings), importer: None }
    }

    /// Says that the question reads no tensor content, whatever its settings are.
    #[inline]
    pub fn skip_content(&mut self) {
        self.objects.needs_content = false;
    }

    /// Says that the question is only which of these are equal, so that a compiler's own objects can
    /// be read into a quicker form.
    pub fn compare_only(&mut self, roots: impl Iterator<Item = Bound<'py, PyAny>>) {
        let objects = &mut self.objects;
        let mut plans = roots.map(|root| objects.plan_of(&root));
        objects.is_closed = match plans.next().flatten() {
            Some(Plan::Mlir(_)) => plans.all(|plan| matches!(plan, Some(Plan::Mlir(_)))),
            Some(Plan::Tvm) if objects.settings.filter.is_none() => {
                plans.all(|plan| matches!(plan, Some(Plan::Tvm)))
            }
            _ => false,
        };
    }

    #[inline]
    pub fn for_node(py: Python<'py>) -> Self {
        Self::new(py, Purpose::Node, Settings::default())
    }

    #[inline]
    pub fn read(&mut self, object: &Bound<'py, PyAny>) -> PyResult<Owned> {
        self.read_at(object, &String::new)
    }

    /// `place` names the object in an error.
    #[inline]
    pub fn read_at(
        &mut self,
        object: &Bound<'py, PyAny>,
        place: &dyn Fn() -> String,
    ) -> PyResult<Owned> {
        let term = self.read_unchecked(object, place)?;
        self.require_loans_intact().map(|()| term)
    }

    /// For one of many roots. While [`Reader::has_loans`], the term must not be asked about until
    /// [`Reader::require_loans_intact`] has been called after the last of them.
    #[inline]
    pub fn read_unchecked(
        &mut self,
        object: &Bound<'py, PyAny>,
        place: &dyn Fn() -> String,
    ) -> PyResult<Owned> {
        match self.objects.quick_term(object.as_borrowed()) {
            Some(term) => Ok(Owned::new(term)),
            None => self
                .import(object)
                .map_err(|failure| failure.error.at(object.py(), &place(), &failure.path)),
        }
    }

    /// Whether it has borrowed an array whose owner can free it.
    pub fn has_loans(&self) -> bool {
        !self.objects.loans.is_empty()
    }

    #[inline]
    pub fn require_loans_intact(&self) -> PyResult<()> {
        self.objects.require_loans_intact().map_err(|error| {
            ReadError::from(error).at(self.objects.py, "a tensor", &Default::default())
        })
    }

    #[inline]
    pub fn read_field(&mut self, object: &Bound<'py, PyAny>, field: &Parameter) -> PyResult<Owned> {
        let quick = self.objects.quick_term(object.as_borrowed()).map(Owned::new);
        match quick.or_else(|| self.quick_collection(object)) {
            Some(term) => Ok(term),
            None if field.ignored => self.read_or_keep(object),
            None => self.read_at(object, &|| field.place.clone()),
        }
    }

    /// For a node's field: an empty dict, or a short sequence of nodes and small scalars.
    fn quick_collection(&self, object: &Bound<'py, PyAny>) -> Option<Owned> {
        let py = object.py();
        let listed: SmallVec<_, SHORT_SEQUENCE>;
        let items = if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            tuple.as_slice()
        } else if let Ok(list) = object.cast_exact::<PyList>() {
            listed = list.iter().take(SHORT_SEQUENCE + 1).collect();
            &listed
        } else {
            let is_empty = object.cast_exact::<PyDict>().ok()?.is_empty();
            return is_empty.then(|| Owned::new(empty(py, SchemaId::DICT)));
        };
        match items.len() {
            0 => return Some(Owned::new(empty(py, SchemaId::TUPLE))),
            1..=SHORT_SEQUENCE => {}
            _ => return None,
        }
        let mut terms = SmallVec::<Owned, SHORT_SEQUENCE>::new();
        for item in items {
            terms.push(Owned::new(self.objects.quick_term(item.as_borrowed())?));
        }
        crate::node::assemble(py, SchemaId::TUPLE, terms.drain(..)).ok()
    }

    /// For an ignored field, which may hold anything: keeps what cannot be read as it is.
    pub fn read_or_keep(&mut self, object: &Bound<'py, PyAny>) -> PyResult<Owned> {
        let py = object.py();
        if let Some(term) = self.objects.quick_term(object.as_borrowed()) {
            return Ok(Owned::new(term));
        }
        if self.objects.may_read_ignored(&Item { object: object.into(), mode: Mode::Plain })? {
            match self.import(object) {
                Ok(term) => return Ok(term),
                Err(Failure { error, path }) if error.is_interruption(py) => {
                    return Err(error.at(py, "", &path));
                }
                Err(_) => {}
            }
        }
        self.objects.opaque(&object.into()).map(Owned::new).map_err(from_core)
    }

    /// The hash of a value, which is built only if it must be.
    #[inline]
    pub fn hash(&mut self, object: &Bound<'py, PyAny>, options: Options) -> PyResult<u64> {
        let py = object.py();
        let term = match self.objects.quick_term(object.as_borrowed()) {
            Some(term) => Owned::new(term),
            None => {
                let (importer, objects) = self.importer();
                let root = Item { object: object.into(), mode: Mode::Plain };
                match importer.hash_unbuilt(objects, root, options) {
                    Ok(Some(hash)) => return Ok(hash),
                    Ok(None) => self.read(object)?,
                    Err(failure) => return Err(failure.error.at(py, "", &failure.path)),
                }
            }
        };
        state::ask(py, |arena| arena.hash(&term, options))
    }

    /// Terms that are equal exactly when the objects are, or `None` if those plainly differ.
    #[inline]
    pub fn read_for_equality(
        &mut self,
        objects: [&Bound<'py, PyAny>; 2],
    ) -> PyResult<Option<[Owned; 2]>> {
        if let Some(first) = self.objects.quick_term(objects[0].as_borrowed()) {
            return Ok(Some([Owned::new(first), self.read(objects[1])?]));
        }
        // A TVM value reads differently alone and inside another, and has a reader in step of its own.
        let plans = objects.map(|object| self.objects.plan_of(object));
        self.objects.is_closed = plans.iter().all(|plan| matches!(plan, Some(Plan::Mlir(_))));
        match plans.map(|plan| matches!(plan, Some(Plan::Tvm))) {
            [false, false] => {}
            [true, true] if self.objects.settings.filter.is_none() => {
                let are_equal =
                    crate::tvm::are_equal(objects[0], objects[1], self.objects.settings.options)?;
                let none = || Owned::new(state::with_arena(self.objects.py, |arena| arena.none()));
                return Ok(are_equal.then(|| [none(), none()]));
            }
            _ => return Ok(Some([self.read(objects[0])?, self.read(objects[1])?])),
        }
        let roots = objects.map(|object| Item { object: object.into(), mode: Mode::Plain });
        let (importer, objects) = self.importer();
        match importer.import_in_step(objects, roots) {
            Ok(terms) => {
                let terms = terms.map(|terms| terms.map(Owned::new));
                self.require_loans_intact().map(|()| terms)
            }
            Err(failure) => Err(failure.error.at(objects.py, "", &failure.path)),
        }
    }

    fn importer(&mut self) -> (&mut Importer<Item>, &mut Objects<'py>) {
        let spare = || {
            state::with(self.objects.py, |state| state.cache.importer.take()).unwrap_or_default()
        };
        (self.importer.get_or_insert_with(spare), &mut self.objects)
    }

    fn import(&mut self, object: &Bound<'py, PyAny>) -> Result<Owned, Failure<ReadError>> {
        let mode = if self.objects.purpose == Purpose::Node { Mode::Frozen } else { Mode::Plain };
        self.objects.root = object.as_ptr().addr();
        let root = Item { object: object.into(), mode };
        let (importer, objects) = self.importer();
        importer.import(objects, root).map(Owned::new)
    }

    /// To be called between roots, in place of Python's own check.
    pub fn check_signals(&self) -> PyResult<()> {
        self.objects.mlir.check_signals(self.objects.py)
    }

    /// Forgets the objects read so far, so that they are read afresh if met again.
    #[inline]
    pub fn forget(&mut self) {
        self.objects.mlir.forget();
        self.forget_objects();
    }

    /// Likewise, but if the last root is an operation of MLIR, keeps the symbol tables and callees.
    /// No code may run before the next read, and the root must outlast the reader.
    #[inline]
    pub fn forget_all_but_symbols(&mut self, root: &Bound<'py, PyAny>) {
        if self.importer.is_some() && !matches!(self.objects.plan_of(root), Some(Plan::Mlir(_))) {
            self.objects.mlir.forget();
        }
        self.forget_objects();
    }

    #[inline]
    fn forget_objects(&mut self) {
        if let Some(mut importer) = self.importer.take() {
            importer.clear(&mut self.objects);
            self.objects.forget();
            let py = self.objects.py;
            drop(state::with(py, |state| state.cache.importer.replace(importer)));
            state::sweep(py);
        }
    }
}

impl Drop for Reader<'_> {
    #[inline]
    fn drop(&mut self) {
        self.forget();
    }
}
