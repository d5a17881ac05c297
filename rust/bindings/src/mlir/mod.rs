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
mod shelter;
mod symbols;
mod text;
mod vocabulary;
mod xdsl;

use hashbrown::HashMap;
use pyo3::prelude::*;
use structhash::{Error, Term};

use crate::errors::ReadError;
use crate::object::Object;
use crate::read::Purpose;
use crate::settings::Settings;
use crate::signals;
use crate::state::{self, Owned};
use frontend::Result;
use operations::Translation;
use shelter::sheltered;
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

    /// Drops all that points to operations, without looking at them. Types and attributes stay,
    /// since they never change, and live as long as their context.
    fn forget_operations(&mut self);
}

/// The translations of one call. Its roots share their types and attributes, and also their symbol
/// tables and callees for as long as no code can have erased or changed those.
#[derive(Default)]
pub struct Translations<'py> {
    each: Vec<(&'static Package, Box<dyn ReadsRoots<'py> + 'py>)>,
    /// The translation that read the last root, and [`signals::pauses`] at that time.
    last: Option<(usize, u64)>,
    has_run_code: bool,
}

impl<'py> Translations<'py> {
    #[inline]
    pub fn forget(&mut self) {
        self.each.clear();
        self.has_run_code = false;
    }

    /// Says that the program's own code may run. What that makes may have a finalizer, which runs
    /// whenever it is dropped, so from now on each root finds its symbols afresh.
    #[inline(always)]
    pub fn stop_sharing(&mut self) {
        self.has_run_code = true;
    }

    /// Python's own check does not tell whether a handler ran. So while roots share what one could
    /// erase, only Ctrl-C is looked for, and other signals wait for the end of the call.
    pub fn check_signals(&self, py: Python<'_>) -> PyResult<()> {
        if self.each.is_empty() || self.has_run_code {
            return py.check_signals();
        }
        if signals::take_interrupt(py) { signals::handle_interrupt(py) } else { Ok(()) }
    }

    pub fn read(
        &mut self,
        package: &'static Package,
        root: &Bound<'py, PyAny>,
        purpose: Purpose,
        settings: Settings,
        is_closed: bool,
    ) -> std::result::Result<Term, ReadError> {
        let py = root.py();
        let known = self.each.iter().position(|(other, _)| std::ptr::eq(*other, package));
        let index = known.unwrap_or(self.each.len());
        if known.is_none() {
            let helper = package.helper.bind(py).to_owned();
            let request = Request { helper, purpose, settings, is_closed };
            self.each.push((package, package.translation(request).map_err(|failed| *failed.0)?));
        }
        // A node's ignored fields may hold anything, and asking what they are runs code.
        self.has_run_code |= purpose == Purpose::Node;
        let translation = &mut self.each[index].1;
        loop {
            // Finalizers that are due run now, and not in the middle of the root.
            state::sweep(py);
            let now = Some((index, signals::pauses(py)));
            if self.last.take() != now || self.has_run_code {
                translation.forget_operations();
            }
            let term = match package.access {
                Access::Portable => sheltered(py, || translation.read(root)),
                Access::Xdsl(_) | Access::Native(_) => translation.read(root),
            };
            match term.map_err(|failed| *failed.0) {
                Ok(term) => {
                    self.last = now;
                    return Ok(term.into_term());
                }
                Err(ReadError::Core(Error::Interrupted)) => {
                    signals::handle_interrupt(py).map_err(ReadError::signal)?;
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// Restates a mismatch in MLIR's terms if it lies in an operation. `trail` holds the values from
/// the roots down to the difference, left and right in turn.
pub fn explain<'py>(mismatch: Bound<'py, PyAny>, trail: &[Owned]) -> PyResult<Bound<'py, PyAny>> {
    let py = mismatch.py();
    let around = state::with(py, |state| {
        let package = state.cache.mlir.0.values().next()?;
        let origin = |term: &Owned| match state.attached(state.arena.view(term).unfiltered())? {
            state::Attached::Origin(origin) => Some(origin.bind(py).to_owned()),
            _ => None,
        };
        let is_operation =
            |term: &Owned| package.classes.is_operation(state.arena.view(term).unfiltered());
        let has_origins = |pair: &[Owned; 2]| pair.iter().all(|term| origin(term).is_some());
        let pairs = trail.as_chunks::<2>().0;
        let depth =
            pairs.iter().rposition(|pair| pair.iter().all(is_operation) && has_origins(pair))?;
        let origins = |pair: &[Owned; 2]| Some((origin(&pair[0])?, origin(&pair[1])?));
        Some((depth, pairs[..=depth].iter().filter_map(origins).collect::<Vec<_>>()))
    });
    let Some((depth, around)) = around else { return Ok(mismatch) };
    let module = py.import("structhash.adapters.mlir._mismatch")?;
    sheltered(py, || Ok(module.call_method1("explain", (mismatch, depth, around))?))
        .map_err(|failed| failed.0.at(py, "", &Default::default()))
}
