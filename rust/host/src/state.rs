//! The one arena of the process, and what ties its nodes to Python's objects.
//!
//! The GIL guards it, so there is no lock for `fork` to leave held. The one rule: **no Python code
//! may run while it is borrowed**, since that could re-enter or switch threads. Dropping an object
//! or allocating a container can run code, so neither happens inside [`with_arena`].

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use pyo3::ffi;
use pyo3::prelude::*;
use structhash::{Arena, SchemaId, Term, View};

use crate::adapter::{Adapter, NativeValue};
use crate::attachments::{Attached, Attachments, Native, WAS_READ};
use crate::errors::from_core;
use crate::gil::GilCell;
use crate::object::Object;

/// Many nodes have several empty collections, so one of each of these is kept for all.
pub const EMPTIES: [SchemaId; 2] = [SchemaId::TUPLE, SchemaId::DICT];

#[derive(Default)]
pub struct State {
    pub arena: Arena,
    pub attachments: Attachments,
    /// One for each of [`EMPTIES`].
    empties: Vec<Term>,
}

static STATE: GilCell<RefCell<Option<State>>> = GilCell::new(RefCell::new(None));

/// References that were given up while the state was borrowed.
static GRAVEYARD: GilCell<RefCell<Vec<Py<PyAny>>>> = GilCell::new(RefCell::new(Vec::new()));

#[inline(always)]
pub fn with_state<T>(py: Python<'_>, use_state: impl FnOnce(&mut State) -> T) -> T {
    let mut state = STATE.get(py).borrow_mut();
    // SAFETY: `initialize` runs before the module has anything else to call.
    use_state(unsafe { state.as_mut().unwrap_unchecked() })
}

/// `None` if the state is being changed.
pub fn try_read_state<T>(py: Python<'_>, read: impl FnOnce(&State) -> T) -> Option<T> {
    STATE.get(py).try_borrow().ok()?.as_ref().map(read)
}

pub fn initialize(py: Python<'_>) -> PyResult<()> {
    let mut state = STATE.get(py).borrow_mut();
    let state = match &mut *state {
        Some(state) => state,
        none => none.insert(State { arena: crate::reference::choose_arena()?, ..State::default() }),
    };
    for &schema in &EMPTIES[state.empties.len()..] {
        state.empties.push(state.arena.node(schema, &[]).map_err(from_core)?);
    }
    Ok(())
}

/// Lends the arena. No Python code may run inside, and no [`Owned`] or object may be dropped.
#[inline(always)]
pub fn with_arena<T>(py: Python<'_>, use_arena: impl FnOnce(&mut Arena) -> T) -> T {
    with_state(py, |state| use_arena(&mut state.arena))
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

    /// The handle that a node has already, pinned.
    #[inline]
    pub fn read_handle(&mut self, node: &Term) -> Option<Object> {
        let handle = self.attachments.handle(self.arena.view(node).attachment())?;
        // SAFETY: a handle's memory is valid while it is attached. One whose count is zero is
        // waiting to be freed, since Python puts that off when its stack is deep.
        let handle =
            unsafe { (ffi::Py_REFCNT(handle) > 0).then(|| Object::from_borrowed(handle))? };
        // SAFETY: it was found by the node's attachment.
        unsafe { self.pin(node, handle.as_ptr()) };
        Some(handle)
    }

    /// Says whether a node's handle is to be kept once it has a parent. The node must have one.
    #[inline]
    pub fn set_was_read(&mut self, node: &Term, was_read: bool) {
        let others = self.arena.view(node).attachment() & !WAS_READ;
        self.arena.attach(node, if was_read { others | WAS_READ } else { others });
    }

    /// Keeps a handle alive for as long as anything else holds its node.
    ///
    /// # Safety
    /// `handle` must be the one that is attached to the node.
    #[inline]
    pub unsafe fn pin(&mut self, node: &Term, handle: *mut ffi::PyObject) {
        let view = self.arena.view(node);
        let mut attachment = view.attachment() | WAS_READ;
        if attachment & Arena::WATCHED == 0 && view.has_other_references() {
            // SAFETY: its memory is valid. `sweep` gives this reference up.
            unsafe { ffi::Py_INCREF(handle) };
            attachment |= Arena::WATCHED;
        }
        self.arena.attach(node, attachment);
    }
}

/// Records the object that a node was read from. That is what the node is shown as, and it is kept
/// alive for as long as the node.
#[inline]
pub fn attach_origin(py: Python<'_>, node: &Term, origin: &Object) {
    with_state(py, |state| state.attach(node, Attached::Origin(origin.clone())));
}

/// The object that [`attach_origin`] recorded for a node, or for the node that it was filtered from.
pub fn origin_of<'py>(py: Python<'py>, node: &Term) -> Option<Bound<'py, PyAny>> {
    with_state(py, |state| match state.attached(state.arena.view(node).unfiltered())? {
        Attached::Origin(origin) => Some(origin.bind(py).to_owned()),
        _ => None,
    })
}

/// Like [`attach_origin`], for a value whose Python object is made only if the node is shown.
///
/// # Safety
/// The value must stay valid for `adapter` until it is passed to [`Adapter::release_native`].
#[inline]
pub unsafe fn attach_native(
    py: Python<'_>,
    node: &Term,
    adapter: &'static &'static dyn Adapter,
    value: NativeValue,
) {
    with_state(py, |state| state.attach(node, Attached::Native(Native { adapter, value })));
}

/// The shared empty collection of one of [`EMPTIES`].
#[inline]
pub fn empty(py: Python<'_>, schema: SchemaId) -> Term {
    let index = usize::from(schema == EMPTIES[1]);
    with_state(py, |state| state.arena.retain(&state.empties[index]))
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
        if let Some(handle) = with_state(py, unpinned) {
            // SAFETY: this is the reference that pinned it.
            unsafe { ffi::Py_DECREF(handle) };
        } else if let Some(attached) = with_state(py, detached) {
            drop(attached);
        } else if let Some(owner) = owner() {
            owner.drop_ref(py);
        } else {
            break;
        }
    }
    IS_SWEEPING.set(false);
}

/// A term that is released when dropped. Never drop one inside [`with_arena`].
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
