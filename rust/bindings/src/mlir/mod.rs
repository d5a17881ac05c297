//! Reads MLIR operations onto the nodes of `structhash.ir.ssa`.
//!
//! The translation is written once, in `operations`, `symbols` and `attributes`, over a
//! [`Frontend`](frontend::Frontend) that only says what the IR holds. There are three: xDSL, MLIR's
//! C API, and the Python API of bindings that export no C API.

mod attributes;
mod constants;
mod frontend;
mod helper;
mod native;
mod operations;
mod parts;
mod portable;
mod prints;
mod symbols;
mod text;
mod vocabulary;
mod xdsl;

use hashbrown::HashMap;
use pyo3::prelude::*;
use structhash::Term;

use crate::errors::ReadError;
use crate::object::Object;
use crate::read::Purpose;
use crate::settings::Settings;
use crate::state::{self, Owned};
use frontend::Result;
use operations::Translation;
use vocabulary::{Classes, Request};

/// How to read the operations of one package.
pub struct Package {
    /// The Python side's `Package`.
    helper: Object,
    classes: Classes,
    access: Access,
}

enum Access {
    Xdsl(xdsl::Classes),
    Native(Box<native::Api>),
    Portable,
}

impl Package {
    /// Packages are never freed, and each is made once, however many classes it has.
    pub fn of(helper: &Bound<'_, PyAny>) -> PyResult<&'static Self> {
        let (py, key) = (helper.py(), helper.as_ptr().addr());
        if let Some(known) = state::with(py, |state| state.cache.mlir.0.get(&key).copied()) {
            return Ok(known);
        }
        let access = if helper.getattr("family")?.eq("xdsl")? {
            Access::Xdsl(xdsl::Classes::default())
        } else {
            native::Api::load(helper)?.map_or(Access::Portable, |api| Access::Native(Box::new(api)))
        };
        let package = Self { helper: helper.into(), classes: Classes::new(py)?, access };
        let package = &*Box::leak(Box::new(package));
        state::with(py, |state| state.cache.mlir.0.insert(key, package));
        Ok(package)
    }

    fn translation<'py>(
        &'static self,
        request: Request<'py>,
    ) -> Result<Box<dyn ReadsRoots<'py> + 'py>> {
        let (helper, classes) = (request.helper.clone(), &self.classes);
        Ok(match &self.access {
            Access::Xdsl(known) => {
                Box::new(Translation::new(xdsl::Xdsl::new(helper, known)?, classes, request)?)
            }
            Access::Native(api) => {
                Box::new(Translation::new(native::Native::new(helper, api), classes, request)?)
            }
            Access::Portable => {
                Box::new(Translation::new(portable::Portable::new(helper), classes, request)?)
            }
        })
    }
}

/// By the address of their helpers.
#[derive(Default)]
pub struct Packages(HashMap<usize, &'static Package>);

trait ReadsRoots<'py> {
    fn read(&mut self, root: &Bound<'py, PyAny>) -> Result<Owned>;
}

/// The translations of one call. Its roots share their types, attributes and symbol tables.
#[derive(Default)]
pub struct Translations<'py>(Vec<(&'static Package, Box<dyn ReadsRoots<'py> + 'py>)>);

impl<'py> Translations<'py> {
    /// They point into the IR, so they must go before any code runs that could change or free it.
    #[inline]
    pub fn forget(&mut self) {
        self.0.clear();
    }

    pub fn read(
        &mut self,
        package: &'static Package,
        root: &Bound<'py, PyAny>,
        purpose: Purpose,
        settings: Settings,
        is_closed: bool,
    ) -> std::result::Result<Term, ReadError> {
        let mut read = || {
            let known = self.0.iter().position(|(other, _)| std::ptr::eq(*other, package));
            let index = known.unwrap_or(self.0.len());
            if known.is_none() {
                let helper = package.helper.bind(root.py()).to_owned();
                let request = Request { helper, purpose, settings, is_closed };
                self.0.push((package, package.translation(request)?));
            }
            self.0[index].1.read(root)
        };
        read().map(Owned::into_term).map_err(|failed| *failed.0)
    }
}

/// Restates a mismatch in MLIR's terms if it lies in an operation. `trail` holds the values from
/// the roots down to the difference, left and right in turn.
pub fn explain<'py>(mismatch: Bound<'py, PyAny>, trail: &[Owned]) -> PyResult<Bound<'py, PyAny>> {
    let py = mismatch.py();
    let innermost = state::with(py, |state| {
        let package = state.cache.mlir.0.values().next()?;
        let operation = |term: &Owned| {
            let node = state.arena.view(term).unfiltered();
            package.classes.is_operation(node).then(|| state.attached(node))?.and_then(|attached| {
                if let state::Attached::Origin(origin) = attached { Some(origin) } else { None }
            })
        };
        let pairs = trail.as_chunks::<2>().0.iter().enumerate();
        let (depth, left, right) = pairs
            .rev()
            .find_map(|(depth, pair)| Some((depth, operation(&pair[0])?, operation(&pair[1])?)))?;
        Some((depth, left.bind(py).to_owned(), right.bind(py).to_owned()))
    });
    match innermost {
        Some((depth, left, right)) => py
            .import("structhash.adapters.mlir._mismatch")?
            .call_method1("explain", (mismatch, depth, left, right)),
        None => Ok(mismatch),
    }
}
