//! tvm-ffi's values and objects, as its release 0.1.16 lays them out.
//!
//! Its makers' crate links against the library, so the wheel would not load without TVM. The
//! Python side checks the version and hands over the few functions that we call.

use std::ffi::c_void;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{ffi, intern};

use crate::read::DlTensor;

/// The type indices that are the same in every process.
pub mod index {
    pub const NONE: i32 = 0;
    pub const INT: i32 = 1;
    pub const BOOL: i32 = 2;
    pub const FLOAT: i32 = 3;
    pub const POINTER: i32 = 4;
    pub const DTYPE: i32 = 5;
    pub const DEVICE: i32 = 6;
    pub const SMALL_STR: i32 = 11;
    pub const SMALL_BYTES: i32 = 12;
    pub const FIRST_OBJECT: i32 = 64;
    pub const STR: i32 = 65;
    pub const BYTES: i32 = 66;
    pub const SHAPE: i32 = 69;
    pub const TENSOR: i32 = 70;
    pub const ARRAY: i32 = 71;
    pub const MAP: i32 = 72;
    pub const LIST: i32 = 75;
    pub const DICT: i32 = 76;
    pub const BIG_INT: i32 = 78;
    pub const FIRST_DECLARED: i32 = 128;
}

/// The size of an object's header.
pub const BODY: usize = 24;

/// A value, borrowed. Every unsafe method needs it to be alive, and of the type that it reads.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Any {
    pub index: i32,
    pub small_len: u32,
    pub bits: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Slice<T>(*const T, usize);

impl<T> Slice<T> {
    #[inline(always)]
    unsafe fn get<'a>(self) -> &'a [T] {
        // SAFETY: the caller promises that it is alive. An empty one may be null.
        if self.1 == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.0, self.1) } }
    }
}

impl Slice<u8> {
    /// For a name in the type table, which is never freed.
    pub fn to_text(self) -> String {
        // SAFETY: only the type table's slices leave this file.
        String::from_utf8_lossy(unsafe { self.get() }).into_owned()
    }
}

#[repr(C)]
struct MapBody {
    data: *const u8,
    len: usize,
    /// The top bit marks a small map, which is just its entries, and has no more members.
    slots: u64,
    _deleter: *const c_void,
    _shift: u64,
    first: u64,
}

#[repr(C)]
struct DenseEntry {
    pair: [Any; 2],
    _previous: u64,
    next: u64,
}

#[repr(C)]
struct DenseBlock {
    _marks: [u8; 16],
    entries: [DenseEntry; 16],
}

impl Any {
    #[inline(always)]
    pub fn new(index: i32, bits: u64) -> Self {
        Self { index, small_len: 0, bits }
    }

    #[inline(always)]
    pub fn is_object(self) -> bool {
        self.index >= index::FIRST_OBJECT
    }

    /// The object at an address, or `None` for null.
    #[inline(always)]
    pub unsafe fn object(address: u64) -> Self {
        let object = Self::new(index::NONE, address);
        // SAFETY: a header has the type index after the counts.
        if address == 0 { object } else { Self { index: unsafe { object.read(8) }, ..object } }
    }

    #[inline(always)]
    pub fn at<T>(self, offset: usize) -> *const T {
        std::ptr::with_exposed_provenance(self.bits as usize + offset)
    }

