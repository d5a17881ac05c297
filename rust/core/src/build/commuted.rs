//! Builds the records of a commutative filter, whose marked sequences become bags.
//!
//! Doing it as the record is built serves every source alike, and the visitors see only bags.

use super::Ids;
use crate::store::{Id, flag};
use crate::{Arena, Form, Identity, Result, Schema, SchemaId};

/// A longer sequence is sorted only once, however many records share it.
const SHORT: u32 = 16;

impl Arena {
    /// Takes the fields' references if it succeeds.
    pub(super) fn write_commuted(
        &mut self,
        schema: SchemaId,
        identity: Identity,
        fields: &[Id],
    ) -> Result<Id> {
        let mut commuted: Ids = fields.iter().map(|&field| self.store.retain(field)).collect();
        let built = self
            .replace_with_bags(schema, &mut commuted)
            .and_then(|()| self.store.write_record(schema, identity, &commuted));
        self.store.release_all(if built.is_ok() { fields } else { &commuted });
        built
    }

    fn replace_with_bags(&mut self, schema: SchemaId, fields: &mut [Id]) -> Result<()> {
        for index in 0..self.store.schemas[schema].commuting.len() {
            let (slot, condition) = self.store.schemas[schema].commuting[index];
            if condition.is_none_or(|flag| fields.get(flag) == Some(&Id::TRUE))
                && let Some(field) = fields.get_mut(slot)
                && let Some(bag) = self.bag_of(*field)?
            {
                self.store.release(std::mem::replace(field, bag));
            }
        }
        Ok(())
    }

    /// `None` unless it is a sequence. Each type of sequence has its own type of bag.
    fn bag_of(&mut self, sequence: Id) -> Result<Option<Id>> {
        if sequence.is_immediate() {
            return Ok(None);
        }
        let cell = self.store.cell(sequence);
        let declared = &self.store.schema_of(cell).declared;
        if declared.form != Form::Sequence {
            return Ok(None);
        }
        let is_cached = cell.len > SHORT && self.store.takes_shortcuts;
        if is_cached && let Some(&bag) = self.store.bags.get(&sequence) {
            return Ok(Some(self.store.retain(bag)));
        }
        self.store.require_room_for(size_of_val(cell.children()))?;
        let items = Ids::from(cell.children());
        let bag = if cell.schema() == SchemaId::TUPLE {
            SchemaId::BAG
        } else {
            let bag = Schema { form: Form::Bag, ..declared.clone() };
            self.store.schemas.intern(bag, false)?
        };
        for &item in &items {
            self.store.retain(item);
        }
        let bag =
            self.write_unordered(bag, &items).inspect_err(|_| self.store.release_all(&items))?;
        if is_cached && self.store.bags.try_reserve(2).is_ok() {
            for (id, other) in [(sequence, bag), (bag, sequence)] {
                self.store.bags.insert(id, other);
                self.store.header_mut(id).bits |= flag::CACHED;
            }
        }
        Ok(Some(bag))
    }
}
