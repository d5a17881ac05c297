//! All the schemas of an arena.

use std::cmp::Ordering;

use hashbrown::{HashMap, HashSet};

use super::{Compiled, Field, Form, Kind, Role, Schema, SchemaId, commuting};
use crate::store::FLAG_BITS;
use crate::{Error, Result};

fn validate(schema: &Schema) -> Result<()> {
    let invalid = |problem: String| Err(Error::Schema(format!("{}: {problem}", schema.name)));
    let is_bare = schema.fields.is_empty() && schema.kind == Kind::Tree && !schema.scope;
    match schema.form {
        Form::Scalar | Form::Tensor => return invalid("scalars and tensors are built in".into()),
        Form::Record => {}
        _ if is_bare => {}
        _ => return invalid("only a record has fields, a kind or a scope".into()),
    }
    if schema.kind == Kind::Singleton && schema.scope {
        return invalid("a singleton is never read, so it cannot be a scope".into());
    }
    commuting::check(schema).or_else(invalid)?;
    if schema.kind == Kind::Var && schema.fields.iter().any(|field| field.role == Role::Pattern) {
        return invalid("the variables in a variable's type are uses, so it has no pattern".into());
    }
    let mut names = HashSet::new();
    if let Some(field) = schema.fields.iter().find(|field| !names.insert(&field.name)) {
        return invalid(format!("there are two fields named {:?}", field.name));
    }
    for field in &schema.fields {
        let Role::Binds(targets) = &field.role else { continue };
        if let Some(target) = targets.iter().find(|target| !names.contains(target)) {
            return invalid(format!("{} binds in {target:?}, which is not a field", field.name));
        }
    }
    Ok(())
}

pub(crate) struct Schemas {
    compiled: Vec<Compiled>,
    ids: HashMap<(Schema, bool), SchemaId>,
}

impl std::ops::Index<SchemaId> for Schemas {
    type Output = Compiled;

    #[inline(always)]
    fn index(&self, id: SchemaId) -> &Compiled {
        &self.compiled[id.index()]
    }
}

impl Schemas {
    pub fn new() -> Self {
        let collections = [
            ("int", Form::Scalar),
            ("float", Form::Scalar),
            ("str", Form::Scalar),
            ("bytes", Form::Scalar),
            ("tuple", Form::Sequence),
            ("list", Form::Sequence),
            ("dict", Form::Map),
            ("set", Form::Set),
            ("frozenset", Form::Set),
            ("OrderedDict", Form::OrderedMap),
            ("bag", Form::Bag),
            ("Tensor", Form::Tensor),
        ];
        let singletons = [
            Schema::record("symbol", [Field::new("name")]).kind(Kind::Singleton),
            Schema::record("opaque", []).kind(Kind::Singleton),
        ];
        let built_in = collections.map(|(name, form)| Schema::collection(name, form));
        let compiled = (built_in.into_iter().chain(singletons))
            .map(|schema| Compiled::with_fields_as_declared(schema, false))
            .collect();
        Self { compiled, ids: HashMap::new() }
    }

    pub fn define(&mut self, schema: Schema) -> Result<SchemaId> {
        validate(&schema)?;
        let built_in = &self.compiled[..SchemaId::BUILT_IN as usize];
        let is_taken =
            |other: &Compiled| other.form == schema.form && other.declared.name == schema.name;
        if built_in.iter().any(is_taken) {
            return Err(Error::Schema(format!("the name {:?} is built in", schema.name)));
        }
        self.intern(schema, false)
    }

    pub fn intern(&mut self, schema: Schema, is_filtered: bool) -> Result<SchemaId> {
        let key = (schema, is_filtered);
        if let Some(&id) = self.ids.get(&key) {
            return Ok(id);
        }
        if self.compiled.len() == 1 << (32 - FLAG_BITS) {
            return Err(Error::Limit("an arena holds at most 131,072 node types"));
        }
        let id = SchemaId(self.compiled.len() as u32);
        self.compiled.push(Compiled::new(key.0.clone(), is_filtered));
        self.ids.insert(key, id);
        Ok(id)
    }

    /// Interns what a filter makes of `source`.
    pub fn derive(&mut self, source: SchemaId, derived: Schema) -> Result<SchemaId> {
        let known = self.compiled.len();
        let id = self.intern(derived, true)?;
        let is_unchanged =
            self[id].signature == self[source].signature && self[id].commuting.is_empty();
        // Only for a new schema, since collections may have been sorted by an old one's order.
        if id.index() == known && is_unchanged {
            self.compiled[id.index()].alike = Some(source);
        }
        Ok(id)
    }

    pub fn len(&self) -> usize {
        self.compiled.len()
    }

    /// Whether two different schemas are one type all the same. That lets a filtered term keep the
    /// parts that the filter did not change.
    #[cold]
    pub fn are_alike(&self, a: SchemaId, b: SchemaId) -> bool {
        self[a].alike.unwrap_or(a) == self[b].alike.unwrap_or(b)
    }

    /// Orders by what a schema means. Creation order only separates schemas that mean the same.
    pub fn order(&self, a: SchemaId, b: SchemaId) -> Ordering {
        if a.is_built_in() || b.is_built_in() {
            return a.0.cmp(&b.0);
        }
        let key = |id: SchemaId| {
            (&self[id].declared.name, &self[id].signature, self[id].alike.unwrap_or(id).0)
        };
        key(a).cmp(&key(b))
    }
}
