//! The bytes of a dense constant, borrowed from its context.

use std::cell::RefCell;
use std::collections::BTreeMap;

use host::GilCell;
use pyo3::prelude::*;

use super::Native;
use super::api::{Raw, printed};
use crate::constants::{Element, Elements};
use crate::frontend::Result;
use crate::shelter::sheltered;

impl Native<'_> {
    /// How a built-in element type is stored. The Python side is asked once for each.
    fn element(&self, type_name: Vec<u8>) -> Result<Option<Element>> {
        static KNOWN: GilCell<RefCell<BTreeMap<Vec<u8>, Element>>> =
            GilCell::new(RefCell::new(BTreeMap::new()));

        let py = self.helper.py();
        if let Some(known) = KNOWN.get(py).borrow().get(&type_name) {
            return Ok(Some(known.clone()));
        }
        let element = sheltered(py, || {
            let asked = (String::from_utf8_lossy(&type_name),);
            let described = self.helper.call_method1("element", asked)?;
            (!described.is_none()).then(|| Element::new(&described)).transpose()
        })?;
        KNOWN.get(py).borrow_mut().extend(element.clone().map(|element| (type_name, element)));
        Ok(element)
    }

    fn stored_size(&self, element: Raw) -> Option<usize> {
        let api = self.api;
        // SAFETY: it is a live type, and its kind is checked before each getter.
        let bits = unsafe {
            match element {
                _ if (api.TypeIsAComplex)(element) => {
                    return Some(2 * self.stored_size((api.ComplexTypeGetElementType)(element))?);
                }
                _ if (api.TypeIsAFloat)(element) => (api.FloatTypeGetWidth)(element),
                _ if (api.TypeIsAInteger)(element) => (api.IntegerTypeGetWidth)(element),
                _ if (api.TypeIsAIndex)(element) => 64,
                _ => return None,
            }
        };
        Some(bits.div_ceil(8) as usize)
    }

    /// `None` if the elements are strings or of a dialect's type, which only the text can show.
    pub(super) fn elements(&mut self, dense: Raw) -> Result<Option<Elements>> {
        let api = self.api;
        // SAFETY: a dense attribute has a static shape, and with these element types it stores one
        // element if it is a splat and otherwise all, for as long as its context lives.
        unsafe {
            let shaped = (api.AttributeGetType)(dense);
            let element_type = (api.ShapedTypeGetElementType)(shaped);
            if !self.elements.contains_key(&element_type) {
                let text = printed(|sink, to| (api.TypePrint)(element_type, sink, to));
                let element = self.element(text)?;
                // Raw data has no length, so the size comes from MLIR itself, not from a name.
                let size = self.stored_size(element_type);
                self.elements
                    .insert(element_type, element.filter(|it| Some(it.stored.size()) == size));
            }
            let Some(element) = self.elements[&element_type].clone() else { return Ok(None) };
            let axes = 0..(api.ShapedTypeGetRank)(shaped) as isize;
            let shape: Vec<_> =
                axes.map(|axis| (api.ShapedTypeGetDimSize)(shaped, axis) as usize).collect();
            let is_splat = !shape.contains(&0) && (api.DenseElementsAttrIsSplat)(dense);
            let len = element.stored.size() * if is_splat { 1 } else { shape.iter().product() };
            let bytes: *const [u8] = match len {
                0 => &[],
                _ => std::ptr::slice_from_raw_parts((api.DenseElementsAttrGetRawData)(dense), len),
            };
            let owner = self.contexts[&self.context].clone();
            Ok(Some(Elements { element, shape, is_splat, bytes, owner }))
        }
    }
}
