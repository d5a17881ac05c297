//! What the translation asks of an implementation of MLIR.

use host::{Object, Owned, ReadError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use smallvec::SmallVec;

use super::constants::Elements;

/// Boxed, so that a result stays small enough for registers.
pub struct Failed(pub Box<ReadError>);

impl<E: Into<ReadError>> From<E> for Failed {
    #[cold]
    fn from(error: E) -> Self {
        Self(Box::new(error.into()))
    }
}

pub type Result<T> = std::result::Result<T, Failed>;
pub type Few<T> = SmallVec<T, 4>;

/// A list that an operation, a region or a block holds.
#[derive(Clone, Copy)]
pub enum List {
    Operands,
    Results,
    Successors,
    Regions,
    Blocks,
    Arguments,
    Operations,
}

/// What a handle stands for, where that cannot be told from the handle.
#[derive(Clone, Copy)]
pub enum Entity {
    Operation,
    Value,
}

/// An operation's name, properties and attributes: all but its operands, results, successors and
/// regions.
pub struct Head<A> {
    pub opcode: Owned,
    /// The properties and then the attributes, by name.
    pub tables: [Few<(Owned, A)>; 2],
    /// Properties that can only be had as text.
    pub printed_properties: Option<Vec<u8>>,
}

/// What an attribute or a type is. The attributes that it is made of are pushed beside it.
pub enum Shape {
    Leaf(Owned),
    /// In MLIR's syntax, so it may mention symbols.
    Printed(Vec<u8>),
    /// A symbol's name, and those nested in it.
    Reference(Reference),
    /// It stands for its one part.
    Wrapper,
    Array,
    Set,
    /// Keys and values, alternating, sorted by key.
    Dictionary,
    /// An attribute with this name, whose parts are its parameters.
    Parametrized(Owned),
    /// Its one part is its type.
    Constant(Box<Elements>),
    /// A constant with these bytes, whose type alone decides [`Frontend::lay_out`].
    Buffer(Py<PyBytes>),
}

/// What a text was printed from.
pub enum Holder<'a, H, A> {
    Attribute(&'a A),
    /// The properties of this operation.
    Properties(&'a H),
}

pub type Reference = Vec<Vec<u8>>;

pub trait Frontend<'py> {
    /// An operation, region, block or value.
    type Handle: Clone;
    /// An attribute or a type.
    type Attribute: Clone;

    /// Whether holding a value's Python object keeps its address from being reused.
    const OWNS_VALUES: bool;

    /// The operation that a user's object stands for.
    fn operation(&mut self, object: &Bound<'py, PyAny>) -> Result<Self::Handle>;

    /// Prepares to read the heads of an operation and of all inside it, each once.
    fn enter(&mut self, operation: &Self::Handle) -> Result<Self::Handle> {
        Ok(operation.clone())
    }

    /// Ends the reading of all that was entered.
    fn leave(&mut self) {}

    /// The address that identifies an operation, a block or a value. It is not asked of a region.
    fn address(&self, handle: &Self::Handle) -> Result<usize>;
    fn object(&self, entity: Entity, handle: &Self::Handle) -> Result<Object>;
    fn list(&self, list: List, owner: &Self::Handle) -> Result<Few<Self::Handle>>;
    fn type_of(&mut self, value: &Self::Handle) -> Result<Self::Attribute>;
    fn location(&self, entity: Entity, handle: &Self::Handle) -> Result<Self::Attribute>;
    fn is_argument(&self, value: &Self::Handle) -> Result<bool>;

    /// The operation that has the value as a result, or as an argument of one of its blocks.
    fn owner(&self, value: &Self::Handle) -> Result<Option<Self::Handle>>;
    fn parent(&self, operation: &Self::Handle) -> Result<Option<Self::Handle>>;

    /// Only asked of an operation with one region, which is not empty. True if it is unregistered.
    fn may_be_symbol_table(&self, operation: &Self::Handle) -> Result<bool>;
    fn symbol_name(&self, operation: &Self::Handle) -> Result<Option<Vec<u8>>>;

    /// Only asked of an operation with several operands.
    fn is_commutative(&mut self, operation: &Self::Handle) -> Result<bool>;

    /// A number shared only by operations whose heads are the same but for a symbol's name.
    fn head_number(&mut self, _operation: &Self::Handle) -> Result<Option<usize>> {
        Ok(None)
    }

    /// `number` is what [`Frontend::head_number`] gave.
    fn head(
        &mut self,
        operation: &Self::Handle,
        number: Option<usize>,
    ) -> Result<Head<Self::Attribute>>;

    /// `None` for an attribute that cannot be met twice.
    fn attribute_address(&self, attribute: &Self::Attribute) -> Result<Option<usize>>;
    fn shape(
        &mut self,
        attribute: &Self::Attribute,
        parts: &mut Few<Self::Attribute>,
    ) -> Result<Shape>;

    /// Refuses a text in which a dialect has printed only the key of a resource of its own.
    fn require_no_resource(
        &self,
        _holder: Holder<'_, Self::Handle, Self::Attribute>,
        _text: &[u8],
    ) -> Result<()> {
        Ok(())
    }

    /// The elements of an attribute whose shape is a buffer.
    fn lay_out(&self, _constant: &Self::Attribute) -> Result<Elements> {
        unreachable!("this front end gives no buffer")
    }
}

/// A name, which MLIR does not require to be UTF-8.
pub fn name(py: Python<'_>, name: &[u8]) -> Result<Owned> {
    let term = host::with_arena(py, |arena| match std::str::from_utf8(name) {
        Ok(text) => arena.str(text),
        Err(_) => arena.bytes(name),
    });
    Ok(Owned::new(term?))
}
