//! The trait by which a compiler's objects come in.

use pyo3::prelude::*;
use structhash::{Mismatch, Term, View};

use crate::errors::ReadError;
use crate::settings::{Purpose, Settings};

type Any<'py> = Bound<'py, PyAny>;

/// Translates one compiler's objects into terms. Only the first two methods are required.
///
/// The generic reader walks Python's containers and instances. Each object of a type that an adapter
/// has claimed is a *root*, and the adapter reads all that lies under it.
pub trait Adapter: Sync {
    /// Takes a type for which `structhash._plans` gave the plan `(how, detail)`, or returns `None`
    /// if the plan is another's. It is asked once for each type.
    fn claim(&self, how: &str, detail: &Any<'_>) -> PyResult<Option<Claim>>;

    /// Makes the function that reads the roots of one call. What that captures is shared by those
    /// roots, and is dropped once the call has no more to compare them with.
    fn reader<'py>(&self, py: Python<'py>) -> RootReader<'py>;

    /// Adds to `structhash._core` the functions and classes that the adapter's Python half calls.
    fn add_to_module(&self, _module: &Bound<'_, PyModule>) -> PyResult<()> {
        Ok(())
    }

    /// Whether two of its roots are equal, or `None` to have them read and compared by the core.
    /// An answer must be the one that the core would give.
    fn are_equal(&self, _roots: [&Any<'_>; 2], _settings: Settings) -> PyResult<Option<bool>> {
        Ok(None)
    }

    /// Makes the Python object for a value that was given to [`attach_native`](crate::attach_native).
    ///
    /// # Safety
    /// This adapter must have attached the value, and must not have released it.
    unsafe fn native_to_python<'py>(&self, _: Python<'py>, _: NativeValue) -> PyResult<Any<'py>> {
        unimplemented!("an adapter that attaches native values must convert them")
    }

    /// Gives up such a value when its node has been freed. It may run Python code.
    ///
    /// # Safety
    /// As for [`Adapter::native_to_python`].
    unsafe fn release_native(&self, _value: NativeValue) {}

    /// Moves a mismatch out of the nodes that only the translation has, up to one that the user
    /// knows. It is given every mismatch, and leaves those of others as they are.
    fn lift_mismatch(&self, _py: Python<'_>, found: Mismatch) -> Mismatch {
        found
    }

    /// Whether a node is one of its own that Python's restaters of mismatches are to be shown,
    /// although it has no origin. The arena is borrowed.
    fn is_shown_to_restaters(&self, _py: Python<'_>, _node: View<'_>) -> bool {
        false
    }

    /// Restates a Python `Mismatch` in the compiler's terms, or returns it as it is. `trail` holds
    /// the pairs of terms from the two values down to the difference.
    fn restate_mismatch<'py>(&self, found: Any<'py>, _trail: &[[&Term; 2]]) -> PyResult<Any<'py>> {
        Ok(found)
    }
}

/// What the generic reader must know about the roots of a type.
#[derive(Clone, Copy, Default)]
pub struct Claim {
    /// The term depends on [`Root::is_whole_value`], so one reading cannot stand for the other.
    pub reads_differently_alone: bool,
    /// Reading runs none of the program's code, and the reader keeps pointers into the IR from one
    /// root to the next. It must drop them when [`Root::may_have_changed`] is set, or when
    /// [`pauses`](crate::pauses) has moved.
    pub keeps_pointers: bool,
}

/// See [`Adapter::reader`].
pub type RootReader<'py> = Box<dyn FnMut(&Root<'_, 'py>) -> Result<Term, ReadError> + 'py>;

/// An object to read, and what it is read for.
pub struct Root<'a, 'py> {
    /// An instance of a type that the adapter claimed.
    pub object: &'a Any<'py>,
    /// The `detail` of that type's plan.
    pub detail: &'a Any<'py>,
    /// Decides what must be copied, and whether origins are needed.
    pub purpose: Purpose,
    /// The options of the call. The adapter applies the filter.
    pub settings: Settings,
    /// Whether the question may read tensor content.
    pub needs_content: bool,
    /// Whether the user passed this object itself, rather than a value that holds it.
    pub is_whole_value: bool,
    /// Whether every value of the call is a root of this adapter, and is only tested for equality
    /// with the others. Then the terms may take any form that keeps equality.
    pub is_closed: bool,
    /// Whether the program's own code may have run since the call began.
    pub may_have_changed: bool,
}

/// A compiler's own reference to a value, which may have no Python object yet.
// Packed so that it fits in an attachment beside its adapter.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct NativeValue {
    /// Its type, by the adapter's own numbering.
    pub kind: u32,
    /// Its address, or the value itself.
    pub bits: u64,
}
