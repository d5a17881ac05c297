//! The one arena of the process, and what ties its nodes to Python's objects.
//!
//! The GIL guards it, so there is no lock for `fork` to leave held. The one rule: **no Python code
//! may run while it is borrowed**, since that could re-enter or switch threads. Dropping an object
//! or allocating a container can run code, so neither happens inside [`with`].

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use pyo3::{ffi, types::PyType};
use structhash::{Arena, FilterId, GoOn, SchemaId, TensorWork, Term, View};

pub use crate::attachments::{Attached, Attachments};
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

#[derive(Default)]
pub struct State {
    pub arena: Arena,
    pub attachments: Attachments,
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
    #[inline]
    pub fn attach(&mut self, node: &Term, object: Attached) {
        // A handle that is waiting to be freed may be replaced.
        if let Some(Attached::Handle(_)) = self.attached(self.arena.view(node)) {
            self.detach(node);
        }
        let attachment = self.attachments.insert(object);
        self.arena.attach(node, attachment);
    }

    /// Parts a node from its handle.
    #[inline]
    pub fn detach(&mut self, node: &Term) {
        self.attachments.remove(self.arena.view(node).attachment());
        self.arena.attach(node, 0);
    }

    #[inline]
    pub fn attached(&self, node: View<'_>) -> Option<&Attached> {
        self.attachments.get(node.attachment())
    }

    pub fn remember_class(&mut self, schema: SchemaId, class: &Bound<'_, PyType>) {
        self.classes.entry(schema).or_insert_with(|| class.into());
    }
}

/// Keeps a reference until the state is no longer borrowed.
pub fn drop_later(py: Python<'_>, object: Py<PyAny>) {
    GRAVEYARD.get(py).borrow_mut().push(object);
}

/// Drops the Python objects that freed nodes held, and the handles that no longer need a pin.
#[inline]
pub fn sweep(py: Python<'_>) {
    if with_arena(py, |arena| arena.has_attachments_to_take())
        || !GRAVEYARD.get(py).borrow().is_empty()
    {
        sweep_all(py);
    }
}

fn sweep_all(py: Python<'_>) {
    // Each object that is dropped may free more nodes. Leaving those to the outermost loop lets a
    // chain of any depth go without recursion.
    thread_local!(static IS_SWEEPING: Cell<bool> = const { Cell::new(false) });
    if IS_SWEEPING.replace(true) {
        return;
    }
    let unpinned = |state: &mut State| state.attachments.handle(state.arena.pop_unshared()?);
    let detached = |state: &mut State| state.attachments.remove(state.arena.pop_detached()?);
    let owner = || GRAVEYARD.get(py).borrow_mut().pop();
    loop {
        if let Some(handle) = with(py, unpinned) {
            // SAFETY: this is the reference that pinned it.
            unsafe { ffi::Py_DECREF(handle) };
        } else if let Some(attached) = with(py, detached) {
            drop(attached);
        } else if let Some(owner) = owner() {
            owner.drop_ref(py);
        } else {
            break;
        }
    }
    IS_SWEEPING.set(false);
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
    let (mut work, files) = (TensorWork::default(), crate::mapped_file::Watch::start());
    loop {
        let answer = signals::with_arena(py, |arena| arena.attempt(&mut work, &mut question));
        if let Err(structhash::Error::Interrupted) = answer {
            signals::handle_interrupt(py)?;
        } else if !work.is_pending() && files.is_clear() {
            return answer.map_err(crate::errors::from_core);
        }
        if let Ok(answer) = answer {
            with_arena(py, |arena| discard(answer, arena));
        }
        without_gil(py, |go_on| work.run_while(go_on))?;
        files.require_clear()?;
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
