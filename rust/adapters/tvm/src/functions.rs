//! The functions and the key that have TVM's signatures.

use host::{GilCell, Owned};
use pyo3::prelude::*;
use structhash::{Options, Path};

use super::library::{Held, Library};
use super::{Free, Reading, Tensors, access_paths, import, in_step};

type Any<'py> = Bound<'py, PyAny>;

/// A term that the options have been read into, so it is compared under [`Options::EXACT`].
pub struct Sealed {
    pub term: Owned,
    /// Keeps the free variables alive, since the term identifies them by address.
    _free: Free,
    root: Held,
}

impl Sealed {
    #[inline]
    pub(super) fn read(value: &Any<'_>, reading: Reading) -> PyResult<Self> {
        Self::new(value.py(), Library::get(value.py())?.convert(value)?, reading)
    }

    #[inline]
    fn new(py: Python<'_>, root: Held, reading: Reading) -> PyResult<Self> {
        let mut free = Free::new();
        match import(py, &root, reading, &mut free) {
            Ok(term) => Ok(Self { term: Owned::new(term), _free: free, root }),
            Err(error) => {
                host::sweep(py);
                Err(error.at(py, "", &Path::default()))
            }
        }
    }

    #[inline]
    fn hash(&self, py: Python<'_>) -> PyResult<u64> {
        host::ask(py, |arena| arena.hash(&self.term, Options::EXACT))
    }

    #[inline]
    fn equals(&self, py: Python<'_>, other: &Self) -> PyResult<bool> {
        host::ask(py, |arena| arena.equal(&self.term, &other.term, Options::EXACT))
    }
}

/// Return whether two values are the same program, as `tvm_ffi.structural_equal` does.
#[pyfunction]
#[pyo3(signature = (lhs, rhs, map_free_vars=false, skip_tensor_content=false))]
pub fn tvm_equal(
    lhs: &Any<'_>,
    rhs: &Any<'_>,
    #[pyo3(from_py_with = truth)] map_free_vars: bool,
    #[pyo3(from_py_with = truth)] skip_tensor_content: bool,
) -> PyResult<bool> {
    are_equal(lhs, rhs, Options { map_free_vars, skip_tensor_content })
}

/// With no filter, the top-level functions find two TVM values equal just when this does.
#[inline]
pub fn are_equal(lhs: &Any<'_>, rhs: &Any<'_>, options: Options) -> PyResult<bool> {
    let reading = Reading::sealed(options.map_free_vars, options.skip_tensor_content);
    let (py, library) = (lhs.py(), Library::get(lhs.py())?);
    are_equal_values(py, &[library.convert(lhs)?, library.convert(rhs)?], reading)
}

#[inline]
pub(super) fn are_equal_values(
    py: Python<'_>,
    roots: &[Held; 2],
    reading: Reading,
) -> PyResult<bool> {
    if !host::is_reference()
        && let Some(verdict) = in_step::are_equal(py, roots, reading)?
    {
        return Ok(verdict);
    }
    let [left, right] = roots.clone();
    Sealed::new(py, left, reading)?.equals(py, &Sealed::new(py, right, reading)?)
}

/// Return TVM's path to the first difference in each value, or `None` if they are equal.
#[pyfunction]
pub fn tvm_mismatch<'py>(
    lhs: &Any<'py>,
    rhs: &Any<'py>,
    #[pyo3(from_py_with = truth)] map_free_vars: bool,
    #[pyo3(from_py_with = truth)] skip_tensor_content: bool,
) -> PyResult<Option<[Any<'py>; 2]>> {
    let reading = Reading::sealed(map_free_vars, skip_tensor_content);
    let (py, library) = (lhs.py(), Library::get(lhs.py())?);
    let roots = [library.convert(lhs)?, library.convert(rhs)?];
    if are_equal_values(py, &roots, reading)? {
        return Ok(None);
    }
    access_paths::locate(py, &roots, reading).map(Some)
}

/// Return an unsigned 64-bit hash, which covers tensor content unless that is skipped.
#[pyfunction]
#[pyo3(signature = (value, map_free_vars=false, skip_tensor_content=false))]
pub fn tvm_hash(
    value: &Any<'_>,
    #[pyo3(from_py_with = truth)] map_free_vars: bool,
    #[pyo3(from_py_with = truth)] skip_tensor_content: bool,
) -> PyResult<u64> {
    Sealed::read(value, Reading::sealed(map_free_vars, skip_tensor_content))?.hash(value.py())
}

/// TVM takes an integer for a flag, too.
#[inline]
fn truth(flag: &Any<'_>) -> PyResult<bool> {
    flag.extract().or_else(|_| Ok(flag.extract::<i64>()? != 0))
}

/// A snapshot of a TVM value, with structural `==` and `hash`.
#[pyclass(frozen, subclass, module = "structhash._core")]
pub struct TvmKey {
    snapshot: GilCell<Sealed>,
    /// What `structural_hash` gives, as a signed number.
    #[pyo3(get)]
    hash_i64: i64,
}

#[pymethods]
impl TvmKey {
    #[new]
    fn new(key: &Any<'_>) -> PyResult<Self> {
        let reading = Reading { tensors: Tensors::Copied, ..Reading::sealed(false, false) };
        let snapshot = Sealed::read(key, reading)?;
        Ok(Self { hash_i64: snapshot.hash(key.py())? as i64, snapshot: GilCell::new(snapshot) })
    }

    /// The value, as TVM converted it.
    #[getter]
    fn key<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.snapshot.get(py).root.clone().into_python(py)
    }

    fn __hash__(&self) -> i64 {
        self.hash_i64
    }

    fn __eq__(&self, py: Python<'_>, other: &Self) -> PyResult<bool> {
        Ok(self.hash_i64 == other.hash_i64
            && self.snapshot.get(py).equals(py, other.snapshot.get(py))?)
    }
}
