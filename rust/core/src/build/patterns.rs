//! Lists the variables of each pattern field when its node is built.
//!
//! A walk then needs to know nothing of patterns: it reads the field as a plain one, and its list
//! as one that defines. That also reads each variable's type once, however the field is shared.

use hashbrown::HashSet;

use super::Ids;
use crate::store::{Id, Store};
use crate::walk::FreeLists;
use crate::{Identity, Result, SchemaId};

impl Store {
    /// Fills in the lists of a record that has pattern fields, and writes it.
    #[cold]
    pub(super) fn write_with_patterns(
        &mut self,
        id: SchemaId,
        identity: Identity,
        stored: &mut [Id],
    ) -> Result<Id> {
        let mut lists = Ids::new();
        let mut write = || {
            for slot in self.schemas[id].pattern_lists.clone() {
                let schema = &self.schemas[id];
                let variables =
                    self.variables_of(stored[schema.slots[schema.stored_order[slot]]])?;
                let summary = self.summarize(SchemaId::TUPLE, &variables)?;
                stored[slot] = self.write(&summary, &variables, 0, 0)?.0;
                lists.push(stored[slot]);
                variables.into_iter().for_each(|variable| _ = self.retain(variable));
            }
            self.write_arranged(id, identity, stored)
        };
        write().inspect_err(|_| self.release_all(&lists))
    }

    /// The free variables of a value, then those of their types, and so on.
    fn variables_of(&self, value: Id) -> Result<Vec<Id>> {
        let (mut lists, mut listed, mut variables) =
            (FreeLists::default(), HashSet::new(), Vec::new());
        let mut add = |id: Id, variables: &mut Vec<Id>| {
            if self.is_variable(id) && listed.insert(self.cell(id).who().index()) {
                variables.push(id);
            }
        };
        add(value, &mut variables);
        let (mut next, mut searched) = (value.is_open().then_some(value), variables.len());
        while let Some(id) = next {
            lists.of(self, id)?.iter().for_each(|&(free, _)| add(free, &mut variables));
            next = variables.get(searched).copied();
            searched += 1;
        }
        Ok(variables)
    }
}
