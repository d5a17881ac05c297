//! A schema turned, once, into what building and walking need.

use std::cmp::Ordering;
use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use twox_hash::XxHash3_64;

use super::{Field, Form, Kind, Role, Schema, SchemaId, commuting};
use crate::store::FLAG_BITS;
use crate::{Error, Result};

/// What an occurrence of a variable does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Site {
    Use = 0,
    /// It stands in a `binds` field, where only its type counts.
    Binder = 1,
    /// It stands in a `defines` field, and so refers to its scope's binding.
    Definition = 2,
}

/// The sites of a run of up to 32 children, two bits each, or one site for any number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Modes(u64);

impl Modes {
    pub const USES: Self = Self(0);

    #[inline(always)]
    pub fn all(site: Site) -> Self {
        Self(site as u64 * 0x5555_5555_5555_5555)
    }

    fn has_binder(self) -> bool {
        self.0 & Self::all(Site::Binder).0 != 0
    }

    #[inline(always)]
    pub fn next(&mut self) -> Site {
        let bits = self.0 & 3;
        self.0 = self.0.rotate_right(2);
        match bits {
            0 => Site::Use,
            1 => Site::Binder,
            _ => Site::Definition,
        }
    }
}

/// One instruction of the program that every walk follows through a record with roles.
#[derive(Debug)]
pub(crate) enum Step {
    Visit(Range<usize>, Modes),
    /// Binds the variables in these children, as one group.
    Bind(Vec<usize>),
    /// Binds the scope's definitions, as one group.
    EnterScope,
    /// Ends the newest group.
    Unbind,
}

pub(crate) struct Compiled {
    pub declared: Schema,
    pub form: Form,
    /// Indices into the declared fields: the compared ones, each pattern field again for the list
    /// of its variables, then the ignored ones.
    pub stored_order: Vec<usize>,
    /// The inverse: where each declared field is stored.
    pub slots: Vec<usize>,
    pub compared: usize,
    pub ignored: usize,
    /// Whether a cell is just its children as given, which makes it quick to build.
    pub is_simple: bool,
    pub is_named: bool,
    /// Whether a filter made it. Its one ignored child is then the node that was filtered.
    pub is_filtered: bool,
    /// The children that become bags, each with the child that must be true. Only after a filter.
    pub commuting: Vec<(usize, Option<usize>)>,
    /// Empty if no field has a role.
    pub steps: Vec<Step>,
    pub binds: bool,
    /// The compared children that introduce variables.
    pub introducers: Vec<usize>,
    /// The compared children that list a pattern's variables, and that no one gives or sees.
    pub pattern_lists: Range<usize>,
    /// A digest of all that gives the schema its meaning.
    pub signature: [u8; 32],
    pub seed: u64,
}

impl Compiled {
    fn new(mut declared: Schema, is_filtered: bool) -> Self {
        if declared.kind == Kind::Singleton {
            declared.fields.iter_mut().for_each(|field| field.ignored = true);
        }
        Self::with_fields_as_declared(declared, is_filtered)
    }

    fn with_fields_as_declared(declared: Schema, is_filtered: bool) -> Self {
        let mut stored_order: Vec<usize> = (0..declared.fields.len()).collect();
        stored_order.sort_by_key(|&index| declared.fields[index].ignored);
        let mut slots: Vec<usize> = (0..declared.fields.len()).collect();
        slots.sort_by_key(|&slot| stored_order[slot]);
        let visible = declared.fields.iter().filter(|field| !field.ignored).count();
        let is_pattern = |&index: &usize| declared.fields[index].role == Role::Pattern;
        let patterns: Vec<usize> =
            stored_order[..visible].iter().copied().filter(is_pattern).collect();
        let pattern_lists = visible..visible + patterns.len();
        slots.iter_mut().filter(|slot| **slot >= visible).for_each(|slot| *slot += patterns.len());
        stored_order.splice(visible..visible, patterns);
        let walked = |slot: usize| match &declared.fields[stored_order[slot]] {
            field if slot >= visible => field.clone().role(Role::Defines),
            field if field.role == Role::Pattern => field.clone().role(Role::Plain),
            field => field.clone(),
        };
        let walked: Vec<Field> = (0..pattern_lists.end).map(walked).collect();
        let compared: Vec<&Field> = walked.iter().collect();
        let steps = compile_steps(&compared, declared.scope);
        let signature = signature(&declared, &compared);
        let ignored = stored_order.len() - compared.len();
        let commuting = if is_filtered { commuting::slots(&compared) } else { Vec::new() };
        Self {
            form: declared.form,
            compared: compared.len(),
            ignored,
            is_simple: steps.is_empty()
                && commuting.is_empty()
                && declared.kind == Kind::Tree
                && matches!(declared.form, Form::Record | Form::Sequence)
                && stored_order.is_sorted(),
            is_named: matches!(declared.kind, Kind::Var | Kind::Dag),
            is_filtered,
            commuting,
            binds: steps.iter().any(|step| matches!(step, Step::Unbind)),
            introducers: (0..compared.len()).filter(|&i| compared[i].role != Role::Plain).collect(),
            seed: XxHash3_64::oneshot(&signature),
            signature,
            pattern_lists,
            stored_order,
            slots,
            steps,
            declared,
        }
    }

