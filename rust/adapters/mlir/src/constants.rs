//! The bytes of a dense constant as a tensor.

use std::sync::Arc;

use host::Object;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use structhash::{ElementType, Tensor};

use super::frontend::Result;

/// Borrowing has a cost of its own, which only a larger constant repays.
const COPIED_LEN: usize = 1 << 10;

/// How the elements of one MLIR type are stored.
#[derive(Clone)]
pub struct Element {
    pub stored: Arc<ElementType>,
    /// Any byte but zero is true.
    is_boolean: bool,
}

impl Element {
    /// From the Python side's `Element`.
    pub fn new(described: &Bound<'_, PyAny>) -> Result<Self> {
        let (name, masks, is_boolean): (String, Vec<u8>, bool) = described.extract()?;
        let encoding: Vec<_> = masks.into_iter().enumerate().collect();
        Ok(Self { stored: ElementType::encoded(&name, &encoding)?.into(), is_boolean })
    }
}

#[derive(Clone)]
pub struct Elements {
    pub element: Element,
    pub shape: Vec<usize>,
    pub is_splat: bool,
    /// Memory that does not change, and that `owner` keeps alive.
    pub bytes: *const [u8],
    pub owner: Object,
}

impl Elements {
    /// From the Python side's `Elements`.
    pub fn new(described: &Bound<'_, PyAny>) -> Result<Self> {
        let (element, shape, is_splat, bytes): (Bound<'_, PyAny>, _, _, Bound<'_, PyBytes>) =
            described.extract()?;
        let (element, owner) = (Element::new(&element)?, (&bytes).into());
        Ok(Self { element, shape, is_splat, bytes: bytes.as_bytes(), owner })
    }

    /// The same layout of other bytes.
    pub fn over(self, bytes: &Bound<'_, PyBytes>) -> Self {
        Self { bytes: bytes.as_bytes(), owner: bytes.into(), ..self }
    }

    pub fn into_tensor(self, py: Python<'_>, is_kept: bool) -> Result<Tensor> {
        let Self { element: Element { stored, is_boolean }, shape, is_splat, bytes, owner } = self;
        // SAFETY: `owner` is alive.
        let bytes = unsafe { &*bytes };
        let (mut strides, mut len) = (vec![0; shape.len()], stored.size());
        if !is_splat {
            for (stride, &size) in strides.iter_mut().zip(&shape).rev() {
                (*stride, len) = (len as isize, len.saturating_mul(size));
            }
        }
        if len != bytes.len() {
            return Err(structhash::Error::Tensor("its bytes do not fill its shape").into());
        }
        if !(is_boolean || is_kept || len <= COPIED_LEN) {
            let (owner, start) = (owner.bind(py), bytes.as_ptr());
            // SAFETY: the shape and strides cover just these bytes, which the owner keeps alive.
            return Ok(unsafe { host::borrow_tensor(&owner, start, stored, &shape, &strides)? });
        }
        let mut copy = Vec::new();
        copy.try_reserve_exact(len).map_err(structhash::Error::from)?;
        copy.extend_from_slice(bytes);
        if is_boolean {
            copy.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(Tensor::strided(stored, &shape, &strides, Arc::new(copy), 0)?)
    }
}
