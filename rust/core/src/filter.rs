//! Leaving fields out, taking ignored ones in, or letting marked ones commute, for one question.
//!
//! A filter copies a term into schemas that have just the fields to compare. The visitors then need
//! to know nothing of filters, and hash, equality, order and maps cannot disagree on one.

use hashbrown::HashMap;

use crate::store::{Id, Tag};
use crate::{
    Arena, Commutes, Error, Failure, Field, Form, Identity, Importer, Kind, Opened, Peeked, Result,
    Role, Schema, SchemaId, Source, Term, View,
};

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
    filters: Vec<FieldFilter>,
    ids: HashMap<FieldFilter, FilterId>,
    schemas: HashMap<(FilterId, SchemaId), (SchemaId, Vec<usize>)>,
}

impl Arena {
    /// Adds a filter.
    pub fn define_filter(&mut self, mut filter: FieldFilter) -> FilterId {
        for list in [&mut filter.ignore, &mut filter.include] {
            list.sort();
            list.dedup();
        }
        let Filters { filters, ids, .. } = &mut self.filters;
        *ids.entry(filter).or_insert_with_key(|filter| {
            filters.push(filter.clone());
            FilterId(filters.len() as u32 - 1)
        })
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
    pub fn filtered_schema(
        &mut self,
        schema: SchemaId,
        filter: FilterId,
    ) -> Result<(SchemaId, &[usize])> {
        if !self.filters.schemas.contains_key(&(filter, schema)) {
            let derived = self.derive(schema, filter)?;
            self.filters.schemas.insert((filter, schema), derived);
        }
        let (id, kept) = &self.filters.schemas[&(filter, schema)];
        Ok((*id, kept))
    }

    fn derive(&mut self, id: SchemaId, filter: FilterId) -> Result<(SchemaId, Vec<usize>)> {
        let (schema, filter) = (self.schema(id), &self.filters.filters[filter.0 as usize]);
        if self.store.schemas[id].is_filtered {
            return Err(Error::Schema(format!("{} has been filtered already", schema.name)));
        }
        if schema.form != Form::Record || schema.kind == Kind::Singleton {
            return Ok((id, Vec::new()));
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
        Ok((self.store.schemas.intern(derived, true)?, kept))
    }
}

/// Filters several terms, copying what they share only once.
pub struct Projector {
    filter: FilterId,
    importer: Importer<Part>,
    /// Keeps the addresses that the importer remembers in use.
    roots: Vec<Term>,
}

#[derive(Clone, Copy)]
enum Part {
    Copy(Id),
    Keep(Id),
}

impl Projector {
    /// Call [`Projector::clear`] when it is no longer needed.
    pub fn new(filter: FilterId) -> Self {
        Self { filter, importer: Importer::default(), roots: Vec::new() }
    }

    /// See [`Arena::filtered`].
    pub fn project(
        &mut self,
        arena: &mut Arena,
        term: &Term,
    ) -> std::result::Result<Term, Failure<Error>> {
        self.roots.push(arena.retain(term));
        let root = Part::Copy(arena.id(term));
        self.importer.import(&mut Projection { arena, filter: self.filter }, root)
    }

    /// Releases all that it remembers.
    pub fn clear(&mut self, arena: &mut Arena) {
        self.importer.clear(&mut Projection { arena, filter: self.filter });
        self.roots.drain(..).for_each(|root| arena.release(root));
    }
}

struct Projection<'a> {
    arena: &'a mut Arena,
    filter: FilterId,
}

impl Source for Projection<'_> {
    type Item = Part;
    type Plan = (Id, SchemaId);
    type Error = Error;

    fn with_arena<T>(&mut self, use_arena: impl FnOnce(&mut Arena) -> T) -> T {
        use_arena(self.arena)
    }

    fn peek(&mut self, part: &Part) -> Result<Peeked<Self::Plan>> {
        let (Part::Copy(id) | Part::Keep(id)) = *part;
        if let Part::Copy(_) = part
            && let crate::Value::Node(schema) = View::new(&self.arena.store, id).value()
        {
            if schema == SchemaId::OPAQUE {
                return Err(Error::Opaque);
            }
            let (declared, cell) = (self.arena.schema(schema), self.arena.store.cell(id));
            let is_empty_collection = declared.form != Form::Record && cell.len == 0;
            if declared.kind != Kind::Singleton && !is_empty_collection {
                let may_recur = id.tag() == Tag::Named || cell.references > 1;
                return Ok(Peeked::Object(may_recur.then_some(id.0 as usize), (id, schema)));
            }
        }
        Ok(Peeked::Built(self.arena.retained(id)))
    }

    fn open(
        &mut self,
        _: &Part,
        (id, schema): Self::Plan,
        children: &mut Vec<Part>,
    ) -> Result<Opened> {
        let (derived, _) = self.arena.filtered_schema(schema, self.filter)?;
        let store = &self.arena.store;
        let view = View::new(store, id);
        let copy = |child: View<'_>| Part::Copy(child.id_in(store));
        if derived == schema {
            children.extend(view.children().into_iter().map(copy));
        } else {
            let (_, kept) = &self.arena.filters.schemas[&(self.filter, schema)];
            children.extend(kept.iter().map(|&position| copy(view.child(position))));
            children.push(Part::Keep(id));
        }
        Ok(Opened::Node(derived, view.identity().unwrap_or(Identity::Fresh)))
    }
}
