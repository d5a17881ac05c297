//! Leaving fields out, taking ignored ones in, or letting marked ones commute, for one question.
//!
//! A filter copies a term into schemas that have just the fields to compare, and keeps the parts
//! that this does not change. Hash, equality, order and maps then cannot disagree on one. Only
//! equality can often do without the copy, by knowing the filter's [`FilterEffect`] on each schema.

mod effect;
mod projector;

use std::sync::OnceLock;

use hashbrown::HashMap;

pub(crate) use effect::{Change, FilterEffect};
pub use projector::Projector;

use crate::schema::Schemas;
use crate::{Arena, Commutes, Error, Field, Form, Kind, Result, Role, Schema, SchemaId, Term};

/// Selects a field of every type that has one of this name, or of one type and its subtypes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldName {
    /// A token in the [`Schema::lineage`] of the types to select.
    pub owner: Option<u64>,
    /// The field's name.
    pub name: String,
}

impl From<&str> for FieldName {
    fn from(name: &str) -> Self {
        Self { owner: None, name: name.into() }
    }
}

/// Changes which fields are compared. A field that both lists select is compared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldFilter {
    /// Fields to leave out.
    pub ignore: Vec<FieldName>,
    /// Fields to compare although they are declared ignored.
    pub include: Vec<FieldName>,
    /// Whether the fields that are marked with [`Commutes`] match in any order.
    pub commutative: bool,
}

impl FieldFilter {
    fn normalize(&mut self) {
        for list in [&mut self.ignore, &mut self.include] {
            list.sort();
            list.dedup();
        }
    }

    fn compares(&self, schema: &Schema, field: &Field) -> bool {
        let selects = |selector: &FieldName| {
            selector.name == field.name
                && selector.owner.is_none_or(|owner| schema.lineage.contains(&owner))
        };
        self.include.iter().any(selects) || !field.ignored && !self.ignore.iter().any(selects)
    }
}

/// A filter that an arena knows. Equal filters have equal ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FilterId(u32);

#[derive(Default)]
pub(crate) struct Filters {
    filters: Vec<Filter>,
    ids: HashMap<FieldFilter, FilterId>,
}

/// A filter, and what it has been found to do to each schema.
pub(crate) struct Filter {
    fields: FieldFilter,
    derived: Vec<Option<Box<Derived>>>,
    effects: Vec<OnceLock<Box<FilterEffect>>>,
}

struct Derived {
    schema: SchemaId,
    /// The declared positions of the fields that are compared.
    kept: Vec<usize>,
}

impl std::ops::Index<FilterId> for Filters {
    type Output = Filter;

    #[inline(always)]
    fn index(&self, id: FilterId) -> &Filter {
        &self.filters[id.0 as usize]
    }
}

impl Filters {
    /// The filter, ready to give its effect on any of these schemas.
    pub fn with_room_for(&mut self, id: FilterId, schemas: &Schemas) -> &Filter {
        let filter = &mut self.filters[id.0 as usize];
        filter.effects.resize_with(schemas.len(), OnceLock::new);
        filter
    }
}

impl Filter {
    #[inline(always)]
    pub fn ignores_fields(&self) -> bool {
        !self.fields.ignore.is_empty()
    }

    #[inline(always)]
    pub fn includes_fields(&self) -> bool {
        !self.fields.include.is_empty()
    }

    /// Whether it both includes fields and commutes. An included field may then be what orders the
    /// commuting items, or what says that they commute, which only a copy shows.
    pub fn always_needs_copies(&self) -> bool {
        self.includes_fields() && self.fields.commutative
    }

    #[inline(always)]
    pub fn effect(&self, schemas: &Schemas, id: SchemaId) -> &FilterEffect {
        self.effects[id.index()]
            .get_or_init(|| Box::new(FilterEffect::new(&self.fields, &schemas[id])))
    }

    #[inline(always)]
    fn derived(&self, id: SchemaId) -> Option<&Derived> {
        self.derived.get(id.index())?.as_deref()
    }
}

impl Arena {
    /// Adds a filter.
    pub fn define_filter(&mut self, mut filter: FieldFilter) -> FilterId {
        filter.normalize();
        let Filters { filters, ids } = &mut self.filters;
        *ids.entry(filter).or_insert_with_key(|fields| {
            filters.push(Filter {
                fields: fields.clone(),
                derived: Vec::new(),
                effects: Vec::new(),
            });
            FilterId(filters.len() as u32 - 1)
        })
    }

    /// The id of a filter that has been added.
    pub fn find_filter(&self, mut filter: FieldFilter) -> Option<FilterId> {
        filter.normalize();
        self.filters.ids.get(&filter).copied()
    }

    /// A copy of `term` that compares as the filter says. Compare it only with terms that went
    /// through the same filter. Variables and dag nodes stay the same ones.
    pub fn filtered(&mut self, term: &Term, filter: FilterId) -> Result<Term> {
        let mut projector = Projector::new(filter);
        let result = projector.project(self, term);
        projector.clear(self);
        result.map_err(|failure| failure.error)
    }

    /// The schema that a filter gives nodes of `schema`, and the positions of the fields that it
    /// keeps. A [`Source`] can build these directly, and never read the other fields.
    #[inline]
    pub fn filtered_schema(
        &mut self,
        schema: SchemaId,
        filter: FilterId,
    ) -> Result<(SchemaId, &[usize])> {
        if self.filters[filter].derived(schema).is_none() {
            let derived = Box::new(self.derive(schema, filter)?);
            let all = &mut self.filters.filters[filter.0 as usize].derived;
            all.resize_with(all.len().max(schema.index() + 1), || None);
            all[schema.index()] = Some(derived);
        }
        let derived = self.filters[filter].derived(schema).expect("it was just made");
        Ok((derived.schema, &derived.kept))
    }

    #[cold]
    fn derive(&mut self, id: SchemaId, filter: FilterId) -> Result<Derived> {
        let (schema, filter) = (self.schema(id), &self.filters[filter].fields);
        if self.store.schemas[id].is_filtered {
            return Err(Error::Schema(format!("{} has been filtered already", schema.name)));
        }
        if schema.form != Form::Record || schema.kind == Kind::Singleton {
            return Ok(Derived { schema: id, kept: Vec::new() });
        }
        let is_kept = |&index: &usize| filter.compares(schema, &schema.fields[index]);
        let kept: Vec<usize> = (0..schema.fields.len()).filter(is_kept).collect();
        let mut fields: Vec<Field> = kept
            .iter()
            .map(|&index| Field { ignored: false, ..schema.fields[index].clone() })
            .collect();
        for field in &mut fields {
            if !filter.commutative {
                field.commutes = Commutes::Never;
            }
            if let Role::Binds(targets) = &mut field.role {
                targets.retain(|target| {
                    kept.iter().any(|&index| schema.fields[index].name == *target)
                });
            }
        }
        fields.push(Field::new("<unfiltered>").ignored());
        let derived = Schema { fields, ..schema.clone() };
        Ok(Derived { schema: self.store.schemas.derive(id, derived)?, kept })
    }
}
