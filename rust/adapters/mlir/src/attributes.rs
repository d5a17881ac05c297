//! Reads attributes and types, apart from any operation.
//!
//! What a symbol means depends on where it is used. So each reference becomes a numbered
//! placeholder, and the names are handed back for the operation to resolve.

use hashbrown::HashMap;
use host::{Owned, refusal};
use pyo3::prelude::*;
use smallvec::SmallVec;
use structhash::{Opened, SchemaId};

use super::constants::Elements;
use super::frontend::{self, Few, Frontend, Holder, Reference, Result, Shape};
use super::lazy::{Finisher, LazyTerm, Who, Worker};
use super::text::{self, Undetermined};
use super::vocabulary::{Class, Vocabulary};

/// How much of an attribute an error quotes.
const QUOTED_LEN: usize = 200;

/// Attributes that are nested deeper than this are left to the importer, which bounds the
/// recursion.
const DIRECT_DEPTH: usize = 16;

/// An attribute, and what each of its placeholders stands for.
pub struct Template {
    pub term: Owned,
    pub references: Vec<Reference>,
}

/// What has been read in one call.
pub struct Attributes<A> {
    /// The terms of attributes that hold no symbol reference, by address. The attribute beside each
    /// keeps that address in use.
    known: HashMap<usize, (Owned, A)>,
    /// Collections by their schema and the addresses of their items. xDSL makes each type anew for
    /// each use, and one cell for them all is quicker to build, to compare and to free.
    collections: HashMap<SmallVec<u32, 8>, Owned>,
    /// By the address of a constant's type, which the term beside it keeps in use, and its length.
    layouts: HashMap<(u32, usize), (Elements, Owned)>,
    is_kept: bool,
    pub has_met_distinct: bool,
}

/// The reading of one attribute.
pub struct Reading<'a, 'py, F: Frontend<'py>> {
    py: Python<'py>,
    frontend: &'a mut F,
    vocabulary: &'a Vocabulary,
    attributes: &'a mut Attributes<F::Attribute>,
    /// The number of each reference, in order of first occurrence.
    numbers: HashMap<Reference, usize>,
    /// Like [`Attributes::known`], for attributes that may hold placeholders, whose numbers hold
    /// only in this reading.
    open: HashMap<usize, (LazyTerm<F::Attribute>, F::Attribute)>,
    /// Grows whenever a reference or something in `open` is met.
    openings: usize,
}

impl<A> Attributes<A> {
    pub fn new(is_kept: bool) -> Self {
        let (known, collections, layouts) = Default::default();
        Self { known, collections, layouts, is_kept, has_met_distinct: false }
    }

    #[inline(always)]
    pub fn known(&self, address: Option<usize>) -> Option<&Owned> {
        Some(&self.known.get(&address?)?.0)
    }

    #[inline(always)]
    pub fn reading<'a, 'py, F: Frontend<'py, Attribute = A>>(
        &'a mut self,
        py: Python<'py>,
        frontend: &'a mut F,
        vocabulary: &'a Vocabulary,
    ) -> Reading<'a, 'py, F> {
        let (numbers, open) = (HashMap::new(), HashMap::new());
        Reading { py, frontend, vocabulary, attributes: self, numbers, open, openings: 0 }
    }

    /// A collection, which is an earlier one if that has the very same items.
    #[inline]
    pub fn collection<W>(
        &mut self,
        py: Python<'_>,
        schema: SchemaId,
        items: &[LazyTerm<W>],
    ) -> Result<LazyTerm<W>> {
        let mut key = SmallVec::new();
        key.push(schema.index() as u32);
        let known = host::with_arena(py, |arena| {
            for item in items {
                key.push(arena.view(item.ready()?).address());
            }
            Some(Owned::new(arena.retain(self.collections.get(&key)?)))
        });
        if let Some(known) = known {
            return Ok(LazyTerm::Ready(known));
        }
        let built = LazyTerm::collection(py, schema, items)?;
        if let Some(term) = built.ready() {
            self.collections.insert(key, Owned::retain(py, term));
        }
        Ok(built)
    }
}

impl<'py, F: Frontend<'py>> Reading<'_, 'py, F> {
    #[inline(always)]
    pub fn read(mut self, attribute: &F::Attribute) -> Result<Template> {
        let part = self.part(attribute, 0)?;
        self.finish(part)
    }

    pub fn read_properties(mut self, operation: &F::Handle, text: &[u8]) -> Result<Template> {
        let part = self.printed(text)?;
        if text::may_name_dialect(text) {
            self.frontend.require_no_resource(Holder::Properties(operation), text)?;
        }
        self.finish(part)
    }

    #[inline(always)]
    fn finish(&mut self, part: LazyTerm<F::Attribute>) -> Result<Template> {
        let term = match part {
            LazyTerm::Ready(term) => term,
            later => Finisher::new(self.py).finish(self, later)?,
        };
        let mut references = Vec::new();
        if !self.numbers.is_empty() {
            references.resize(self.numbers.len(), Vec::new());
            self.numbers.drain().for_each(|(names, number)| references[number] = names);
        }
        Ok(Template { term, references })
    }

    #[inline]
    fn part(&mut self, attribute: &F::Attribute, depth: usize) -> Result<LazyTerm<F::Attribute>> {
        let address = self.frontend.attribute_address(attribute)?;
        if let Some(term) = self.attributes.known(address) {
            return Ok(LazyTerm::Ready(Owned::retain(self.py, term)));
        }
        if let Some((part, _)) = address.and_then(|address| self.open.get(&address)) {
            self.openings += 1;
            return Ok(part.clone());
        }
        let openings = self.openings;
        let part = match depth {
            DIRECT_DEPTH => LazyTerm::work(attribute.clone()),
            _ => self.new_part(attribute, depth)?,
        };
        if let Some(address) = address {
            if let Some(term) = part.ready().filter(|_| self.openings == openings) {
                let term = Owned::retain(self.py, term);
                self.attributes.known.insert(address, (term, attribute.clone()));
            } else {
                self.open.insert(address, (part.clone(), attribute.clone()));
            }
        }
        Ok(part)
    }

