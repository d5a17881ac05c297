//! Variables that are identified by a value, such as a name, rather than by the node that was built.

use super::Existing;
use crate::hash::mix;
use crate::store::{Valued, flag};
use crate::{Arena, Error, Identity, Kind, Options, Result, SchemaId, Term};

impl Arena {
    /// A node of the one variable that `value` identifies in a namespace. While it lives, its
    /// [identity](crate::View::identity) builds further nodes of that variable, of any schema.
    ///
    /// A namespace is a variable's schema with no compared fields. Where such a variable is free it
    /// matches by its value, in any process, so it has a fingerprint.
    pub fn variable_for(&mut self, namespace: SchemaId, value: &Term) -> Result<Term> {
        let (schema, id) = (&self.store.schemas[namespace], self.id(value));
        if schema.declared.kind != Kind::Var || schema.compared != 0 {
            return Err(Error::Schema("a namespace is a variable with no compared fields".into()));
        }
        if id.is_open() || !id.is_immediate() && self.store.cell(id).has(flag::HAS_TENSOR) {
            return Err(Error::Schema(format!(
                "what identifies a {} may hold no variable, dag node or tensor",
                schema.declared.name
            )));
        }
        let valued =
            Valued { namespace, value: id, hash: mix(schema.seed, self.store.blind_hash(id)) };
        if let Some(existing) = self.find_valued(valued)? {
            return self.build(namespace, Identity::Same(existing), []);
        }
        let key = self.stable_key(namespace, value)?;
        self.store.identities.make_room_for_value()?;
        let variable = self.build(namespace, Identity::Fresh, [])?;
        let index = self.store.cell(self.id(&variable)).who().index();
        self.store.identities.give_value(index, valued, key);
        if !self.store.retain(id).is_immediate() {
            self.store.header_mut(id).gain_parent();
        }
        Ok(variable)
    }

    fn find_valued(&mut self, wanted: Valued) -> Result<Option<Existing>> {
        for (index, value) in self.store.identities.candidates(wanted) {
            if self.equal_ids([value, wanted.value], Options::EXACT)? {
                return Ok(Some(Existing { index, key: self.store.identities.key(index) }));
            }
        }
        Ok(None)
    }

    /// Free variables are hashed and sorted by their keys, so a key must not depend on the process.
    /// Part of the fingerprint format.
    fn stable_key(&mut self, namespace: SchemaId, value: &Term) -> Result<u64> {
        let context = self.store.schemas[namespace].signature;
        match self.fingerprint_with(value, false, &context) {
            Ok((digest, names)) => {
                names.symbols.into_iter().for_each(|symbol| self.release(symbol));
                let word = u64::from_le_bytes(*digest.last_chunk().expect("32 bytes"));
                Ok(word & self.store.hash_mask)
            }
            // Such a variable has no fingerprint while it is free, so its key need not be stable.
            Err(Error::UnnamedSingleton(_)) => Ok(self.store.blind_hash(self.id(value))),
            Err(error) => Err(error),
        }
    }
}
