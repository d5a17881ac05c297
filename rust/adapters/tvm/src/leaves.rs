//! TVM's scalars, strings, shapes, tensors and singletons.

use std::cell::RefCell;
use std::fmt::Write;

use host::{CPU, DlTensor, GilCell};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use smallvec::SmallVec;
use structhash::{ElementType, Error, Identity, SchemaId, Source, Tensor, Term};

use super::Tensors;
use super::abi::{Any, BODY, index};
use super::library::{Held, Library, python_half};
use super::plan::Kind;
use super::source::{Graph, Stop};

/// The node of each dtype met, since nearly every expression has one and few are in use.
static DTYPES: GilCell<RefCell<Vec<(u64, Term)>>> = GilCell::new(RefCell::new(Vec::new()));
const KEPT_DTYPES: usize = 32;
const SMALL_TENSOR_BYTES: i64 = 1 << 12;

/// Lends a tensor's memory for as long as a capsule lives.
struct Lender(#[expect(dead_code)] Held);

// SAFETY: Python frees a capsule with the GIL.
unsafe impl Send for Lender {}

impl Graph<'_, '_> {
    #[inline(always)]
    pub fn common_leaf(&mut self, value: Any) -> Result<Option<Term>, Stop> {
        Ok(Some(match value.index {
            index::NONE => self.with_arena(|arena| arena.none()),
            index::INT => self.with_arena(|arena| arena.int(value.bits as i64))?,
            index::BOOL => self.with_arena(|arena| arena.bool(value.bits != 0)),
            index::DTYPE => self.dtype(value)?,
            index::SMALL_STR | index::STR => {
                // SAFETY: it is a live string.
                self.with_arena(|arena| arena.wtf8(unsafe { value.bytes() }))?
            }
            _ => return Ok(None),
        }))
    }

    pub fn rare_leaf(&mut self, value: Any) -> Result<Term, Stop> {
        let schemas = self.schemas;
        // SAFETY: the value is alive, and each arm reads it as its type.
        Ok(unsafe {
            match value.index {
                index::FLOAT => self.with_arena(|arena| arena.float(f64::from_bits(value.bits)))?,
                index::SMALL_BYTES | index::BYTES => {
                    self.with_arena(|arena| arena.bytes(value.bytes()))?
                }
                index::BIG_INT => self.with_arena(|arena| arena.big_int(value.digits()))?,
                index::SHAPE => self.numbers(schemas.shape, value, value.items())?,
                index::DEVICE => self.numbers(schemas.device, value, &[value.bits as i64])?,
                index::POINTER => {
                    let identity = Identity::External(value.bits >> 1);
                    let unstable = self.with_arena(|arena| arena.symbol("tvm:void*", identity))?;
                    let unstable = self.attach(unstable, value);
                    let address = self.with_arena(|arena| arena.int(value.bits as i64));
                    self.sequence(schemas.pointer, value, [Ok(unstable), address])?
                }
                _ => return Err(self.refuse_opaque(value)),
            }
        })
    }

    #[cold]
    pub fn refuse_opaque(&self, value: Any) -> Stop {
        if !self.is_careful {
            return Stop::Careless;
        }
        let what = match value.index {
            // SAFETY: it is a live object.
            index::FIRST_OBJECT.. => unsafe { Library::type_of(value) }.key.to_text(),
            other => format!("value of type index {other}"),
        };
        let error = python_half(self.py).and_then(|half| half.call_method1("refusal", (what,)));
        error.map_or_else(|error| error, PyErr::from_value).into()
    }

    #[inline(always)]
    fn dtype(&mut self, value: Any) -> Result<Term, Stop> {
        let known = DTYPES.get(self.py).borrow();
        if let Some((_, term)) = known.iter().find(|(bits, _)| *bits == value.bits) {
            return Ok(self.with_arena(|arena| arena.retain(term)));
        }
        drop(known);
        self.new_dtype(value)
    }

    #[cold]
    fn new_dtype(&mut self, value: Any) -> Result<Term, Stop> {
        let term = self.numbers(self.schemas.dtype, value, &[value.bits as i64])?;
        let mut known = DTYPES.get(self.py).borrow_mut();
        if known.len() < KEPT_DTYPES {
            known.push((value.bits, self.with_arena(|arena| arena.retain(&term))));
        }
        Ok(term)
    }

    fn numbers(&self, schema: SchemaId, value: Any, numbers: &[i64]) -> Result<Term, Stop> {
        self.sequence(schema, value, numbers.iter().map(|&number| self.int(number)))
    }

    fn int(&self, number: i64) -> structhash::Result<Term> {
        host::with_arena(self.py, |arena| arena.int(number))
    }

    /// A leaf's node. One that is not an object costs nothing to keep, so it can always be shown.
    fn sequence(
        &self,
        schema: SchemaId,
        value: Any,
        items: impl IntoIterator<Item = structhash::Result<Term>>,
    ) -> Result<Term, Stop> {
        let (mut terms, mut failure) = (SmallVec::<Term, 8>::new(), None);
        for item in items {
            match item {
                Ok(term) => terms.push(term),
                Err(error) => failure = Some(error),
            }
        }
        let node = host::with_arena(self.py, |arena| {
            let node = arena.build(schema, Identity::Fresh, terms)?;
            match failure {
                Some(error) => Err((arena.release(node), error).1),
                None => Ok(node),
            }
        })?;
        Ok(if self.reading.is_shown || !value.is_object() {
            self.attach(node, value)
        } else {
            node
        })
    }

    pub fn tensor(&mut self, value: Any) -> Result<Term, Stop> {
        // SAFETY: a tensor's body starts with a `DLTensor`.
        let (tensor, (dtype, shape)) =
            unsafe { (&*value.at::<DlTensor>(BODY), value.tensor_type()) };
        let is_unread = self.reading.tensors == Tensors::Unread;
        if !is_unread && tensor.element_name().is_some() {
            let term = self.elements(value, tensor)?;
            let is_original = self.reading.tensors == Tensors::Borrowed;
            return Ok(if self.reading.is_shown && is_original {
                self.attach(term, value)
            } else {
                term
            });
        }
        // NumPy has no name for a vector type or for one that is packed, so these are their bytes.
        let content = if is_unread { None } else { Some(self.packed(value, tensor, shape)?) };
        let numbers = dtype.iter().chain(shape).map(|&number| self.int(number));
        let items = numbers.chain(content.into_iter().flatten().map(Ok));
        self.sequence(self.schemas.packed_tensor, value, items)
    }

    /// A small tensor's elements as a byte string, which is quicker to make than a tensor.
    pub fn small_content(&mut self, value: Any) -> Result<Option<Term>, Stop> {
        // SAFETY: it is a live tensor, whose body starts with a `DLTensor`.
        let (tensor, (_, shape)) = unsafe { (&*value.at::<DlTensor>(BODY), value.tensor_type()) };
        if small_len(tensor, shape).is_none() || self.reading.tensors == Tensors::Unread {
            return Ok(None);
        }
        // SAFETY: the tensor outlives both the slice and the borrow.
        let bytes = match unsafe { small_bytes(value) } {
            Some(bytes) => bytes,
            // SAFETY: as above.
            None => &unsafe { tensor.borrow(self.py.None().bind(self.py)) }?.to_bytes()?,
        };
        Ok(Some(self.with_arena(|arena| arena.bytes(bytes))?))
    }

    fn elements(&self, owner: Any, tensor: &DlTensor) -> Result<Term, Stop> {
        let lender = PyCapsule::new_with_value(self.py, Lender(self.hold(owner)), c"structhash")?;
        // SAFETY: the capsule keeps the tensor alive.
        let mut tensor = unsafe { tensor.borrow(&lender) }?;
        if self.reading.tensors == Tensors::Copied {
            tensor = tensor.snapshot()?;
        }
        Ok(host::with_arena(self.py, |arena| arena.tensor(tensor))?)
    }

    /// The whole bytes of a tensor, and the bits that are left over.
    fn packed(&self, owner: Any, tensor: &DlTensor, shape: &[i64]) -> Result<[Term; 2], Stop> {
        if !is_contiguous(tensor, shape) {
            return Err(Error::Tensor("one of a packed or vector type must be contiguous").into());
        }
        let bits = bit_count(tensor, shape);
        let bytes = |len: &i64| DlTensor {
            ndim: 1,
            shape: len,
            strides: std::ptr::null(),
            code: 1,
            bits: 8,
            lanes: 1,
            ..*tensor
        };
        let whole = bits / 8;
        let whole_bytes = self.elements(owner, &bytes(&whole))?;
        let mut last = Vec::new();
        if bits % 8 != 0 {
            let byte = tensor.data.wrapping_add((tensor.byte_offset + whole as u64) as usize);
            // SAFETY: the tensor is in CPU memory, or `elements` would have refused it.
            last.push(unsafe { byte.read() } & ((1 << (bits % 8)) - 1));
        }
        // As a tensor, so that it is skipped with the rest of the content.
        let last = Tensor::new(ElementType::new("uint8", 1), &[last.len()], last)?;
        Ok([whole_bytes, host::with_arena(self.py, |arena| arena.tensor(last))?])
    }

    /// What an object that equals only itself is called: its type, and its numbers and strings.
    /// They alone decide its hash and mostly its order, which are then the same in every process.
    /// Where they would say too little, its address stands in.
    pub fn description(&self, object: Any) -> Result<String, Stop> {
        if object.index < index::FIRST_DECLARED {
            return Ok(format!("tvm:{} {}", object.index, object.bits));
        }
        let plan = self.plan(object)?;
        if matches!(plan.kind, Kind::Var | Kind::Dag | Kind::Refused) {
            return Ok(format!("{} {}", plan.type_key, object.bits));
        }
        let mut text = plan.type_key.clone();
        for slot in &plan.slots[..plan.compared] {
            // SAFETY: the plan is that of the object's type.
            let Some(value) = (unsafe { slot.read(object) }) else { continue };
            if matches!(value.index, index::SMALL_STR | index::STR) {
                // SAFETY: it is a live string.
                let bytes = unsafe { value.bytes() };
                _ = write!(text, " {}", bytes.escape_ascii());
            } else if !value.is_object() {
                _ = write!(text, " {}", value.bits);
            }
        }
        Ok(text)
    }

    pub fn by_identity(&mut self, object: Any) -> Result<Term, Stop> {
        let (name, identity) = (self.description(object)?, Identity::External(object.bits));
        let symbol = self.with_arena(|arena| arena.symbol(&name, identity))?;
        Ok(self.attach(symbol, object))
    }
}

fn small_len(tensor: &DlTensor, shape: &[i64]) -> Option<usize> {
    let len = bit_count(tensor, shape) / 8;
    let is_plain = tensor.bits.is_multiple_of(8) && tensor.lanes == 1;
    (is_plain && (1..=SMALL_TENSOR_BYTES).contains(&len)).then_some(len as usize)
}

/// The elements of a small tensor, if they lie in order in CPU memory.
///
/// # Safety
/// It must be a tensor that is alive for `'a`.
pub unsafe fn small_bytes<'a>(value: Any) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise. A tensor's body starts with a `DLTensor`.
    unsafe {
        let (tensor, (_, shape)) = (&*value.at::<DlTensor>(BODY), value.tensor_type());
        let len = small_len(tensor, shape)?;
        (tensor.device_type == CPU && !tensor.data.is_null() && is_contiguous(tensor, shape))
            .then(|| std::slice::from_raw_parts(tensor.data.add(tensor.byte_offset as usize), len))
    }
}

fn bit_count(tensor: &DlTensor, shape: &[i64]) -> i64 {
    let element = i64::from(tensor.bits) * i64::from(tensor.lanes);
    shape.iter().fold(element, |bits, &size| bits.saturating_mul(size))
}

fn is_contiguous(tensor: &DlTensor, shape: &[i64]) -> bool {
    if tensor.strides.is_null() || shape.contains(&0) {
        return true;
    }
    // SAFETY: there are strides.
    let mut axes = shape.iter().zip(unsafe { tensor.axes(tensor.strides) }).rev();
    let step = |count: i64, (&size, &stride): (&i64, &i64)| {
        (size == 1 || stride == count).then(|| count.saturating_mul(size))
    };
    axes.try_fold(1, step).is_some()
}
