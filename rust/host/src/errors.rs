//! The core's refusals as Python exceptions.

use std::cell::Cell;

use pyo3::exceptions::{PyException, PyMemoryError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use structhash::{Error, Failure, Path};

use crate::gil::GilCell;
use crate::hooks;

static FAILED_READS: GilCell<Cell<u32>> = GilCell::new(Cell::new(0));

/// How many reads have failed in this process, wrapping around.
#[inline(always)]
pub fn failed_reads(py: Python<'_>) -> u32 {
    FAILED_READS.get(py).get()
}

/// Runs no Python code.
pub fn from_core(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Schema(_) | Error::NotVariables { .. } | Error::Opaque => {
            PyTypeError::new_err(message)
        }
        // Python may have no room for a message.
        Error::OutOfMemory => PyMemoryError::new_err(()),
        _ => PyValueError::new_err(message),
    }
}

/// Why an object could not be read.
pub enum ReadError {
    Core(Error),
    /// Inside a node that the path leads to.
    Within(Box<Failure<Error>>),
    Python(Box<PyErr>),
    /// A signal's handler raised it, so it says nothing about the object.
    Signal(Box<PyErr>),
    /// It arose further in, where another importer was reading.
    Inside(Box<Failure<ReadError>>),
}

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        Self::Core(error)
    }
}

impl From<PyErr> for ReadError {
    fn from(error: PyErr) -> Self {
        Self::Python(Box::new(error))
    }
}

impl ReadError {
    pub fn signal(error: PyErr) -> Self {
        Self::Signal(Box::new(error))
    }

    /// Whether it must reach the caller at once, whatever was being read.
    pub fn is_interruption(&self, py: Python<'_>) -> bool {
        match self {
            Self::Signal(_) => true,
            Self::Python(error) => !error.is_instance_of::<PyException>(py),
            Self::Inside(inner) => inner.error.is_interruption(py),
            Self::Core(error) => *error == Error::OutOfMemory,
            Self::Within(_) => false,
        }
    }

    /// The exception to raise, saying where the object is.
    #[cold]
    pub fn at(self, py: Python<'_>, root: &str, path: &Path) -> PyErr {
        let (error, is_ours) = match self {
            Self::Core(Error::OutOfMemory) => return from_core(Error::OutOfMemory),
            Self::Python(error) if !error.is_instance_of::<PyException>(py) => return *error,
            Self::Core(error) => (from_core(error), true),
            Self::Within(inner) => {
                return Self::Core(inner.error).at(py, &format!("{root}{path}"), &inner.path);
            }
            Self::Python(error) => (*error, false),
            Self::Signal(error) => return *error,
            Self::Inside(inner) => {
                return inner.error.at(py, &format!("{root}{path}"), &inner.path);
            }
        };
        FAILED_READS.get(py).update(|count| count.wrapping_add(1));
        let place = format!("{root}{path}");
        match hooks::call(py, "located", (error.into_value(py), place, is_ours)) {
            Ok(located) => PyErr::from_value(located),
            Err(error) => error,
        }
    }
}

/// The error for what cannot be read whole.
#[cold]
pub fn refusal(py: Python<'_>, message: String) -> PyErr {
    let errors = py.import("structhash._errors");
    let error = errors.and_then(|errors| errors.call_method1("UnreadableError", (message,)));
    error.map_or_else(|error| error, PyErr::from_value)
}
