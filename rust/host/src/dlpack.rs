//! The DLPack structures, as `dlpack.h` 1.x lays them out.

use std::ffi::c_void;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use structhash::{ElementType, Error, Tensor};

use crate::errors::ReadError;
use crate::tensors::borrow_tensor;

#[repr(C)]
pub struct DlTensor {
    pub data: *const u8,
    pub device_type: i32,
    pub device_id: i32,
    pub ndim: i32,
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
    pub shape: *const i64,
    /// In elements. Null means row-major.
    pub strides: *const i64,
    pub byte_offset: u64,
}

#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    context: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: DlTensor,
}

pub const CPU: i32 = 1;
/// That, and the memory that CUDA and ROCm pin on the host.
const HOST_DEVICES: [i32; 3] = [CPU, 3, 11];

/// The capsule is never marked as used, so it frees the tensor when our reference to it goes.
pub fn from_capsule(object: &Bound<'_, PyAny>) -> Result<Tensor, ReadError> {
    let capsule = object.cast::<PyCapsule>().map_err(PyErr::from)?;
    // SAFETY: by the protocol, a capsule of each name points to that structure and keeps it and
    // its memory alive. The older structure starts with its tensor.
    unsafe {
        let tensor = match capsule.pointer_checked(Some(c"dltensor_versioned")) {
            Ok(pointer) => match pointer.cast::<Versioned>().as_ref() {
                Versioned { major: 1, tensor, .. } => tensor,
                _ => return Err(Error::Tensor("only DLPack 1.x is understood").into()),
            },
            Err(_) => capsule.pointer_checked(Some(c"dltensor"))?.cast::<DlTensor>().as_ref(),
        };
        Ok(tensor.borrow(object)?)
    }
}

impl DlTensor {
    /// NumPy's or ml_dtypes' name for the element type.
    pub fn element_name(&self) -> Option<String> {
        const FLOAT8: [&str; 8] =
            ["e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"];
        let family = match (self.code, self.bits) {
            (_, bits) if self.lanes != 1 || bits == 0 || bits % 8 != 0 => return None,
            (0, _) => "int",
            (1, _) => "uint",
            (2, ..=64) => "float",
            (4, _) => "bfloat",
            (5, ..=128) => "complex",
            (6, 8) => return Some("bool".into()),
            (code @ 7..=14, 8) => return Some(format!("float8_{}", FLOAT8[usize::from(code) - 7])),
            _ => return None,
        };
        Some(format!("{family}{}", self.bits))
    }

    /// # Safety
    /// `values` must be its shape or its strides, and not null.
    pub unsafe fn axes(&self, values: *const i64) -> &[i64] {
        match self.ndim {
            ..=0 => &[],
            // SAFETY: both arrays have `ndim` entries.
            ndim => unsafe { std::slice::from_raw_parts(values, ndim as usize) },
        }
    }

    /// # Safety
    /// `owner` must keep the memory that this describes alive.
    pub unsafe fn borrow(&self, owner: &Bound<'_, PyAny>) -> structhash::Result<Tensor> {
        if !HOST_DEVICES.contains(&self.device_type) {
            return Err(Error::Tensor("it is not in CPU memory; copy it there first"));
        }
        let unknown = Error::Tensor(
            "its DLPack element type is packed or unknown; pass a NumPy or ml_dtypes array",
        );
        let (name, size) = (self.element_name().ok_or(unknown)?, usize::from(self.bits / 8));
        // SAFETY: it is given the shape, and the strides if there are any.
        let axes = |values| unsafe { self.axes(values) };
        let shape: Result<Vec<usize>, _> =
            axes(self.shape).iter().map(|&size| usize::try_from(size)).collect();
        let shape = shape.map_err(|_| Error::Tensor("an axis has a negative length"))?;
        let strides: Vec<isize> = match self.strides.is_null() {
            true => (1..=shape.len())
                .map(|axis| shape[axis..].iter().fold(size, |len, &n| len.saturating_mul(n)))
                .map(|stride| stride.try_into().unwrap_or(isize::MAX))
                .collect(),
            false => axes(self.strides)
                .iter()
                .map(|&stride| (stride as isize).saturating_mul(size as isize))
                .collect(),
        };
        if self.data.is_null() && !shape.contains(&0) {
            return Err(Error::Tensor("it has no data"));
        }
        let (first, element) =
            (self.data.wrapping_add(self.byte_offset as usize), ElementType::new(&name, size));
        // SAFETY: the caller's promise.
        unsafe { borrow_tensor(owner, first, Arc::new(element), &shape, &strides) }
    }
}
