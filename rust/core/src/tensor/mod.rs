//! Constants: an element type, a shape, and elements' bits in row-major order.
//!
//! How the elements are stored is invisible. Whatever reads them does so through
//! [`Tensor::elements`], which gives canonical bytes and copies only when the storage is not so.

mod blocks;
mod content;
mod element;
mod gather;
mod strings;
mod work;

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

pub use blocks::GoOn;
pub use element::ElementType;
pub use strings::Strings;
pub use work::TensorWork;

use crate::{Error, Result};

/// Memory that a tensor reads and keeps alive. It must not change while the tensor lives.
pub type Bytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// Reading a broadcast costs its full size, which its storage no longer bounds.
const MAX_BROADCAST_BYTES: usize = 1 << 38;

#[derive(Clone)]
enum Storage {
    Bytes(Bytes),
    Strings(Arc<Strings>),
}

/// An axis of the storage: its length, and its stride in bytes or strings.
type Axis = (usize, isize);
type Inline<T> = SmallVec<T, 4>;

/// An immutable n-dimensional constant.
pub struct Tensor {
    element: Arc<ElementType>,
    shape: Inline<usize>,
    strides: Inline<isize>,
    /// The same walk as `shape` and `strides`, in as few axes as possible, and at least one.
    axes: SmallVec<Axis, 1>,
    len: usize,
    storage: Storage,
    offset: usize,
    digests: content::Digests,
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Tensor({}, {:?})", self.element.name(), self.shape)
    }
}

fn row_major(shape: &[usize], unit: usize) -> Vec<isize> {
    let mut strides = vec![0; shape.len()];
    shape.iter().zip(&mut strides).rev().fold(unit, |stride, (&size, out)| {
        *out = stride as isize;
        stride.saturating_mul(size)
    });
    strides
}

impl Tensor {
    /// A tensor whose elements fill `bytes` in row-major order.
    pub fn new(
        element: impl Into<Arc<ElementType>>,
        shape: &[usize],
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (element, given) = (element.into(), bytes.as_ref().len());
        let strides = row_major(shape, element.size());
        let tensor = Self::strided(element, shape, &strides, Arc::new(bytes), 0)?;
        if tensor.byte_len() != given {
            return Err(Error::Tensor("there are more bytes than the shape holds"));
        }
        Ok(tensor)
    }

    /// A tensor that repeats one element. It is never expanded.
    pub fn splat(
        element: impl Into<Arc<ElementType>>,
        shape: &[usize],
        value: &[u8],
    ) -> Result<Self> {
        let scalar = Self::new(element, &[], value.to_vec())?;
        Self::over(scalar.element, shape, &vec![0; shape.len()], scalar.storage, 0)
    }

    /// A view of `bytes` that starts at `offset`. Strides count bytes, and may be zero or negative.
    pub fn strided(
        element: Arc<ElementType>,
        shape: &[usize],
        strides: &[isize],
        bytes: Bytes,
        offset: usize,
    ) -> Result<Self> {
        Self::over(element, shape, strides, Storage::Bytes(bytes), offset)
    }

    /// A tensor of byte strings of any lengths. `strings` fills `stored_shape` in row-major order,
    /// and each axis of that is the shape's, or 1 to broadcast.
    pub fn strings(
        name: &str,
        shape: &[usize],
        stored_shape: &[usize],
        strings: Vec<Vec<u8>>,
    ) -> Result<Self> {
        let mut packed = Strings::default();
        strings.iter().try_for_each(|string| packed.push(string))?;
        Self::packed_strings(name, shape, stored_shape, packed)
    }

    /// Like [`Tensor::strings`], with no allocation for each string.
    pub fn packed_strings(
        name: &str,
        shape: &[usize],
        stored_shape: &[usize],
        strings: Strings,
    ) -> Result<Self> {
        let strides = broadcast_strides(shape, stored_shape, 1)?;
        if Self::extent(stored_shape, &strides, 1)?.len() < strings.len() {
            return Err(Error::Tensor("there are more strings than the shape holds"));
        }
        Self::over(
            ElementType::new(name, 0).into(),
            shape,
            &strides,
            Storage::Strings(strings.into()),
            0,
        )
    }

