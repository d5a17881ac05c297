//! Where the classes of `structhash.ir.ssa` keep their fields.

use hashbrown::HashSet;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use smallvec::SmallVec;
use structhash::SchemaId;
use structhash::passes::{Editor, Part};

use crate::node::{NODE_CLASSES, NodeClass};

/// One class, and the slots of all its compared fields.
pub struct Class<const N: usize> {
    pub schema: SchemaId,
    slots: [usize; N],
}

impl<const N: usize> Class<N> {
    /// Refuses a class with other fields, as the passes would take no account of them.
    fn new(nodes: &Bound<'_, PyAny>, name: &str, fields: [&str; N]) -> PyResult<Self> {
        let schema = NodeClass::of(nodes.getattr(name)?.as_borrowed())?.schema;
        host::with_arena(nodes.py(), |arena| {
            let compared = arena.schema(schema).fields.iter().filter(|field| !field.ignored);
            let slots = fields.map(|name| compared.clone().position(|field| field.name == name));
            if compared.count() != N || slots.contains(&None) {
                return Err(PyTypeError::new_err(format!("{name} has unexpected fields")));
            }
            Ok(Self { schema, slots: slots.map(Option::unwrap_or_default) })
        })
    }

    #[inline(always)]
    pub fn read(&self, editor: &Editor, node: Part) -> Option<[Part; N]> {
        let children = editor.children_as(node, self.schema)?;
        Some(std::array::from_fn(|field| children[self.slots[field]]))
    }

    /// A node like this one, with these fields.
    #[inline]
    pub fn write(
        &self,
        editor: &mut Editor,
        node: Part,
        fields: [Part; N],
    ) -> structhash::Result<Part> {
        let mut children = fields;
        self.slots.iter().zip(fields).for_each(|(&slot, field)| children[slot] = field);
        editor.with_children(node, &children)
    }
}

/// Positions in what [`Class::read`] gives. Whatever can define a symbol starts the same way: with
/// the symbol, its name, and the fields of its head.
pub mod field {
    pub const SYMBOL: usize = 0;
    pub const NAME: usize = 1;
    pub const HEAD: std::ops::Range<usize> = 2..5;
    /// An operation's regions, or a function's body.
    pub const BODY: usize = 5;
    pub const OPERANDS: usize = 6;
    pub const IN_PLACE: usize = 7;
}

pub struct Layout {
    pub operation: Class<14>,
    pub function: Class<8>,
    pub global: Class<7>,
    pub module: Class<5>,
    pub region: Class<2>,
    pub block: Class<3>,
    pub value: Class<1>,
    pub label: Class<0>,
    pub symbol: Class<0>,
    pub path: Class<2>,
}

impl Layout {
    pub fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static LAYOUT: PyOnceLock<Layout> = PyOnceLock::new();
        LAYOUT.get_or_try_init(py, || Self::new(py))
    }

    fn new(py: Python<'_>) -> PyResult<Self> {
        let nodes = py.import("structhash.ir.ssa.nodes")?.into_any();
        #[rustfmt::skip]
        let operation = [
            "symbol", "name", "opcode", "properties", "attributes", "regions", "operands",
            "in_place", "successors", "results", "effects", "commutative", "terminator", "isolated",
        ];
        let function =
            ["symbol", "name", "type", "properties", "attributes", "body", "effects", "exported"];
        let global = ["symbol", "name", "type", "value", "attributes", "mutable", "exported"];
        let module = ["symbol", "name", "attributes", "definitions", "symbols"];
        Ok(Self {
            operation: Class::new(&nodes, "Operation", operation)?,
            function: Class::new(&nodes, "Function", function)?,
            global: Class::new(&nodes, "Global", global)?,
            module: Class::new(&nodes, "Module", module)?,
            region: Class::new(&nodes, "Region", ["blocks", "graph"])?,
            block: Class::new(&nodes, "Block", ["operations", "arguments", "label"])?,
            value: Class::new(&nodes, "Value", ["type"])?,
            label: Class::new(&nodes, "Label", [])?,
            symbol: Class::new(&nodes, "Symbol", [])?,
            path: Class::new(&nodes, "SymbolPath", ["root", "path"])?,
        })
    }

    /// The symbol, name and head of an operation or definition.
    pub fn common_fields(&self, editor: &Editor, node: Part) -> Option<[Part; 5]> {
        fn start<const N: usize>(fields: [Part; N]) -> [Part; 5] {
            std::array::from_fn(|index| fields[index])
        }
        let module = |[symbol, name, attributes, ..]: [Part; 5]| {
            [symbol, name, attributes, Part::NONE, Part::NONE]
        };
        (self.operation.read(editor, node).map(start))
            .or_else(|| self.function.read(editor, node).map(start))
            .or_else(|| self.global.read(editor, node).map(start))
            .or_else(|| self.module.read(editor, node).map(module))
    }
}

pub type FewParts = SmallVec<Part, 4>;

/// The items of a tuple.
#[inline(always)]
pub fn items<'a>(editor: &'a Editor, tuple: Part) -> Option<&'a [Part]> {
    editor.children_as(tuple, SchemaId::TUPLE)
}

/// Tells the schemas whose new nodes Python can read. A foreign object's node is only a snapshot.
pub fn rebuildable(py: Python<'_>) -> impl Fn(SchemaId) -> bool + use<> {
    let schemas: HashSet<_> = NODE_CLASSES.with(py, |classes| {
        classes.values().filter(|class| !class.is_translation).map(|class| class.schema).collect()
    });
    move |schema| schema.is_built_in() || schemas.contains(&schema)
}
