//! The one arena of the process, and what ties its nodes to Python's objects.
//!
//! The GIL guards it, so there is no lock for `fork` to leave held. The one rule: **no Python code
//! may run while it is borrowed**, since that could re-enter or switch threads. Dropping an object
//! or allocating a container can run code, so neither happens inside [`with`].

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use pyo3::{ffi, types::PyType};
use slab::Slab;
use structhash::{Arena, FilterId, GoOn, SchemaId, TensorWork, Term, View};

use crate::node::NodeClass;
use crate::object::Object;
use crate::read::Cache;
use crate::signals;

/// Shares a value between the threads that take turns holding the GIL.
pub struct GilCell<T>(T);

// SAFETY: the value is only reached with a `Python` token, and the module requires the GIL.
unsafe impl<T> Sync for GilCell<T> {}
// SAFETY: as above; Python also drops the objects that hold one only with the GIL.
unsafe impl<T> Send for GilCell<T> {}

impl<T> GilCell<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn get(&self, _: Python<'_>) -> &T {
        &self.0
    }

    pub fn get_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// The Python object that a node stands for.
pub enum Attached {
    /// The node's handle, which removes this entry when it dies.
    Handle(*mut ffi::PyObject),
    /// The foreign object that the node was read from.
    Origin(Object),
    /// The TVM value that it was read from, which may have no Python object yet.
    Tvm(crate::tvm::Held),
}

#[derive(Default)]
pub struct State {
    pub arena: Arena,
    /// By attachment, less one.
    pub attached: Slab<Attached>,
    /// The class behind each declared schema. A class that was once used is kept for good.
    pub classes: HashMap<SchemaId, Object>,
    pub node_classes: HashMap<usize, &'static NodeClass>,
    /// What the user wrote for each filter.
    pub filters: HashMap<FilterId, Object>,
    pub cache: Cache,
}

static STATE: GilCell<RefCell<Option<State>>> = GilCell::new(RefCell::new(None));

/// References that were given up while the state was borrowed.
static GRAVEYARD: GilCell<RefCell<Vec<Py<PyAny>>>> = GilCell::new(RefCell::new(Vec::new()));

#[inline(always)]
pub fn with<T>(py: Python<'_>, use_state: impl FnOnce(&mut State) -> T) -> T {
    let mut state = STATE.get(py).borrow_mut();
    // SAFETY: `initialize` runs before the module has anything else to call.
    use_state(unsafe { state.as_mut().unwrap_unchecked() })
}

/// `None` if the state is being changed.
pub fn try_read<T>(py: Python<'_>, read: impl FnOnce(&State) -> T) -> Option<T> {
    STATE.get(py).try_borrow().ok()?.as_ref().map(read)
}

pub fn initialize(py: Python<'_>) {
    STATE.get(py).borrow_mut().get_or_insert_default();
}

#[inline(always)]
pub fn with_arena<T>(py: Python<'_>, use_arena: impl FnOnce(&mut Arena) -> T) -> T {
    with(py, |state| use_arena(&mut state.arena))
}

impl State {
    /// Returns the attachment.
    #[inline]
    pub fn attach(&mut self, node: &Term, object: Attached) -> u32 {
        if structhash::make_slab_room(&mut self.attached).is_err() {
            // The allocator's reserve covers this much.
            self.attached.reserve_exact(1 << 12);
        }
        let attachment = self.attached.insert(object) as u32 + 1;
        self.arena.attach(node, attachment);
        attachment
    }

    #[inline]
    pub fn detach_handle(&mut self, node: &Term, attachment: u32) {
        self.attached.remove(attachment as usize - 1);
        // A newer handle may have been made while this one was dying.
        if self.arena.view(node).attachment() == attachment {
            self.arena.attach(node, 0);
        }
    }

    #[inline]
    pub fn attached(&self, node: View<'_>) -> Option<&Attached> {
        self.attached.get((node.attachment() as usize).checked_sub(1)?)
    }

    /// The live Python object of a node, if it has one.
    #[inline]
    pub fn object_of(&self, node: View<'_>) -> Option<Object> {
        match self.attached(node)? {
            Attached::Origin(object) => Some(object.clone()),
            Attached::Tvm(_) => None,
            // SAFETY: a handle's memory is valid until it removes its entry.
            &Attached::Handle(handle) => unsafe {
                (ffi::Py_REFCNT(handle) > 0).then(|| Object::from_borrowed(handle))
            },
        }
    }

