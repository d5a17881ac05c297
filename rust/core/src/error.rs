//! Every way in which the core refuses its input.

/// The result of an arena operation.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an operation was refused. A refusal leaves the arena and its tables usable and unchanged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A schema contradicts itself, or a node does not fit its schema.
    #[error("{0}")]
    Schema(String),
    /// A field that introduces variables holds something else.
    #[error(
        "{schema}.{field} introduces variables, so it must hold variables, None or sequences of \
         them, but it holds {found}"
    )]
    NotVariables {
        /// The name of the node's schema.
        schema: String,
        /// The name of the field.
        field: String,
        /// The name of the type found in it.
        found: String,
    },
    /// A tensor's shape, strides and storage disagree.
    #[error("invalid tensor: {0}")]
    Tensor(&'static str),
    /// A graph contains itself with no variable on the way.
    #[error("reference cycle: only a variable may lead back to itself; ignore the back pointer")]
    Cycle,
    /// A set's items differ only in variables that nothing has named yet.
    #[error(
        "a set holds items that differ only in variables or dag nodes, and so have no canonical \
         order; use a tuple"
    )]
    UnorderedSet,
    /// A filter includes a field whose value was kept without being read.
    #[error(
        "an included field holds a value that was not read when its node was built: an unreadable one, or any but a scalar or tuple in a foreign object; store it in a field of a node"
    )]
    Opaque,
    /// A fingerprint met a free variable without `map_free_vars`.
    #[error("a free {0} variable has no stable identity; bind it, or set map_free_vars")]
    FreeVariable(String),
    /// A fingerprint met a singleton that has no name.
    #[error("a {0} singleton has no stable identity; use a named constant, such as an enum member")]
    UnnamedSingleton(String),
    /// See [`Arena::interruptible`](crate::Arena::interruptible).
    #[error("interrupted")]
    Interrupted,
    /// A stated limit was passed.
    #[error("limit exceeded: {0}")]
    Limit(&'static str),
    /// An allocation failed.
    #[error("out of memory")]
    OutOfMemory,
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::OutOfMemory
    }
}

impl From<hashbrown::TryReserveError> for Error {
    fn from(_: hashbrown::TryReserveError) -> Self {
        Self::OutOfMemory
    }
}
