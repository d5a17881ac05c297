//! Lets Python's collector free the cycles that run through nodes.
//!
//! A *holder* (a handle, key or table) cannot report the objects that its nodes keep alive, since
//! other holders may share those nodes. So before a full collection we look for such cycles
//! ourselves, and make a [`Proxy`] for each island of nodes and objects that is garbage. The proxy
//! reports the references that the collector cannot see. The collector then frees the objects, and
//! deals with finalizers and weak references as for any cycle. A finalizer may bring an island back
//! to life, so a proxy checks that its island is still cut off each time that it is asked.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};

use hashbrown::HashMap;
use host::internal::{Attached, Attachments, State, try_read_state, with_state};
use host::{GilCell, Object};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyModule, PyTuple};
use pyo3::{Borrowed, PyTraverseError, PyVisit, ffi, intern};
use structhash::{Arena, Heap, Island, Term};

use crate::handle::Handle;
use crate::maps::Table;
use crate::schemas::CLASSES;
use crate::snapshot::StructuralKey;

/// The proxies of the collection that is under way. Each reports this reference as its own.
static PROXIES: GilCell<RefCell<Vec<Py<Proxy>>>> = GilCell::new(RefCell::new(Vec::new()));

const OLDEST_GENERATION: usize = 2;

/// Python does not count what nodes hold, so its full collections may be far apart. We ask for one
/// when nodes hold this many objects, which is at least twice as many as after the last.
static MOST_ATTACHED: GilCell<Cell<usize>> = GilCell::new(Cell::new(FEWEST_WORTH_COLLECTING));
const FEWEST_WORTH_COLLECTING: usize = 1 << 16;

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
    // The free-threaded collector has one generation.
    let is_full = generation == OLDEST_GENERATION || cfg!(Py_GIL_DISABLED);
    // Raising `MemoryError` can start a collection even while the state is borrowed.
    if try_read_state(py, |_| ()).is_none() {
        return Ok(());
    }
    if !is_full {
        if phase == "stop" && is_due(py) {
            // SAFETY: the function takes no argument. If the call is refused, we ask again later.
            unsafe { ffi::Py_AddPendingCall(Some(collect_if_due), std::ptr::null_mut()) };
        }
        return Ok(());
    }
    if phase == "start" || !PROXIES.get(py).borrow().is_empty() {
        release_proxies(py);
    }
    if phase == "start" {
        return make_proxies(py);
    }
    let attached = with_state(py, |state| state.attachments.count());
    MOST_ATTACHED.get(py).set(FEWEST_WORTH_COLLECTING.max(2 * attached));
    Ok(())
}

/// What the arena holds, after freeing cycles through variables. For tests and benchmarks.
#[pyfunction]
pub fn usage(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    host::with_arena(py, Arena::collect_cycles);
    host::sweep(py);
    let usage = host::with_arena(py, |arena| arena.usage());
    let cells = usage.cells - host::EMPTIES.len();
    [("cells", cells), ("cell_bytes", usage.cell_bytes), ("tensors", usage.tensors)]
        .into_py_dict(py)
}

fn is_due(py: Python<'_>) -> bool {
    try_read_state(py, |state| state.attachments.count()) > Some(MOST_ATTACHED.get(py).get())
}

extern "C" fn collect_if_due(_: *mut c_void) -> c_int {
    // SAFETY: Python makes a pending call with the GIL, at a point where any code may run.
    unsafe {
        if is_due(Python::assume_attached()) {
            ffi::PyGC_Collect();
        }
    }
    0
}

fn make_proxies(py: Python<'_>) -> PyResult<()> {
    // Short of memory, the cycles wait for the next collection.
    let Some(islands) = with_state(py, |state| search(py, state)) else { return Ok(()) };
    let mut proxies = Vec::new();
    let has_room = proxies.try_reserve_exact(islands.len()).is_ok()
        && PROXIES.get(py).borrow_mut().try_reserve(islands.len()).is_ok();
    if !has_room {
        for island in islands {
            host::with_arena(py, |arena| arena.release_island(island));
        }
        return Ok(());
    }
    // Every object is secured before a new one is made.
    proxies.extend(islands.into_iter().map(|island| {
        // SAFETY: no code has run since the search met them.
        island.objects().iter().for_each(|&address| unsafe { ffi::Py_INCREF(address as *mut _) });
        let claim = Claim { island, position: None, is_final: Cell::new(false) };
        Proxy(GilCell::new(RefCell::new(Some(claim))))
    }));
    for proxy in proxies {
        let proxy = Py::new(py, proxy)?;
        let mut all = PROXIES.get(py).borrow_mut();
        if let Some(claim) = &mut *proxy.get().0.get(py).borrow_mut() {
            claim.position = Some(all.len());
        }
        all.push(proxy);
    }
    Ok(())
}

fn release_proxies(py: Python<'_>) {
    PROXIES.get(py).take().iter().for_each(|proxy| proxy.get().release(py));
    host::with_arena(py, Arena::collect_cycles);
    host::sweep(py);
}

/// An island that is taken for garbage, with a reference to each of its objects.
struct Claim {
    island: Island,
    /// Where its proxy is in [`PROXIES`].
    position: Option<usize>,
    /// Whether it was found to be cut off, and has no finalizer that could change that.
    is_final: Cell<bool>,
}

impl Claim {
    fn holds(&self, arena: &Arena, objects: &Objects<'_, '_>) -> bool {
        if self.is_final.get() {
            return true;
        }
        let holds = arena.is_cut_off(&self.island, objects);
        // The free-threaded collector disturbs reference counts once it has found its garbage, so no
        // later check can pass. An island with a finalizer then waits for the next collection.
        if cfg!(Py_GIL_DISABLED) && holds {
            let all = self.island.objects().iter();
            self.is_final.set(!all.copied().any(|address| objects.awaits_finalizer(address)));
        }
        holds
    }
}

