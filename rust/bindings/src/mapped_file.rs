//! Files as read-only arrays.
//!
//! Python's own `mmap` keeps a descriptor open, and a model may have a file for each of thousands
//! of tensors.

use std::fs::File;
use std::path::PathBuf;

use memmap2::Mmap;
use numpy::ndarray::ArrayView1;
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;

#[pyclass(frozen, module = "structhash._core")]
struct Mapping(Mmap);

/// Returns the bytes of a file, mapped and not read.
#[pyfunction]
pub fn map_file(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyArray1<u8>>> {
    // SAFETY: as for any borrowed array, not changing it during a call is the user's promise.
    let owner = Bound::new(py, Mapping(unsafe { Mmap::map(&File::open(path)?)? }))?;
    let bytes = ArrayView1::from(&owner.get().0[..]);
    // SAFETY: the array keeps the mapping alive, and the mapping never moves.
    let array = unsafe { PyArray1::borrow_from_array(&bytes, owner.clone().into_any()) };
    array.readwrite().make_nonwriteable();
    Ok(array)
}