    /// The offsets of the lowest byte of a view and of the one past its highest, counted from its
    /// first element.
    pub fn extent(shape: &[usize], strides: &[isize], element_size: usize) -> Result<Range<isize>> {
        if shape.contains(&0) {
            return Ok(0..0);
        }
        let widen = |extent: Range<isize>, (&size, &stride): (&usize, &isize)| {
            let reach = if stride == 0 {
                0
            } else {
                stride.checked_mul(isize::try_from(size - 1).ok()?)?
            };
            Some(extent.start.checked_add(reach.min(0))?..extent.end.checked_add(reach.max(0))?)
        };
        let extent = shape.iter().zip(strides).try_fold(0..element_size as isize, widen);
        extent.ok_or(Error::Tensor("the strides overflow"))
    }

    fn over(
        element: Arc<ElementType>,
        shape: &[usize],
        strides: &[isize],
        storage: Storage,
        offset: usize,
    ) -> Result<Self> {
        let (unit, available) = match &storage {
            Storage::Bytes(bytes) => (element.size(), (**bytes).as_ref().len()),
            Storage::Strings(strings) => (1, strings.len()),
        };
        let count = |len: usize, &size: &usize| len.checked_mul(size);
        let len = if shape.contains(&0) { Some(0) } else { shape.iter().try_fold(1, count) };
        let len = len.ok_or(Error::Limit("a tensor has fewer than 2^64 elements"))?;
        let extent = Self::extent(shape, strides, unit)?;
        let fits = |end| offset.checked_add_signed(end).is_some_and(|end| end <= available);
        if shape.len() != strides.len() || !fits(extent.start) || !fits(extent.end) {
            return Err(Error::Tensor("the shape and strides reach outside the storage"));
        }
        let axes = merge_axes(shape, strides);
        let (shape, strides, digests) = (shape.into(), strides.into(), Default::default());
        let tensor = Self { element, shape, strides, axes, len, storage, offset, digests };
        let is_too_large = |tensor: &Self| tensor.byte_len() > MAX_BROADCAST_BYTES.max(available);
        // Overlapping windows have no small part to read, so they are not searched for a splat.
        if is_too_large(&tensor) && (is_too_large(&tensor.stored_part()) || !tensor.is_splat()) {
            return Err(Error::Limit("a broadcast that is not a splat covers at most 256 GiB"));
        }
        Ok(tensor)
    }

