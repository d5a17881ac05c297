//! Lets Python's collector free the cycles that run through nodes.
//!
//! A *holder* (a handle, key or table) cannot report the objects that its nodes keep alive, since
//! other holders may share those nodes. So before a full collection we look for such cycles
//! ourselves, and stand a [`Knot`] in for each island of nodes that seems to be garbage: its
//! holders report the knot, and the knot reports the island's objects. The collector then decides,
//! and deals with finalizers and weak references as for any cycle. The search only has to be a
//! good guess, because a knot checks its claim each time that it is asked.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};

use hashbrown::HashMap;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyModule};
use pyo3::{Borrowed, PyTraverseError, PyVisit, ffi, intern};
use slab::Slab;
use smallvec::SmallVec;
use structhash::{Arena, Garbage, Heap, Island, Term};

use crate::handle::Handle;
use crate::key::StructuralKey;
use crate::maps::Table;
use crate::state::{self, Attached, GilCell, State};

/// The reference that each holder has to its knot, by [`Holder::address`].
type Ties = HashMap<usize, Py<Knot>>;

static TIES: GilCell<RefCell<Option<Ties>>> = GilCell::new(RefCell::new(None));

const OLDEST_GENERATION: usize = 2;

pub fn install(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let callbacks = module.py().import("gc")?.getattr("callbacks")?;
    callbacks.call_method1("append", (wrap_pyfunction!(show_cycles, module)?,)).map(drop)
}

/// Shows the garbage collector the cycles that run through structhash's nodes.
#[pyfunction]
#[pyo3(signature = (phase, info, /))]
fn show_cycles(phase: &str, info: &Bound<'_, PyDict>) -> PyResult<()> {
    let py = info.py();
    let generation: usize = info.as_any().get_item(intern!(py, "generation"))?.extract()?;
    let is_full = generation == OLDEST_GENERATION;
    // Raising `MemoryError` can start a collection even while the state is borrowed.
    if state::try_read(py, |_| ()).is_none() {
        return Ok(());
    }
    if phase == "start" && (is_full || has_doubled(py)) {
        untie_all(py);
        tie_all(py)?;
    } else if is_full && TIES.get(py).borrow().is_some() {
        untie_all(py);
    }
    Ok(())
}

/// An incremental collector never makes a full pass by itself, so there we go by growth.
fn has_doubled(py: Python<'_>) -> bool {
    static LIMIT: GilCell<std::cell::Cell<usize>> = GilCell::new(std::cell::Cell::new(1 << 10));
    if !cfg!(Py_3_14) {
        return false;
    }
    let (count, limit) = (state::with(py, |state| state.attached.len()), LIMIT.get(py));
    let is_due = count > limit.get();
    limit.set(if is_due { 2 * count } else { limit.get().min(2 * count).max(1 << 10) });
    is_due
}

/// For a holder's `tp_traverse`, which must visit its knot.
pub fn with_knot<H, T>(holder: &H, visit: impl FnOnce(Option<&Py<Knot>>) -> T) -> T {
    // SAFETY: objects are traversed with the GIL, and the token only unlocks the cell.
    let ties = TIES.get(unsafe { Python::assume_attached() }).try_borrow();
    visit(ties.as_ref().ok().and_then(|ties| ties.as_ref()?.get(&address_of(holder))))
}

fn tie_all(py: Python<'_>) -> PyResult<()> {
    // Short of memory, the cycles wait for the next collection.
    let Some(Garbage { objects, islands }) = state::with(py, |state| search(py, state)) else {
        return Ok(());
    };
    // SAFETY: no code has run since the search met them.
    let object = |&address: &usize| unsafe { object_at(py, address) };
    for handle in objects.iter().map(object).filter(|object| is_hidden_handle(*object)) {
        // SAFETY: it is whole, and of a type that the collector can track.
        unsafe { ffi::PyObject_GC_Track(handle.as_ptr().cast()) };
    }
    if islands.is_empty() {
        return Ok(());
    }
    let mut knots = Vec::new();
    let holders = islands.iter().map(|island| island.holders().len()).sum();
    let has_room = knots.try_reserve_exact(islands.len()).is_ok()
        && TIES.get(py).borrow_mut().get_or_insert_default().try_reserve(holders).is_ok();
    if !has_room {
        for island in islands {
            state::with_arena(py, |arena| arena.release_island(island));
        }
        return Ok(());
    }
    // Every holder is secured before a Python object is made.
    knots.extend(islands.into_iter().map(|island| {
        let holders = island.holders().iter().map(|at| object(at).to_owned().unbind()).collect();
        Knot(GilCell::new(RefCell::new(Some((island, holders)))))
    }));
    for knot in knots {
        let knot = Py::new(py, knot)?;
        let mut ties = TIES.get(py).borrow_mut();
        let ties = ties.get_or_insert_default();
        knot.get().each_holder(py, |holder| drop(ties.insert(holder, knot.clone_ref(py))));
    }
    Ok(())
}

