//! Finds the definition that a symbol reference means at the operation that makes it.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use hashbrown::HashMap;

use super::frontend::{Few, Frontend, List, Result};

/// Listing the names costs about as much as this many searches, and most single keys need fewer.
const SEARCHES_BEFORE_LISTING: usize = 4;

/// The operations in a symbol table, from the first that defines a symbol.
struct Table<H> {
    members: Vec<H>,
    searches: Cell<usize>,
    /// By name: the first definition's place among the names, and among the members.
    listed: OnceCell<HashMap<Vec<u8>, [usize; 2]>>,
}

/// `None` for an operation that is no table, or in which nothing defines a symbol.
type OwnTable<H> = Option<Rc<Table<H>>>;

impl<H> Table<H> {
    fn definition<'py>(
        &self,
        frontend: &impl Frontend<'py, Handle = H>,
        name: &[u8],
    ) -> Result<Option<&H>> {
        self.searches.update(|searches| searches + 1);
        if self.searches.get() > SEARCHES_BEFORE_LISTING {
            return Ok(self.entry(frontend, name)?.map(|(_, definition)| definition));
        }
        for member in &self.members {
            if frontend.symbol_name(member)?.is_some_and(|own| own == name) {
                return Ok(Some(member));
            }
        }
        Ok(None)
    }

    /// A name's place, and its definition.
    fn entry<'py>(
        &self,
        frontend: &impl Frontend<'py, Handle = H>,
        name: &[u8],
    ) -> Result<Option<(usize, &H)>> {
        if self.listed.get().is_none() {
            let mut listed = HashMap::with_capacity(self.members.len());
            for (position, member) in self.members.iter().enumerate() {
                if let Some(name) = frontend.symbol_name(member)? {
                    let place = listed.len();
                    listed.entry(name).or_insert([place, position]);
                }
            }
            self.listed.get_or_init(|| listed);
        }
        let found = self.listed.get().and_then(|listed| listed.get(name));
        Ok(found.map(|&[place, position]| (place, &self.members[position])))
    }
}

/// A climb through fewer parents than this is quicker to repeat than to remember.
const LONG_CLIMB: usize = 4;

pub struct Tables<H> {
    /// Of each operation asked about, by its address, which its handle keeps in use.
    tables: HashMap<usize, (OwnTable<H>, H)>,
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
    ) -> Result<OwnTable<H>> {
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
            for first in 0..members.len() {
                if frontend.symbol_name(&members[first])?.is_some() {
                    members.drain(..first);
                    let (searches, listed) = Default::default();
                    table = Some(Rc::new(Table { members, searches, listed }));
                    break;
                }
            }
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
                && let Some(definition) = table.definition(frontend, name)?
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
            let Some((place, definition)) = table.entry(frontend, name)? else { break };
            places.push(place);
            owner = definition.clone();
        }
        Ok(places)
    }
}
