//! Describes SSA nodes to the core, a region at a time: first all that it defines, then what its
//! operations refer to, then the regions inside them, first to last.

use hashbrown::{HashMap, HashSet};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use structhash::passes::{
    Draft, Editor, Effects, Malformed, Part, Program, Summary, Traits, Visit,
};
use structhash::{Field, Kind, Schema, SchemaId, Value};

use super::layout::{Layout, Parts, field, items};
use crate::errors::from_core;

/// A program, and the node behind each of its numbers.
pub struct Described {
    pub program: Program,
    pub nodes: Nodes,
}

#[derive(Default)]
pub struct Nodes {
    pub operations: Vec<Part>,
    pub values: Vec<Part>,
    /// For a table's one block and one region, its tuple of definitions.
    pub blocks: Vec<Part>,
    pub regions: Vec<Part>,
    /// The definitions that are referred to in a way that cannot be rewritten.
    pub pinned: HashSet<u32>,
}

/// What an adapter knows that its translation leaves out.
#[derive(FromPyObject)]
pub struct Facts {
    /// By operation: its effects, its traits, and whether its regions are graphs.
    operations: Vec<(Option<u8>, u8, bool)>,
    /// The property that says who may refer to a definition, and so is no part of what it does.
    linkage: String,
}

pub enum Refusal {
    Core(structhash::Error),
    Type(&'static str),
    Value(&'static str),
}

impl From<structhash::Error> for Refusal {
    fn from(error: structhash::Error) -> Self {
        Self::Core(error)
    }
}

type Result<T> = std::result::Result<T, Refusal>;

const NOT_A_TUPLE: Refusal = Refusal::Type("has a list of nodes that is not a tuple");
const NOT_A_VALUE: Refusal = Refusal::Type("has an operand, result or argument that is no Value");
const NOT_A_REGION: Refusal = Refusal::Type("holds something that is no Region of Blocks");
const UNDEFINED: u32 = u32::MAX;

thread_local! {
    /// It is as long as the arena has variables, so a small program must not have to fill it.
    static SPARE_BOUND: std::cell::Cell<Vec<u32>> = const { std::cell::Cell::new(Vec::new()) };
}

enum Task {
    /// A region, and the first value that it can see.
    Enter(u32, u32),
    /// Undoes the bindings after this many.
    Leave(usize),
}

struct Describer<'a, 'arena> {
    editor: &'a mut Editor<'arena>,
    layout: &'a Layout,
    rebuildable: &'a dyn Fn(SchemaId) -> bool,
    facts: Option<&'a Facts>,
    draft: Draft,
    nodes: Nodes,
    /// By identity: the value, block or definition that a variable stands for here.
    bound: Vec<u32>,
    hidden: Vec<(u32, u32)>,
    /// The operations of this region that have more to resolve than operands.
    linked: Vec<u32>,
    /// Each path's root and names, and the operation that calls it, if one does.
    paths: Vec<(u32, Part, Option<u32>)>,
    /// The node to blame for a refusal.
    current: Part,
    horizon: u32,
    last_type: (Part, u32),
    /// Of the operation being read: its operands, until they are resolved, and its results' types.
    identities: Vec<u32>,
    classes: Vec<u32>,
    constant: Part,
    callee: Part,
    linkage: Option<Part>,
    reference: SchemaId,
}

pub fn describe(
    editor: &mut Editor,
    layout: &Layout,
    rebuildable: &dyn Fn(SchemaId) -> bool,
    facts: Option<&Facts>,
    root: Part,
) -> PyResult<Described> {
    let mut text = |text| editor.arena.str(text).map(|term| editor.adopt(term)).map_err(from_core);
    let (constant, callee) = (text("constant")?, text("callee")?);
    let linkage = facts.map(|facts| text(&facts.linkage)).transpose()?;
    let reference = Schema::record("reference", [Field::new("position")]);
    let reference = editor.arena.define(reference).map_err(from_core)?;
    let is_graph = layout.region.read(editor, root).is_some_and(|[_, graph]| graph == Part::TRUE);
    let mut describer = Describer {
        editor,
        layout,
        rebuildable,
        facts,
        draft: Draft::new(is_graph),
        nodes: Nodes { regions: vec![root], ..Nodes::default() },
        bound: SPARE_BOUND.take(),
        hidden: Vec::new(),
        linked: Vec::new(),
        paths: Vec::new(),
        current: root,
        horizon: 0,
        identities: Vec::new(),
        classes: Vec::new(),
        last_type: (Part::NONE, Part::NONE.class_of_its_own()),
        constant,
        callee,
        linkage,
        reference,
    };
    let outcome = describer.run();
    describer.unbind_to(0);
    SPARE_BOUND.set(std::mem::take(&mut describer.bound));
    let Describer { editor, draft, nodes, current, .. } = describer;
    let (node, refusal) = match outcome.map(|()| draft.finish()) {
        Ok(Ok(program)) => return Ok(Described { program, nodes }),
        Ok(Err(Malformed { operation, problem })) => {
            (nodes.operations[operation as usize], Refusal::Value(problem))
        }
        Err(refusal) => (current, refusal),
    };
    let mut fields = layout.common_fields(editor, node).into_iter().flatten().skip(1).take(2);
    let name = fields.find_map(|part| match editor.view(part).value() {
        Value::Str(name) => Some(format!(" '{}'", String::from_utf8_lossy(name))),
        _ => None,
    });
    let subject = format!("the {}{}", editor.view(node).type_name(), name.unwrap_or_default());
    Err(match refusal {
        Refusal::Core(error) => from_core(error),
        Refusal::Type(problem) => PyTypeError::new_err(format!("{subject} {problem}")),
        Refusal::Value(problem) => PyValueError::new_err(format!("{subject} {problem}")),
    })
}

impl Describer<'_, '_> {
    fn run(&mut self) -> Result<()> {
        let mut tasks = vec![Task::Enter(0, 0)];
        while let Some(task) = tasks.pop() {
            match task {
                Task::Enter(region, horizon) => {
                    tasks.push(Task::Leave(self.hidden.len()));
                    let (first, seen) = (self.draft.regions().end, self.nodes.values.len() as u32);
                    self.horizon = horizon.min(seen);
                    self.add_region(region)?;
                    self.resolve(region)?;
                    if first == self.draft.regions().end {
                        continue;
                    }
                    for operation in self.draft.operations_in(region).rev() {
                        let is_isolated = self.draft.is(operation, Traits::ISOLATED);
                        let horizon = if is_isolated { u32::MAX } else { self.horizon };
                        let regions = self.draft.regions_of(operation).rev();
                        tasks.extend(regions.map(|region| Task::Enter(region, horizon)));
                    }
                }
                Task::Leave(count) => self.unbind_to(count),
            }
        }
        if self.facts.is_some_and(|facts| facts.operations.len() != self.nodes.operations.len()) {
            return Err(Refusal::Value("is not part of the program that was walked"));
        }
        self.follow_paths();
        Ok(())
    }

    /// Returns what the variable stood for until now.
    #[inline(always)]
    fn bind(&mut self, identity: u32, meaning: usize) -> Option<u32> {
        if identity as usize >= self.bound.len() {
            self.bound.resize(identity as usize + 1024, UNDEFINED);
        }
        let before = std::mem::replace(&mut self.bound[identity as usize], meaning as u32);
        self.hidden.push((identity, before));
        Some(before).filter(|&before| before != UNDEFINED)
    }

    fn unbind_to(&mut self, count: usize) {
        for (identity, before) in self.hidden.drain(count..).rev() {
            self.bound[identity as usize] = before;
        }
    }

    #[inline(always)]
    fn meaning(&self, identity: u32) -> u32 {
        self.bound.get(identity as usize).copied().unwrap_or(UNDEFINED)
    }

    fn lookup(&self, variable: Part, schema: SchemaId) -> Option<u32> {
        Some(self.meaning(self.editor.identity_as(variable, schema)?)).filter(|&id| id != UNDEFINED)
    }

    fn items(&self, tuple: Part) -> Result<Parts> {
        items(self.editor, tuple).map(Parts::from_slice).ok_or(NOT_A_TUPLE)
    }

    fn add_region(&mut self, region: u32) -> Result<()> {
        let (layout, node) = (self.layout, self.nodes.regions[region as usize]);
        let Some([blocks, _]) = layout.region.read(self.editor, node) else {
            self.draft.add_block(region, []);
            self.nodes.blocks.push(node);
            if self.facts.is_some() {
                // A translation is a scope, whose last field is the operation.
                return self
                    .add_operation(self.editor.children(node).last().map_or(node, |&last| last));
            }
            let definitions =
                if region == 0 { Parts::from_slice(&[node]) } else { self.items(node)? };
            return definitions.into_iter().try_for_each(|node| self.add_definition(node));
        };
        let first_block = self.nodes.blocks.len() as u32;
        for block in self.items(blocks)? {
            let [operations, arguments, label] =
                layout.block.read(self.editor, block).ok_or(NOT_A_REGION)?;
            let label = self.editor.identity_as(label, layout.label.schema);
            let label = label.ok_or(Refusal::Type("holds a block whose label is no Label"))?;
            if self.bind(label, self.nodes.blocks.len()).is_some_and(|other| other >= first_block) {
                return Err(Refusal::Value(
                    "is in or before a region with two blocks of one label",
                ));
            }
            self.nodes.blocks.push(block);
            self.add_values(arguments)?;
            self.draft.add_block(region, self.classes.iter().copied());
            let operations = self.items(operations)?;
            self.draft.reserve(operations.len());
            self.nodes.operations.reserve(operations.len());
            self.nodes.values.reserve(operations.len());
            self.hidden.reserve(operations.len());
            operations.into_iter().try_for_each(|node| self.add_operation(node))?;
        }
        Ok(())
    }

    /// Leaves the classes of their types in `self.classes`.
    #[inline(always)]
    fn add_values(&mut self, tuple: Part) -> Result<()> {
        let schema = self.layout.value.schema;
        self.classes.clear();
        for position in 0..items(self.editor, tuple).ok_or(NOT_A_TUPLE)?.len() {
            let value = items(self.editor, tuple).ok_or(NOT_A_TUPLE)?[position];
            let identity = self.editor.identity_as(value, schema).ok_or(NOT_A_VALUE)?;
            if self.bind(identity, self.nodes.values.len()).is_some_and(|id| id >= self.horizon) {
                return Err(Refusal::Value("defines, or holds, a value that is defined twice"));
            }
            self.nodes.values.push(value);
            let [its_type] = self.layout.value.read(self.editor, value).ok_or(NOT_A_VALUE)?;
            if its_type.is_open() {
                // A value is known by its cell, so its type cannot be rewritten.
                let (class, _) = self.blank(its_type, None)?;
                self.classes.push(class);
                continue;
            } else if its_type != self.last_type.0 {
                self.last_type = (its_type, self.editor.class(its_type)?);
            }
            self.classes.push(self.last_type.1);
        }
        Ok(())
    }

    #[inline(always)]
    fn add_operation(&mut self, node: Part) -> Result<()> {
        let (layout, index) = (self.layout, self.nodes.operations.len());
        self.current = node;
        let fields = layout.operation.read(self.editor, node);
        let fields = fields.ok_or(Refusal::Type("stands in a block, but is no Operation"))?;
        let [symbol, name, opcode, properties, attributes, regions, operands, in_place, ..] =
            fields;
        let [.., successors, results, effects, commutative, terminator, isolated] = fields;
        let is_definition = symbol != Part::NONE || name != Part::NONE;
        let mut traits = Traits::DEFINITION.when(is_definition);
        let (effects, are_graphs) = match self.facts.and_then(|facts| facts.operations.get(index)) {
            Some(&(effects, bits, are_graphs)) => {
                traits = traits | Traits::from_bits(bits);
                (
                    effects.and_then(|bits| Effects::from_bits(bits.into())).unwrap_or_default(),
                    are_graphs,
                )
            }
            None => {
                traits = traits
                    | Traits::COMMUTATIVE.when(flag(commutative)?)
                    | Traits::TERMINATOR.when(flag(terminator)?)
                    | Traits::ISOLATED.when(flag(isolated)?);
                (stated_effects(effects)?, false)
            }
        };

        self.add_values(results)?;
        self.identities.clear();
        for &operand in items(self.editor, operands).ok_or(NOT_A_TUPLE)? {
            self.identities
                .push(self.editor.identity_as(operand, layout.value.schema).ok_or(NOT_A_VALUE)?);
        }
        let mut graphs = Vec::new();
        for &region in items(self.editor, regions).ok_or(NOT_A_TUPLE)? {
            let [_, graph] = layout.region.read(self.editor, region).ok_or(NOT_A_REGION)?;
            graphs.push(are_graphs || flag(graph)?);
            self.nodes.regions.push(region);
        }
        let is_leaf = self.identities.is_empty() && graphs.is_empty() && self.classes.len() == 1;
        traits = traits | Traits::CONSTANT.when(opcode == self.constant && is_leaf);

        let has_items = |tuple| items(self.editor, tuple).is_none_or(|items| !items.is_empty());
        if has_items(in_place) || has_items(successors) || self.callee_in(properties).is_some() {
            self.linked.push(index as u32);
        }
        let properties = if is_definition { self.without_linkage(properties)? } else { properties };
        let summary =
            Summary { head: self.head([opcode, properties, attributes])?, effects, traits };
        let (operands, results) = (self.identities.iter().copied(), self.classes.iter().copied());
        self.draft.add_operation(summary, operands, results, graphs);
        self.nodes.operations.push(node);
        if symbol == Part::NONE { Ok(()) } else { self.define(symbol) }
    }

    fn add_definition(&mut self, node: Part) -> Result<()> {
        let layout = self.layout;
        self.current = node;
        let fields = layout.common_fields(self.editor, node);
        let [symbol, _, head @ ..] =
            fields.filter(|_| layout.operation.read(self.editor, node).is_none()).ok_or(
                Refusal::Type("is no Module, Function, Global or Region of structhash.ir.ssa"),
            )?;
        let (mut effects, mut traits) = (Effects::UNKNOWN, Traits::DEFINITION | Traits::ISOLATED);
        let mut is_graph = None;
        if let Some([.., body, stated, _]) = layout.function.read(self.editor, node) {
            effects = stated_effects(stated)?;
            if body != Part::NONE {
                let [blocks, graph] = layout.region.read(self.editor, body).ok_or(NOT_A_REGION)?;
                // With no block it is a declaration all the same.
                if !self.items(blocks)?.is_empty() {
                    effects = Effects::PURE;
                }
                is_graph = Some(flag(graph)?);
                self.nodes.regions.push(body);
            }
        } else if let Some([.., definitions, _]) = layout.module.read(self.editor, node) {
            (traits, is_graph) = (traits | Traits::TABLE, Some(false));
            self.nodes.regions.push(definitions);
        }
        let summary = Summary { head: self.head(head)?, effects, traits };
        self.draft.add_operation(summary, [], [], is_graph);
        self.nodes.operations.push(node);
        self.define(symbol)
    }

    /// Binds the newest operation's symbol.
    fn define(&mut self, symbol: Part) -> Result<()> {
        let identity = self.editor.identity_as(symbol, self.layout.symbol.schema);
        let identity = identity.ok_or(Refusal::Type("has a symbol that is no Symbol"))?;
        // A reference that was moved to the hidden definition would mean this one.
        let hidden = self.bind(identity, self.nodes.operations.len() - 1);
        self.nodes.pinned.extend(hidden);
        Ok(())
    }

    fn without_linkage(&mut self, properties: Part) -> Result<Part> {
        let Some(linkage) = self.linkage.filter(|_| !properties.is_open()) else {
            return Ok(properties);
        };
        let entries = self.editor.children(properties).chunks_exact(2);
        let kept: Vec<Part> =
            entries.filter(|entry| entry[0] != linkage).flatten().copied().collect();
        Ok(self.editor.build(SchemaId::DICT, &kept)?)
    }

    /// What may hold symbols is left until they are all defined.
    #[inline(always)]
    fn head(&mut self, parts: [Part; 3]) -> Result<[u32; 3]> {
        let (mut head, next) = ([0; 3], self.nodes.operations.len() as u32);
        for (class, part) in head.iter_mut().zip(parts) {
            if !part.is_open() {
                *class = self.editor.class(part)?;
            } else if self.linked.last() != Some(&next) {
                self.linked.push(next);
            }
        }
        Ok(head)
    }

    /// An adapter's facts are the whole of an operation's effects.
    #[inline(always)]
    fn callee_in(&self, properties: Part) -> Option<Part> {
        let entries = match self.editor.children_as(properties, SchemaId::DICT) {
            Some(entries) => entries,
            None => self.editor.children(properties),
        };
        let entry = entries.chunks_exact(2).find(|entry| entry[0] == self.callee)?;
        self.facts.is_none().then_some(entry[1])
    }

    fn resolve(&mut self, region: u32) -> Result<()> {
        let layout = self.layout;
        for operation in self.draft.operations_in(region) {
            for operand in self.draft.operands_mut(operation) {
                *operand = self.bound.get(*operand as usize).copied().unwrap_or(UNDEFINED);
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
    fn blank(&mut self, part: Part, first: Option<usize>) -> Result<(u32, Vec<u32>)> {
        let Self { editor, layout, bound, paths, rebuildable, reference, .. } = self;
        let definition = |editor: &Editor, part| {
            let identity = editor.identity_as(part, layout.symbol.schema)?;
            bound.get(identity as usize).copied().filter(|&id| id != UNDEFINED)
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
    fn follow_paths(&mut self) {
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

#[inline(always)]
fn flag(part: Part) -> Result<bool> {
    match part {
        Part::TRUE => Ok(true),
        Part::FALSE => Ok(false),
        _ => Err(Refusal::Type("has a flag that is neither True nor False")),
    }
}

#[inline(always)]
fn stated_effects(part: Part) -> Result<Effects> {
    match part {
        Part::NONE => Ok(Effects::UNKNOWN),
        _ => (part.small_int().and_then(Effects::from_bits))
            .ok_or(Refusal::Value("has effects that are neither None nor a union of ssa's")),
    }
}
