//! The names of one model, each stored once, so that the rest compares numbers.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable};
use host::fallible;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::refusal;

/// The default is the empty name.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Name(u32);

impl Name {
    pub const EMPTY: Self = Self(0);

    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
    }
}

struct Entry {
    range: Range<usize>,
    /// Whether it came from a `str` with lone surrogates, and so is text although it is not UTF-8.
    /// Protobuf gives `bytes` for such a name.
    has_surrogates: bool,
}

pub struct Names {
    pool: Vec<u8>,
    entries: Vec<Entry>,
    /// With a part of each one's hash, so that growing reads no name.
    table: HashTable<(Name, u32)>,
    hasher: DefaultHashBuilder,
}

impl Default for Names {
    fn default() -> Self {
        let (pool, table, hasher) = Default::default();
        Self { pool, entries: vec![Entry { range: 0..0, has_surrogates: false }], table, hasher }
    }
}

impl Names {
    #[inline]
    pub fn intern(&mut self, text: &[u8]) -> Name {
        self.find_or_add(text, false)
    }

    /// For a name that is only ever shown. It equals no other.
    pub fn add(&mut self, text: &[u8]) -> Name {
        if text.is_empty() { Name::EMPTY } else { self.push(text, false) }
    }

    /// Likewise, for what [`Names::of`] takes.
    pub fn add_object(&mut self, name: &Bound<'_, PyAny>) -> PyResult<Name> {
        match name.cast::<PyString>().map(|text| text.to_str()) {
            Ok(Ok(text)) => Ok(self.add(text.as_bytes())),
            _ => self.of(name),
        }
    }

    /// Takes a `str`, `bytes`, or `None` for the empty name.
    pub fn of(&mut self, name: &Bound<'_, PyAny>) -> PyResult<Name> {
        if let Ok(text) = name.cast::<PyString>() {
            if let Ok(text) = text.to_str() {
                return Ok(self.intern(text.as_bytes()));
            }
            let encoded = text.call_method1("encode", ("utf-8", "surrogatepass"))?;
            Ok(self.find_or_add(encoded.cast::<PyBytes>()?.as_bytes(), true))
        } else if name.is_none() {
            Ok(Name::EMPTY)
        } else {
            Ok(self.intern(name.cast::<PyBytes>()?.as_bytes()))
        }
    }

    fn find_or_add(&mut self, text: &[u8], has_surrogates: bool) -> Name {
        if text.is_empty() {
            return Name::EMPTY;
        }
        let short = self.hasher.hash_one(text) as u32;
        let spread = |short: u32| u64::from(short) << 32 | u64::from(short);
        let is_same = |&(name, hash): &(Name, u32)| {
            hash == short
                && self.bytes(name) == text
                && self.entry(name).has_surrogates == has_surrogates
        };
        if let Some(&(name, _)) = self.table.find(spread(short), is_same) {
            return name;
        }
        let name = self.push(text, has_surrogates);
        self.table.insert_unique(spread(short), (name, short), |&(_, hash)| spread(hash));
        name
    }

    fn push(&mut self, text: &[u8], has_surrogates: bool) -> Name {
        let start = self.pool.len();
        self.pool.extend_from_slice(text);
        self.entries.push(Entry { range: start..self.pool.len(), has_surrogates });
        Name(self.entries.len() as u32 - 1)
    }

    fn entry(&self, name: Name) -> &Entry {
        &self.entries[name.0 as usize]
    }

    #[inline]
    pub fn bytes(&self, name: Name) -> &[u8] {
        &self.pool[self.entry(name).range.clone()]
    }

    /// Whether Python has it as a `str`, rather than as `bytes`.
    #[inline]
    pub fn is_str(&self, name: Name) -> bool {
        let bytes = self.bytes(name);
        bytes.is_ascii() || self.entry(name).has_surrogates || str::from_utf8(bytes).is_ok()
    }

    pub fn object<'py>(&self, py: Python<'py>, name: Name) -> PyResult<Bound<'py, PyAny>> {
        if self.entry(name).has_surrogates {
            let encoded = fallible::bytes(py, self.bytes(name))?;
            return encoded.call_method1("decode", ("utf-8", "surrogatepass"));
        }
        text_object(py, self.bytes(name))
    }

    /// What Python's `str` makes of it.
    pub fn as_str(&mut self, py: Python<'_>, name: Name) -> PyResult<Name> {
        if self.is_str(name) { Ok(name) } else { self.of(self.object(py, name)?.str()?.as_any()) }
    }

    /// What Python's `repr` makes of it.
    #[cold]
    pub fn quoted(&self, py: Python<'_>, name: Name) -> String {
        self.object(py, name).map(|name| format!("{name:?}")).unwrap_or_default()
    }

    #[cold]
    pub fn shown(&self, name: Name) -> String {
        String::from_utf8_lossy(self.bytes(name)).into()
    }

    pub fn require_utf8(&self, py: Python<'_>, name: Name) -> PyResult<Name> {
        if self.is_str(name) {
            return Ok(name);
        }
        let name = self.quoted(py, name);
        Err(refusal(py, format!("the name {name} is not UTF-8; export the model again")))
    }
}

/// A string field, as protobuf gives it.
pub fn text_object<'py>(py: Python<'py>, text: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    match str::from_utf8(text) {
        Ok(_) => PyString::from_bytes(py, text).map(Bound::into_any),
        Err(_) => fallible::bytes(py, text),
    }
}