    /// The sites of the children of a tree node that binds nothing and is read in one run.
    #[inline]
    pub fn flat_modes(&self) -> Option<Modes> {
        let is_tree = self.declared.kind == Kind::Tree
            && self.commuting.is_empty()
            && self.pattern_lists.is_empty();
        match self.steps[..] {
            [Step::Visit(_, modes)] if is_tree && !modes.has_binder() => Some(modes),
            [] if is_tree && self.form == Form::Record => Some(Modes::USES),
            _ => None,
        }
    }

    /// Whether a stored child's variables are defined in the nearest scope, which may be its node.
    pub fn defines(&self, slot: usize) -> bool {
        self.field(slot).role == Role::Defines || self.pattern_lists.contains(&slot)
    }

    /// The field that a stored child belongs to.
    pub fn field(&self, slot: usize) -> &Field {
        &self.declared.fields[self.stored_order[slot]]
    }
}

fn compile_steps(fields: &[&Field], scope: bool) -> Vec<Step> {
    let mut steps = Vec::new();
    if !scope && fields.iter().all(|field| field.role == Role::Plain) {
        return steps;
    }
    let (outside, inside): (Vec<usize>, Vec<usize>) =
        (0..fields.len()).partition(|&slot| !scope || fields[slot].role == Role::DefinesOuter);
    visit_fields(fields, &outside, &mut steps);
    if scope {
        steps.push(Step::EnterScope);
        visit_fields(fields, &inside, &mut steps);
        steps.push(Step::Unbind);
    }
    steps
}

fn visit_fields(fields: &[&Field], slots: &[usize], steps: &mut Vec<Step>) {
    let binders_of = |slot: usize| -> Vec<usize> {
        let sees = |role: &Role| matches!(role, Role::Binds(to) if to.contains(&fields[slot].name));
        (0..fields.len()).filter(|&binder| sees(&fields[binder].role)).collect()
    };
    for group in slots.chunk_by(|&a, &b| binders_of(a) == binders_of(b)) {
        let binders = binders_of(group[0]);
        let binds = !binders.is_empty();
        steps.extend(binds.then_some(Step::Bind(binders)));
        for run in group.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(32)) {
            let site = |slot: usize| match fields[slot].role {
                Role::Plain | Role::Pattern => Site::Use,
                Role::Binds(_) => Site::Binder,
                Role::Defines | Role::DefinesOuter => Site::Definition,
            };
            let modes = run.iter().rev().fold(0, |modes, &slot| modes << 2 | site(slot) as u64);
            steps.push(Step::Visit(run[0]..run[0] + run.len(), Modes(modes)));
        }
        steps.extend(binds.then_some(Step::Unbind));
    }
}

/// Part of the fingerprint format: changing these bytes needs a new version.
fn signature(schema: &Schema, compared: &[&Field]) -> [u8; 32] {
    fn text(hasher: &mut blake3::Hasher, text: &str) {
        hasher.update(&(text.len() as u64).to_le_bytes()).update(text.as_bytes());
    }
    let mut hasher = blake3::Hasher::new();
    text(&mut hasher, &schema.name);
    hasher.update(&[schema.form as u8, schema.kind as u8, u8::from(schema.scope)]);
    for field in compared {
        text(&mut hasher, &field.name);
        match &field.role {
            Role::Plain | Role::Pattern => hasher.update(&[0]),
            Role::Defines => hasher.update(&[1]),
            Role::DefinesOuter => hasher.update(&[2]),
            Role::Binds(targets) => {
                let sees = |field: &&Field| u8::from(targets.contains(&field.name));
                hasher.update(&[3]).update(&compared.iter().map(sees).collect::<Vec<_>>())
            }
        };
    }
    hasher.finalize().into()
}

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

    /// Orders by what a schema means. Creation order only separates indistinguishable twins.
    pub fn order(&self, a: SchemaId, b: SchemaId) -> Ordering {
        let key = |id: SchemaId| {
            (id.0.min(SchemaId::BUILT_IN), &self[id].declared.name, &self[id].signature, id.0)
        };
        key(a).cmp(&key(b))
    }
}
