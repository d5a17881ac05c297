//! The table behind `DedupMap` and `DedupSet`.

use std::cell::{Cell, RefCell};

use pyo3::exceptions::{PyException, PyKeyError, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};
use structhash::{DedupTable, Options, Slot, Term};

use crate::collector;
use crate::export::Exporter;
use crate::handle::Handle;
use crate::key::StructuralKey;
use crate::read::{Purpose, Reader};
use crate::settings::{Given, Settings};
use crate::state::{self, GilCell, Owned};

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

impl Table {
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
        Ok((state::ask(py, |arena| table.borrow().find(arena, &term))?, term))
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
            state::ask(py, |arena| table.borrow_mut().find_or_insert(arena, term, entry))?;
        version.update(|version| version + u64::from(is_new));
        Ok((slot, is_new))
    }

    fn snapshot(&self, key: &Any<'_>) -> PyResult<Owned> {
        Reader::new(key.py(), Purpose::Map, self.settings).read(key)
    }

    fn listed<'py>(&self, py: Python<'py>) -> Vec<(Owned, Any<'py>, Any<'py>)> {
        let table = self.entries.get(py).table.borrow();
        let entry = |slot| {
            (
                Owned::retain(py, table.key(slot)),
                table[slot].key.bind(py).clone(),
                table[slot].value.bind(py).clone(),
            )
        };
        table.slots().map(entry).collect()
    }

    /// The key as it was given, unless it has changed since. Then its snapshot stands in for it.
    fn key<'py>(&self, py: Python<'py>, slot: Slot) -> PyResult<Any<'py>> {
        let (term, key) = {
            let table = self.entries.get(py).table.borrow();
            (Owned::retain(py, table.key(slot)), table[slot].key.bind(py).clone())
        };
        if Handle::of(key.as_borrowed()).is_some() {
            return Ok(key);
        }
        let unless_exception = |error: PyErr| {
            if error.is_instance_of::<PyException>(py) { Ok(()) } else { Err(error) }
        };
        match Reader::new(py, Purpose::Question, self.settings).read(&key) {
            Ok(now) if state::ask(py, |arena| arena.equal(&term, &now, Options::EXACT))? => {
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

    fn value(&self, py: Python<'_>, slot: Slot) -> Py<PyAny> {
        self.entries.get(py).table.borrow()[slot].value.clone_ref(py)
    }

    fn remove(&self, py: Python<'_>, slot: Slot) -> Py<PyAny> {
        let Entries { table, version } = self.entries.get(py);
        version.update(|version| version + 1);
        let (term, Entry { key, value }) = table.borrow_mut().remove(slot);
        drop((Owned::new(term), key));
        value
    }
}

#[pymethods]
impl Table {
    /// The positional arguments are the subclass's business.
    #[new]
    #[pyo3(signature = (*_args, map_free_vars=None, skip_tensor_content=None, ignore=None, include=None, commutative=None, **_kwargs))]
    fn new<'py>(
        _args: &Bound<'py, PyTuple>,
        map_free_vars: Option<bool>,
        skip_tensor_content: Option<bool>,
        ignore: Option<&Any<'py>>,
        include: Option<&Any<'py>>,
        commutative: Option<bool>,
        _kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Self> {
        let settings = Given { map_free_vars, skip_tensor_content, ignore, include, commutative }
            .resolve(_args.py(), &[])?;
        let entries = Entries {
            table: RefCell::new(DedupTable::new(settings.options)),
            version: Cell::new(0),
        };
        Ok(Self { entries: GilCell::new(entries), settings })
    }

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
        self.settings.keywords(py)
    }

    fn _get(&self, key: &Any<'_>, default: Py<PyAny>) -> PyResult<Py<PyAny>> {
        let (slot, _term) = self.find(key)?;
        Ok(slot.map_or(default, |slot| self.value(key.py(), slot)))
    }

    fn _set(&self, key: &Any<'_>, value: &Any<'_>) -> PyResult<()> {
        let (py, term) = (key.py(), self.snapshot(key)?);
        if let (slot, false) = self.find_or_insert(py, &term, key, value)? {
            let old = std::mem::replace(
                &mut self.entries.get(py).table.borrow_mut()[slot].value,
                value.clone().unbind(),
            );
            drop(old);
        }
        Ok(())
    }

    fn _setdefault(&self, key: &Any<'_>, default: &Any<'_>) -> PyResult<Py<PyAny>> {
        let (py, term) = (key.py(), self.snapshot(key)?);
        Ok(self.value(py, self.find_or_insert(py, &term, key, default)?.0))
    }

    fn _pop(&self, key: &Any<'_>, default: Py<PyAny>) -> PyResult<Py<PyAny>> {
        let (slot, _term) = self.find(key)?;
        Ok(slot.map_or(default, |slot| self.remove(key.py(), slot)))
    }

    /// Returns the key that is equal to `key`, which is added if there is none.
    fn _intern<'py>(&self, key: &Any<'py>) -> PyResult<Any<'py>> {
        let (py, term) = (key.py(), self.snapshot(key)?);
        match self.find_or_insert(py, &term, key, &py.None().into_bound(py))? {
            (_, true) => Ok(key.clone()),
            (slot, false) => self.key(py, slot),
        }
    }

    fn _add_all(&self, keys: &Any<'_>) -> PyResult<()> {
        let (py, none) = (keys.py(), keys.py().None().into_bound(keys.py()));
        let known = keys.cast_exact::<PyList>().map_or(0, |keys| keys.len());
        self.entries.get(py).table.borrow_mut().reserve(known.min(1 << 16));
        keys.try_iter()?.enumerate().try_for_each(|(index, key)| {
            let key = key?;
            self.find_or_insert(py, &*self.snapshot(&key)?, &key, &none)?;
            if index % 64 == 0 { py.check_signals() } else { Ok(()) }
        })
    }

    fn _last_key<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        let last = self.entries.get(py).table.borrow().last();
        self.key(py, last.ok_or_else(|| PyKeyError::new_err("the collection is empty"))?)
    }

    /// Adds another table's entries by their snapshots, whatever has become of their keys.
    fn _merge(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        self.settings.require_same(py, &other.settings)?;
        other
            .listed(py)
            .iter()
            .try_for_each(|(term, key, value)| self.find_or_insert(py, term, key, value).map(drop))
    }

    fn _iterate(this: &Bound<'_, Self>, keys: bool, values: bool) -> Cursor {
        let Entries { table, version } = this.get().entries.get(this.py());
        Cursor {
            table: this.clone().unbind(),
            next: table.borrow().first(),
            version: version.get(),
            keys,
            values,
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        // SAFETY: the collector runs with the GIL, and the token only unlocks the cell.
        let entries = self.entries.get(unsafe { Python::assume_attached() });
        collector::with_knot(self, |knot| visit.call(knot))?;
        let Ok(table) = entries.table.try_borrow() else { return Ok(()) };
        table.slots().try_for_each(|slot| {
            visit.call(&table[slot].key).and_then(|()| visit.call(&table[slot].value))
        })
    }

    fn __clear__(&self, py: Python<'_>) {
        self.clear(py);
    }
}

#[pyclass(module = "structhash._core")]
pub struct Cursor {
    table: Py<Table>,
    next: Option<Slot>,
    version: u64,
    keys: bool,
    values: bool,
}

#[pymethods]
impl Cursor {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        let Entries { table, version } = self.table.get().entries.get(py);
        if version.get() != self.version {
            return Err(PyRuntimeError::new_err("the collection changed size during iteration"));
        }
        let Some(slot) = self.next else { return Ok(None) };
        self.next = table.borrow().next(slot);
        let (table, value) = (self.table.get(), self.table.get().value(py, slot));
        Ok(Some(match (self.keys, self.values) {
            (true, true) => (table.key(py, slot)?, value).into_py_any(py)?,
            (true, false) => table.key(py, slot)?.unbind(),
            (false, _) => value,
        }))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.table)
    }
}
