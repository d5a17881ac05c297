//! What a `StructuralKey` holds, which the reader takes in place of a value. Its methods are in `key`.

use host::{GilCell, Owned, Settings};
use pyo3::prelude::*;

/// A frozen snapshot of a value, with structural `==`, `hash` and `<`.
///
/// Every function and map accepts one in place of the value. Keys made with different options
/// cannot be mixed.
#[pyclass(frozen, module = "structhash")]
pub struct StructuralKey {
    pub term: GilCell<Owned>,
    pub settings: Settings,
}
