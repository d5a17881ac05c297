//! The canonical order of a dataflow graph: one that depends on how its nodes are wired, and not on
//! how they are listed.
//!
//! [`order`] ranks the nodes of any [`Dataflow`]. An IR that names its outputs calls it directly.
//! For a bare list of nodes, [`Graphs::build`] finds colours to break its ties, and makes a term.
//!
//! ```
//! use structhash::{Arena, Options, SchemaId};
//! use structhash_graph::{Graphs, Wiring};
//!
//! # fn main() -> structhash::Result<()> {
//! let mut arena = Arena::new();
//! let graphs = Graphs::define(&mut arena)?;
//! let mut build = |nodes: [(&str, &[usize]); 2]| {
//!     let (mut wiring, mut labels, mut inputs) = (Wiring::default(), Vec::new(), Vec::new());
//!     for (label, operands) in nodes {
//!         wiring.push(operands.iter().copied().map(Some), false);
//!         labels.push(arena.str(label)?);
//!         inputs.push(arena.node(SchemaId::TUPLE, &[])?);
//!     }
//!     graphs.build(&mut arena, &wiring, &labels, &inputs)
//! };
//! let forward = build([("load", &[]), ("neg", &[0])])?;
//! let backward = build([("neg", &[1]), ("load", &[])])?;
//! assert!(arena.equal(&forward, &backward, Options::EXACT)?);
//! # Ok(())
//! # }
//! ```
//!
//! Every order here is part of the fingerprint format.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod mismatch;
mod order;
mod partition;
mod parts;
mod term;
mod wiring;

pub use mismatch::GraphPair;
pub use order::{Colouring, Dataflow, Detail, Ranks, order, postorder};
pub use term::Graphs;
pub use wiring::Wiring;