    #[inline(always)]
    pub unsafe fn read<T>(self, offset: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.at::<T>(offset).read() }
    }

    #[inline(always)]
    pub unsafe fn is_shared(self) -> bool {
        use std::sync::atomic::{AtomicU64, Ordering};
        // SAFETY: a header starts with the counts, of which the low half is the strong one.
        unsafe { (*self.at::<AtomicU64>(0)).load(Ordering::Relaxed) as u32 > 1 }
    }

    /// The items of an array, a list or a shape.
    #[inline(always)]
    pub unsafe fn items<'a, T>(self) -> &'a [T] {
        // SAFETY: each of them starts with a pointer and a length.
        unsafe { self.read::<Slice<T>>(BODY).get() }
    }

    /// The content of a string or byte string, small or not.
    #[inline(always)]
    pub unsafe fn bytes(&self) -> &[u8] {
        let small = Slice(std::ptr::from_ref(&self.bits).cast(), self.small_len.min(7) as usize);
        // SAFETY: a small one is held in `bits`.
        unsafe { if self.is_object() { self.items() } else { small.get() } }
    }

    /// A big integer, in little-endian two's complement.
    pub unsafe fn digits<'a>(self) -> &'a [u8] {
        // SAFETY: it is a count of words, and then the words.
        unsafe { Slice(self.at(BODY + 8), 8 * self.read::<usize>(BODY)).get() }
    }

    /// A tensor's dtype, as its code, bits and lanes, and its shape.
    pub unsafe fn tensor_type<'a>(self) -> ([i64; 3], &'a [i64]) {
        // SAFETY: its body starts with a `DLTensor`.
        unsafe {
            let tensor = &*self.at::<DlTensor>(BODY);
            (
                [tensor.code.into(), tensor.bits.into(), tensor.lanes.into()],
                tensor.axes(tensor.shape),
            )
        }
    }

    /// The keys and values of a map or a dict.
    pub unsafe fn entries(self) -> impl ExactSizeIterator<Item = [Any; 2]> {
        let body = self.at::<MapBody>(BODY);
        // SAFETY: only the members that this sort of map has are read, and only `len` entries.
        unsafe {
            let (data, is_small) = ((*body).data, (*body).slots >> 63 == 1);
            let mut next = if is_small { 0 } else { (*body).first as usize };
            (0..(*body).len).map(move |position| {
                if is_small {
                    return data.cast::<[Any; 2]>().add(position).read();
                }
                let entry = &(*data.cast::<DenseBlock>().add(next / 16)).entries[next % 16];
                next = entry.next as usize;
                entry.pair
            })
        }
    }
}

/// A value with a reference of its own. Dropping one can run Python code.
pub struct Held(pub Any);

impl Held {
    #[inline]
    pub unsafe fn new(value: Any) -> Self {
        if value.is_object() {
            // SAFETY: the caller promises that it is alive.
            unsafe { (Library::loaded().retain)(value.at(0)) };
        }
        Self(value)
    }

    pub fn into_python(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let (holder, slot) = Library::loaded().in_list(py.None().bind(py))?;
        // SAFETY: the list owns the value in its slot, which held none.
        unsafe { slot.write(std::mem::ManuallyDrop::new(self).0) };
        holder.get_item(0)
    }
}

impl Clone for Held {
    fn clone(&self) -> Self {
        // SAFETY: we keep it alive.
        unsafe { Self::new(self.0) }
    }
}

impl Drop for Held {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_object() {
            // SAFETY: this is our own reference.
            unsafe { (Library::loaded().release)(self.0.at(0)) };
        }
    }
}

#[repr(C)]
pub struct TypeInfo {
    _index: i32,
    depth: i32,
    pub key: Slice<u8>,
    ancestors: *const &'static TypeInfo,
    _key_hash: u64,
    field_count: i32,
    _method_count: i32,
    fields: *const FieldInfo,
    _methods: *const c_void,
    metadata: Option<&'static TypeMetadata>,
}

#[repr(C)]
struct TypeMetadata {
    _doc: Slice<u8>,
    _creator: *const c_void,
    _size: i32,
    kind: i32,
}

pub type Getter = unsafe extern "C" fn(*const c_void, *mut Any) -> i32;

#[repr(C)]
pub struct FieldInfo {
    pub name: Slice<u8>,
    _doc: Slice<u8>,
    pub metadata: Slice<u8>,
    pub flags: i64,
    pub size: i64,
    _alignment: i64,
    pub offset: i64,
    pub getter: Getter,
    _setter: *const c_void,
    _default: Any,
    pub static_index: i32,
}

