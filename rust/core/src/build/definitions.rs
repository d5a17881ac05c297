//! Checks the fields that introduce variables, and lists what each scope defines.
//!
//! A scope lists its definitions once, when it is built, so that a walk can bind them all on
//! entry and resolve a use that comes before its definition.

use hashbrown::HashSet;
use smallvec::SmallVec;

use crate::schema::Compiled;
use crate::store::{Id, Store, Tag, flag};
use crate::{Error, Result, SchemaId, View};

const MAX_INTRODUCED: usize = 1 << 26;

impl Store {
    #[inline(always)]
    pub(super) fn check_introducers(&self, id: SchemaId, children: &[Id]) -> Result<()> {
        for &slot in &self.schemas[id].introducers {
            if !self.is_list_of_variables(children[slot]) {
                self.check_introducer(id, slot, children[slot])?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn is_variable(&self, id: Id) -> bool {
        id.tag() == Tag::Named && !self.cell(id).who().is_dag()
    }

    /// Whether a field is `None`, a variable or a tuple of variables, as nearly all that introduce
    /// any are.
    #[inline(always)]
    fn is_list_of_variables(&self, field: Id) -> bool {
        if matches!(field.tag(), Tag::Immediate | Tag::Named) {
            return field == Id::NONE || self.is_variable(field);
        }
        let cell = self.cell(field);
        cell.schema() == SchemaId::TUPLE
            && (cell.len as usize) < MAX_INTRODUCED
            && cell.children().iter().all(|&item| self.is_variable(item))
    }

    #[inline(never)]
    fn check_introducer(&self, id: SchemaId, slot: usize, field: Id) -> Result<()> {
        let (mut count, mut stray) = (0, None);
        self.each_in_field(field, |value| {
            count += 1;
            stray = value.filter(|&id| !self.is_variable(id));
            stray.is_none() && count <= MAX_INTRODUCED
        });
        if let Some(stray) = stray {
            let schema = &self.schemas[id];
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
        Ok(())
    }

    /// The identities that a scope with these children defines, in order of first definition.
    pub(super) fn collect_definitions(&self, id: SchemaId, children: &[Id]) -> Vec<u32> {
        let (mut definitions, mut visited) = (Vec::new(), HashSet::new());
        let scope = &self.schemas[id];
        let defining: SmallVec<usize, 4> =
            scope.introducers.iter().copied().filter(|&slot| scope.defines(slot)).collect();
        let mut search = Search { children, next: 0, defining: &defining, is_inner_scope: false };
        let mut suspended = SmallVec::<Search<'_>, 4>::new();
        loop {
            while let Some(&child) = search.children.get(search.next) {
                search.next += 1;
                if !child.is_open() {
                    continue;
                }
                if search.defining.contains(&(search.next - 1)) {
                    self.each_introduced(child, |variable| {
                        definitions.push(self.cell(variable).who().index());
                        true
                    });
                    continue;
                }
                let cell = self.cell(child);
                if search.is_inner_scope
                    || !cell.has(flag::HAS_DEFINITION)
                    || cell.has(flag::SHARED) && cell.is_large() && !visited.insert(child)
                {
                    continue;
                }
                let Compiled { escaping: defining, declared, .. } = self.schema_of(cell);
                let (children, is_inner_scope) = (cell.children(), declared.scope);
                suspended.push(search);
                search = Search { children, next: 0, defining, is_inner_scope };
            }
            match suspended.pop() {
                Some(outer) => search = outer,
                None => break,
            }
        }
        remove_repeats(&mut definitions);
        definitions
    }
}

/// The search of one cell's children for definitions.
struct Search<'a> {
    children: &'a [Id],
    next: usize,
    /// The slots that define for the scope that is being built.
    defining: &'a [usize],
    /// Whether the cell is a scope itself, so that definitions under its other children belong to it.
    is_inner_scope: bool,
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
    let mut seen: SmallVec<u64, 8> = std::iter::repeat_n(0, words).collect();
    let seen = &mut seen[..];
    identities.retain(|&id| {
        let (word, bit) = (&mut seen[(id - low) as usize / 64], 1 << ((id - low) % 64));
        std::mem::replace(word, *word | bit) & bit == 0
    });
}
