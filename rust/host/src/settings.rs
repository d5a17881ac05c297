//! What a value is read for, and under which options.

use structhash::{FilterId, Options};

/// The options of one call, map or key.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub struct Settings {
    pub options: Options,
    /// Stands for `ignore=`, `include=` and `commutative=`, unless they are the defaults.
    pub filter: Option<FilterId>,
}

/// What a term is read for, which decides what is copied and what is remembered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It lives for one call, so arrays are borrowed.
    Question,
    /// Likewise, and any part of it may be shown.
    Mismatch,
    /// It is kept, but never shown.
    Map,
    /// It is kept and shown.
    Key,
    /// It is kept and shown, lists become tuples, and ignored fields may be included later.
    Node,
}
