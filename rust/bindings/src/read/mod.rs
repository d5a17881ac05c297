//! Reads Python objects into the arena, with no Python call for each object.
//!
//! How to read a type is decided once, in Python, and kept as a [`Plan`].

mod arrays;
mod dlpack;
mod instance;
mod layout;
mod plan;
pub mod scalars;
mod source;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use structhash::{Failure, Importer};

pub use arrays::{borrow, tensor};
pub use dlpack::{CPU, DlTensor};
pub use instance::stored;
pub use plan::{define_schema, forget_plans};

use crate::errors::ReadError;
use crate::node::Parameter;
use crate::settings::Settings;
use crate::state::{self, Owned};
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
        match self.objects.quick_term(object.as_borrowed()) {
            Some(term) => Ok(Owned::new(term)),
            None => self
                .import(object)
                .map_err(|failure| failure.error.at(object.py(), &place(), &failure.path)),
        }
    }

    #[inline]
    pub fn read_field(&mut self, object: &Bound<'py, PyAny>, field: &Parameter) -> PyResult<Owned> {
        if field.ignored {
            self.read_or_keep(object)
        } else {
            self.read_at(object, &|| field.place.clone())
        }
    }

    /// For an ignored field, which may hold anything: keeps what cannot be read as it is.
    pub fn read_or_keep(&mut self, object: &Bound<'py, PyAny>) -> PyResult<Owned> {
        let py = object.py();
        if let Some(term) = self.objects.quick_term(object.as_borrowed()) {
            return Ok(Owned::new(term));
        }
        let kept = match self.import(object) {
            Ok(term) => return Ok(term),
            Err(Failure { error: ReadError::Python(error), .. })
                if !error.is_instance_of::<PyException>(py) =>
            {
                return Err(*error);
            }
            Err(_) => self.objects.opaque(&object.into()),
        };
        kept.map(Owned::new).map_err(crate::errors::from_core)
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
        match objects.map(|object| self.objects.is_tvm(object)) {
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
            Ok(terms) => Ok(terms.map(|terms| terms.map(Owned::new))),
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

    /// Forgets the objects read so far, so that they are read afresh if met again.
    #[inline]
    pub fn forget(&mut self) {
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
