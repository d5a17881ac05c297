//! Element types, and how a stored element becomes its canonical bytes.

use std::sync::Arc;

use crate::{Error, Result};

/// The type of a tensor's elements. Its name and size are its meaning; the rest is storage.
#[derive(Clone, Debug)]
pub struct ElementType {
    name: Box<str>,
    size: usize,
    /// For each canonical byte, the stored byte that it comes from and the bits of it that count.
    encoding: Option<Box<[(usize, u8)]>>,
}

impl ElementType {
    /// A type that is stored little-endian with no padding. Use NumPy's names, such as `float32`,
    /// to get the fingerprints that the Python package gives.
    pub fn new(name: &str, size: usize) -> Self {
        Self { name: name.into(), size, encoding: None }
    }

    /// A type stored some other way. For each byte of the little-endian element, `encoding` has the
    /// index of the stored byte and a mask of the bits in it that are not padding.
    pub fn encoded(name: &str, encoding: &[(usize, u8)]) -> Result<Self> {
        if encoding.iter().any(|&(source, _)| source >= encoding.len()) {
            return Err(Error::Tensor("an element's encoding reaches outside it"));
        }
        let is_plain = encoding.iter().enumerate().all(|(index, &byte)| byte == (index, 0xff));
        Ok(Self {
            encoding: (!is_plain).then(|| encoding.into()),
            ..Self::new(name, encoding.len())
        })
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size in bytes, or 0 for strings of any lengths.
    pub fn size(&self) -> usize {
        self.size
    }

    pub(super) fn is_canonical(&self) -> bool {
        self.encoding.is_none()
    }

    pub(super) fn canonical(this: &Arc<Self>) -> Arc<Self> {
        if this.is_canonical() { this.clone() } else { Self::new(&this.name, this.size).into() }
    }

    pub(super) fn make_canonical(&self, elements: &mut [u8]) {
        match self.encoding.as_deref() {
            None => {}
            Some(&[(_, mask)]) => elements.iter_mut().for_each(|byte| *byte &= mask),
            Some(encoding) => {
                let mut stored = vec![0; self.size];
                for element in elements.chunks_exact_mut(self.size) {
                    stored.copy_from_slice(element);
                    for (byte, &(source, mask)) in element.iter_mut().zip(encoding) {
                        *byte = stored[source] & mask;
                    }
                }
            }
        }
    }
}
