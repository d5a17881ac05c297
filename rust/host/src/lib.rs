//! What an adapter may use of the extension module, and the trait by which it plugs in.
//!
//! An adapter implements [`Adapter`] and depends on this crate and the core alone. The extension
//! module depends on the adapters, so Cargo keeps them from reaching back into it.

mod adapter;
mod attachments;
mod callbacks;
mod dlpack;
mod errors;
pub mod fallible;
mod gil;
mod hooks;
mod instance;
mod mapped_files;
mod object;
mod pool;
mod questions;
mod reference;
pub mod scalars;
mod settings;
mod signals;
mod state;
mod tensors;

pub use adapter::{Adapter, Claim, NativeValue, Root, RootReader};
pub use callbacks::{node_schema, read_value, to_python};
pub use dlpack::{CPU, DlTensor};
pub use errors::{ReadError, from_core, refusal};
pub use gil::{GilCell, Global};
pub use instance::{inline_attribute, prefetch, read_ahead};
pub use mapped_files::Watch;
pub use object::Object;
pub use questions::ask;
pub use reference::is_reference;
pub use settings::{Purpose, Settings};
pub use signals::{handle_interrupt, pauses, take_interrupt};
pub use state::{
    EMPTIES, Owned, attach_native, attach_origin, empty, origin_of, sweep, with_arena,
};
pub use tensors::{borrow_tensor, tensor_of};

/// What the extension module needs in order to implement nodes. An adapter must not use it.
#[doc(hidden)]
pub mod internal {
    pub use crate::attachments::{Attached, Attachments, INDEX, POOLED, WAS_READ};
    pub use crate::callbacks::{Callbacks, set_callbacks};
    pub use crate::dlpack::from_capsule;
    pub use crate::errors::failed_reads;
    pub use crate::mapped_files::{count_lost_bytes, file_changed};
    pub use crate::pool::HandleSlot;
    pub use crate::questions::{ask_or_discard, with_interruptible_arena, without_gil};
    pub use crate::signals::count_pause;
    pub use crate::state::{State, initialize, try_read_state, with_state};

    pub mod hooks {
        pub use crate::hooks::{call, get};
    }

    pub mod instance {
        pub use crate::instance::{
            Entries, Gathered, Pointer, entries, has_attributes, instance_dict, slot_offset,
            usual_values,
        };
    }
}
