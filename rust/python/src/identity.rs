//! What stands for a variable, dag node or singleton in a pickle.

use std::cell::RefCell;

use hashbrown::HashMap;
use host::{GilCell, Owned};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyType;

/// By the address of its node, each identity that some pickler still keeps.
type Listed = HashMap<u32, *mut ffi::PyObject>;

static LISTED: GilCell<RefCell<Option<Listed>>> = GilCell::new(RefCell::new(None));

/// Stands for one variable, dag node or singleton.
///
/// Each node is pickled as one flat program, which pickle cannot see into. It can see these, and so
/// keeps a variable that two programs share as one.
#[pyclass(frozen, module = "structhash._pickling")]
pub struct Identity {
    /// After loading, the first program that uses the identity sets it.
    pub node: GilCell<RefCell<Option<Owned>>>,
    listed_at: Option<u32>,
}

impl Identity {
    /// The same object for as long as anything keeps it.
    pub fn of(py: Python<'_>, node: Owned) -> PyResult<Bound<'_, PyAny>> {
        let address = host::with_arena(py, |arena| arena.view(&node).address());
        if let Some(known) = live(py, address) {
            // SAFETY: it is alive.
            return Ok(unsafe { Bound::from_borrowed_ptr(py, known) });
        }
        let node = GilCell::new(RefCell::new(Some(node)));
        let made = Bound::new(py, Self { node, listed_at: Some(address) })?;
        LISTED.get(py).borrow_mut().get_or_insert_default().insert(address, made.as_ptr());
        Ok(made.into_any())
    }
}

fn live(py: Python<'_>, address: u32) -> Option<*mut ffi::PyObject> {
    let known = *LISTED.get(py).borrow().as_ref()?.get(&address)?;
    // SAFETY: an identity's memory is valid until it is dropped, and then it is no longer listed.
    (unsafe { ffi::Py_REFCNT(known) } > 0).then_some(known)
}

impl Drop for Identity {
    fn drop(&mut self) {
        // SAFETY: Python drops its objects with the GIL.
        let py = unsafe { Python::assume_attached() };
        // A newer one may have been listed while this one was dying.
        if let Some(address) = self.listed_at.filter(|&address| live(py, address).is_none()) {
            LISTED.get(py).borrow_mut().take_if(|listed| {
                listed.remove(&address);
                listed.is_empty()
            });
        }
    }
}

#[pymethods]
impl Identity {
    #[new]
    fn new() -> Self {
        Self { node: GilCell::new(RefCell::new(None)), listed_at: None }
    }

    #[pyo3(signature = (_protocol, /))]
    fn __reduce_ex__<'py>(&self, _protocol: &Bound<'py, PyAny>) -> (Bound<'py, PyType>, ()) {
        (_protocol.py().get_type::<Self>(), ())
    }
}
