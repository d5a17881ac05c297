//! Scalars that are compared and hashed where they are.

use crate::hash::immediate_hash;
use crate::store::{Id, Store};
use crate::{Arena, Result, SchemaId, Term};

/// See [`Source::leaf`](crate::Source::leaf). Two are `==` exactly when their terms are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Leaf<'a> {
    /// The absent value.
    None,
    /// A boolean.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// The bits of a float.
    Float(u64),
    /// A string, as for [`Arena::wtf8`].
    Str(&'a [u8]),
}

impl Arena {
    /// Builds a leaf.
    #[inline(always)]
    pub fn leaf(&mut self, leaf: Leaf<'_>) -> Result<Term> {
        match leaf {
            Leaf::None => Ok(self.none()),
            Leaf::Bool(value) => Ok(self.bool(value)),
            Leaf::Int(value) => self.int(value),
            Leaf::Float(bits) => self.float(f64::from_bits(bits)),
            Leaf::Str(text) => self.wtf8(text),
        }
    }
}

impl Store {
    /// The name-blind hash that its term would have.
    #[inline(always)]
    pub(super) fn leaf_hash(&self, leaf: Leaf<'_>) -> u64 {
        match leaf {
            Leaf::None => immediate_hash(Id::NONE),
            Leaf::Bool(value) => immediate_hash(if value { Id::TRUE } else { Id::FALSE }),
            Leaf::Int(value) => match Id::small_int(value) {
                Some(id) => immediate_hash(id),
                None => self.scalar_hash(SchemaId::INT, &value.to_le_bytes()),
            },
            Leaf::Float(bits) => self.scalar_hash(SchemaId::FLOAT, &bits.to_le_bytes()),
            Leaf::Str(text) => self.scalar_hash(SchemaId::STR, text),
        }
    }
}
