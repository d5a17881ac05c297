//! Describes SSA nodes to the core, a region at a time: first all that it defines, then what its
//! operations refer to, then the regions inside them, first to last.

mod bindings;
mod links;
mod operations;

use hashbrown::HashSet;
use host::from_core;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use structhash::passes::{Draft, Editor, Malformed, Part, Program, Traits};
use structhash::{Field, Schema, SchemaId, Value};

use super::layout::{FewParts, Layout, items};
use crate::allocator::require_room;
use bindings::Bindings;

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
    bindings: Bindings,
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
        bindings: Bindings::new(),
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
                    tasks.push(Task::Leave(self.bindings.count()));
                    let (first, seen) = (self.draft.regions().end, self.nodes.values.len() as u32);
                    self.horizon = horizon.min(seen);
                    self.add_region(region)?;
                    require_room()?;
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
                Task::Leave(count) => self.bindings.unbind_to(count),
            }
        }
        if self.facts.is_some_and(|facts| facts.operations.len() != self.nodes.operations.len()) {
            return Err(Refusal::Value("is not part of the program that was walked"));
        }
        self.draft.require_room()?;
        self.follow_paths();
        Ok(())
    }

    fn items(&self, tuple: Part) -> Result<FewParts> {
        items(self.editor, tuple).map(FewParts::from).ok_or(NOT_A_TUPLE)
    }
}
