//! The table behind `DedupMap` and `DedupSet`.

mod kinds;

use std::cell::{Cell, RefCell};

use host::{GilCell, Owned, Purpose, Settings, fallible, from_core};
use pyo3::exceptions::{PyException, PyKeyError, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};
use structhash::{DedupTable, Options, Slot, Term};

pub use kinds::{MapTable, SetTable};

use crate::allocator;
use crate::export::Exporter;
use crate::handle::Handle;
use crate::read::Reader;
use crate::settings::{self, Given};
use crate::snapshot::StructuralKey;

type Any<'py> = Bound<'py, PyAny>;

struct Entry {
    /// As the user gave it.
    key: Py<PyAny>,
    value: Py<PyAny>,
}

/// Like the arena, it is never borrowed while Python code runs.
struct Entries {
    table: RefCell<DedupTable<Entry>>,
    /// Counts insertions and removals, so that an iterator notices them.
    version: Cell<u64>,
}

impl Entries {
    fn clear(&self) {
        self.version.update(|version| version + 1);
        let entries = self.table.borrow_mut().take_all();
        entries.for_each(|(key, entry)| drop((Owned::new(key), entry)));
    }
}

impl Drop for Entries {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Keys under structural equality, with their values, in insertion order.
#[pyclass(frozen, subclass, module = "structhash._core")]
pub struct Table {
    entries: GilCell<Entries>,
    settings: Settings,
}

/// Whether a key is plainly one that cannot change. Looks at no more than `budget` objects.
fn is_frozen(key: &Any<'_>, budget: &mut usize) -> bool {
    if let Ok(items) = key.cast_exact::<PyTuple>() {
        let Some(left) = budget.checked_sub(items.len()) else { return false };
        *budget = left;
        return items.as_slice().iter().all(|item| is_frozen(item, budget));
    }
    key.is_exact_instance_of::<PyInt>()
        || key.is_exact_instance_of::<PyString>()
        || key.is_exact_instance_of::<PyFloat>()
        || key.is_exact_instance_of::<PyBytes>()
        || key.is_none()
        || Handle::of(key.as_borrowed()).is_some()
        || key.is_exact_instance_of::<StructuralKey>()
}

impl Table {
    fn new<'py>(py: Python<'py>, options: Option<&Bound<'py, PyDict>>) -> PyResult<Self> {
        let option = |name| -> PyResult<Option<Any<'py>>> {
            let value = options.map(|options| options.get_item(name)).transpose()?;
            Ok(value.flatten().filter(|value| !value.is_none()))
        };
        let flag = |name| option(name)?.map(|value| value.extract::<bool>()).transpose();
        let (ignore, include) = (option("ignore")?, option("include")?);
        let given = Given {
            map_free_vars: flag("map_free_vars")?,
            skip_tensor_content: flag("skip_tensor_content")?,
            ignore: ignore.as_ref(),
            include: include.as_ref(),
            commutative: flag("commutative")?,
        };
        let settings = given.resolve(py, &[])?;
        let table = RefCell::new(DedupTable::new(settings.options));
        Ok(Self { entries: GilCell::new(Entries { table, version: Cell::new(0) }), settings })
    }

    pub fn each_term(&self, py: Python<'_>, mut visit: impl FnMut(&Term)) {
        if let Ok(table) = self.entries.get(py).table.try_borrow() {
            table.slots().for_each(|slot| visit(table.key(slot)));
        }
    }

    fn find(&self, key: &Any<'_>) -> PyResult<(Option<Slot>, Owned)> {
        let py = key.py();
        let term = Reader::new(py, Purpose::Question, self.settings).read(key)?;
        let table = &self.entries.get(py).table;
        // Dropping the term can run code that moves the slot, so the caller drops it last.
        Ok((host::ask(py, |arena| table.borrow().find(arena, &term))?, term))
    }

    fn find_or_insert(
        &self,
        py: Python<'_>,
        term: &Term,
        key: &Any<'_>,
        value: &Any<'_>,
    ) -> PyResult<(Slot, bool)> {
        let Entries { table, version } = self.entries.get(py);
        let entry = || Entry { key: key.clone().unbind(), value: value.clone().unbind() };
        let (slot, is_new) =
            host::ask(py, |arena| table.borrow_mut().find_or_insert(arena, term, entry))?;
        version.update(|version| version + u64::from(is_new));
        Ok((slot, is_new))
    }

    fn snapshot(&self, key: &Any<'_>) -> PyResult<Owned> {
        allocator::require_room().map_err(from_core)?;
        Reader::new(key.py(), Purpose::Map, self.settings).read(key)
    }

    fn listed<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Owned, Any<'py>, Any<'py>)>> {
        let table = self.entries.get(py).table.borrow();
        let entry = |slot| {
            let Entry { key, value } = &table[slot];
            (Owned::retain(py, table.key(slot)), key.bind(py).clone(), value.bind(py).clone())
        };
        let mut entries = fallible::with_room(table.len())?;
        entries.extend(table.slots().map(entry));
        Ok(entries)
    }

    fn key<'py>(&self, py: Python<'py>, slot: Slot) -> PyResult<Any<'py>> {
        let table = &self.entries.get(py).table;
        let key = table.borrow()[slot].key.bind(py).clone();
        self.key_or_snapshot(key, || Owned::retain(py, table.borrow().key(slot)))
    }

    /// The key as it was given, unless it has changed since. Then its snapshot stands in for it.
    fn key_or_snapshot<'py>(
        &self,
        key: Any<'py>,
        snapshot: impl FnOnce() -> Owned,
    ) -> PyResult<Any<'py>> {
        if is_frozen(&key, &mut 64) {
            return Ok(key);
        }
        let (py, term) = (key.py(), snapshot());
        let unless_exception = |error: PyErr| {
            if error.is_instance_of::<PyException>(py) { Ok(()) } else { Err(error) }
        };
        match Reader::new(py, Purpose::Question, self.settings).read(&key) {
            Ok(now) if host::ask(py, |arena| arena.equal(&term, &now, Options::EXACT))? => {
                return Ok(key);
            }
            Ok(_) => {}
            Err(error) => unless_exception(error)?,
        }
        Exporter::new(py).export(Owned::retain(py, &term)).or_else(|error| {
            unless_exception(error)?;
            StructuralKey { term: GilCell::new(term), settings: self.settings }
                .into_bound_py_any(py)
        })
    }

    fn value<'py>(&self, py: Python<'py>, slot: Slot) -> Any<'py> {
        self.entries.get(py).table.borrow()[slot].value.bind(py).clone()
    }

    fn remove<'py>(&self, py: Python<'py>, slot: Slot) -> (Owned, Any<'py>, Any<'py>) {
        let Entries { table, version } = self.entries.get(py);
        version.update(|version| version + 1);
        let (term, Entry { key, value }) = table.borrow_mut().remove(slot);
        (Owned::new(term), key.into_bound(py), value.into_bound(py))
    }

    fn get<'py>(&self, key: &Any<'py>) -> PyResult<Option<Any<'py>>> {
        let (slot, _term) = self.find(key)?;
        Ok(slot.map(|slot| self.value(key.py(), slot)))
    }

    fn set(&self, key: &Any<'_>, value: &Any<'_>) -> PyResult<()> {
        self.replace(&*self.snapshot(key)?, key, value).map(drop)
    }

    /// Returns the value that was there.
    fn replace<'py>(
        &self,
        term: &Term,
        key: &Any<'py>,
        value: &Any<'py>,
    ) -> PyResult<Option<Any<'py>>> {
        let py = key.py();
        let (slot, false) = self.find_or_insert(py, term, key, value)? else { return Ok(None) };
        let stored = &mut self.entries.get(py).table.borrow_mut()[slot].value;
        Ok(Some(std::mem::replace(stored, value.clone().unbind()).into_bound(py)))
    }

    /// One reader takes all the keys, so an adapter's roots share what they refer to.
    fn set_all<'py>(&self, py: Python<'py>, entries: &[(Any<'py>, Any<'py>)]) -> PyResult<()> {
        self.entries.get(py).table.borrow_mut().reserve(entries.len().min(1 << 16));
        // Dropping one can run code, so they outlast the reader.
        let mut replaced = Vec::new();
        let mut reader = Reader::new(py, Purpose::Map, self.settings);
        for (index, (key, value)) in entries.iter().enumerate() {
            allocator::require_room().map_err(from_core)?;
            let term = reader.read(key)?;
            reader.forget_all_but_pointers(key);
            replaced.extend(self.replace(&term, key, value)?.filter(|old| !old.is_none()));
            if index % 64 == 0 {
                reader.check_signals()?;
            }
        }
        Ok(())
    }

    fn get_or_insert<'py>(&self, key: &Any<'py>, default: &Any<'py>) -> PyResult<Any<'py>> {
        let (py, term) = (key.py(), self.snapshot(key)?);
        Ok(self.value(py, self.find_or_insert(py, &term, key, default)?.0))
    }

    fn take<'py>(&self, key: &Any<'py>) -> PyResult<Option<Any<'py>>> {
        let (slot, _term) = self.find(key)?;
        Ok(slot.map(|slot| self.remove(key.py(), slot).2))
    }

    /// The entry is removed before any code runs, so two threads never take the same one.
    fn take_last<'py>(&self, py: Python<'py>) -> PyResult<(Any<'py>, Any<'py>)> {
        let last = self.entries.get(py).table.borrow().last();
        let last = last.ok_or_else(|| PyKeyError::new_err("the collection is empty"))?;
        let (term, key, value) = self.remove(py, last);
        Ok((self.key_or_snapshot(key, || term)?, value))
    }

    /// Returns the key that is equal to `key`, which is added if there is none.
    fn intern<'py>(&self, key: &Any<'py>) -> PyResult<Any<'py>> {
        let (py, term) = (key.py(), self.snapshot(key)?);
        match self.find_or_insert(py, &term, key, &py.None().into_bound(py))? {
            (_, true) => Ok(key.clone()),
            (slot, false) => self.key(py, slot),
        }
    }
}