    pub fn remember_class(&mut self, schema: SchemaId, class: &Bound<'_, PyType>) {
        self.classes.entry(schema).or_insert_with(|| class.into());
    }
}

/// Keeps a reference until the state is no longer borrowed.
pub fn drop_later(py: Python<'_>, object: Py<PyAny>) {
    GRAVEYARD.get(py).borrow_mut().push(object);
}

/// Drops the Python objects that freed nodes held.
#[inline]
pub fn sweep(py: Python<'_>) {
    let origin =
        |state: &mut State| Some(state.attached.remove(state.arena.pop_detached()? as usize - 1));
    while with(py, origin).is_some() {}
    let owner = || GRAVEYARD.get(py).borrow_mut().pop();
    while let Some(owner) = owner() {
        owner.drop_ref(py);
    }
}

/// A term that is released when dropped. Never drop one inside [`with`].
pub struct Owned(ManuallyDrop<Term>, std::marker::PhantomData<*mut ()>);

impl Owned {
    #[inline(always)]
    pub fn new(term: Term) -> Self {
        Self(ManuallyDrop::new(term), std::marker::PhantomData)
    }

    #[inline(always)]
    pub fn into_term(self) -> Term {
        // SAFETY: the term is taken once, and `drop` does not run.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }

    #[inline]
    pub fn retain(py: Python<'_>, term: &Term) -> Self {
        Self::new(with_arena(py, |arena| arena.retain(term)))
    }
}

impl std::ops::Deref for Owned {
    type Target = Term;

    #[inline(always)]
    fn deref(&self) -> &Term {
        &self.0
    }
}

impl Drop for Owned {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: an `Owned` is not `Send`, so it never reaches code that runs without the GIL,
        // and this is the last use of the term.
        let (py, term) = unsafe { (Python::assume_attached(), ManuallyDrop::take(&mut self.0)) };
        with_arena(py, |arena| arena.release(term));
        sweep(py);
    }
}

/// Does long work with the GIL released. It is taken back now and then to run signal handlers, and
/// the work is given up if one raises.
#[cold]
pub fn without_gil<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(GoOn<'_>) -> T + Send,
) -> PyResult<T> {
    const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
    signals::count_pause(py);
    let (mut checked, mut signals) = (Instant::now(), Ok(()));
    let result = py.detach(|| {
        work(&mut || {
            if signals.is_ok() && checked.elapsed() >= SIGNAL_INTERVAL {
                signals = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
                checked = Instant::now();
            }
            signals.is_ok()
        })
    });
    signals.and_then(|()| py.check_signals()).map(|()| result)
}

/// Asks a question, with the GIL released during any long tensor work. It may be asked several
/// times, and `discard` is given each answer but the last.
#[inline]
pub fn ask_or_discard<T>(
    py: Python<'_>,
    mut question: impl FnMut(&mut Arena) -> structhash::Result<T>,
    mut discard: impl FnMut(T, &mut Arena),
) -> PyResult<T> {
    let mut work = TensorWork::default();
    loop {
        let answer = signals::with_arena(py, |arena| arena.attempt(&mut work, &mut question));
        if let Err(structhash::Error::Interrupted) = answer {
            signals::handle_interrupt(py)?;
        } else if !work.is_pending() {
            return answer.map_err(crate::errors::from_core);
        }
        if let Ok(answer) = answer {
            with_arena(py, |arena| discard(answer, arena));
        }
        without_gil(py, |go_on| work.run_while(go_on))?;
    }
}

#[inline]
pub fn ask<T: Copy>(
    py: Python<'_>,
    question: impl FnMut(&mut Arena) -> structhash::Result<T>,
) -> PyResult<T> {
    ask_or_discard(py, question, |_, _| ())
}

/// What the arena holds, after freeing cycles through variables. For tests and benchmarks.
#[pyfunction]
pub fn usage(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    with_arena(py, Arena::collect_cycles);
    sweep(py);
    let usage = with_arena(py, |arena| arena.usage());
    let cells = usage.cells - crate::read::EMPTIES.len();
    [("cells", cells), ("cell_bytes", usage.cell_bytes), ("tensors", usage.tensors)]
        .into_py_dict(py)
}
