//! The variable for each value, block and symbol, made when it is first used or defined.

use structhash::Identity;

use super::{Part, Scope, Translator};
use crate::mlir::frontend::{Entity, Frontend, Result};
use crate::mlir::parts::Who;
use crate::mlir::vocabulary::Class;
use crate::object::Object;

impl<'py, F: Frontend<'py>> Translator<'py, F> {
    pub(super) fn outsider(&mut self, address: usize, origin: Object) -> Who {
        self.undefined += 1;
        Who { identity: Identity::External(address as u64), origin: Some(origin) }
    }

    pub(super) fn untyped_variable(
        &self,
        class: Class,
        handle: &F::Handle,
        scope: &Scope<F::Handle>,
    ) -> Result<Part<F::Handle>> {
        let address = self.frontend.address(handle)?;
        if let Some(variable) = scope.variables.borrow().get(&address) {
            return Ok(variable.clone());
        }
        let variable = self.record(class, Who::NEW, &[&self.common.none])?;
        scope.variables.borrow_mut().insert(address, variable.clone());
        Ok(variable)
    }

    #[inline]
    pub(super) fn operand(
        &mut self,
        value: &F::Handle,
        scope: &Scope<F::Handle>,
    ) -> Result<Part<F::Handle>> {
        let address = self.frontend.address(value)?;
        if let Some(variable) = scope.variables.borrow().get(&address) {
            return Ok(variable.clone());
        }
        // It is from outside the root, unless its definition is still to come.
        let who = self.outsider(address, self.frontend.object(Entity::Value, value)?);
        self.value(value, address, who, scope)
    }

    #[inline]
    pub(super) fn definition(
        &mut self,
        value: &F::Handle,
        scope: &Scope<F::Handle>,
    ) -> Result<Part<F::Handle>> {
        let address = self.frontend.address(value)?;
        if self.undefined > 0
            && let Some(variable) = scope.variables.borrow().get(&address)
        {
            self.undefined -= 1;
            return Ok(variable.clone());
        }
        self.value(value, address, self.shown(Entity::Value, value)?, scope)
    }

    #[inline]
    fn value(
        &mut self,
        value: &F::Handle,
        address: usize,
        who: Who,
        scope: &Scope<F::Handle>,
    ) -> Result<Part<F::Handle>> {
        let owner = |frontend: &F| frontend.owner(value);
        let value_type = self.attribute(self.frontend.type_of(value)?, owner, scope)?;
        let mut location = None;
        if self.vocabulary.wanted.argument_locations && self.frontend.is_argument(value)? {
            let attribute = self.frontend.location(Entity::Value, value)?;
            location = Some(self.attribute(attribute, owner, scope)?);
        }
        let none = &self.common.none;
        let fields = [&value_type, location.as_ref().unwrap_or(none), none];
        let variable = self.record(Class::Value, who, &fields)?;
        scope.variables.borrow_mut().insert(address, variable.clone());
        Ok(variable)
    }
}
