//! Tensors, however they are stored. Their data is fetched and checked only when it is needed.

mod data;

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;

use host::{Purpose, Watch, from_core};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PySlice};
use pyo3::{PyTraverseError, PyVisit, intern};
use smallvec::SmallVec;
use structhash::Tensor;

use super::elements::{Element, Message};
use super::refusal;
use super::stack::{Class, Stack};
use data::{Data, Stored};

type Any<'py> = Bound<'py, PyAny>;

const SAMPLES: usize = 16;

pub struct Weight {
    pub element: &'static Element,
    pub shape: SmallVec<i64, 4>,
    pub nbytes: u128,
    /// For a segment, the shape of the whole, and then its bounds. `shape` is its own length.
    segment: Option<Box<[i64]>>,
    data: Data,
}

impl Weight {
    pub fn of_wire(owner: Bound<'_, PyBytes>, range: Range<usize>) -> PyResult<Self> {
        let py = owner.py();
        let Message { data_type, dims, segment, .. } =
            Message::parse(py, &owner.as_bytes()[range.clone()])?;
        Self::new(py, data_type, dims, segment, Data::Wire(owner.unbind(), range))
    }

    fn new(
        py: Python<'_>,
        data_type: i32,
        mut shape: SmallVec<i64, 4>,
        segment: Option<[i64; 2]>,
        data: Data,
    ) -> PyResult<Self> {
        let segment = segment.map(|[begin, end]| {
            let whole =
                std::mem::replace(&mut shape, [end.saturating_sub(begin)].into_iter().collect());
            whole.into_iter().chain([begin, end]).collect()
        });
        let element = Element::of(py, data_type)?;
        let mut weight = Self { element, shape, nbytes: 0, segment, data };
        weight.nbytes = weight.count().saturating_mul(weight.element.bits as u128).div_ceil(8);
        if weight.shape.iter().any(|&size| size < 0) || weight.nbytes > isize::MAX as u128 {
            let (label, shape) = (weight.label(py)?, &weight.shape);
            let problem = format!("the tensor {label:?} has the shape {shape:?}");
            return Err(refusal(py, format!("{problem}; give it the shape of its data")));
        }
        if let Some(Stored::Array(strings)) =
            weight.element.is_string().then(|| weight.stored(py)).transpose()?
        {
            let lengths = strings.try_iter()?.map(|string| Ok(string?.len()? as u128));
            weight.nbytes = lengths.sum::<PyResult<_>>()?;
        }
        Ok(weight)
    }

    pub fn clone_ref(&self, py: Python<'_>) -> Self {
        let data = match &self.data {
            Data::Wire(owner, range) => Data::Wire(owner.clone_ref(py), range.clone()),
            Data::Deferred(label, fetch) => {
                Data::Deferred(label.clone_ref(py), fetch.clone_ref(py))
            }
        };
        Self { shape: self.shape.clone(), segment: self.segment.clone(), data, ..*self }
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        if let Data::Deferred(_, fetch) = &self.data { visit.call(fetch) } else { Ok(()) }
    }

