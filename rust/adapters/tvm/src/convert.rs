//! Python's values as TVM's own functions would take them.
//!
//! TVM converts nested lists, tuples and dicts by recursion, which crashes on a deep or cyclic one
//! and unfolds what is shared. So it is given one container at a time, innermost first.

use hashbrown::HashMap;
use host::from_core;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use structhash::Error;

use super::chains;
use super::library::{Held, Library};

type Any<'py> = Bound<'py, PyAny>;

/// A container that is being converted.
struct Open<'py> {
    container: Any<'py>,
    /// Only a dict has them.
    keys: Option<Bound<'py, PyList>>,
    /// Those before `next` hold no Python container any more.
    items: Vec<Any<'py>>,
    next: usize,
    height: usize,
}

impl<'py> Open<'py> {
    fn new(container: Any<'py>) -> PyResult<Self> {
        let (keys, items) = match container.cast::<PyDict>() {
            Ok(dict) => (Some(dict.keys()), dict.values().iter().collect()),
            Err(_) => (None, container.try_iter()?.collect::<PyResult<_>>()?),
        };
        Ok(Self { container, keys, items, next: 0, height: 0 })
    }

    fn flattened(&self) -> PyResult<Any<'py>> {
        let py = self.container.py();
        let Some(keys) = &self.keys else { return Ok(PyTuple::new(py, &self.items)?.into_any()) };
        let dict = PyDict::new(py);
        keys.iter().zip(&self.items).try_for_each(|(key, item)| dict.set_item(key, item))?;
        Ok(dict.into_any())
    }
}

impl Library {
    #[inline]
    pub fn convert(&self, value: &Any<'_>) -> PyResult<Held> {
        match self.object_of(value)? {
            Some(object) => Ok(object),
            None if self.is_container(value)? => self.convert_nested(value),
            None => self.convert_flat(value),
        }
    }

    /// Whether TVM would make an `Array` or a `Map` of its items.
    fn is_container(&self, value: &Any<'_>) -> PyResult<bool> {
        let py = value.py();
        for base in [py.get_type::<PyList>(), py.get_type::<PyTuple>(), py.get_type::<PyDict>()] {
            if value.get_type().is(&base) {
                return Ok(true);
            }
        }
        let is_derived = value.is_instance_of::<PyList>()
            || value.is_instance_of::<PyTuple>()
            || value.is_instance_of::<PyDict>();
        Ok(is_derived && !self.converts_itself.bind(py).call1((value.get_type(),))?.is_truthy()?)
    }

    #[inline(never)]
    fn convert_nested(&self, root: &Any<'_>) -> PyResult<Held> {
        let py = root.py();
        chains::free_unused(py);
        // By address: the container, which keeps that in use, and its conversion and height.
        let mut met = HashMap::<usize, (Any<'_>, Option<(Any<'_>, usize)>)>::new();
        let (mut open, mut parents) = (Open::new(root.clone())?, Vec::new());
        loop {
            let Some(item) = open.items.get_mut(open.next) else {
                let converted = self.convert_flat(&open.flattened()?)?;
                if open.height >= chains::PIECE {
                    chains::keep(py, converted.clone());
                }
                let Some(parent) = parents.pop() else { return Ok(converted) };
                let Open { container, height, .. } = std::mem::replace(&mut open, parent);
                let done = Some((converted.into_python(py)?, height));
                met.insert(container.as_ptr().addr(), (container, done));
                continue;
            };
            if self.is_container(item)? {
                match met.get(&item.as_ptr().addr()) {
                    Some((_, Some((converted, height)))) => {
                        *item = converted.clone();
                        open.height = open.height.max(height + 1);
                    }
                    Some((_, None)) => return Err(from_core(Error::Cycle)),
                    None => {
                        met.insert(item.as_ptr().addr(), (item.clone(), None));
                        let inner = Open::new(item.clone())?;
                        parents.push(std::mem::replace(&mut open, inner));
                        continue;
                    }
                }
            }
            open.next += 1;
        }
    }
}
