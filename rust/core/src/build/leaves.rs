//! Building values that have no children.

use std::sync::Arc;

use twox_hash::XxHash3_64;

use crate::hash::mix;
use crate::store::{Cell, Header, Id, Tag, flag};
use crate::{Arena, Error, Identity, Result, SchemaId, Tensor, Term};

impl Arena {
    /// The absent value.
    #[inline]
    pub fn none(&self) -> Term {
        self.term(Id::NONE)
    }

    /// A boolean, which equals no integer.
    #[inline]
    pub fn bool(&self, value: bool) -> Term {
        self.term(if value { Id::TRUE } else { Id::FALSE })
    }

    /// An integer.
    #[inline]
    pub fn int(&mut self, value: i64) -> Result<Term> {
        match Id::small_int(value) {
            Some(id) => Ok(self.term(id)),
            None => self.scalar(SchemaId::INT, &value.to_le_bytes()),
        }
    }

    /// An integer of any size, from little-endian two's complement.
    pub fn big_int(&mut self, mut bytes: &[u8]) -> Result<Term> {
        let sign = |byte: &u8| if *byte < 0x80 { 0 } else { 0xff };
        while let [.., below, top] = bytes
            && *top == sign(below)
        {
            bytes = &bytes[..bytes.len() - 1];
        }
        if bytes.len() > 8 {
            return self.scalar(SchemaId::INT, bytes);
        }
        let mut extended = [bytes.last().map_or(0, sign); 8];
        extended[..bytes.len()].copy_from_slice(bytes);
        self.int(i64::from_le_bytes(extended))
    }

    /// A float. It equals only a float with the same bits.
    pub fn float(&mut self, value: f64) -> Result<Term> {
        self.scalar(SchemaId::FLOAT, &value.to_le_bytes())
    }

    /// A string.
    pub fn str(&mut self, text: &str) -> Result<Term> {
        self.wtf8(text.as_bytes())
    }

    /// A string in UTF-8 that may also encode surrogates, as Python's strings can hold them.
    #[inline]
    pub fn wtf8(&mut self, text: &[u8]) -> Result<Term> {
        self.scalar(SchemaId::STR, text)
    }

    /// A byte string, which equals no string.
    pub fn bytes(&mut self, bytes: &[u8]) -> Result<Term> {
        self.scalar(SchemaId::BYTES, bytes)
    }

    /// A singleton with a stable name, such as an operator. It compares by identity, and
    /// fingerprints by name, so no other symbol that is fingerprinted may have that name.
    pub fn symbol(&mut self, name: &str, identity: Identity) -> Result<Term> {
        let name = self.str(name)?;
        let id = self.assemble(SchemaId::SYMBOL, identity, &[self.id(&name)], false)?;
        Ok(self.term(id))
    }

    /// A constant. Reads none of its elements.
    pub fn tensor(&mut self, tensor: impl Into<Arc<Tensor>>) -> Result<Term> {
        let (store, tensor) = (&mut self.store, tensor.into());
        let element = XxHash3_64::oneshot(tensor.element_type().name().as_bytes());
        let seed = mix(store.schemas[SchemaId::TENSOR].seed ^ tensor.shape().len() as u64, element);
        let hash =
            tensor.shape().iter().fold(seed, |hash, &size| mix(hash, mix(seed, size as u64)));
        let flags = flag::SPECIAL | flag::HAS_TENSOR | flag::SIZE;
        let header = Header::new(SchemaId::TENSOR, flags, 0, hash & store.hash_mask);
        let slot = store.tensors.vacant_key() as u32;
        let (id, body) = store.allocate(header, Tag::Plain, 1)?;
        body[0] = slot;
        store.tensors.insert(tensor);
        Ok(self.term(id))
    }

    #[inline]
    fn scalar(&mut self, schema: SchemaId, bytes: &[u8]) -> Result<Term> {
        let store = &self.store;
        let hash = store.scalar_hash(schema, bytes);
        let is_same = |&id: &Id| {
            let cell = store.cell(id);
            cell.schema() == schema && cell.bytes() == bytes
        };
        match store.interned.find(hash, is_same) {
            Some(&id) => Ok(self.retained(id)),
            None => self.new_scalar(schema, bytes, hash),
        }
    }

    fn new_scalar(&mut self, schema: SchemaId, bytes: &[u8], hash: u64) -> Result<Term> {
        let store = &mut self.store;
        let len = u32::try_from(bytes.len())
            .map_err(|_| Error::Limit("a string holds less than 4 GiB; use a tensor"))?;
        let size = if len > 128 { flag::SIZE } else { 1 };
        let header = Header::new(schema, flag::SPECIAL | size, len, hash);
        let (id, body) = store.allocate(header, Tag::Plain, bytes.len().div_ceil(4))?;
        bytemuck::cast_slice_mut(body)[..bytes.len()].copy_from_slice(bytes);
        let pages = &store.pages;
        store
            .interned
            .insert_unique(hash, id, |id| Cell::new(pages.get(id.address())).blind_hash());
        Ok(self.term(id))
    }
}
