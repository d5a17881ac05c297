//! Element types, and how a stored element becomes its canonical bytes.

use std::sync::Arc;

use crate::{Error, Result};

/// The type of a tensor's elements. Its name and size are its meaning; the rest is storage.
#[derive(Clone, Debug)]
pub struct ElementType {
    name: Box<str>,
    size: usize,
    encoding: Encoding,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Encoding {
    Canonical,
    /// Big-endian words of 2, 4 or 8 bytes.
    Swapped(usize),
    /// For each canonical byte, the stored byte that it comes from and the bits of it that count.
    Other(Box<[(usize, u8)]>),
}

impl ElementType {
    /// A type that is stored little-endian with no padding. Use NumPy's names, such as `float32`,
    /// to get the fingerprints that the Python package gives.
    pub fn new(name: &str, size: usize) -> Self {
        Self { name: name.into(), size, encoding: Encoding::Canonical }
    }

    /// A type stored some other way. For each byte of the little-endian element, `encoding` has the
    /// index of the stored byte and a mask of the bits in it that are not padding.
    pub fn encoded(name: &str, encoding: &[(usize, u8)]) -> Result<Self> {
        if encoding.iter().any(|&(source, _)| source >= encoding.len()) {
            return Err(Error::Tensor("an element's encoding reaches outside it"));
        }
        let reverses_words_of = |&word: &usize| {
            let mut bytes = encoding.iter().enumerate();
            bytes.all(|(index, &byte)| byte == (index ^ (word - 1), 0xff))
        };
        let (size, word) = (encoding.len(), [1, 2, 4, 8].into_iter().find(reverses_words_of));
        let encoding = match word {
            Some(1) => Encoding::Canonical,
            Some(word) => Encoding::Swapped(word),
            None => Encoding::Other(encoding.into()),
        };
        Ok(Self { encoding, ..Self::new(name, size) })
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
        matches!(self.encoding, Encoding::Canonical)
    }

    pub(super) fn is_stored_like(&self, other: &Self) -> bool {
        self.encoding == other.encoding
    }

    pub(super) fn canonical(this: &Arc<Self>) -> Arc<Self> {
        if this.is_canonical() { this.clone() } else { Self::new(&this.name, this.size).into() }
    }

    pub(super) fn make_canonical(&self, elements: &mut [u8]) {
        match &self.encoding {
            Encoding::Canonical => {}
            Encoding::Swapped(2) => each_word(elements, |w| u16::from_be_bytes(w).to_le_bytes()),
            Encoding::Swapped(4) => each_word(elements, |w| u32::from_be_bytes(w).to_le_bytes()),
            Encoding::Swapped(_) => each_word(elements, |w| u64::from_be_bytes(w).to_le_bytes()),
            Encoding::Other(encoding) if self.size == 1 => {
                let mask = encoding[0].1;
                each_word(elements, |[byte]| [byte & mask]);
            }
            Encoding::Other(encoding) => {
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

fn each_word<const N: usize>(bytes: &mut [u8], change: impl Fn([u8; N]) -> [u8; N]) {
    bytes.as_chunks_mut().0.iter_mut().for_each(|word| *word = change(*word));
}