impl TypeInfo {
    /// What its identity means, where 0 is that it cannot be compared.
    pub fn kind(&self) -> i32 {
        self.metadata.map_or(0, |metadata| metadata.kind)
    }

    /// Its ancestors' fields, then its own.
    pub fn all_fields(&'static self) -> Vec<&'static FieldInfo> {
        // SAFETY: the type table is never freed, and gives each array's length.
        unsafe {
            let ancestors = Slice(self.ancestors, self.depth as usize).get().iter().copied();
            let fields = |info: &Self| Slice(info.fields, info.field_count as usize).get();
            ancestors.chain([self]).flat_map(fields).collect()
        }
    }
}

type Count = unsafe extern "C" fn(*const c_void) -> i32;
type Describe = unsafe extern "C" fn(i32) -> &'static TypeInfo;

pub struct Library {
    describe: Describe,
    retain: Count,
    release: Count,
    object_class: Py<PyAny>,
    list_class: Py<PyAny>,
}

static LIBRARY: PyOnceLock<Library> = PyOnceLock::new();

/// What runs once a type, or for a hook.
pub fn python_half(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import(intern!(py, "structhash.adapters.tvm._types"))
}

/// The address of a `CObject`'s object, or 0.
#[inline]
unsafe fn handle(object: &Bound<'_, PyAny>) -> u64 {
    // SAFETY: it follows the header.
    unsafe { object.as_ptr().add(1).cast::<u64>().read() }
}

impl Library {
    #[inline]
    pub fn get(py: Python<'_>) -> PyResult<&'static Self> {
        LIBRARY.get_or_try_init(py, || {
            let (describe, retain, release, object_class, list_class): (usize, usize, usize, _, _) =
                python_half(py)?.call_method0("library")?.extract()?;
            // SAFETY: these are the addresses of functions with these signatures.
            let (describe, [retain, release]) = unsafe {
                use std::mem::transmute;
                let counts = transmute::<[usize; 2], [Count; 2]>([retain, release]);
                (transmute::<usize, Describe>(describe), counts)
            };
            Ok(Self { describe, retain, release, object_class, list_class })
        })
    }

    #[inline]
    fn loaded() -> &'static Self {
        // SAFETY: values are only handled with the GIL.
        LIBRARY.get(unsafe { Python::assume_attached() }).expect("a value comes from the library")
    }

    /// The reflection of an object's type.
    pub unsafe fn type_of(object: Any) -> &'static TypeInfo {
        // SAFETY: the caller promises a live object, so its type is known.
        unsafe { (Self::loaded().describe)(object.index) }
    }

    /// Has TVM convert a value, and returns the list that holds the result, and its place there.
    /// `tvm_ffi.CAny` would be more direct, but it leaks a reference.
    fn in_list<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<(Bound<'py, PyAny>, *mut Any)> {
        let list = self.list_class.bind(value.py()).call1(((value,),))?;
        // SAFETY: it is a new `List` of one item.
        let slot = unsafe { Any::object(handle(&list)).read(BODY) };
        Ok((list, slot))
    }

    /// A Python value as TVM's own functions would take it.
    #[inline]
    pub fn convert(&self, value: &Bound<'_, PyAny>) -> PyResult<Held> {
        // SAFETY: a handle is read from a `CObject`, and a slot while its list lives.
        unsafe {
            if ffi::PyObject_TypeCheck(value.as_ptr(), self.object_class.as_ptr().cast()) == 0 {
                let (_list, slot) = self.in_list(value)?;
                return Ok(Held::new(slot.read()));
            }
            match handle(value) {
                0 => Err(PyValueError::new_err("a TVM object is uninitialised or was moved")),
                address => Ok(Held::new(Any::object(address))),
            }
        }
    }
}
