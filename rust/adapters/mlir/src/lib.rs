//! Reads MLIR operations onto the nodes of `structhash.ir.ssa`.
//!
//! The translation is written once, in `operations`, `symbols` and `attributes`, over a
//! [`Frontend`](frontend::Frontend) that only says what the IR holds. There are three: xDSL, MLIR's
//! C API, and the Python API of bindings that export no C API.

mod attributes;
mod constants;
mod frontend;
mod helper;
mod lazy;
mod native;
mod operations;
mod portable;
mod prints;
mod shelter;
mod symbols;
mod text;
mod vocabulary;
mod xdsl;

use hashbrown::HashMap;
use host::{Adapter, Claim, Global, Object, Owned, ReadError, Root, RootReader};
use pyo3::prelude::*;
use structhash::{Error, Term};

use frontend::Result;
use operations::Translation;
use shelter::sheltered;
use vocabulary::{Classes, Request};

/// Plugs the operations of MLIR and xDSL into structhash.
pub struct MlirAdapter;

impl Adapter for MlirAdapter {
    /// The detail is the Python side's `Package`.
    fn claim(&self, how: &str, detail: &Bound<'_, PyAny>) -> PyResult<Option<Claim>> {
        let claim = Claim { reads_differently_alone: false, keeps_pointers: true };
        (how == "mlir").then(|| Package::of(detail).map(|_| claim)).transpose()
    }

    fn reader<'py>(&self, _: Python<'py>) -> RootReader<'py> {
        let mut translations = Translations::default();
        Box::new(move |root| translations.read(root))
    }

    fn restate_mismatch<'py>(
        &self,
        found: Bound<'py, PyAny>,
        trail: &[[&Term; 2]],
    ) -> PyResult<Bound<'py, PyAny>> {
        explain(found, trail)
    }
}

/// By the address of their helpers.
static PACKAGES: Global<HashMap<usize, &'static Package>> = Global::new();

/// How to read the operations of one package.
struct Package {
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
    fn of(helper: &Bound<'_, PyAny>) -> PyResult<&'static Self> {
        let (py, key) = (helper.py(), helper.as_ptr().addr());
        if let Some(known) = PACKAGES.with(py, |packages| packages.get(&key).copied()) {
            return Ok(known);
        }
        let access = if helper.getattr("family")?.eq("xdsl")? {
            Access::Xdsl(xdsl::Classes::default())
        } else {
            native::Api::load(helper)?.map_or(Access::Portable, |api| Access::Native(Box::new(api)))
        };
        let package = Self { helper: helper.into(), classes: Classes::new(py)?, access };
        let package = &*Box::leak(Box::new(package));
        PACKAGES.with(py, |packages| packages.insert(key, package));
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

trait ReadsRoots<'py> {
    fn read(&mut self, root: &Bound<'py, PyAny>) -> Result<Owned>;

    /// Drops all that points to operations, without looking at them. Types and attributes stay,
    /// since they never change, and live as long as their context.
    fn forget_operations(&mut self);
}

/// The translations of one call. Its roots share their types and attributes, and also their symbol
/// tables and callees for as long as no code can have erased or changed those.
#[derive(Default)]
struct Translations<'py> {
    each: Vec<(&'static Package, Box<dyn ReadsRoots<'py> + 'py>)>,
    /// The translation that read the last root, and [`host::pauses`] at that time.
    last: Option<(usize, u64)>,
}

impl<'py> Translations<'py> {
    fn read(&mut self, root: &Root<'_, 'py>) -> std::result::Result<Term, ReadError> {
        let &Root { object, detail: helper, purpose, settings, is_closed, .. } = root;
        let py = object.py();
        let known =
            self.each.iter().position(|(known, _)| known.helper.as_ptr() == helper.as_ptr());
        let index = known.unwrap_or(self.each.len());
        if known.is_none() {
            let package = Package::of(helper)?;
            let request = Request { helper: helper.clone(), purpose, settings, is_closed };
            self.each.push((package, package.translation(request).map_err(|failed| *failed.0)?));
        }
        let (package, translation) = &mut self.each[index];
        loop {
            // Finalizers that are due run now, and not in the middle of the root.
            host::sweep(py);
            let now = Some((index, host::pauses(py)));
            if self.last.take() != now || root.may_have_changed {
                translation.forget_operations();
            }
            let term = match package.access {
                Access::Portable => sheltered(py, || translation.read(object)),
                Access::Xdsl(_) | Access::Native(_) => translation.read(object),
            };
            match term.map_err(|failed| *failed.0) {
                Ok(term) => {
                    self.last = now;
                    return Ok(term.into_term());
                }
                Err(ReadError::Core(Error::Interrupted)) => {
                    host::handle_interrupt(py).map_err(ReadError::signal)?;
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// Restates a mismatch in MLIR's terms if it lies in an operation.
fn explain<'py>(mismatch: Bound<'py, PyAny>, trail: &[[&Term; 2]]) -> PyResult<Bound<'py, PyAny>> {
    let py = mismatch.py();
    // Every package is read onto the same classes.
    let Some(package) = PACKAGES.with(py, |packages| packages.values().next().copied()) else {
        return Ok(mismatch);
    };
    let is_operation = |term: &&Term| {
        host::with_arena(py, |arena| package.classes.is_operation(arena.view(term).unfiltered()))
    };
    let origins = |[a, b]: &[&Term; 2]| host::origin_of(py, a).zip(host::origin_of(py, b));
    let innermost =
        trail.iter().rposition(|pair| pair.iter().all(is_operation) && origins(pair).is_some());
    let Some(depth) = innermost else { return Ok(mismatch) };
    let around: Vec<_> = trail[..=depth].iter().filter_map(origins).collect();
    let module = py.import("structhash.adapters.mlir._mismatch")?;
    sheltered(py, || Ok(module.call_method1("explain", (mismatch, depth, around))?))
        .map_err(|failed| failed.0.at(py, "", &Default::default()))
}
