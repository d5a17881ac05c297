//! Finds the definition that a symbol reference means at the operation that makes it.

use std::rc::Rc;

use hashbrown::HashMap;

use super::frontend::{Few, Frontend, List, Result};

/// Each definition by name, with its place among the table's definitions.
type Table<H> = Rc<HashMap<Vec<u8>, (usize, H)>>;

/// A shorter way up is quicker to go again than to remember.
const LONG_CLIMB: usize = 4;

pub struct Tables<H> {
    /// Of each operation asked about, by its address, which its handle keeps in use. `None` if it
    /// defines nothing.
    tables: HashMap<usize, (Option<Table<H>>, H)>,
    /// What [`Tables::climb`] gave, by the addresses of an operation in `tables` and of a root.
    climbs: HashMap<[usize; 2], (H, bool)>,
}

pub struct Found<H> {
    pub definition: H,
    /// Whether it is the root that is being read, or lies in it.
    pub is_inside: bool,
}

impl<H: Clone> Tables<H> {
    pub fn new() -> Self {
        Self { tables: HashMap::new(), climbs: HashMap::new() }
    }

    fn table<'py>(
        &mut self,
        frontend: &impl Frontend<'py, Handle = H>,
        operation: &H,
    ) -> Result<Option<Table<H>>> {
        let address = frontend.address(operation)?;
        if let Some((table, _)) = self.tables.get(&address) {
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
            let mut definitions = HashMap::with_capacity(members.len());
            for member in members {
                if let Some(name) = frontend.symbol_name(&member)? {
                    let place = definitions.len();
                    definitions.entry(name).or_insert((place, member));
                }
            }
            table = (!definitions.is_empty()).then(|| Rc::new(definitions));
        }
        self.tables.insert(address, (table.clone(), operation.clone()));
        Ok(table)
    }

    /// Goes up to the first operation whose parent defines symbols, or that has no parent. Also
    /// returns whether the root is on the way, ends included.
    fn climb<'py>(
        &mut self,
        frontend: &impl Frontend<'py, Handle = H>,
        mut operation: H,
        root: usize,
    ) -> Result<(H, bool)> {
        let mut passed = Few::new();
        let (end, mut meets_root) = loop {
            let address = frontend.address(&operation)?;
            if let Some(known) = self.climbs.get(&[address, root]) {
                break known.clone();
            }
            match frontend.parent(&operation)? {
                Some(parent) if self.table(frontend, &parent)?.is_none() => operation = parent,
                _ => break (operation, address == root),
            }
            passed.push(address);
        };
        for (position, &address) in passed.iter().enumerate().rev() {
            meets_root |= address == root;
            if position > 0 && passed.len() >= LONG_CLIMB {
                self.climbs.insert([address, root], (end.clone(), meets_root));
            }
        }
        Ok((end, meets_root))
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
            let meets_root;
            (operation, meets_root) = self.climb(frontend, operation, root)?;
            is_inside &= !meets_root;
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
