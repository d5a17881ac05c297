//! The name, properties and attributes of an operation, read once for all that share them.

use std::rc::Rc;

use host::Owned;
use structhash::SchemaId;

use super::{Scope, SsaTerm, Translator};
use crate::attributes::Template;
use crate::frontend::{self, Few, Frontend, Reference, Result};

/// The key of the properties that can only be had as text.
const PRINTED_PROPERTIES: &[u8] = b"<printed>";

/// The terms for an operation's name, properties and attributes.
pub(super) struct Head<H> {
    pub opcode: SsaTerm<H>,
    pub tables: [Table<H>; 2],
    /// If it defines a symbol, whether the table that holds the name is compared.
    pub shows_name: Option<bool>,
}

pub(super) enum Table<H> {
    Empty,
    Closed(SsaTerm<H>),
    Open(Rc<OpenTable<H>>),
}

/// Keys and values, alternating, and the references of the values at some of those positions.
type OpenTable<H> = (Vec<SsaTerm<H>>, Vec<(usize, Vec<Reference>)>);

impl<'py, F: Frontend<'py>> Translator<'py, F> {
    /// Reads a head into `heads`, unless it is there, and returns its place.
    #[inline(always)]
    pub(super) fn head(&mut self, operation: &F::Handle) -> Result<usize> {
        let number = self.frontend.head_number(operation)?;
        // The first place serves all the heads that have no number.
        let place = number.map_or(0, |number| number + 1);
        if number.is_none() || self.heads.get(place).is_none_or(Option::is_none) {
            let head = self.new_head(operation, number)?;
            self.heads.resize_with(self.heads.len().max(place + 1), || None);
            self.heads[place] = Some(head);
        }
        Ok(place)
    }

    /// The head at a place that was just returned.
    #[inline(always)]
    pub(super) fn read_head(&self, place: usize) -> &Head<F::Handle> {
        self.heads[place].as_ref().expect("it was just read")
    }

    #[inline(never)]
    fn new_head(
        &mut self,
        operation: &F::Handle,
        number: Option<usize>,
    ) -> Result<Head<F::Handle>> {
        let frontend::Head { opcode, tables: [properties, attributes], printed_properties } =
            self.frontend.head(operation, number)?;
        let (mut shows_name, [wants_properties, wants_attributes]) =
            (None, self.vocabulary.wanted.tables);
        let (mut printed, mut has_name) = (None, false);
        if let Some(text) = printed_properties {
            shows_name = self.frontend.symbol_name(operation)?.map(|_| wants_properties);
            printed = wants_properties.then_some(text);
        }
        let mut table = |entries, printed, is_wanted| {
            let (table, holds_name) =
                self.new_table(operation, entries, printed, is_wanted, &mut has_name)?;
            shows_name = if holds_name { Some(is_wanted) } else { shows_name };
            Result::Ok(table)
        };
        let tables = [
            table(properties, printed, wants_properties)?,
            table(attributes, None, wants_attributes)?,
        ];
        Ok(Head { opcode: SsaTerm::Ready(opcode), tables, shows_name })
    }

    /// Also returns whether it held the name of the operation's symbol.
    #[inline(always)]
    fn new_table(
        &mut self,
        operation: &F::Handle,
        entries: Few<(Owned, F::Attribute)>,
        printed: Option<Vec<u8>>,
        is_wanted: bool,
        has_name: &mut bool,
    ) -> Result<(Table<F::Handle>, bool)> {
        if entries.is_empty() && printed.is_none() {
            return Ok((Table::Empty, false));
        }
        let Self { py, frontend, vocabulary, attributes, common, .. } = self;
        let (py, mut items, mut references, mut holds_name) = (*py, Few::new(), Vec::new(), false);
        let mut push = |key, template: Template| {
            if !template.references.is_empty() {
                references.push((items.len() + 1, template.references));
            }
            items.push(SsaTerm::Ready(key));
            items.push(SsaTerm::Ready(template.term));
        };
        if let Some(text) = printed {
            let template =
                attributes.reading(py, frontend, vocabulary).read_properties(operation, &text)?;
            push(frontend::name(py, PRINTED_PROPERTIES)?, template);
        }
        for (key, attribute) in entries {
            let is_name = host::with_arena(py, |arena| {
                arena.view(&key).address() == arena.view(&common.symbol_key).address()
            });
            if is_name && !*has_name && frontend.symbol_name(operation)?.is_some() {
                // The name has a field of its own. Its key stays, to show which table held it.
                (*has_name, holds_name) = (true, true);
                let term = Owned::new(host::with_arena(py, |arena| arena.none()));
                push(key, Template { term, references: Vec::new() });
            } else if is_wanted {
                push(key, attributes.reading(py, frontend, vocabulary).read(&attribute)?);
            }
        }
        let table = match references.is_empty() {
            true => Table::Closed(attributes.collection(py, SchemaId::DICT, &items)?),
            false => Table::Open(Rc::new((items.into_vec(), references))),
        };
        Ok((table, holds_name))
    }

    /// A table with its references resolved.
    pub(super) fn linked_table(
        &mut self,
        open: Rc<OpenTable<F::Handle>>,
        user: &F::Handle,
        scope: &Scope<F::Handle>,
    ) -> Result<SsaTerm<F::Handle>> {
        let (mut items, references) = (open.0.clone(), &open.1);
        for (position, references) in references {
            items[*position] = self.link(&items[*position], references, user, scope)?;
        }
        SsaTerm::collection(self.py, SchemaId::DICT, &items)
    }
}