#[pyclass(frozen, module = "structhash._core")]
pub struct Proxy(GilCell<RefCell<Option<Claim>>>);

impl Proxy {
    fn release(&self, py: Python<'_>) {
        let Some(Claim { island, .. }) = self.0.get(py).take() else { return };
        // SAFETY: these are the claim's own references, each given up once.
        island.objects().iter().for_each(|&address| unsafe { ffi::Py_DECREF(address as *mut _) });
        host::with_arena(py, |arena| arena.release_island(island));
        host::sweep(py);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // SAFETY: proxies are made and dropped with the GIL.
        self.release(unsafe { Python::assume_attached() });
    }
}

#[pymethods]
impl Proxy {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        // SAFETY: the collector runs with the GIL, and nothing here runs code.
        let py = unsafe { Python::assume_attached() };
        let (Ok(claim), Ok(all)) = (self.0.get(py).try_borrow(), PROXIES.get(py).try_borrow())
        else {
            return Ok(());
        };
        let Some(claim @ Claim { island, position: Some(position), .. }) = &*claim else {
            return Ok(());
        };
        let report = |state: &State| {
            let objects = Objects::new(py, &state.attachments);
            // If not, whatever goes unreported counts as held from outside.
            if !claim.holds(&state.arena, &objects) {
                return Ok(());
            }
            visit.call(all.get(*position).filter(|own| std::ptr::eq(own.get(), self)))?;
            let attached = state.arena.attached_to(island, &objects);
            let mut held = island.objects().iter().copied().chain(attached);
            held.try_for_each(|address| visit.call(objects.get(address).as_unbound()))
        };
        try_read_state(py, report).unwrap_or(Ok(()))
    }

    fn __clear__(&self, py: Python<'_>) {
        self.release(py);
    }
}

/// Every such cycle leads from a foreign object that a node keeps, or from a handle's `__dict__`, to
/// a holder. Usually nothing does, and then no node is read.
fn search(py: Python<'_>, state: &mut State) -> Option<Vec<Island>> {
    let mut objects = Objects::new(py, &state.attachments);
    let is_start =
        |attached: &&Attached| matches!(attached, Attached::Origin(_) | Attached::Handle(_));
    let mut starts = state.attachments.iter().filter(is_start).peekable();
    starts.peek()?;
    CLASSES.with(py, |classes| {
        let mut lasting = classes.values().map(Object::address).chain(modules(py));
        lasting.try_for_each(|address| objects.lasting.insert(address).map(drop))
    })?;

    let (mut seen, mut pending, mut holders) = (Addresses::default(), Vec::new(), Vec::new());
    let mut meet = |address, pending: &mut Vec<usize>| {
        let is_shared = objects.reference_count(address) > 1;
        if (!is_shared || seen.insert(address) == Some(true)) && pending.try_reserve(1).is_ok() {
            pending.push(address);
        }
    };
    for start in starts {
        match *start {
            Attached::Origin(ref object) if objects.may_be_garbage(object.address()) => {
                meet(object.address(), &mut pending)
            }
            Attached::Handle(handle) if objects.may_be_garbage(handle.addr()) => {
                objects.each_object(handle.addr(), &mut |target| meet(target, &mut pending))
            }
            _ => {}
        }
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

/// Python's objects. It is only given addresses of objects that are alive, while no code runs.
struct Objects<'a, 'py> {
    py: Python<'py>,
    attachments: &'a Attachments,
    /// Modules and classes that are alive anyway, and through which everything can be reached.
    lasting: Addresses,
}

impl<'a, 'py> Objects<'a, 'py> {
    fn new(py: Python<'py>, attachments: &'a Attachments) -> Self {
        Self { py, attachments, lasting: Addresses::default() }
    }

    fn get(&self, address: usize) -> Borrowed<'_, 'py, PyAny> {
        // SAFETY: with no code run, what was alive still is.
        unsafe { Borrowed::from_ptr(self.py, address as *mut _) }
    }

    fn awaits_finalizer(&self, address: usize) -> bool {
        let object = self.get(address).as_ptr();
        // SAFETY: the object is alive.
        unsafe {
            ffi::PyObject_IS_GC(object) != 0
                && (*ffi::Py_TYPE(object)).tp_finalize.is_some()
                && ffi::PyObject_GC_IsFinalized(object) == 0
        }
    }

    fn may_be_garbage(&self, address: usize) -> bool {
        let object = self.get(address);
        // SAFETY: the object is alive.
        if unsafe { ffi::PyObject_GC_IsTracked(object.as_ptr()) != 0 } {
            return self.reference_count(address) == 1 || !self.lasting.contains(address);
        }
        // Python stops tracking a tuple that holds only what it cannot see into, as handles are.
        self.reference_count(address) > 0
            && (object.is_exact_instance_of::<PyTuple>() || Holder::of(object).is_some())
    }
}

impl Heap for Objects<'_, '_> {
    fn attached(&self, attachment: u32) -> Option<usize> {
        self.attachments.kept_alive_by(attachment).filter(|&address| self.may_be_garbage(address))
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
        // SAFETY: the collector could traverse such an object now, and traversing runs no code.
        unsafe {
            if ffi::PyObject_IS_GC(object) != 0
                && let Some(traverse) = (*ffi::Py_TYPE(object)).tp_traverse
            {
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
