//! Finds the definition that a symbol reference means at the operation that makes it.

use std::rc::Rc;

use hashbrown::HashMap;

use super::frontend::{Frontend, List, Result};

/// Each definition by name, with its place among the table's definitions.
type Table<H> = Rc<HashMap<Vec<u8>, (usize, H)>>;

/// What is known of each operation asked about, by its address, which its handle keeps in use.
pub struct Tables<H>(HashMap<usize, (Option<Table<H>>, H)>);

pub struct Found<H> {
    pub definition: H,
    /// Whether it is the root that is being read, or lies in it.
    pub is_inside: bool,
}

impl<H: Clone> Tables<H> {
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    fn table<'py>(
        &mut self,
        frontend: &impl Frontend<'py, Handle = H>,
        operation: &H,
    ) -> Result<Option<Table<H>>> {
        let address = frontend.address(operation)?;
        if let Some((table, _)) = self.0.get(&address) {
            return Ok(table.clone());
        }
        let mut table = None;
        if let [region] = &frontend.list(List::Regions, operation)?[..]
            && let blocks @ [_, ..] = &frontend.list(List::Blocks, region)?[..]
            && frontend.may_be_symbol_table(operation)?
        {
            let mut members = Vec::new();
            for block in blocks {
                members.extend(frontend.list(List::Operations, block)?);
            }
            let mut definitions = HashMap::new();
            for member in members {
                if let Some(name) = frontend.symbol_name(&member)? {
                    let place = definitions.len();
                    definitions.entry(name).or_insert((place, member));
                }
            }
            table = Some(Rc::new(definitions));
        }
        self.0.insert(address, (table.clone(), operation.clone()));
        Ok(table)
    }

    /// Searches the tables around `user`, the nearest first. Most dialects stop at the nearest, so
    /// for them a definition further out only makes more count.
    pub fn find<'py>(
        &mut self,
        frontend: &impl Frontend<'py, Handle = H>,
        user: &H,
        root: usize,
        name: &[u8],
    ) -> Result<Option<Found<H>>> {
        let (mut operation, mut is_inside) = (user.clone(), true);
        loop {
            is_inside &= frontend.address(&operation)? != root;
            let Some(parent) = frontend.parent(&operation)? else {
                // A detached operation is in no table, but may still refer to itself.
                let is_itself = frontend.symbol_name(&operation)?.is_some_and(|own| own == name);
                let is_inside = frontend.address(&operation)? == root;
                return Ok(is_itself.then_some(Found { definition: operation, is_inside }));
            };
            if let Some(table) = self.table(frontend, &parent)?
                && let Some((_, definition)) = table.get(name)
            {
                let is_inside = is_inside || frontend.address(definition)? == root;
                return Ok(Some(Found { definition: definition.clone(), is_inside }));
            }
            operation = parent;
        }
    }

    /// The place of each name in the table before it, from `table` inwards, as far as they resolve.
    pub fn places<'py>(
        &mut self,
        frontend: &impl Frontend<'py, Handle = H>,
        table: &H,
        names: &[Vec<u8>],
    ) -> Result<Vec<usize>> {
        let (mut owner, mut places) = (table.clone(), Vec::new());
        for name in names {
            let Some(table) = self.table(frontend, &owner)? else { break };
            let Some((place, definition)) = table.get(name) else { break };
            places.push(*place);
            owner = definition.clone();
        }
        Ok(places)
    }
}