fn untie_all(py: Python<'_>) {
    let ties = TIES.get(py).take();
    ties.iter().flat_map(HashMap::values).for_each(|knot| knot.get().untie(py));
    state::with_arena(py, Arena::collect_cycles);
    state::sweep(py);
}

/// An island, with a reference to each of its holders so that their addresses stay theirs.
type Tied = (Island, SmallVec<Py<PyAny>, 2>);

#[pyclass(frozen, module = "structhash._core")]
pub struct Knot(GilCell<RefCell<Option<Tied>>>);

impl Knot {
    fn each_holder(&self, py: Python<'_>, visit: impl FnMut(usize)) {
        let tied = self.0.get(py).borrow();
        let holders = tied.iter().flat_map(|(_, holders)| holders);
        let holders = holders.filter_map(|holder| Holder::of(holder.bind_borrowed(py)));
        holders.map(|holder| holder.address()).for_each(visit);
    }

    fn untie(&self, py: Python<'_>) {
        self.each_holder(py, |holder| {
            let tie = TIES.get(py).borrow_mut().as_mut().and_then(|ties| ties.remove(&holder));
            drop(tie);
        });
        let Some((island, holders)) = self.0.get(py).take() else { return };
        state::with_arena(py, |arena| arena.release_island(island));
        drop(holders);
        state::sweep(py);
    }
}

impl Drop for Knot {
    fn drop(&mut self) {
        // SAFETY: knots are made and dropped with the GIL.
        self.untie(unsafe { Python::assume_attached() });
    }
}

#[pymethods]
impl Knot {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        // SAFETY: the collector runs with the GIL, and nothing here runs code.
        let py = unsafe { Python::assume_attached() };
        let Ok(tied) = self.0.get(py).try_borrow() else { return Ok(()) };
        let Some((island, holders)) = &*tied else { return Ok(()) };
        holders.iter().try_for_each(|holder| visit.call(holder))?;
        // A finalizer may have taken a node from the island. Its objects are then held from outside.
        let is_cut_off = |state: &State| {
            let objects = Objects { py, attached: &state.attached, lasting: Addresses::default() };
            state.arena.is_cut_off(island, &objects)
        };
        if state::try_read(py, is_cut_off) != Some(true) {
            return Ok(());
        }
        // SAFETY: the island keeps its nodes, and they keep these.
        let mut attached = island.attached().iter().map(|&at| unsafe { object_at(py, at) });
        attached.try_for_each(|object| visit.call(object.as_unbound()))
    }

    fn __clear__(&self, py: Python<'_>) {
        self.untie(py);
    }
}

/// # Safety
/// The address must be that of an object that stays alive while the result is used.
unsafe fn object_at<'a>(py: Python<'_>, address: usize) -> Borrowed<'a, '_, PyAny> {
    // SAFETY: the caller's promise.
    unsafe { Borrowed::from_ptr(py, address as *mut _) }
}

fn is_hidden_handle(object: Borrowed<'_, '_, PyAny>) -> bool {
    // SAFETY: the object is alive.
    let is_hidden = unsafe {
        ffi::PyObject_IS_GC(object.as_ptr()) != 0
            && ffi::PyObject_GC_IsTracked(object.as_ptr()) == 0
    };
    is_hidden && Handle::of(object).is_some()
}

/// Every such cycle leads from an object that a node keeps to a holder. Usually none does, and then
/// no node is read.
fn search(py: Python<'_>, state: &mut State) -> Option<Garbage> {
    let mut objects = Objects { py, attached: &state.attached, lasting: Addresses::default() };
    let attachments = state.attached.iter().map(|(index, _)| index as u32 + 1);
    attachments.clone().find_map(|attachment| objects.attached(attachment))?;
    for address in state.classes.values().map(|class| class.address()).chain(modules(py)) {
        objects.lasting.insert(address)?;
    }

    let (mut seen, mut pending, mut holders) = (Addresses::default(), Vec::new(), Vec::new());
    let mut meet = |address, pending: &mut Vec<usize>| {
        let is_shared = objects.reference_count(address) > 1;
        if (!is_shared || seen.insert(address) == Some(true)) && pending.try_reserve(1).is_ok() {
            pending.push(address);
        }
    };
    for root in attachments.filter_map(|attachment| objects.attached(attachment)) {
        meet(root, &mut pending);
        while let Some(address) = pending.pop() {
            if Holder::of(objects.get(address)).is_some() {
                holders.try_reserve(1).ok()?;
                holders.push(address);
            }
            objects.each_object(address, &mut |target| meet(target, &mut pending));
        }
    }
    state.arena.find_garbage(&objects, &holders).ok()
}

