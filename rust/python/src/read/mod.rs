//! Reads Python objects into the arena, with no Python call for each object.
//!
//! How to read a type is decided once, in Python, and kept as a [`plan::Plan`].

mod arrays;
mod identifier;
mod layout;
mod plan;
mod roots;
mod source;

use std::cell::Cell;

use host::{GilCell, Owned, Purpose, ReadError, Settings, from_core};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use smallvec::SmallVec;
use structhash::{Failure, Importer, Options, SchemaId};

pub use arrays::{snapshot, tensor};
pub use identifier::{Identifier, IdentifierSpec};
pub use plan::{forget_plans, has_snapshots};

use crate::adapters::ADAPTERS;
use crate::assemble::assemble;
use plan::AdapterPlan;
use source::{Item, Mode, Objects};

/// The last call's importer, whose buffers save the next call its allocations.
static SPARE_IMPORTER: GilCell<Cell<Option<Box<Importer<Item>>>>> = GilCell::new(Cell::new(None));

/// A longer sequence is read by the importer.
const SHORT_SEQUENCE: usize = 8;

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
        let mut adapters = roots.map(|root| Some(self.adapter_plan(&root)?.adapter));
        let first = adapters.next().flatten();
        self.objects.is_closed =
            !host::is_reference() && first.is_some() && adapters.all(|adapter| adapter == first);
    }

    #[inline]
    fn adapter_plan(&self, object: &Bound<'py, PyAny>) -> Option<&'static AdapterPlan> {
        self.objects.plan_of(object)?.as_adapter()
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

    /// The term for a node's field, if it can be had without the importer.
    #[inline]
    pub fn quick_field(&self, object: &Bound<'py, PyAny>) -> Option<Owned> {
        let quick = self.objects.quick_term(object.as_borrowed()).map(Owned::new);
        quick.or_else(|| self.quick_collection(object))
    }

    /// For a node's field: an empty dict, or a short sequence of nodes and small scalars.
    fn quick_collection(&self, object: &Bound<'py, PyAny>) -> Option<Owned> {
        if host::is_reference() {
            return None;
        }
        let py = object.py();
        let listed: SmallVec<_, SHORT_SEQUENCE>;
        let items = if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            tuple.as_slice()
        } else if let Ok(list) = object.cast_exact::<PyList>() {
            listed = list.iter().take(SHORT_SEQUENCE + 1).collect();
            &listed
        } else {
            let is_empty = object.cast_exact::<PyDict>().ok()?.is_empty();
            return is_empty.then(|| Owned::new(host::empty(py, SchemaId::DICT)));
        };
        match items.len() {
            0 => return Some(Owned::new(host::empty(py, SchemaId::TUPLE))),
            1..=SHORT_SEQUENCE => {}
            _ => return None,
        }
        let mut terms = SmallVec::<Owned, SHORT_SEQUENCE>::new();
        for item in items {
            terms.push(Owned::new(self.objects.quick_term(item.as_borrowed())?));
        }
        assemble(py, SchemaId::TUPLE, terms.drain(..)).ok()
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
        host::ask(py, |arena| arena.hash(&term, options))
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
        if host::is_reference() {
            return Ok(Some([self.read(objects[0])?, self.read(objects[1])?]));
        }
        let plans = objects.map(|object| self.adapter_plan(object));
        if let [Some(left), Some(right)] = plans
            && left.adapter == right.adapter
        {
            if let Some(are_equal) =
                ADAPTERS[left.adapter].are_equal(objects, self.objects.settings)?
            {
                let none = || Owned::new(host::with_arena(self.objects.py, |arena| arena.none()));
                return Ok(are_equal.then(|| [none(), none()]));
            }
            self.objects.is_closed = true;
        }
        // Reading in step does not say which objects are whole values.
        if plans.into_iter().flatten().any(|plan| plan.claim.reads_differently_alone) {
            return Ok(Some([self.read(objects[0])?, self.read(objects[1])?]));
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
        let spare = || SPARE_IMPORTER.get(self.objects.py).take().unwrap_or_default();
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
        self.objects.adapters.check_signals(self.objects.py)
    }

    /// Forgets the objects read so far, so that they are read afresh if met again.
    #[inline]
    pub fn forget(&mut self) {
        self.objects.adapters.forget();
        self.forget_objects();
    }

    /// Likewise, but if the last root's adapter keeps pointers, as to symbol tables, it may go on
    /// using them. No code may run before the next read, and the root must outlast the reader.
    #[inline]
    pub fn forget_all_but_pointers(&mut self, root: &Bound<'py, PyAny>) {
        let keeps_pointers = |plan: &AdapterPlan| plan.claim.keeps_pointers;
        if self.importer.is_some() && !self.adapter_plan(root).is_some_and(keeps_pointers) {
            self.objects.adapters.forget();
        }
        self.forget_objects();
    }

    #[inline]
    fn forget_objects(&mut self) {
        if let Some(mut importer) = self.importer.take() {
            importer.clear(&mut self.objects);
            self.objects.forget();
            let py = self.objects.py;
            SPARE_IMPORTER.get(py).set(Some(importer));
            host::sweep(py);
        }
    }
}

impl Drop for Reader<'_> {
    #[inline]
    fn drop(&mut self) {
        self.forget();
    }
}