    fn count(&self) -> u128 {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size as u128))
    }

    /// Pushes what it is compared as. If its content is not needed, its elements are zeros.
    pub fn push(&self, stack: &mut Stack<'_>, needs_content: bool) -> PyResult<()> {
        let Some(segment) = &self.segment else { return self.push_data(stack, needs_content) };
        stack.ints(segment)?;
        self.push_data(stack, needs_content)?;
        stack.tuple_of(2)
    }

    fn push_data(&self, stack: &mut Stack<'_>, needs_content: bool) -> PyResult<()> {
        let is_fetched = needs_content || self.element.is_string();
        let stored = is_fetched.then(|| self.stored(stack.py)).transpose()?;
        if !self.element.is_packed() {
            return self.push_elements(stack, stored.as_ref());
        }
        stack.push(|arena| arena.str(&self.element.name))?;
        stack.ints(&self.shape)?;
        self.push_elements(stack, stored.as_ref())?;
        let last = match stored {
            _ if self.nbytes == 0 => None,
            None => Some(0),
            Some(Stored::Frozen(bytes, range)) => Some((*bytes).as_ref()[range.end - 1]),
            Some(Stored::Array(array)) => Some(array.get_item(-1)?.extract()?),
        };
        let padding = (self.count() % 8 * self.element.bits as u128).wrapping_neg() % 8;
        let tail = Vec::from_iter(last.map(|last: u8| last & 0xff >> padding));
        let tail = Tensor::new(self.element.stored.clone(), &[tail.len()], tail);
        stack.push(|arena| arena.tensor(tail?))?;
        stack.record(Class::Packed)
    }

    /// Pushes a tensor of its elements, or if they are packed, of all their bytes but the last.
    fn push_elements(&self, stack: &mut Stack<'_>, stored: Option<&Stored<'_>>) -> PyResult<()> {
        let (py, element) = (stack.py, self.element.stored.clone());
        let shape: SmallVec<usize, 4> = match self.element.is_packed() {
            true => [self.nbytes.saturating_sub(1) as usize].into_iter().collect(),
            false => self.shape.iter().map(|&size| size as usize).collect(),
        };
        let tensor = match stored {
            None => Tensor::splat(element.clone(), &shape, &vec![0; element.size()]),
            Some(Stored::Frozen(bytes, range)) => {
                let mut strides: SmallVec<isize, 4> = shape.iter().map(|_| 0).collect();
                let axes = strides.iter_mut().zip(&shape).rev();
                axes.fold(element.size() as isize, |stride, (place, &size)| {
                    *place = stride;
                    stride.saturating_mul(size as isize)
                });
                Tensor::strided(element, &shape, &strides, bytes.clone(), range.start)
            }
            Some(Stored::Array(array)) => {
                let mut array = array.clone();
                if self.element.is_packed() {
                    array = array.get_item(PySlice::new(py, 0, -1, 1))?;
                } else if array.getattr(intern!(py, "itemsize"))?.eq(1)? {
                    array = array.call_method1(intern!(py, "view"), (&self.element.dtype,))?;
                }
                let array = array.call_method1(intern!(py, "reshape"), (&shape[..],))?;
                // It may change, so the reader copies it for whatever is kept.
                stack.push_owned(host::read_value(&array, stack.purpose)?);
                return Ok(());
            }
        };
        let tensor = tensor.map_err(from_core)?;
        stack.push(|arena| arena.tensor(tensor))
    }

    /// A few of its elements, which equal tensors share.
    pub fn sample(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let (mut stack, files) = (Stack::new(py, Purpose::Question)?, Watch::start());
        self.push_elements(&mut stack, Some(&self.stored(py)?))?;
        let term = stack.pop();
        let tensor = host::tensor_of(py, &term)?;
        let places = (0..tensor.element_count()).step_by(tensor.element_count() / SAMPLES + 1);
        let sample = places.flat_map(|index| tensor.element(index)).collect();
        files.require_clear().map(|()| sample)
    }

    /// Whether it is one `bool` that is false.
    pub fn is_false(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.element.name == "bool" && self.nbytes == 1 && self.sample(py)? == [0])
    }
}

/// Part of the fingerprint format.
impl fmt::Display for Weight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.element.name, self.shape)
    }
}

/// An ONNX tensor that is fetched only when its content is needed, since protobuf copies it.
///
/// `fetch` returns a `Fetched`.
#[pyclass(frozen, module = "structhash._core")]
pub struct OnnxWeight(pub Weight);

#[pymethods]
impl OnnxWeight {
    #[new]
    #[pyo3(signature = (label, data_type, shape, fetch, segment=None))]
    fn new(
        label: Any<'_>,
        data_type: i32,
        shape: Vec<i64>,
        fetch: Py<PyAny>,
        segment: Option<[i64; 2]>,
    ) -> PyResult<Self> {
        let (py, data) = (label.py(), Data::Deferred(label.unbind(), fetch));
        Weight::new(py, data_type, shape.into(), segment, data).map(Self)
    }

    #[getter]
    fn nbytes(&self) -> u128 {
        self.0.nbytes
    }

    /// Refuse it unless it takes this many bytes.
    fn require_bytes(&self, found: &Any<'_>) -> PyResult<()> {
        match found.compare(self.0.nbytes)? {
            Ordering::Equal => Ok(()),
            order => self.0.refuse_size(found.py(), (found, order), self.0.nbytes, "bytes"),
        }
    }

    /// Return what it is compared as. That borrows its data, and keeps nothing else alive.
    fn content<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        let mut stack = Stack::new(py, Purpose::Question)?;
        self.0.push(&mut stack, true)?;
        host::to_python(py, stack.pop())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.traverse(&visit)
    }
}
