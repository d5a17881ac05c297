//! Declaring node types: their fields, and the role that each field plays.

mod commuting;
mod compiled;
mod steps;
mod table;

pub(crate) use commuting::slots as commuting_slots;
pub(crate) use compiled::Compiled;
pub(crate) use steps::{Modes, Site, Step};
pub(crate) use table::Schemas;

/// A schema that an arena knows. Those named here exist in every arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SchemaId(pub(crate) u32);

impl SchemaId {
    /// Integers of any size.
    pub const INT: Self = Self(0);
    /// 64-bit floats, compared by their bits.
    pub const FLOAT: Self = Self(1);
    /// Text.
    pub const STR: Self = Self(2);
    /// Byte strings.
    pub const BYTES: Self = Self(3);
    /// A sequence.
    pub const TUPLE: Self = Self(4);
    /// A sequence that never equals a tuple.
    pub const LIST: Self = Self(5);
    /// Keys and values, alternating, in any order.
    pub const DICT: Self = Self(6);
    /// Items in no order.
    pub const SET: Self = Self(7);
    /// Items in no order, never equal to a set.
    pub const FROZEN_SET: Self = Self(8);
    /// Keys and values, alternating, whose order counts.
    pub const ORDERED_DICT: Self = Self(9);
    /// Items in any order, whose stored order breaks ties.
    pub const BAG: Self = Self(10);
    /// Tensors.
    pub const TENSOR: Self = Self(11);
    /// A singleton whose one field is its name. Build it with [`Arena::symbol`](crate::Arena::symbol).
    pub const SYMBOL: Self = Self(12);
    /// A value that was kept but not read. It may only stand in an ignored field.
    pub const OPAQUE: Self = Self(13);

    pub(crate) const BUILT_IN: u32 = 14;

    /// A small number, for side tables. Ids are dense and never reused.
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline(always)]
    pub(crate) fn is_scalar(self) -> bool {
        self.0 <= Self::BYTES.0
    }

    /// Whether every arena has this schema.
    pub fn is_built_in(self) -> bool {
        self.0 < Self::BUILT_IN
    }
}

/// What a node's identity means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Nothing: only its fields count.
    #[default]
    Tree = 0,
    /// It is a variable, and its compared fields are its type.
    Var = 1,
    /// Its sharing must match one-to-one, as for a random draw or an allocation.
    Dag = 2,
    /// It equals only itself.
    Singleton = 3,
}

/// How a value holds its parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// Named fields.
    Record = 0,
    /// Any number of items, in order.
    Sequence = 1,
    /// Keys and values, alternating, in order.
    OrderedMap = 2,
    /// Keys and values, alternating. Stored order only breaks ties between variables.
    Map = 3,
    /// Items whose stored order only breaks ties between variables.
    Bag = 4,
    /// Items with no stored order, so a tie between variables is an error.
    Set = 5,
    /// A number, string or byte string.
    Scalar = 6,
    /// A tensor.
    Tensor = 7,
}

impl Form {
    pub(crate) fn is_unordered(self) -> bool {
        matches!(self, Self::Map | Self::Bag | Self::Set)
    }

    /// The number of children that make one item.
    pub(crate) fn stride(self) -> usize {
        if matches!(self, Self::Map | Self::OrderedMap) { 2 } else { 1 }
    }
}

/// What a field does with the variables in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Role {
    /// Uses them.
    #[default]
    Plain,
    /// Binds them in the named fields, and nowhere else.
    Binds(Vec<String>),
    /// Makes them local to the nearest scope, which may be the node itself, throughout it.
    Defines,
    /// Like [`Role::Defines`], but skips the node's own scope.
    DefinesOuter,
    /// Like [`Role::Defines`], for every free variable of a value of any shape, and for those in
    /// their types, such as the size variables in a parameter's shape.
    Pattern,
}

/// When a [commutative filter](crate::FieldFilter::commutative) lets the items of the sequence in a
/// field match in any order. No other question reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Commutes {
    /// Their order always counts.
    #[default]
    Never,
    /// In every node.
    Always,
    /// In the nodes whose field of this name is compared, and is `true`.
    If(String),
}

/// One field of a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// Shown in paths, and covered by fingerprints.
    pub name: String,
    /// What it does with variables.
    pub role: Role,
    /// Whether it is stored but not compared.
    pub ignored: bool,
    /// Whether its items may match in any order.
    pub commutes: Commutes,
}

impl Field {
    /// A plain, compared field.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), role: Role::Plain, ignored: false, commutes: Commutes::Never }
    }

    /// Leaves the field out of hash and equality.
    pub fn ignored(self) -> Self {
        Self { ignored: true, ..self }
    }

    /// Gives the field a role.
    pub fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Marks a field that holds a sequence as commutative.
    pub fn commutes(self, commutes: Commutes) -> Self {
        Self { commutes, ..self }
    }

    /// Gives the field [`Role::Binds`].
    pub fn binds<'a>(self, fields: impl IntoIterator<Item = &'a str>) -> Self {
        self.role(Role::Binds(fields.into_iter().map(String::from).collect()))
    }
}

/// A node type. Defining an equal schema twice gives the same id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Schema {
    /// The stable name that hashes, order and fingerprints use.
    pub name: String,
    /// How it holds its parts.
    pub form: Form,
    /// What its identity means.
    pub kind: Kind,
    /// Whether definitions inside it are local to it.
    pub scope: bool,
    /// A record's fields, in the order in which they are given and compared.
    pub fields: Vec<Field>,
    /// The embedder's own tokens for the type and its supertypes. They keep types of one name
    /// apart, and let a [`FieldName`](crate::FieldName) select a type.
    pub lineage: Vec<u64>,
}

impl Schema {
    /// A tree node with named fields.
    pub fn record(name: impl Into<String>, fields: impl IntoIterator<Item = Field>) -> Self {
        Self { fields: fields.into_iter().collect(), ..Self::collection(name, Form::Record) }
    }

    /// A sequence, map or set type that equals none of the built-in ones.
    pub fn collection(name: impl Into<String>, form: Form) -> Self {
        let (fields, lineage) = (Vec::new(), Vec::new());
        Self { name: name.into(), form, kind: Kind::Tree, scope: false, fields, lineage }
    }

    /// Sets the kind.
    pub fn kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// Makes it a scope.
    pub fn scope(self) -> Self {
        Self { scope: true, ..self }
    }
}
