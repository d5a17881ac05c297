//! What several front ends take from the Python side.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::c_void;

use host::{GilCell, Owned, refusal};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use pyo3::{ffi, intern};

use super::constants::Elements;
use super::frontend::{self, Few, Result, Shape};
use super::prints;

type Any<'py> = Bound<'py, PyAny>;

/// What an object of the bindings points to.
pub fn pointer_of(object: &Any<'_>) -> PyResult<*mut c_void> {
    let capsule = object.getattr(intern!(object.py(), "_CAPIPtr"))?;
    // SAFETY: both calls check that it is a capsule. Its name varies with the package.
    let pointer = unsafe {
        ffi::PyCapsule_GetPointer(capsule.as_ptr(), ffi::PyCapsule_GetName(capsule.as_ptr()))
    };
    if pointer.is_null() { Err(PyErr::fetch(object.py())) } else { Ok(pointer) }
}

pub fn name_of(name: &Any<'_>) -> Result<Owned> {
    let text = name.cast::<PyString>().map_err(PyErr::from)?.to_str()?;
    Ok(Owned::new(host::with_arena(name.py(), |arena| arena.str(text))?))
}

/// From the Python side's `Shape`.
pub fn described_shape<'py>(described: &Any<'py>, parts: &mut Few<Any<'py>>) -> Result<Shape> {
    let (form, detail, given): (Bound<'_, PyString>, Any<'py>, Vec<Any<'py>>) =
        described.extract()?;
    parts.extend(given);
    let bytes = || Ok::<_, PyErr>(detail.cast::<PyBytes>()?.as_bytes());
    Ok(match form.to_str()? {
        "name" => Shape::Leaf(frontend::name(described.py(), bytes()?)?),
        "printed" => Shape::Printed(bytes()?.to_vec()),
        "reference" => Shape::Reference(detail.extract()?),
        "array" => Shape::Array,
        "dictionary" => Shape::Dictionary,
        "constant" => Shape::Constant(Box::new(Elements::new(&detail)?)),
        _ => Shape::Parametrized(name_of(&detail)?),
    })
}

/// What a head holds besides its properties and attributes, from a print without those, or in
/// which the attributes are still there and `is_marked`.
pub fn leftover(py: Python<'_>, print: &[u8], is_marked: bool) -> Result<Option<Vec<u8>>> {
    if !is_marked {
        return Ok(prints::leftover_properties(print));
    }
    let bare = prints::without_marked(print).ok_or_else(|| {
        let message = "cannot read an operation with many attributes if a name in it starts with \
            U+0000 or U+10FFFF; rename it";
        refusal(py, message.into())
    })?;
    Ok(prints::leftover_properties(&bare))
}

/// Has `check` look for a resource behind a text, unless this package has shown it to have none.
pub fn require_no_resource(
    helper: &Any<'_>,
    text: &[u8],
    check: impl FnOnce(Bound<'_, PyBytes>) -> Result<()>,
) -> Result<()> {
    const KEPT_TEXTS: usize = 1 << 12;
    const KEPT_LEN: usize = 1 << 10;
    /// Each is the address of a helper, which is never freed, and then a text.
    static PLAIN: GilCell<RefCell<BTreeSet<Vec<u8>>>> = GilCell::new(RefCell::new(BTreeSet::new()));

    let (py, key) = (helper.py(), [&helper.as_ptr().addr().to_le_bytes(), text].concat());
    if PLAIN.get(py).borrow().contains(&key) {
        return Ok(());
    }
    check(PyBytes::new(py, text))?;
    let mut plain = PLAIN.get(py).borrow_mut();
    if plain.len() == KEPT_TEXTS {
        plain.clear();
    }
    plain.extend((text.len() <= KEPT_LEN).then_some(key));
    Ok(())
}
