//! Fetches a tensor's data from whichever field holds it, and checks that it is all there.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use host::fallible;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PySlice};
use structhash::Bytes;

use super::{Any, Weight};
use crate::elements::Message;
use crate::listing::range_in;
use crate::names::text_object;
use crate::{helper, refusal, wire};

/// The Python side's `Fetched`.
type Fetched<'py> =
    (Option<Any<'py>>, Bound<'py, PyBytes>, Vec<(String, PyReadonlyArray1<'py, u8>)>);

pub enum Data {
    /// It is serialized within these bytes.
    Wire(Py<PyBytes>, Range<usize>),
    /// Its name, and a function that returns its data. See [`super::OnnxWeight`].
    Deferred(Py<PyAny>, Py<PyAny>),
}

/// The data of a tensor, as `raw_data` would hold it.
pub enum Stored<'py> {
    /// In memory that never changes.
    Frozen(Bytes, Range<usize>),
    /// Bytes, elements or strings.
    Array(Any<'py>),
}

impl<'py> Stored<'py> {
    fn within(owner: &Bound<'py, PyBytes>, part: &[u8]) -> Self {
        Self::Frozen(Arc::new(PyBackedBytes::from(owner.clone())), range_in(owner, part))
    }

    fn owned(bytes: Vec<u8>) -> Self {
        let range = 0..bytes.len();
        Self::Frozen(Arc::new(bytes), range)
    }

    /// Drops what lies past this many bytes, if it is all zeros: padding, which no reader takes.
    #[cold]
    fn without_padding(self, nbytes: usize) -> PyResult<Self> {
        match self {
            Self::Frozen(bytes, range) => {
                let end = range.start + nbytes;
                let is_padding = (*bytes).as_ref()[end..range.end].iter().all(|&byte| byte == 0);
                Ok(Self::Frozen(bytes, if is_padding { range.start..end } else { range }))
            }
            Self::Array(array) => {
                let (py, end) = (array.py(), nbytes as isize);
                let is_padding = array.cast::<PyArray1<u8>>().is_ok()
                    && !array
                        .get_item(PySlice::new(py, end, isize::MAX, 1))?
                        .call_method0("any")?
                        .is_truthy()?;
                Ok(Self::Array(if is_padding {
                    array.get_item(PySlice::new(py, 0, end, 1))?
                } else {
                    array
                }))
            }
        }
    }

    fn len(&self) -> PyResult<usize> {
        match self {
            Self::Frozen(_, range) => Ok(range.len()),
            Self::Array(array) => array.getattr(intern!(array.py(), "nbytes"))?.extract(),
        }
    }
}

impl Weight {
    pub(super) fn label<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        match &self.data {
            Data::Wire(owner, range) => {
                text_object(py, Message::parse(py, &owner.as_bytes(py)[range.clone()])?.name)
            }
            Data::Deferred(label, _) => Ok(label.bind(py).clone()),
        }
    }

    fn require(&self, py: Python<'_>, found: usize, needed: u128, unit: &str) -> PyResult<()> {
        match (found as u128).cmp(&needed) {
            Ordering::Equal => Ok(()),
            order => self.refuse_size(py, (&found, order), needed, unit),
        }
    }

    #[cold]
    pub(super) fn refuse_size(
        &self,
        py: Python<'_>,
        (found, order): (&dyn fmt::Display, Ordering),
        needed: u128,
        unit: &str,
    ) -> PyResult<()> {
        let label = self.label(py)?;
        let lack = format!("the tensor {label:?}, a {self}, needs {needed} {unit} but has {found}");
        let remedy = match order {
            Ordering::Greater => "cut its data to that size, or give it the shape of its data",
            _ => "export the model again with all of its weights",
        };
        Err(refusal(py, format!("{lack}; {remedy}")))
    }

    pub(super) fn stored<'py>(&self, py: Python<'py>) -> PyResult<Stored<'py>> {
        let (owner, range, fetched, integers) = match &self.data {
            Data::Wire(owner, range) => (owner.bind(py).clone(), range.clone(), None, Vec::new()),
            Data::Deferred(_, fetch) => {
                let (raw, typed, integers): Fetched<'py> = fetch.bind(py).call0()?.extract()?;
                let range = 0..typed.as_bytes().len();
                (typed, range, raw, integers)
            }
        };
        let mut message = Message::parse(py, &owner.as_bytes()[range])?;
        integers.iter().for_each(|(field, _)| message.add_field(field));
        let raw = match fetched.map(Bound::cast_into_exact::<PyBytes>) {
            Some(Ok(raw)) => Some(Stored::within(&raw, raw.as_bytes())),
            Some(Err(array)) => Some(Stored::Array(array.into_inner())),
            None => message.raw.map(|raw| Stored::within(&owner, raw)),
        };
        let mut stored = match raw {
            Some(raw) if !self.element.is_string() && message.typed_fields().next().is_none() => {
                raw
            }
            raw => {
                self.require_one_field(py, &message, raw.map_or(Ok(0), |raw| raw.len())? > 0)?;
                match integers.first() {
                    Some((_, integers)) => {
                        let narrowed = self.narrowed(py, integers.as_slice()?)?;
                        narrowed
                            .map_or_else(|| Stored::Array(integers.as_any().clone()), Stored::owned)
                    }
                    None => self.typed(&owner, &message)?,
                }
            }
        };
        if self.element.is_string() {
            self.require(py, message.strings.len(), self.count(), "strings")?;
        } else if stored.len()? as u128 != self.nbytes {
            if stored.len()? as u128 > self.nbytes {
                stored = stored.without_padding(self.nbytes as usize)?;
            }
            self.require(py, stored.len()?, self.nbytes, "bytes")?;
        }
        Ok(stored)
    }

    fn require_one_field(
        &self,
        py: Python<'_>,
        message: &Message<'_>,
        has_raw: bool,
    ) -> PyResult<()> {
        let (name, field) = (&self.element.name, self.element.field());
        if !has_raw && message.typed_fields().all(|used| used == field) {
            return Ok(());
        }
        let found = has_raw.then_some("raw_data").into_iter().chain(message.typed_fields());
        let (label, found) = (self.label(py)?, found.collect::<Vec<_>>().join(" and "));
        let problem = format!("the {name} tensor {label:?} has {found}");
        Err(refusal(py, format!("{problem}; keep its data in {field} alone")))
    }

    fn typed<'py>(
        &self,
        owner: &Bound<'py, PyBytes>,
        message: &Message<'_>,
    ) -> PyResult<Stored<'py>> {
        let py = owner.py();
        match (self.element.field(), message.numbers) {
            ("string_data", _) => {
                let strings = message.strings.iter().map(|string| fallible::bytes(py, string));
                let strings = fallible::tuple(py, strings.collect::<PyResult<_>>()?)?;
                helper(py, "_weights", "strings")?.call1((strings,)).map(Stored::Array)
            }
            (_, None) => Ok(Stored::owned(Vec::new())),
            ("float_data" | "double_data", Some(raw)) => Ok(Stored::within(owner, raw)),
            (_, Some(packed)) => {
                let integers = wire::unpacked(packed, self.element.integer_size())?;
                Ok(Stored::owned(self.narrowed(py, &integers)?.unwrap_or(integers)))
            }
        }
    }

    /// Turns the integers of its field into raw data, unless they are that already.
    fn narrowed(&self, py: Python<'_>, integers: &[u8]) -> PyResult<Option<Vec<u8>>> {
        let element = self.element;
        if element.bits == 8 * element.integer_size() {
            return Ok(None);
        }
        let Some(raw) = element.narrowed(integers)? else {
            let (label, name, field) = (self.label(py)?, &element.name, element.field());
            let problem = format!("the tensor {label:?} has numbers in {field} that are no {name}");
            return Err(refusal(py, format!("{problem}; bring them into that type's range")));
        };
        Ok(Some(raw))
    }
}
