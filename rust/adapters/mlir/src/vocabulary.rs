//! The node classes that operations are read onto, as the options of one call lay them out.

use host::{Purpose, Settings};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use smallvec::SmallVec;
use structhash::{Commutes, FilterId, Form, Schema, SchemaId, Value, View};

use super::frontend::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Root,
    Operation,
    Region,
    Block,
    Value,
    Label,
    Symbol,
    Outside,
    Linked,
    Target,
    Placeholder,
    Constant,
    Distinct,
}

/// For each [`Class`], its Python name and its fields in the order in which they are given here.
const CLASSES: [(&str, &str); 13] = [
    ("Root", "family operation"),
    (
        "Operation",
        "opcode operands results properties attributes regions successors commutative symbol name \
         location effects in_place terminator isolated",
    ),
    ("Region", "blocks graph"),
    ("Block", "arguments operations label"),
    ("Value", "type location hint"),
    ("Label", "hint"),
    ("Symbol", "hint"),
    ("Outside", "linkage definition"),
    ("Linked", "template targets"),
    ("Target", "symbol nested own"),
    ("Placeholder", "index"),
    ("Constant", "type elements"),
    ("Distinct", "text"),
];

/// A schema, and for each field that it is built from, which of the given fields that is.
#[derive(Clone)]
pub struct Layout {
    pub schema: SchemaId,
    pub picks: SmallVec<u8, 16>,
}

pub struct Classes {
    layouts: Vec<Layout>,
    /// An attribute of xDSL: its kind, and then its parameters.
    parametrized: SchemaId,
}

impl Classes {
    pub fn new(py: Python<'_>) -> PyResult<Self> {
        let module = py.import("structhash.adapters.mlir._nodes")?;
        let layout = |&(name, given): &(&str, &str)| {
            let schema = host::node_schema(&module.getattr(name)?)?;
            let picks = host::with_arena(py, |arena| {
                let position = |name| given.split(' ').position(|field| field == name);
                let fields = arena.schema(schema).fields.iter();
                fields.map(|field| position(&field.name).map(|at| at as u8)).collect::<Option<_>>()
            });
            let unknown = || PyTypeError::new_err(format!("{name} has a field that is not read"));
            Ok(Layout { schema, picks: picks.ok_or_else(unknown)? })
        };
        let parametrized = Schema::collection("mlir.Parametrized", Form::Sequence);
        let parametrized = host::with_arena(py, |arena| arena.define(parametrized));
        Ok(Self {
            layouts: CLASSES.iter().map(layout).collect::<PyResult<_>>()?,
            parametrized: parametrized.map_err(host::from_core)?,
        })
    }

    pub fn is_operation(&self, node: View<'_>) -> bool {
        matches!(node.value(), Value::Node(id) if id == self.layouts[Class::Operation as usize].schema)
    }
}

/// What a translation is made for.
pub struct Request<'py> {
    pub helper: Bound<'py, PyAny>,
    pub purpose: Purpose,
    pub settings: Settings,
    /// Whether its roots are compared only with those of other such translations.
    pub is_closed: bool,
}

/// What need not be read unless it is compared.
pub struct Wanted {
    /// Properties, and attributes.
    pub tables: [bool; 2],
    pub names: bool,
    pub operation_locations: bool,
    pub argument_locations: bool,
    pub commutativity: bool,
}

/// Which definitions bind their uses. One that the options leave out does not.
#[derive(Clone, Copy)]
pub struct Binds {
    pub results: bool,
    pub arguments: bool,
    pub labels: bool,
    pub symbols: bool,
}

pub struct Vocabulary {
    layouts: Vec<Layout>,
    pub parametrized: SchemaId,
    pub wanted: Wanted,
    pub binds: Binds,
    /// See `operations::packed`.
    pub packs: bool,
    /// A filter that the layouts do not apply. A node is shown as it was before the filter.
    pub later_filter: Option<FilterId>,
}

impl Vocabulary {
    pub fn new(classes: &Classes, request: &Request<'_>) -> Result<Self> {
        let Request { helper, purpose, settings, is_closed } = request;
        host::with_arena(helper.py(), |arena| {
            let mut layouts = classes.layouts.clone();
            if let Some(filter) = settings.filter {
                for Layout { schema, picks } in &mut layouts {
                    let (filtered, kept) = arena.filtered_schema(*schema, filter)?;
                    *picks = kept.iter().map(|&position| picks[position]).collect();
                    *schema = filtered;
                }
            }
            // Any option may be used on a node later.
            let is_node = *purpose == Purpose::Node;
            let field = |class: Class, name: &str| {
                let mut fields = arena.schema(layouts[class as usize].schema).fields.iter();
                fields.find(|field| field.name == name && (is_node || !field.ignored))
            };
            let commutes = field(Class::Operation, "operands")
                .is_some_and(|operands| operands.commutes != Commutes::Never);
            let wanted = Wanted {
                tables: ["properties", "attributes"]
                    .map(|name| field(Class::Operation, name).is_some()),
                names: field(Class::Operation, "name").is_some(),
                operation_locations: field(Class::Operation, "location").is_some(),
                argument_locations: field(Class::Value, "location").is_some(),
                commutativity: is_node || commutes && settings.filter.is_some(),
            };
            let lacks = |name| field(Class::Operation, name).is_none();
            // If the uses are left out too, nothing becomes free.
            let binds = Binds {
                results: !lacks("results") || lacks("operands"),
                arguments: field(Class::Block, "arguments").is_some() || lacks("operands"),
                labels: field(Class::Block, "label").is_some() || lacks("successors"),
                symbols: !lacks("symbol") || field(Class::Target, "symbol").is_none(),
            };
            // These decide what is packed, or are always part of it.
            let wiring = ["opcode", "operands", "results", "regions", "successors", "symbol"];
            let packs = *is_closed
                && !wanted.commutativity
                && !wiring.into_iter().any(lacks)
                && field(Class::Value, "type").is_some();
            let mut later_filter = None;
            if matches!(purpose, Purpose::Mismatch | Purpose::Key) {
                (layouts, later_filter) = (classes.layouts.clone(), settings.filter);
            }
            Ok(Self {
                layouts,
                parametrized: classes.parametrized,
                wanted,
                binds,
                packs,
                later_filter,
            })
        })
    }

    #[inline(always)]
    pub fn layout(&self, class: Class) -> &Layout {
        &self.layouts[class as usize]
    }
}
