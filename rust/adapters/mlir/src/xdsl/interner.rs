//! Interns xDSL's types and operation heads, so that each distinct one is read only once.
//!
//! xDSL makes each attribute anew for each use, and encoding one as a key of words costs far less
//! than reading it. Attributes with one key read alike, but those that read alike may have two
//! keys.

use hashbrown::HashMap;
use host::scalars;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFrozenSet, PyTuple};
use structhash::Leaf;

use super::classes::{Classes, Form};
use super::{Any, load};

/// An attribute whose key would have more words than this is not interned. That also bounds the
/// recursion.
const LONGEST: usize = 96;

/// The low byte of a word, above which a count may follow. They are odd, unlike any address.
#[derive(Clone, Copy)]
enum Mark {
    None = 1,
    Bool = 3,
    Int = 5,
    Float = 7,
    Str = 9,
    Bytes = 11,
    Tuple = 13,
    Set = 15,
    Table = 17,
}

pub struct Interner<'py> {
    classes: &'static Classes,
    words: Vec<u64>,
    types: HashMap<Vec<u64>, Any<'py>>,
    /// The number of each head, with an operation that keeps the addresses in its key in use.
    heads: HashMap<Vec<u64>, (usize, Any<'py>)>,
}

impl<'py> Interner<'py> {
    pub fn new(classes: &'static Classes) -> Self {
        let (words, types, heads) = Default::default();
        Self { classes, words, types, heads }
    }

    /// The first type that had the same key as this one.
    #[inline]
    pub fn intern_type(&mut self, given: Any<'py>) -> PyResult<Any<'py>> {
        self.words.clear();
        if !self.encode(&given)? {
            return Ok(given);
        }
        Ok(self.types.entry_ref(&self.words[..]).or_insert(given).clone())
    }

    /// A number for an operation's class, which [`Classes`] must know, and its two tables.
    #[inline]
    pub fn head(&mut self, operation: &Any<'py>, tables: [Any<'py>; 2]) -> PyResult<Option<usize>> {
        self.words.clear();
        self.words.push(operation.get_type_ptr().addr() as u64);
        for table in &tables {
            let table = table.cast::<PyDict>()?;
            host::read_ahead(table.as_ptr());
            self.mark(Mark::Table, table.len());
            for (key, value) in (!table.is_empty()).then_some(table).into_iter().flatten() {
                if !(self.scalar(&key) && self.encode(&value)?) {
                    return Ok(None);
                }
            }
        }
        let next = self.heads.len();
        Ok(Some(
            self.heads.entry_ref(&self.words[..]).or_insert_with(|| (next, operation.clone())).0,
        ))
    }

    #[inline(always)]
    fn mark(&mut self, mark: Mark, count: usize) {
        self.words.push(mark as u64 | (count as u64) << 8);
    }

    /// Appends a value's key to `words`. Returns false if it cannot have one.
    fn encode(&mut self, value: &Any<'py>) -> PyResult<bool> {
        let Some(reading) = self.classes.known_reading(value) else { return Ok(false) };
        if self.words.len() >= LONGEST {
            return Ok(false);
        }
        match reading.form {
            Form::Scalar => return Ok(self.scalar(value)),
            Form::Described => return Ok(false),
            Form::Member => self.words.push(value.as_ptr().addr() as u64),
            Form::Tuple => {
                let items = value.cast::<PyTuple>()?.as_slice();
                host::read_ahead(items.as_ptr());
                self.mark(Mark::Tuple, items.len());
                for item in items {
                    if !self.encode(item)? {
                        return Ok(false);
                    }
                }
            }
            Form::FrozenSet => {
                let members = value.cast::<PyFrozenSet>()?;
                host::read_ahead(members.as_ptr());
                self.mark(Mark::Set, members.len());
                for member in (!members.is_empty()).then_some(members).into_iter().flatten() {
                    if !self.encode(&member)? {
                        return Ok(false);
                    }
                }
            }
            Form::Wrapper | Form::Integer | Form::Record(_) | Form::Dense => {
                self.words.push(value.get_type_ptr().addr() as u64);
                for field in &reading.fields {
                    if !self.encode(&load(value, field.bind(value.py()))?)? {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn scalar(&mut self, value: &Any<'py>) -> bool {
        let (mark, word) = match scalars::leaf(value.as_borrowed()) {
            Some(Leaf::Str(text)) => return self.text(Mark::Str, text),
            Some(Leaf::None) => (Mark::None, 0),
            Some(Leaf::Bool(flag)) => (Mark::Bool, flag.into()),
            Some(Leaf::Int(number)) => (Mark::Int, number as u64),
            Some(Leaf::Float(bits)) => (Mark::Float, bits),
            None => {
                let bytes = value.cast_exact::<PyBytes>();
                return bytes.is_ok_and(|bytes| self.text(Mark::Bytes, bytes.as_bytes()));
            }
        };
        self.words.extend_from_slice(&[mark as u64, word]);
        true
    }

    #[inline(always)]
    fn text(&mut self, mark: Mark, text: &[u8]) -> bool {
        if self.words.len() + text.len() / 8 >= LONGEST {
            return false;
        }
        self.mark(mark, text.len());
        let (whole, rest) = text.as_chunks();
        self.words.extend(whole.iter().map(|&word| u64::from_le_bytes(word)));
        self.words.push(rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        true
    }
}
