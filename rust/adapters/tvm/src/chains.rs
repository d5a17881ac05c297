//! Frees the long chains of TVM objects that we make, such as a deep path, a piece at a time.
//!
//! TVM frees a chain by recursion, which a long one overflows. So we keep references along it, where
//! that recursion stops, and give them up from the top once nothing else holds them.

use std::cell::Cell;

use host::GilCell;
use pyo3::prelude::*;

use super::library::Held;

/// How many links TVM may free at once.
pub const PIECE: usize = 64;

/// The links that we keep, each listed after those that it holds. They are not freed at exit, since
/// a user's reference may outlive them.
static LINKS: GilCell<Cell<Vec<Held>>> = GilCell::new(Cell::new(Vec::new()));

pub fn keep(py: Python<'_>, link: Held) {
    let mut links = LINKS.get(py).take();
    links.push(link);
    LINKS.get(py).set(links);
}

pub fn free_unused(py: Python<'_>) {
    let (mut links, mut used) = (LINKS.get(py).take(), Vec::new());
    while let Some(link) = links.pop() {
        // SAFETY: it is an object, and we hold it.
        if unsafe { link.0.is_shared() } {
            used.push(link);
        }
    }
    used.reverse();
    // Freeing can run Python code, which may have made more.
    used.append(&mut LINKS.get(py).take());
    LINKS.get(py).set(used);
}
