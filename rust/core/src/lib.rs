//! Structural hashing and exact equality for compiler IR.
//!
//! Declare each node type as a [`Schema`], build terms in an [`Arena`], and ask whether two are
//! the same program. A hash may be approximate; equality never is.
//!
//! ```
//! use structhash::{Arena, Field, Kind, Options, Schema};
//!
//! # fn main() -> structhash::Result<()> {
//! let mut arena = Arena::new();
//! let var = arena.define(Schema::record("Var", [Field::new("name").ignored()]).kind(Kind::Var))?;
//! let lambda = arena.define(Schema::record(
//!     "Lambda",
//!     [Field::new("param").binds(["body"]), Field::new("body")],
//! ))?;
//!
//! let (x, y) = (arena.str("x")?, arena.str("y")?);
//! let (x, y) = (arena.node(var, &[&x])?, arena.node(var, &[&y])?);
//! let identity_x = arena.node(lambda, &[&x, &x])?;
//! let identity_y = arena.node(lambda, &[&y, &y])?;
//! let constant = arena.node(lambda, &[&x, &y])?;
//!
//! assert!(arena.equal(&identity_x, &identity_y, Options::EXACT)?);
//! let mismatch = arena.first_mismatch(&identity_x, &constant, Options::EXACT)?.unwrap();
//! assert_eq!(mismatch.path.to_string(), ".body");
//! # Ok(())
//! # }
//! ```
//!
//! A compiler that keeps its own node types implements [`Source`] and reads them in with an
//! [`Importer`]. [`DedupTable`] maps terms to values under exact equality.
//!
//! # Threads
//!
//! Every public type that holds data is [`Send`] and [`Sync`], and arenas share nothing. Building
//! and asking take `&mut Arena`, so give each thread an arena of its own, or lock one. Threads can
//! read one arena at once through [`View`]s, and can share a [`Tensor`] between arenas. Arenas that
//! define the same schemas give the same fingerprints.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod arena;
mod build;
mod compare;
mod dedup;
mod error;
mod filter;
mod fingerprint;
mod hash;
mod import;
pub mod passes;
mod path;
mod reference;
mod schema;
mod sorted;
mod store;
mod tensor;
mod view;
mod walk;

pub use arena::{Arena, Term, Usage};
pub use build::{Existing, Identity};
pub use compare::{Difference, Mismatch};
pub use dedup::{DedupTable, Slot};
pub use error::{Error, Result};
pub use filter::{FieldFilter, FieldName, FilterId, Projector};
pub use fingerprint::{FINGERPRINT_VERSION, Fingerprint, NamesUsed};
pub use import::{Failure, Importer, Leaf, Opened, Peeked, Source};
pub use path::{Path, PathStep};
pub use schema::{Commutes, Field, Form, Kind, Role, Schema, SchemaId};
#[doc(hidden)]
pub use store::make_slab_room;
pub use store::{Heap, Island, require_room_for};
pub use tensor::{Bytes, ElementType, GoOn, Strings, Tensor, TensorWork};
pub use view::{Value, View};

/// What counts as the same term.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// Pair free variables one-to-one instead of matching them by identity.
    pub map_free_vars: bool,
    /// Take a tensor to be only its element type and shape.
    pub skip_tensor_content: bool,
}

impl Options {
    /// Free variables by identity, tensors by every bit.
    pub const EXACT: Self = Self { map_free_vars: false, skip_tensor_content: false };
    /// Like [`Options::EXACT`], but reads no tensor byte. The usual choice for a hash.
    pub const STRUCTURE: Self = Self { map_free_vars: false, skip_tensor_content: true };
}
