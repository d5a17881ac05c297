//! Resolves what the operations of a region refer to: values, blocks and symbols.

use hashbrown::HashMap;
use structhash::passes::{Editor, Effects, Part, Traits, Visit};
use structhash::{Kind, SchemaId, Value};

use super::bindings::UNDEFINED;
use super::{Describer, Refusal, Result};
use crate::passes::layout::field;

impl Describer<'_, '_> {
    fn lookup(&self, variable: Part, schema: SchemaId) -> Option<u32> {
        self.bindings.meaning(self.editor.identity_as(variable, schema)?)
    }

    /// An adapter's facts are the whole of an operation's effects.
    #[inline(always)]
    pub(super) fn callee_in(&self, properties: Part) -> Option<Part> {
        let entries = match self.editor.children_as(properties, SchemaId::DICT) {
            Some(entries) => entries,
            None => self.editor.children(properties),
        };
        let entry = entries.as_chunks::<2>().0.iter().find(|entry| entry[0] == self.callee)?;
        self.facts.is_none().then_some(entry[1])
    }

    pub(super) fn resolve(&mut self, region: u32) -> Result<()> {
        let layout = self.layout;
        for operation in self.draft.operations_in(region) {
            for operand in self.draft.operands_mut(operation) {
                *operand = self.bindings.meaning(*operand).unwrap_or(UNDEFINED);
            }
        }
        for operation in std::mem::take(&mut self.linked) {
            self.current = self.nodes.operations[operation as usize];
            let fields = layout.common_fields(self.editor, self.current).expect("it was read");
            for (position, &part) in fields[field::HEAD].iter().enumerate() {
                if part.is_open() {
                    let before = self.draft.links(operation).references.len();
                    let (class, references) = self.blank(part, Some(before))?;
                    self.draft.summary_mut(operation).head[position] = class;
                    self.draft.links_mut(operation).references.extend(references);
                }
            }
            let Some(fields) = layout.operation.read(self.editor, self.current) else { continue };
            let [_, _, _, properties, _, _, _, in_place, successors, ..] = fields;
            let meanings = |tuple, schema| -> Result<Vec<u32>> {
                let meaning = |part| self.lookup(part, schema).unwrap_or(UNDEFINED);
                Ok(self.items(tuple)?.into_iter().map(meaning).collect())
            };
            let in_place = meanings(in_place, layout.value.schema)?;
            let successors = meanings(successors, layout.label.schema)?;
            let links = self.draft.links_mut(operation);
            (links.in_place, links.successors) = (in_place, successors);
            if let Some(callee) = self.callee_in(properties) {
                match self.rooted_path(callee) {
                    Some((root, names)) => self.paths.push((root, names, Some(operation))),
                    None => self.set_callee(operation, self.lookup(callee, layout.symbol.schema)),
                }
            }
        }
        Ok(())
    }

    fn set_callee(&mut self, call: u32, callee: Option<u32>) {
        self.draft.links_mut(call).callee = callee;
        if callee.is_none() {
            self.draft.summary_mut(call).effects = Effects::UNKNOWN;
        }
    }

    fn rooted_path(&self, part: Part) -> Option<(u32, Part)> {
        let [root, names] = self.layout.path.read(self.editor, part)?;
        Some((self.lookup(root, self.layout.symbol.schema)?, names))
    }

    /// The class of a part once each symbol that is defined here gives way to its position, counted
    /// from `first`, and the definitions of those symbols. With no `first` they are pinned instead.
    pub(super) fn blank(&mut self, part: Part, first: Option<usize>) -> Result<(u32, Vec<u32>)> {
        let Self { editor, layout, bindings, paths, rebuildable, reference, .. } = self;
        let definition = |editor: &Editor, part| {
            bindings.meaning(editor.identity_as(part, layout.symbol.schema)?)
        };
        let (mut references, mut has_dag, mut is_fixed) = (Vec::new(), false, first.is_none());
        let blanked = editor.transform(part, |editor, part| {
            let (Value::Node(schema), true) = (editor.view(part).value(), part.is_open()) else {
                return Ok(Visit::Replace(part));
            };
            if let Some(target) = definition(editor, part) {
                let position = editor.arena.int((first.unwrap_or(0) + references.len()) as i64)?;
                let position = editor.adopt(position);
                references.push(target);
                return Ok(Visit::Replace(editor.build(*reference, &[position])?));
            }
            let kind = editor.arena.schema(schema).kind;
            if kind == Kind::Tree {
                if let Some([root, names]) = layout.path.read(editor, part) {
                    paths.extend(definition(editor, root).map(|root| (root, names, None)));
                }
                is_fixed |= !rebuildable(schema);
                return Ok(Visit::Enter);
            }
            if [layout.value.schema, layout.label.schema].contains(&schema)
                || editor.children(part).iter().any(|child| child.is_open())
            {
                return Err(Refusal::Value(
                    "may hide a use in a type, property or attribute; list values as operands",
                ));
            }
            has_dag |= kind == Kind::Dag;
            Ok(Visit::Replace(part))
        })?;
        self.nodes.pinned.extend(references.iter().filter(|_| is_fixed));
        let blanked = if first.is_some() { blanked } else { part };
        // Equality pairs up dag nodes, but two of them are never one.
        let class = if has_dag { part.class_of_its_own() } else { self.editor.class(blanked)? };
        Ok((class, references))
    }

    /// A path goes by names, so all that it names must stay.
    pub(super) fn follow_paths(&mut self) {
        if self.paths.is_empty() {
            return;
        }
        let mut named = HashMap::new();
        for (operation, &node) in (0..).zip(&self.nodes.operations) {
            if self.draft.is(operation, Traits::DEFINITION) {
                let fields = self.layout.common_fields(self.editor, node).expect("it was read");
                named
                    .entry((self.draft.parent(operation), fields[field::NAME]))
                    .or_insert(operation);
            }
        }
        for (root, names, call) in std::mem::take(&mut self.paths) {
            let target = self.editor.children(names).iter().try_fold(root, |table, &name| {
                let &definition = named.get(&(Some(table), name))?;
                self.nodes.pinned.insert(definition);
                Some(definition)
            });
            call.into_iter().for_each(|call| self.set_callee(call, target));
        }
    }
}
