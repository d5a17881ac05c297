//! The Python objects that nodes stand for. A node's attachment, one word, says which.

use pyo3::ffi;
use slab::Slab;
use structhash::Arena;

use crate::adapter::{Adapter, NativeValue};
use crate::object::Object;
use crate::pool::Pool;

/// In an attachment: its index is that of a handle in the pool, and not of an [`Attached`].
pub const POOLED: u32 = 1 << 30;
/// In an attachment: its handle has been read, so a program may know it by its `id`.
pub const WAS_READ: u32 = 1 << 29;
pub const INDEX: u32 = WAS_READ - 1;

pub enum Attached {
    /// A handle that has a `__dict__`. It removes this entry when it dies.
    Handle(*mut ffi::PyObject),
    /// The foreign object that the node was read from.
    Origin(Object),
    /// The compiler's value that it was read from, which may have no Python object yet.
    Native(Native),
    /// The tuple or frozen set that it was first read as, and so always is.
    Collection(Object),
}

// There may be one for each node.
const _: () = assert!(size_of::<Attached>() <= 24);

/// Owns a reference to an adapter's value. Dropping it can run Python code.
#[repr(C, packed(4))]
pub struct Native {
    pub(crate) adapter: &'static &'static dyn Adapter,
    pub(crate) value: NativeValue,
}

impl Native {
    /// The value is valid for as long as `self`.
    pub fn parts(&self) -> (&'static dyn Adapter, NativeValue) {
        (*self.adapter, self.value)
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        let (adapter, value) = self.parts();
        // SAFETY: the adapter attached it, and it is released only here.
        unsafe { adapter.release_native(value) }
    }
}

#[derive(Default)]
pub struct Attachments {
    /// An attachment's index is one more than its key here, since zero means no attachment.
    entries: Slab<Attached>,
    pub pool: Pool,
}

impl Attachments {
    /// Returns the attachment.
    #[inline]
    pub fn insert(&mut self, object: Attached) -> u32 {
        if structhash::make_slab_room(&mut self.entries).is_err() {
            // The allocator's reserve covers this much.
            self.entries.reserve_exact(1 << 12);
        }
        self.entries.insert(object) as u32 + 1
    }

    /// `None` for a pooled handle, which frees its own slot.
    #[inline]
    pub fn remove(&mut self, attachment: u32) -> Option<Attached> {
        self.entries.try_remove(entry_index(attachment)?)
    }

    #[inline]
    pub fn get(&self, attachment: u32) -> Option<&Attached> {
        self.entries.get(entry_index(attachment)?)
    }

    /// How many there are, apart from pooled handles.
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Attached> {
        self.entries.iter().map(|(_, attached)| attached)
    }

    #[inline]
    pub fn handle(&self, attachment: u32) -> Option<*mut ffi::PyObject> {
        if attachment & POOLED != 0 {
            return Some(self.pool.get(attachment & INDEX).cast());
        }
        if let &Attached::Handle(handle) = self.get(attachment)? { Some(handle) } else { None }
    }

    /// The address of the object that a node holds a reference to.
    pub fn kept_alive_by(&self, attachment: u32) -> Option<usize> {
        match self.get(attachment) {
            Some(Attached::Origin(object) | Attached::Collection(object)) => Some(object.address()),
            _ if attachment & Arena::WATCHED != 0 => self.handle(attachment).map(<*mut _>::addr),
            _ => None,
        }
    }
}

#[inline(always)]
fn entry_index(attachment: u32) -> Option<usize> {
    if attachment & POOLED == 0 { ((attachment & INDEX) as usize).checked_sub(1) } else { None }
}
