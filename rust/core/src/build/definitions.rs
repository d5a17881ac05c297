//! Checks the fields that introduce variables, and lists what each scope defines.
//!
//! A scope lists its definitions once, when it is built, so that a walk can bind them all on
//! entry and resolve a use that comes before its definition.

use hashbrown::HashSet;

use crate::schema::Compiled;
use crate::store::{Id, Store, Tag, flag};
use crate::{Error, Result, Role, SchemaId, View};

const MAX_INTRODUCED: usize = 1 << 26;

/// The slots whose variables are defined in a scope above the node.
pub(super) fn escaping(schema: &Compiled) -> impl Iterator<Item = usize> {
    schema.introducers.iter().copied().filter(|&slot| escapes(schema, slot))
}

fn escapes(schema: &Compiled, slot: usize) -> bool {
    match schema.field(slot).role {
        Role::Defines | Role::Pattern => !schema.declared.scope,
        Role::DefinesOuter => true,
        Role::Plain | Role::Binds(_) => false,
    }
}

impl Store {
    pub(super) fn check_introducers(&self, id: SchemaId, children: &[Id]) -> Result<()> {
        let schema = &self.schemas[id];
        for &slot in &schema.introducers {
            let (mut count, mut stray) = (0, None);
            self.each_in_field(children[slot], |value| {
                count += 1;
                stray = value.filter(|&id| id.tag() != Tag::Named || self.cell(id).who().is_dag());
                stray.is_none() && count <= MAX_INTRODUCED
            });
            if let Some(stray) = stray {
                return Err(Error::NotVariables {
                    schema: schema.declared.name.clone(),
                    field: schema.field(slot).name.clone(),
                    found: View::new(self, stray).type_name().into(),
                });
            }
            if count > MAX_INTRODUCED {
                return Err(Error::Limit(
                    "a field that introduces variables holds at most 2^26 values",
                ));
            }
        }
        Ok(())
    }

    /// The identities that a scope with these children defines, in order of first definition.
    pub(super) fn collect_definitions(&self, id: SchemaId, children: &[Id]) -> Vec<u32> {
        let (mut definitions, mut visited) = (Vec::new(), HashSet::new());
        // Each entry is a value, and whether it stands in a field that defines for this scope.
        let mut pending = Vec::new();
        let holds_definition = |id: Id| id.is_open() && self.cell(id).has(flag::HAS_DEFINITION);
        let scope = &self.schemas[id];
        for (slot, &child) in children.iter().enumerate().rev() {
            pending.push((child, scope.defines(slot)));
        }
        while let Some((id, defines)) = pending.pop() {
            if defines {
                self.each_introduced(id, |variable| {
                    definitions.push(self.cell(variable).who().index());
                    true
                });
                continue;
            }
            if !holds_definition(id) {
                continue;
            }
            let cell = self.cell(id);
            if cell.has(flag::SHARED) && cell.is_large() && !visited.insert(id) {
                continue;
            }
            let schema = self.schema_of(cell);
            for (slot, &child) in cell.children().iter().enumerate().rev() {
                if !child.is_open() {
                    continue;
                }
                let defines = schema.introducers.contains(&slot) && escapes(schema, slot);
                if defines || !schema.declared.scope && holds_definition(child) {
                    pending.push((child, defines));
                }
            }
        }
        remove_repeats(&mut definitions);
        definitions
    }
}

/// Keeps the first of each. A scope's identities are mostly close together, and then a bit for each
/// costs far less than a table.
fn remove_repeats(identities: &mut Vec<u32>) {
    let (low, high) = identities.iter().fold((u32::MAX, 0), |(a, b), &id| (a.min(id), b.max(id)));
    let words = high.saturating_sub(low) as usize / 64 + 1;
    if words > 4 * identities.len() {
        let mut seen = HashSet::with_capacity(identities.len());
        return identities.retain(|&id| seen.insert(id));
    }
    let mut seen = vec![0u64; words];
    identities.retain(|&id| {
        let (word, bit) = (&mut seen[(id - low) as usize / 64], 1 << ((id - low) % 64));
        std::mem::replace(word, *word | bit) & bit == 0
    });
}
