//! The methods of `StructuralKey`: a snapshot, with the options it was taken under.

use host::internal::hooks;
use host::{GilCell, Owned, Purpose, from_core};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::PyBool;

use crate::export::Exporter;
use crate::handle::python_hash;
use crate::read::Reader;
use crate::settings::{self, Given};
use crate::snapshot::StructuralKey;
use crate::{allocator, pickle};

#[pymethods]
impl StructuralKey {
    #[new]
    #[pyo3(
        signature = (x, map_free_vars=None, skip_tensor_content=None, *, ignore=None, include=None, commutative=None),
        text_signature = "(x, map_free_vars=False, skip_tensor_content=False, *, ignore=None, include=None, commutative=False)"
    )]
    fn new<'py>(
        x: &Bound<'py, PyAny>,
        map_free_vars: Option<bool>,
        skip_tensor_content: Option<bool>,
        ignore: Option<&Bound<'py, PyAny>>,
        include: Option<&Bound<'py, PyAny>>,
        commutative: Option<bool>,
    ) -> PyResult<Self> {
        let settings = Given { map_free_vars, skip_tensor_content, ignore, include, commutative }
            .resolve(x.py(), &[x])?;
        allocator::require_room().map_err(from_core)?;
        let term = Reader::new(x.py(), Purpose::Key, settings).read(x)?;
        Ok(Self { term: GilCell::new(term), settings })
    }

    /// The value. Collections and tensors are as they were; foreign objects are the originals.
    #[getter]
    fn value<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Exporter::new(py).export(Owned::retain(py, self.term.get(py)))
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        python_hash(py, self.term.get(py), self.settings.options)
    }

    fn __richcmp__(
        &self,
        py: Python<'_>,
        other: &Bound<'_, PyAny>,
        operator: CompareOp,
    ) -> PyResult<Py<PyAny>> {
        let Ok(other) = other.cast_exact::<Self>().map(Bound::get) else {
            return Ok(py.NotImplemented());
        };
        settings::require_same(py, &self.settings, &other.settings)?;
        let (a, b, options) = (self.term.get(py), other.term.get(py), self.settings.options);
        let holds = match operator {
            CompareOp::Eq => host::ask(py, |arena| arena.equal(a, b, options))?,
            CompareOp::Ne => !host::ask(py, |arena| arena.equal(a, b, options))?,
            _ => operator.matches(host::ask(py, |arena| arena.compare(a, b, options))?),
        };
        Ok(PyBool::new(py, holds).to_owned().into_any().unbind())
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("StructuralKey({})", hooks::call(py, "bounded_repr", (self.value(py)?,))?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let value = self.value(py)?;
        let again = Reader::new(py, Purpose::Question, self.settings).read(&value)?;
        pickle::require_unchanged(&value, self.term.get(py), &again)?;
        hooks::call(py, "reduce_key", (value, settings::keywords(py, &self.settings)?))
    }

    fn __copy__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __deepcopy__(this: Py<Self>, _memo: &Bound<'_, PyAny>) -> Py<Self> {
        this
    }
}
