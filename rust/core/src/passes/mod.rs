//! Decides what may be merged, folded, reordered or outlined. Two equal operations may not be
//! mergeable, because of their effects or their places.
//!
//! A compiler describes its IR as a [`Program`], asks for a plan, and applies that to its own
//! objects. Nothing here changes a program, and nothing recurses on its depth.
//!
//! ```
//! use structhash::passes::{Draft, Effects, Merge, Summary};
//!
//! // Equal numbers stand for equal things: see `Editor::class`.
//! let (int, load, store) = (0, 1, 2);
//! let summary = |opcode, effects| Summary { head: [opcode, 0, 0], effects, ..Summary::default() };
//!
//! let mut draft = Draft::new(false);
//! draft.add_block(0, [int]);
//! let first = draft.add_operation(summary(load, Effects::READS), [0], [int], []);
//! let second = draft.add_operation(summary(load, Effects::READS), [0], [int], []);
//! draft.add_operation(summary(store, Effects::WRITES), [0], [], []);
//! draft.add_operation(summary(load, Effects::READS), [0], [int], []);
//!
//! let program = draft.finish().unwrap();
//! assert_eq!(program.cse(), [Merge { duplicate: second, kept: first }]);
//! ```

mod canonical;
mod cse;
mod definitions;
mod dominance;
mod draft;
mod editor;
mod effects;
mod fuse;
mod lists;
mod partition;
mod program;
mod share;
mod splats;

pub use cse::Merge;
pub use definitions::{Candidate, Linkage, Redirect};
pub use draft::Draft;
pub use editor::{Editor, Part, Visit};
pub use effects::Effects;
pub use fuse::{Fusion, Group, Input, Schedule, Selection};
pub use lists::Lists;
pub use partition::partition;
pub use program::{Links, Malformed, Program, Summary, Traits};
pub use splats::{Fold, Foldable, Padding};

/// In place of an index.
const NONE: u32 = u32::MAX;
