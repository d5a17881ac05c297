//! Reading terms back.

use std::sync::Arc;

use crate::store::{Cell, Id, Place, Store, Tag};
use crate::{Existing, Form, Identity, Schema, SchemaId, Tensor};

/// A value in an arena, borrowed.
#[derive(Clone, Copy)]
pub struct View<'a> {
    store: &'a Store,
    id: Id,
}

/// What a [`View`] shows.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// The absent value.
    None,
    /// A boolean.
    Bool(bool),
    /// An integer that fits in 64 bits.
    Int(i64),
    /// A larger integer, in little-endian two's complement.
    BigInt(&'a [u8]),
    /// A float.
    Float(f64),
    /// A string: UTF-8, unless it was built with surrogates.
    Str(&'a [u8]),
    /// A byte string.
    Bytes(&'a [u8]),
    /// A tensor.
    Tensor(&'a Arc<Tensor>),
    /// A record or a collection.
    Node(SchemaId),
}

impl<'a> View<'a> {
    #[inline]
    pub(crate) fn new(store: &'a Store, id: Id) -> Self {
        Self { store, id }
    }

    #[inline]
    pub(crate) fn id_in(self, store: &Store) -> Id {
        assert!(std::ptr::eq(self.store, store), "the view belongs to another arena");
        self.id
    }

    /// What it is.
    #[inline]
    pub fn value(self) -> Value<'a> {
        match self.id {
            Id::NONE => return Value::None,
            Id::FALSE | Id::TRUE => return Value::Bool(self.id == Id::TRUE),
            _ => {}
        }
        if let Some(number) = self.id.as_small_int() {
            return Value::Int(number);
        }
        let cell = self.store.cell(self.id);
        let word = || *cell.bytes().first_chunk().expect("8 bytes");
        match cell.schema() {
            SchemaId::INT if cell.len > 8 => Value::BigInt(cell.bytes()),
            SchemaId::INT => Value::Int(i64::from_le_bytes(word())),
            SchemaId::FLOAT => Value::Float(f64::from_le_bytes(word())),
            SchemaId::STR => Value::Str(cell.bytes()),
            SchemaId::BYTES => Value::Bytes(cell.bytes()),
            SchemaId::TENSOR => Value::Tensor(self.store.tensor(cell)),
            schema => Value::Node(schema),
        }
    }

    /// The schema of a record or collection.
    #[inline]
    pub fn schema(self) -> Option<&'a Schema> {
        match self.value() {
            Value::Node(id) => Some(&self.store.schemas[id].declared),
            _ => None,
        }
    }

    /// The name of its type, for messages.
    pub fn type_name(self) -> &'a str {
        match self.value() {
            Value::None => "None",
            Value::Bool(_) => "bool",
            Value::Int(_) => "int",
            _ => &self.store.schema_of(self.store.cell(self.id)).declared.name,
        }
    }

    /// A number that two live views share exactly when they show the same stored value.
    #[inline]
    pub fn address(self) -> u32 {
        self.id.0
    }

    /// See [`Arena::attach`](crate::Arena::attach).
    #[inline]
    pub fn attachment(self) -> u32 {
        if self.id.is_immediate() { 0 } else { self.store.cell(self.id).attachment }
    }

    /// Whether there are several references to it, from parents or from terms.
    #[inline]
    pub fn has_other_references(self) -> bool {
        !self.id.is_immediate() && self.store.cell(self.id).references > 1
    }

    /// Who a variable or dag node is, to build another node that is the same one.
    pub fn identity(self) -> Option<Identity> {
        let index =
            (self.id.tag() == Tag::Named).then(|| self.store.cell(self.id).who().index())?;
        Some(Identity::Same(Existing { index, key: self.store.identities.key(index) }))
    }

    /// The node that a filter made this one from, or else itself.
    pub fn unfiltered(self) -> Self {
        let Value::Node(schema) = self.value() else { return self };
        if !self.store.schemas[schema].is_filtered {
            return self;
        }
        let source = self.store.ignored_children(self.store.cell(self.id))[0];
        if source == Id::NONE { self } else { Self { id: source, ..self } }
    }

    /// The number of fields of a record, or of items, keys and values in a collection.
    #[inline]
    pub fn child_count(self) -> usize {
        match self.schema() {
            Some(schema) if schema.form == Form::Record => schema.fields.len(),
            Some(_) => self.store.cell(self.id).len as usize,
            None => 0,
        }
    }

    /// A record's field by its declared position, or an item of an ordered collection.
    ///
    /// # Panics
    ///
    /// If there is none.
    #[inline]
    pub fn child(self, position: usize) -> Self {
        assert!(position < self.child_count(), "no child at position {position}");
        let cell = self.store.cell(self.id);
        let schema = self.store.schema_of(cell);
        let slot = if schema.form == Form::Record { schema.slots[position] } else { position };
        Self { id: self.store.stored_child(cell, slot), ..self }
    }

    /// A record's field by name.
    pub fn field(self, name: &str) -> Option<Self> {
        Some(self.child(self.schema()?.fields.iter().position(|field| field.name == name)?))
    }

    /// The fields or items, in the order in which they were given.
    pub fn children(self) -> Vec<Self> {
        let mut children: Vec<Self> =
            (0..self.child_count()).map(|index| self.child(index)).collect();
        if self.schema().is_some_and(|schema| schema.form.is_unordered()) {
            for (slot, child) in children.clone().into_iter().enumerate() {
                children[self.given_position(slot)] = child;
            }
        }
        children
    }

    /// Where the child stored in `slot` stood when the value was built.
    pub(crate) fn given_position(self, slot: usize) -> usize {
        let cell = self.store.cell(self.id);
        let schema = self.store.schema_of(cell);
        let stride = schema.form.stride();
        match schema.form {
            Form::Record => schema.stored_order[slot],
            form if form.is_unordered() => {
                Place(self.store.tail(cell)[slot / stride]).position() * stride + slot % stride
            }
            _ => slot,
        }
    }
}

impl Store {
    /// A compared or ignored child.
    #[inline(always)]
    pub(crate) fn stored_child(&self, cell: Cell<'_>, slot: usize) -> Id {
        match slot.checked_sub(cell.len as usize) {
            Some(ignored) => self.ignored_children(cell)[ignored],
            None => cell.children()[slot],
        }
    }
}