    /// The type of its elements.
    pub fn element_type(&self) -> &ElementType {
        &self.element
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether its elements are strings of any lengths.
    pub fn holds_strings(&self) -> bool {
        matches!(self.storage, Storage::Strings(_))
    }

    /// The number of elements.
    pub fn element_count(&self) -> usize {
        self.len
    }

    /// The size of its elements in bytes, if they were all stored.
    pub fn byte_len(&self) -> usize {
        self.len.saturating_mul(if self.holds_strings() { 16 } else { self.element.size() })
    }

    /// A quick way to see that two [`Tensor::type_key`]s are equal, in the usual case.
    #[inline]
    pub(crate) fn shares_type_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.element, &other.element) && self.shape.iter().eq(&other.shape)
    }

    /// All but the content, for ordering.
    pub(crate) fn type_key(&self) -> impl Ord {
        (self.element.name(), self.element.size(), self.holds_strings(), self.shape())
    }

    /// The canonical bytes of the element at a row-major index.
    pub fn element(&self, index: usize) -> Vec<u8> {
        self.with_element(index, <[u8]>::to_vec)
    }

    /// Lends the bytes that [`Tensor::element`] would copy.
    pub fn with_element<T>(&self, index: usize, read: impl FnOnce(&[u8]) -> T) -> T {
        assert!(index < self.len, "no element at index {index}");
        read(self.element_in(index, &mut Vec::new()))
    }

    /// The canonical bytes of a scalar or stored splat, if that is how they are stored.
    #[inline]
    fn only_element(&self) -> Option<&[u8]> {
        let (Storage::Bytes(bytes), [(1.., 0)]) = (&self.storage, &*self.axes) else { return None };
        self.element
            .is_canonical()
            .then(|| &(**bytes).as_ref()[self.offset..][..self.element.size()])
    }

    /// The tensor with each broadcast axis cut down to one element.
    pub fn stored_part(&self) -> Self {
        let cut = |(&size, &stride): (&usize, &isize)| if stride == 0 { size.min(1) } else { size };
        let shape = self.shape.iter().zip(&self.strides).map(cut).collect();
        self.viewed_as(self.element.clone(), shape, self.strides.clone())
    }

    /// Another view of the same storage, which must reach no element that this one does not.
    fn viewed_as(
        &self,
        element: Arc<ElementType>,
        shape: Inline<usize>,
        strides: Inline<isize>,
    ) -> Self {
        Self {
            element,
            axes: merge_axes(&shape, &strides),
            len: if self.len == 0 { 0 } else { shape.iter().product() },
            storage: self.storage.clone(),
            offset: self.offset,
            digests: Default::default(),
            shape,
            strides,
        }
    }

    /// The canonical bytes of all elements of a tensor that does not hold strings, row by row.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        blocks::to_the_end(|go_on| self.copy_bytes(go_on).transpose())
    }

    /// The canonical bytes of all elements, if that is how they are stored.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        let Storage::Bytes(bytes) = &self.storage else { return None };
        let is_contiguous = matches!(*self.axes, [(len, stride)] if len <= 1 || stride == self.element.size() as isize);
        (is_contiguous && self.element.is_canonical())
            .then(|| &(**bytes).as_ref()[self.offset..][..self.byte_len()])
    }

    /// An equal tensor in memory of its own. A broadcast stays one.
    pub fn snapshot(&self) -> Result<Self> {
        blocks::to_the_end(|go_on| self.snapshot_while(go_on).transpose())
    }

    /// Like [`Tensor::snapshot`], but `None` if it was given up.
    pub fn snapshot_while(&self, go_on: GoOn<'_>) -> Result<Option<Self>> {
        if self.holds_strings() {
            let (element, shape, strides) = (&self.element, &self.shape, &self.strides);
            return Ok(Some(self.viewed_as(element.clone(), shape.clone(), strides.clone())));
        }
        let stored = self.stored_part();
        let strides = broadcast_strides(&self.shape, &stored.shape, self.element.size())?;
        let Some(bytes) = stored.copy_bytes(go_on)? else { return Ok(None) };
        let element = ElementType::canonical(&self.element);
        let mut copy = Self::strided(element, &self.shape, &strides, Arc::new(bytes), 0)?;
        copy.digests.sample = Some(copy.sample_hash());
        Ok(Some(copy))
    }

    /// About how many bytes reading it takes.
    fn cost(&self) -> usize {
        match &self.storage {
            Storage::Strings(strings) => {
                let stored = strings.canonical(0..strings.len()).len();
                self.len.saturating_mul(stored / strings.len().max(1))
            }
            Storage::Bytes(_) => self.byte_len(),
        }
    }
}

fn broadcast_strides(shape: &[usize], stored: &[usize], unit: usize) -> Result<Vec<isize>> {
    if shape.len() != stored.len()
        || shape.iter().zip(stored).any(|(size, stored)| size != stored && *stored != 1)
    {
        return Err(Error::Tensor("the stored shape does not broadcast to the shape"));
    }
    let strides = row_major(stored, unit).into_iter().zip(stored);
    Ok(strides.map(|(stride, &size)| if size == 1 { 0 } else { stride }).collect())
}

fn merge_axes(shape: &[usize], strides: &[isize]) -> SmallVec<Axis, 1> {
    if shape.contains(&0) {
        return [(0, 0)].into();
    }
    let mut axes = SmallVec::<Axis, 1>::new();
    for (&size, &stride) in shape.iter().zip(strides).filter(|(size, _)| **size != 1) {
        match axes.last_mut() {
            Some(outer) if Some(outer.1) == stride.checked_mul(size as isize) => {
                *outer = (outer.0 * size, stride)
            }
            _ => axes.push((size, stride)),
        }
    }
    axes.extend(axes.is_empty().then_some((1, 0)));
    axes
}
