//! A quicker form for roots that are compared only with each other, and never shown.
//!
//! Most operations are just a head, operands and result types. A block lists those in line, with no
//! node for the operation, and a use of one of its results is a number. Equal roots are packed in
//! the same places and numbered alike, so they stay equal, and the list is prefix-free, so others
//! stay different.

use std::rc::Rc;

use hashbrown::HashMap;
use host::Owned;
use smallvec::SmallVec;

use super::heads::Table;
use super::{Scope, SsaTerm, Translator};
use crate::frontend::{Frontend, List, Result};
use crate::lazy::Who;
use crate::vocabulary::Class;

/// How many items an operation with two operands and one result takes, for reserving room.
const USUAL_ITEMS: usize = 8;

/// The address of a symbol table, and a name in it. Unlike the address of the definition, that means
/// the same after code has run that erases one operation and makes another.
type Place = (usize, SmallVec<u8, 32>);

/// Outside symbols that are known by their identity alone, which saves walking all that they call.
///
/// That is exact unless symbols are mapped, or a definition may share a distinct attribute.
pub(super) struct Unopened<H> {
    is_allowed: bool,
    variables: HashMap<Place, SsaTerm<H>>,
    /// The symbols that the current root met first. Their definitions are still read, so that an
    /// unreadable one is refused.
    new: Vec<(Place, H)>,
}

impl<H> Unopened<H> {
    pub fn new(is_allowed: bool) -> Self {
        Self { is_allowed, variables: HashMap::new(), new: Vec::new() }
    }

    /// The new definition at this position.
    pub fn definition(&self, position: usize) -> Option<&H> {
        Some(&self.new.get(position)?.1)
    }

    /// Ends a root whose new definitions have been read. Returns whether it must be read again.
    pub fn settle(&mut self, has_met_distinct: bool) -> bool {
        self.is_allowed &= !has_met_distinct;
        let must_open = has_met_distinct && !self.new.is_empty();
        if must_open {
            self.forget_unread();
        }
        self.new.clear();
        must_open
    }

    /// Forgets the new definitions of a root that was given up.
    pub fn forget_unread(&mut self) {
        for (place, _) in self.new.drain(..) {
            self.variables.remove(&place);
        }
    }
}

impl<'py, F: Frontend<'py>> Translator<'py, F> {
    /// The variable for an outside symbol, if it needs no type.
    pub(super) fn unopened(
        &mut self,
        definition: &F::Handle,
        name: &[u8],
    ) -> Result<Option<SsaTerm<F::Handle>>> {
        if !self.unopened.is_allowed && self.unopened.variables.is_empty() {
            return Ok(None);
        }
        let table = self.frontend.parent(definition)?;
        let place = (self.frontend.address(table.as_ref().unwrap_or(definition))?, name.into());
        if self.unopened.is_allowed && !self.unopened.variables.contains_key(&place) {
            let variable = self.record(Class::Outside, Who::NEW, &[&self.common.none; 2])?;
            self.unopened.variables.insert(place.clone(), variable);
            self.unopened.new.push((place.clone(), definition.clone()));
        }
        Ok(self.unopened.variables.get(&place).cloned())
    }

    #[inline(always)]
    pub(super) fn number(&self, number: usize) -> Result<SsaTerm<F::Handle>> {
        Ok(SsaTerm::Ready(Owned::new(host::with_arena(self.py, |arena| arena.int(number as i64))?)))
    }

    /// The operations of a block.
    pub(super) fn packed(
        &mut self,
        block: &F::Handle,
        scope: &Rc<Scope<F::Handle>>,
    ) -> Result<SsaTerm<F::Handle>> {
        let operations = self.frontend.list(List::Operations, block)?;
        scope.variables.borrow_mut().reserve(operations.len());
        let mut items = Vec::with_capacity(USUAL_ITEMS * operations.len());
        for operation in &operations {
            let start = items.len();
            if !self.pack(operation, scope, &mut items)? {
                items.truncate(start);
                items.push(self.operation(operation, scope, true)?);
            }
        }
        SsaTerm::tuple_of(self.py, items)
    }

    /// Returns whether the operation can do without a node.
    #[inline(always)]
    fn pack(
        &mut self,
        operation: &F::Handle,
        scope: &Scope<F::Handle>,
        items: &mut Vec<SsaTerm<F::Handle>>,
    ) -> Result<bool> {
        if !self.frontend.list(List::Regions, operation)?.is_empty()
            || !self.frontend.list(List::Successors, operation)?.is_empty()
        {
            return Ok(false);
        }
        self.count_operation()?;
        let operands = self.frontend.list(List::Operands, operation)?;
        items.push(self.number(operands.len())?);
        for value in &operands {
            items.push(self.operand(value, scope)?);
        }
        let results = self.frontend.list(List::Results, operation)?;
        items.push(self.number(results.len())?);
        for value in &results {
            // A result that was used before its definition is already a variable, which only a node
            // can define.
            if self.used_early(self.frontend.address(value)?, scope).is_some() {
                return Ok(false);
            }
        }
        let head = self.head(operation)?;
        if self.read_head(head).shows_name.is_some() {
            return Ok(false);
        }
        for value in &results {
            items.push(self.value_type(value, scope)?);
            let mut variables = scope.variables.borrow_mut();
            let number = self.number(variables.next_number())?;
            variables.define_here(self.frontend.address(value)?, number);
        }
        items.push(self.read_head(head).opcode.clone());
        let wanted = self.vocabulary.wanted.tables;
        for table in [0, 1].into_iter().filter(|&table| wanted[table]) {
            items.push(match &self.read_head(head).tables[table] {
                Table::Empty => self.common.none.clone(),
                Table::Closed(dict) => dict.clone(),
                Table::Open(open) => self.linked_table(open.clone(), operation, scope)?,
            });
        }
        items.extend(self.operation_location(operation, scope)?);
        Ok(true)
    }
}
