//! A schema turned, once, into what building and walking need.

use std::ops::Range;

use twox_hash::XxHash3_64;

use super::steps::compile_steps;
use super::{Field, Form, Kind, Modes, Role, Schema, SchemaId, Step, commuting};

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
    pub is_stored_as_declared: bool,
    pub is_named: bool,
    /// Whether a filter made it. Its one ignored child is then the node that was filtered.
    pub is_filtered: bool,
    /// The schema that a filter made this one from without changing what is compared.
    pub alike: Option<SchemaId>,
    /// The children that become bags, each with the child that must be true. Only after a filter.
    pub commuting: Vec<(usize, Option<usize>)>,
    /// Empty if no field has a role.
    pub steps: Vec<Step>,
    pub binds: bool,
    /// The compared children that introduce variables.
    pub introducers: Vec<usize>,
    /// Those of them whose variables are defined in a scope above the node.
    pub escaping: Vec<usize>,
    /// The compared children that list a pattern's variables, and that no one gives or sees.
    pub pattern_lists: Range<usize>,
    /// A digest of all that gives the schema its meaning.
    pub signature: [u8; 32],
    pub seed: u64,
}

impl Compiled {
    pub(super) fn new(mut declared: Schema, is_filtered: bool) -> Self {
        if declared.kind == Kind::Singleton {
            declared.fields.iter_mut().for_each(|field| field.ignored = true);
        }
        Self::with_fields_as_declared(declared, is_filtered)
    }

    pub(super) fn with_fields_as_declared(declared: Schema, is_filtered: bool) -> Self {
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
        let escapes = |&slot: &usize| match compared[slot].role {
            Role::Defines => !declared.scope,
            Role::DefinesOuter => true,
            Role::Plain | Role::Pattern | Role::Binds(_) => false,
        };
        Self {
            form: declared.form,
            compared: compared.len(),
            ignored,
            is_simple: steps.is_empty()
                && commuting.is_empty()
                && declared.kind == Kind::Tree
                && matches!(declared.form, Form::Record | Form::Sequence)
                && stored_order.is_sorted(),
            is_stored_as_declared: stored_order.iter().copied().eq(0..declared.fields.len()),
            is_named: matches!(declared.kind, Kind::Var | Kind::Dag),
            is_filtered,
            alike: None,
            commuting,
            binds: steps.iter().any(|step| matches!(step, Step::Unbind)),
            introducers: (0..compared.len()).filter(|&i| compared[i].role != Role::Plain).collect(),
            escaping: (0..compared.len()).filter(escapes).collect(),
            seed: XxHash3_64::oneshot(&signature),
            signature,
            pattern_lists,
            stored_order,
            slots,
            steps,
            declared,
        }
    }

    /// Whether a cell that is given so many children is just those.
    #[inline(always)]
    pub fn is_just(&self, children: usize) -> bool {
        self.is_simple && (self.form == Form::Sequence || children == self.compared)
    }

    /// Whether it is that, or a map of them.
    #[inline(always)]
    pub fn is_plain_with(&self, children: usize) -> bool {
        self.is_just(children) || self.form == Form::Map && children.is_multiple_of(2)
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
