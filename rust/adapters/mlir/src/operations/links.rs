//! Ties the symbol references in an attribute to what they mean where it is used.

use host::{Owned, refusal};
use structhash::Identity;

use super::{Scope, SsaTerm, Translator, Work};
use crate::attributes::Template;
use crate::frontend::{Entity, Few, Frontend, List, Reference, Result};
use crate::lazy::Who;
use crate::symbols::Found;
use crate::vocabulary::Class;

impl<'py, F: Frontend<'py>> Translator<'py, F> {
    /// Reads an attribute. If it has references, they are resolved at the operation that `user` finds.
    #[inline(always)]
    pub(super) fn attribute(
        &mut self,
        attribute: F::Attribute,
        user: impl FnOnce(&F) -> Result<Option<F::Handle>>,
        scope: &Scope<F::Handle>,
    ) -> Result<SsaTerm<F::Handle>> {
        if let Some(term) = self.attributes.known(self.frontend.attribute_address(&attribute)?) {
            return Ok(SsaTerm::Ready(Owned::retain(self.py, term)));
        }
        let Template { term, references } = self
            .attributes
            .reading(self.py, &mut self.frontend, &self.vocabulary)
            .read(&attribute)?;
        if references.is_empty() {
            return Ok(SsaTerm::Ready(term));
        }
        let user = user(&self.frontend)?.ok_or_else(|| {
            let message = "a value of a detached block refers to a symbol; attach the block";
            refusal(self.py, message.into())
        })?;
        self.link(&SsaTerm::Ready(term), &references, &user, scope)
    }

    pub(super) fn link(
        &mut self,
        template: &SsaTerm<F::Handle>,
        references: &[Reference],
        user: &F::Handle,
        scope: &Scope<F::Handle>,
    ) -> Result<SsaTerm<F::Handle>> {
        let targets = references.iter().map(|reference| self.target(reference, user, scope));
        let targets = targets.collect::<Result<Few<_>>>()?;
        self.record(Class::Linked, Who::NEW, &[template, &self.tuple(&targets)?])
    }

    fn target(
        &mut self,
        reference: &Reference,
        user: &F::Handle,
        scope: &Scope<F::Handle>,
    ) -> Result<SsaTerm<F::Handle>> {
        let (first, mut nested) = (&reference[0], &reference[1..]);
        let own = self.tables.places(&self.frontend, user, reference)?;
        let (symbol, places) = match self.tables.find(&self.frontend, user, scope.root, first)? {
            Some(Found { definition, is_inside }) => {
                let places = self.tables.places(&self.frontend, &definition, nested)?;
                if is_inside {
                    (self.symbol_use(&definition, scope)?, places)
                } else if let Some(variable) = self.unopened(&definition, first)? {
                    (variable, places)
                } else {
                    let address = self.frontend.address(&definition)?;
                    let identity = Identity::External(address as u64);
                    let origin = Some(self.frontend.object(Entity::Operation, &definition)?);
                    (
                        SsaTerm::work(Work::Outside {
                            definition,
                            address,
                            who: Who { identity, origin },
                        }),
                        places,
                    )
                }
            }
            None if own.is_empty() => (self.name(first)?, Vec::new()),
            None => {
                nested = &[];
                (self.common.none.clone(), Vec::new())
            }
        };
        let own = self.path(&own, if own.is_empty() { &[] } else { reference })?;
        self.record(Class::Target, Who::NEW, &[&symbol, &self.path(&places, nested)?, &own])
    }

    /// Places stand for the names that resolve, so that a path holds when names are ignored.
    fn path(&self, places: &[usize], names: &[Vec<u8>]) -> Result<SsaTerm<F::Handle>> {
        let place = |&place: &usize| self.number(place);
        let unresolved = names[places.len()..].iter().map(|name| self.name(name));
        self.tuple(&places.iter().map(place).chain(unresolved).collect::<Result<Few<_>>>()?)
    }

    /// The fields of the variable for a symbol outside the root.
    pub(super) fn outside(&mut self, definition: &F::Handle) -> Result<[SsaTerm<F::Handle>; 2]> {
        let mut has_body = false;
        for region in &self.frontend.list(List::Regions, definition)? {
            has_body |= !self.frontend.list(List::Blocks, region)?.is_empty();
        }
        // With no body, the name is what says which function or datum it is.
        let linkage = match self.frontend.symbol_name(definition)?.filter(|_| !has_body) {
            Some(name) => self.name(&name)?,
            None => self.common.none.clone(),
        };
        Ok([linkage, self.root(definition, None, false)?])
    }
}