    fn new_part(
        &mut self,
        attribute: &F::Attribute,
        depth: usize,
    ) -> Result<LazyTerm<F::Attribute>> {
        let (py, mut inside, mut items) = (self.py, Few::new(), Few::new());
        let shape = self.frontend.shape(attribute, &mut inside)?;
        let schema = match shape {
            Shape::Leaf(term) => return Ok(LazyTerm::Ready(term)),
            Shape::Printed(text) => {
                let part = self.printed(&text)?;
                if text::may_name_dialect(&text) {
                    self.frontend.require_no_resource(Holder::Attribute(attribute), &text)?;
                }
                return Ok(part);
            }
            Shape::Reference(reference) => {
                let number = self.number(reference) as i64;
                let number = Owned::new(host::with_arena(py, |arena| arena.int(number))?);
                return self.record(Class::Placeholder, &[&LazyTerm::Ready(number)]);
            }
            Shape::Wrapper => return self.part(&inside[0], depth + 1),
            Shape::Constant(elements) => {
                let shaped = self.part(&inside[0], depth + 1)?;
                return self.constant(&shaped, *elements);
            }
            Shape::Buffer(buffer) => {
                let shaped = self.part(&inside[0], depth + 1)?;
                let elements =
                    self.lay_out(attribute, &shaped, buffer.bind(py).as_bytes().len())?;
                return self.constant(&shaped, elements.over(buffer.bind(py)));
            }
            Shape::Array => SchemaId::TUPLE,
            Shape::Set => SchemaId::FROZEN_SET,
            Shape::Dictionary => SchemaId::DICT,
            Shape::Parametrized(kind) => {
                items.push(LazyTerm::Ready(kind));
                self.vocabulary.parametrized
            }
        };
        for inner in &inside {
            items.push(self.part(inner, depth + 1)?);
        }
        self.attributes.collection(py, schema, &items)
    }

    fn record(
        &self,
        class: Class,
        fields: &[&LazyTerm<F::Attribute>],
    ) -> Result<LazyTerm<F::Attribute>> {
        LazyTerm::record(self.py, self.vocabulary.layout(class), Who::NEW, fields)
    }

    fn lay_out(
        &mut self,
        constant: &F::Attribute,
        shaped: &LazyTerm<F::Attribute>,
        len: usize,
    ) -> Result<Elements> {
        let Some(shaped) = shaped.ready() else { return self.frontend.lay_out(constant) };
        let key = (host::with_arena(self.py, |arena| arena.view(shaped).address()), len);
        if !self.attributes.layouts.contains_key(&key) {
            let entry = (self.frontend.lay_out(constant)?, Owned::retain(self.py, shaped));
            self.attributes.layouts.insert(key, entry);
        }
        Ok(self.attributes.layouts[&key].0.clone())
    }

    fn constant(
        &self,
        shaped: &LazyTerm<F::Attribute>,
        elements: Elements,
    ) -> Result<LazyTerm<F::Attribute>> {
        let tensor = elements.into_tensor(self.py, self.attributes.is_kept)?;
        let tensor = Owned::new(host::with_arena(self.py, |arena| arena.tensor(tensor))?);
        self.record(Class::Constant, &[shaped, &LazyTerm::Ready(tensor)])
    }

    fn number(&mut self, reference: Reference) -> usize {
        self.openings += 1;
        let next = self.numbers.len();
        *self.numbers.entry(reference).or_insert(next)
    }

    fn printed(&mut self, printed: &[u8]) -> Result<LazyTerm<F::Attribute>> {
        let (distinct, openings) = (text::inside_distinct(printed), self.openings);
        let numbered = text::number_references(distinct.unwrap_or(printed), |reference| {
            self.number(reference)
        });
        let remedy = match numbered {
            Err(Undetermined::Alias) => "Write out what it stands for",
            _ => "Move it out",
        };
        let what = match numbered {
            // It would be read anew at each use, and so no longer be one node.
            Ok(_) if distinct.is_some() && self.openings > openings => {
                "a symbol in a distinct attribute"
            }
            Ok(text) => {
                let text = LazyTerm::Ready(frontend::name(self.py, &text)?);
                return if distinct.is_some() {
                    self.attributes.has_met_distinct = true;
                    self.record(Class::Distinct, &[&text])
                } else {
                    Ok(text)
                };
            }
            Err(Undetermined::Resource) => "a dense resource inside another attribute",
            Err(Undetermined::Distinct) => "a distinct attribute inside another attribute",
            Err(Undetermined::Alias) => "an alias inside an unregistered attribute or type",
        };
        let quoted = String::from_utf8_lossy(&printed[..printed.len().min(QUOTED_LEN)]);
        let message = format!(
            "cannot read {what}, which prints only as a key: {quoted}. {remedy}, or leave out what \
             holds it with ignore="
        );
        Err(refusal(self.py, message).into())
    }
}

impl<'py, F: Frontend<'py>> Worker for Reading<'_, 'py, F> {
    type Work = F::Attribute;

    fn work(
        &mut self,
        attribute: &F::Attribute,
        children: &mut Vec<LazyTerm<F::Attribute>>,
    ) -> Result<Opened> {
        children.push(self.new_part(attribute, 0)?);
        Ok(Opened::Child)
    }
}
