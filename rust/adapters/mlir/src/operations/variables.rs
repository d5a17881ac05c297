//! The variable for each value, block and symbol, made when it is first used or defined.
//!
//! A use that no definition binds gets a variable of its own, whose identity is an address. So it is
//! the same each time that it is read.

use hashbrown::HashMap;
use host::Object;
use smallvec::SmallVec;
use structhash::Identity;

use super::{Scope, SsaTerm, Translator};
use crate::frontend::{Entity, Few, Frontend, Result};
use crate::lazy::Who;
use crate::vocabulary::Class;

/// What each use in one root stands for. Its regions are read whole, and from the outside in.
pub(super) struct Variables<H> {
    /// By address, each with the region outside which it does not hold.
    known: HashMap<usize, (SsaTerm<H>, usize)>,
    /// The region that is being read, and those around it.
    open: Few<usize>,
    is_open: SmallVec<bool, 16>,
    numbers: usize,
}

/// The region around the root.
const EVERYWHERE: usize = 0;

impl<H> Variables<H> {
    pub fn new() -> Self {
        let (open, is_open) = (SmallVec::from([EVERYWHERE]), SmallVec::from([true]));
        Self { known: HashMap::with_capacity(14), open, is_open, numbers: 0 }
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    /// Starts a region that lies in so many others.
    pub fn enter(&mut self, depth: usize) {
        self.open.drain(depth..).for_each(|region| self.is_open[region] = false);
        self.open.push(self.is_open.len());
        self.is_open.push(true);
    }

    pub fn reserve(&mut self, more: usize) {
        self.known.reserve(more);
    }

    /// A number that has not been given before.
    #[inline(always)]
    pub fn next_number(&mut self) -> usize {
        self.numbers += 1;
        self.numbers
    }

    #[inline(always)]
    fn get(&self, address: usize) -> Option<SsaTerm<H>> {
        let (variable, region) = self.known.get(&address)?;
        self.is_open[*region].then(|| variable.clone())
    }

    #[inline(always)]
    pub fn define_here(&mut self, address: usize, variable: SsaTerm<H>) {
        self.known.insert(address, (variable, self.open[self.open.len() - 1]));
    }

    pub fn define_everywhere(&mut self, address: usize, variable: &SsaTerm<H>) {
        self.known.insert(address, (variable.clone(), EVERYWHERE));
    }
}

impl<'py, F: Frontend<'py>> Translator<'py, F> {
    pub(super) fn outsider(&mut self, address: usize, origin: Option<Object>) -> Who {
        self.undefined += 1;
        Who { identity: Identity::External(address as u64), origin }
    }

    /// Defines a block of the region that is being read.
    pub(super) fn label(
        &self,
        block: &F::Handle,
        scope: &Scope<F::Handle>,
    ) -> Result<SsaTerm<F::Handle>> {
        let label = self.record(Class::Label, Who::NEW, &[&self.common.none])?;
        scope.variables.borrow_mut().define_here(self.frontend.address(block)?, label.clone());
        Ok(label)
    }

    /// A block is free if it is in no region around the branch.
    pub(super) fn successor(
        &mut self,
        block: &F::Handle,
        scope: &Scope<F::Handle>,
    ) -> Result<SsaTerm<F::Handle>> {
        let label = scope.variables.borrow().get(self.frontend.address(block)?);
        let bound = label.filter(|_| self.vocabulary.binds.labels);
        bound.map_or_else(|| self.unbound(Class::Label, block), Ok)
    }

    /// The variable for the symbol that an operation of the root defines.
    pub(super) fn symbol(
        &self,
        definition: &F::Handle,
        scope: &Scope<F::Handle>,
    ) -> Result<SsaTerm<F::Handle>> {
        let address = self.frontend.address(definition)?;
        if let Some(variable) = scope.variables.borrow().get(address) {
            return Ok(variable);
        }
        let variable = self.record(Class::Symbol, Who::NEW, &[&self.common.none])?;
        scope.variables.borrow_mut().define_everywhere(address, &variable);
        Ok(variable)
    }

    pub(super) fn symbol_use(
        &mut self,
        definition: &F::Handle,
        scope: &Scope<F::Handle>,
    ) -> Result<SsaTerm<F::Handle>> {
        match self.vocabulary.binds.symbols {
            true => self.symbol(definition, scope),
            false => self.unbound(Class::Symbol, definition),
        }
    }

    /// A free variable for a block or a symbol.
    fn unbound(&mut self, class: Class, handle: &F::Handle) -> Result<SsaTerm<F::Handle>> {
        let origin = F::OWNS_VALUES.then(|| self.frontend.object(Entity::Operation, handle));
        let who = self.outsider(self.frontend.address(handle)?, origin.transpose()?);
        self.record(class, who, &[&self.common.none])
    }

    #[inline]
    pub(super) fn operand(
        &mut self,
        value: &F::Handle,
        scope: &Scope<F::Handle>,
    ) -> Result<SsaTerm<F::Handle>> {
        let address = self.frontend.address(value)?;
        if let Some(variable) = scope.variables.borrow().get(address) {
            return Ok(variable);
        }
        // It is free, unless its definition is still to come.
        let who = self.outsider(address, Some(self.frontend.object(Entity::Value, value)?));
        let variable = self.value(value, who, scope)?;
        scope.variables.borrow_mut().define_everywhere(address, &variable);
        Ok(variable)
    }

    /// See [`Binds`](crate::vocabulary::Binds).
    #[inline]
    pub(super) fn definition(
        &mut self,
        value: &F::Handle,
        binds: bool,
        scope: &Scope<F::Handle>,
    ) -> Result<SsaTerm<F::Handle>> {
        let address = self.frontend.address(value)?;
        if binds && let Some(variable) = self.used_early(address, scope) {
            self.undefined -= 1;
            return Ok(variable);
        }
        let variable = self.value(value, self.shown(Entity::Value, value)?, scope)?;
        if binds {
            scope.variables.borrow_mut().define_here(address, variable.clone());
        }
        Ok(variable)
    }

    /// The variable for a value that is about to be defined, if it has been used.
    #[inline(always)]
    pub(super) fn used_early(
        &self,
        address: usize,
        scope: &Scope<F::Handle>,
    ) -> Option<SsaTerm<F::Handle>> {
        (self.undefined > 0).then(|| scope.variables.borrow().get(address))?
    }

    #[inline(always)]
    pub(super) fn value_type(
        &mut self,
        value: &F::Handle,
        scope: &Scope<F::Handle>,
    ) -> Result<SsaTerm<F::Handle>> {
        let value_type = self.frontend.type_of(value)?;
        self.attribute(value_type, |frontend| frontend.owner(value), scope)
    }

    #[inline]
    fn value(
        &mut self,
        value: &F::Handle,
        who: Who,
        scope: &Scope<F::Handle>,
    ) -> Result<SsaTerm<F::Handle>> {
        let value_type = self.value_type(value, scope)?;
        let mut location = None;
        if self.vocabulary.wanted.argument_locations && self.frontend.is_argument(value)? {
            let attribute = self.frontend.location(Entity::Value, value)?;
            location = Some(self.attribute(attribute, |frontend| frontend.owner(value), scope)?);
        }
        let none = &self.common.none;
        self.record(Class::Value, who, &[&value_type, location.as_ref().unwrap_or(none), none])
    }
}
