//! Builds the records of a commutative filter, whose marked sequences become bags.
//!
//! Doing it as the record is built serves every source alike, and the visitors see only bags.

use super::Ids;
use crate::store::Id;
use crate::{Arena, Form, Identity, Result, Schema, SchemaId};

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
        self.write_unordered(bag, &items).inspect_err(|_| self.store.release_all(&items)).map(Some)
    }
}
