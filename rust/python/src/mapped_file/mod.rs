//! Files as read-only arrays.
//!
//! Python's own `mmap` keeps a descriptor open, and a model may have a file for each of thousands
//! of tensors. It also ends the process if the file is cut short, where these arrays read as zeros
//! and a [`host::Watch`] raises an error.

#[cfg(unix)]
mod bus_errors;

use std::fs::{File, Metadata};
use std::path::PathBuf;

use host::internal::file_changed;
use memmap2::Mmap;
use numpy::ndarray::ArrayView1;
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;

/// The `base` of an array that [`map_file`] returns.
#[pyclass(frozen, module = "structhash._core")]
struct Mapping {
    /// Declared first, so that it is dropped before its addresses can be used again.
    #[cfg(unix)]
    guard: bus_errors::Guard,
    bytes: Mmap,
    path: PathBuf,
    before: Metadata,
}

#[pymethods]
impl Mapping {
    /// Raise `OSError` if the file has been written to or cut short since it was mapped.
    fn require_unchanged(&self) -> PyResult<()> {
        let stamp = |file: &Metadata| (file.len(), file.modified().ok());
        let written = self.path.metadata().ok().filter(|now| stamp(now) != stamp(&self.before));
        #[cfg(unix)]
        let is_changed = {
            // A file that was only replaced is still mapped as it was.
            use std::os::unix::fs::MetadataExt;
            self.guard.has_lost_bytes() || written.is_some_and(|now| now.ino() == self.before.ino())
        };
        #[cfg(not(unix))]
        let is_changed = written.is_some();
        if is_changed { Err(file_changed(&self.path.to_string_lossy())) } else { Ok(()) }
    }
}

/// Returns the bytes of a file, mapped and not read.
#[pyfunction]
pub fn map_file(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyArray1<u8>>> {
    let file = File::open(&path)?;
    let before = file.metadata()?;
    // SAFETY: the bytes may change, like those of any borrowed array, but they stay readable: Windows
    // does not let a mapped file shrink, and elsewhere the guard puts zeros in place of what is lost.
    let bytes = unsafe { Mmap::map(&file)? };
    let mapping = Mapping {
        #[cfg(unix)]
        guard: bus_errors::Guard::new(&bytes)?,
        bytes,
        path,
        before,
    };
    let owner = Bound::new(py, mapping)?;
    let bytes = ArrayView1::from(&owner.get().bytes[..]);
    // SAFETY: the array keeps the mapping alive, and the mapping never moves.
    let array = unsafe { PyArray1::borrow_from_array(&bytes, owner.clone().into_any()) };
    array.readwrite().make_nonwriteable();
    Ok(array)
}