/// The addresses of the imported modules and of their globals.
fn modules(py: Python<'_>) -> impl Iterator<Item = usize> {
    // SAFETY: it returns a borrowed reference or null, and sets no exception.
    let modules =
        unsafe { Borrowed::from_ptr_or_opt(py, ffi::PySys_GetObject(c"modules".as_ptr())) };
    let modules = modules.and_then(|modules| modules.cast::<PyDict>().ok()).map(|all| all.iter());
    let modules =
        modules.into_iter().flatten().filter_map(|(_, one)| one.cast_into::<PyModule>().ok());
    modules.flat_map(|module| [module.as_ptr().addr(), module.dict().as_ptr().addr()])
}

/// Python's objects. It is only given addresses that it gave out, while no code runs.
struct Objects<'a, 'py> {
    py: Python<'py>,
    attached: &'a Slab<Attached>,
    /// Modules and classes that are alive anyway, and through which everything can be reached.
    lasting: Addresses,
}

impl Objects<'_, '_> {
    fn get(&self, address: usize) -> Borrowed<'_, '_, PyAny> {
        // SAFETY: with no code run, what was alive still is.
        unsafe { object_at(self.py, address) }
    }

    fn may_be_garbage(&self, address: usize) -> bool {
        // SAFETY: the object is alive.
        let is_tracked = unsafe { ffi::PyObject_GC_IsTracked(self.get(address).as_ptr()) != 0 };
        if is_tracked {
            self.reference_count(address) == 1 || !self.lasting.contains(address)
        } else {
            is_hidden_handle(self.get(address))
        }
    }
}

impl Heap for Objects<'_, '_> {
    fn attached(&self, attachment: u32) -> Option<usize> {
        match self.attached.get((attachment as usize).checked_sub(1)?)? {
            Attached::Origin(object) => {
                Some(object.address()).filter(|&at| self.may_be_garbage(at))
            }
            Attached::Handle(_) | Attached::Tvm(_) => None,
        }
    }

    fn reference_count(&self, object: usize) -> usize {
        // SAFETY: the object is alive.
        unsafe { ffi::Py_REFCNT(self.get(object).as_ptr()) as usize }
    }

    fn each_object(&self, object: usize, visit: &mut dyn FnMut(usize)) {
        unsafe extern "C" fn forward(target: *mut ffi::PyObject, visit: *mut c_void) -> c_int {
            // SAFETY: it is the closure below.
            unsafe { (*visit.cast::<&mut dyn FnMut(usize)>())(target as usize) };
            0
        }
        let mut visit: &mut dyn FnMut(usize) = &mut |target| {
            if target != 0 && self.may_be_garbage(target) {
                visit(target);
            }
        };
        let object = self.get(object).as_ptr();
        // SAFETY: the collector could traverse this object now, and traversing runs no code.
        unsafe {
            if let Some(traverse) = (*ffi::Py_TYPE(object)).tp_traverse {
                traverse(object, forward, (&raw mut visit).cast());
            }
        }
    }

    fn each_term(&self, object: usize, visit: &mut dyn FnMut(&Term)) {
        match Holder::of(self.get(object)) {
            Some(Holder::Handle(handle)) => visit(&handle.term),
            Some(Holder::Key(key)) => visit(key.term.get(self.py)),
            Some(Holder::Table(table)) => table.each_term(self.py, visit),
            None => {}
        }
    }
}

enum Holder<'a> {
    Handle(&'a Handle),
    Key(&'a StructuralKey),
    Table(&'a Table),
}

impl<'a> Holder<'a> {
    fn of(object: Borrowed<'a, '_, PyAny>) -> Option<Self> {
        let key = || Some(Self::Key(object.cast_exact::<StructuralKey>().ok()?.get()));
        let table = || Some(Self::Table(object.cast::<Table>().ok()?.get()));
        Handle::of(object).map(Self::Handle).or_else(key).or_else(table)
    }

    /// That of its Rust value, which is all that PyO3 shows a `__traverse__`.
    fn address(&self) -> usize {
        match *self {
            Self::Handle(handle) => address_of(handle),
            Self::Key(key) => address_of(key),
            Self::Table(table) => address_of(table),
        }
    }
}

fn address_of<T>(value: &T) -> usize {
    std::ptr::from_ref(value).addr()
}

/// A set of objects' addresses, as a word of bits for each KiB, since neighbours are met together.
#[derive(Default)]
struct Addresses(HashMap<usize, u64>);

impl Addresses {
    fn locate(address: usize) -> (usize, u64) {
        (address >> 10, 1 << (address >> 4 & 63))
    }

    fn contains(&self, address: usize) -> bool {
        let (word, bit) = Self::locate(address);
        self.0.get(&word).is_some_and(|bits| bits & bit != 0)
    }

    /// Whether it is new, or `None` if memory is short.
    fn insert(&mut self, address: usize) -> Option<bool> {
        let (word, bit) = Self::locate(address);
        self.0.try_reserve(1).ok()?;
        let bits = self.0.entry(word).or_default();
        Some(std::mem::replace(bits, *bits | bit) & bit == 0)
    }
}