#[pymethods]
impl Table {
    fn __len__(&self, py: Python<'_>) -> usize {
        self.entries.get(py).table.borrow().len()
    }

    fn __contains__(&self, key: &Any<'_>) -> PyResult<bool> {
        Ok(self.find(key)?.0.is_some())
    }

    fn __iter__(this: &Bound<'_, Self>) -> Cursor {
        Self::_iterate(this, true, false)
    }

    /// Remove every entry.
    fn clear(&self, py: Python<'_>) {
        self.entries.get(py).clear();
    }

    fn _options<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        settings::keywords(py, &self.settings)
    }

    /// Adds another table's entries by their snapshots, whatever has become of their keys.
    fn _merge(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        settings::require_same(py, &self.settings, &other.settings)?;
        other
            .listed(py)?
            .iter()
            .try_for_each(|(term, key, value)| self.find_or_insert(py, term, key, value).map(drop))
    }

    fn _iterate(this: &Bound<'_, Self>, keys: bool, values: bool) -> Cursor {
        let Entries { table, version } = this.get().entries.get(this.py());
        Cursor {
            table: this.clone().unbind(),
            next: GilCell::new(Cell::new(table.borrow().first())),
            version: version.get(),
            keys,
            values,
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        // SAFETY: the collector runs with the GIL, and the token only unlocks the cell.
        let entries = self.entries.get(unsafe { Python::assume_attached() });
        let Ok(table) = entries.table.try_borrow() else { return Ok(()) };
        table.slots().try_for_each(|slot| {
            visit.call(&table[slot].key).and_then(|()| visit.call(&table[slot].value))
        })
    }

    fn __clear__(&self, py: Python<'_>) {
        self.clear(py);
    }
}

#[pyclass(frozen, module = "structhash._core")]
pub struct Cursor {
    table: Py<Table>,
    next: GilCell<Cell<Option<Slot>>>,
    version: u64,
    keys: bool,
    values: bool,
}

#[pymethods]
impl Cursor {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Any<'py>>> {
        let (table, next) = (self.table.get(), self.next.get(py));
        let entries = table.entries.get(py);
        if entries.version.get() != self.version {
            return Err(PyRuntimeError::new_err("the collection changed size during iteration"));
        }
        let Some(slot) = next.get() else { return Ok(None) };
        next.set(entries.table.borrow().next(slot));
        // Reading the key can run code, so the value is taken first.
        let value = self.values.then(|| table.value(py, slot));
        let key = self.keys.then(|| table.key(py, slot)).transpose()?;
        Ok(match (key, value) {
            (Some(key), Some(value)) => Some((key, value).into_bound_py_any(py)?),
            (key, value) => key.or(value),
        })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.table)
    }
}
