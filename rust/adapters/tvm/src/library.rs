//! The loaded tvm-ffi: its reflection, its reference counts and its conversion of Python's values.
//!
//! Its makers' crate links against the library, so the wheel would not load without TVM. The
//! Python side checks the version and hands over the few functions that we call.

use std::ffi::c_void;

use host::{Adapter, NativeValue};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{ffi, intern};
use structhash::Term;

use super::TvmAdapter;
use super::abi::{Any, BODY, Slice};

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

    /// Hands the reference over to a node that was read from the value.
    #[inline]
    pub fn attach_to(self, py: Python<'_>, node: &Term) {
        let Any { index, small_len, bits } = std::mem::ManuallyDrop::new(self).0;
        debug_assert_eq!(small_len, 0, "a small string is read as a plain one, with no origin");
        let value = NativeValue { kind: index as u32, bits };
        // SAFETY: the reference keeps it valid until `release_native` gives that up.
        unsafe { host::attach_native(py, node, &(&TvmAdapter as &dyn Adapter), value) }
    }

    pub fn into_python(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let (holder, slot) = Library::loaded().in_list(py.None().bind(py))?;
        // SAFETY: the list owns the value in its slot, which held none.
        unsafe { slot.write(std::mem::ManuallyDrop::new(self).0) };
        holder.get_item(0)
    }
}

impl From<NativeValue> for Any {
    fn from(value: NativeValue) -> Self {
        Self::new(value.kind as i32, value.bits)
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

impl Slice<u8> {
    /// For a name in the type table, which is never freed.
    pub fn to_text(self) -> String {
        // SAFETY: only the type table's slices are read so.
        String::from_utf8_lossy(unsafe { self.get() }).into_owned()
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
    /// Says whether a class of list, tuple or dict has a conversion of its own.
    pub converts_itself: Py<PyAny>,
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
            let half = python_half(py)?;
            let (describe, retain, release, object_class, list_class): (usize, usize, usize, _, _) =
                half.call_method0("library")?.extract()?;
            let converts_itself = half.getattr("converts_itself")?.unbind();
            // SAFETY: these are the addresses of functions with these signatures.
            let (describe, [retain, release]) = unsafe {
                use std::mem::transmute;
                let counts = transmute::<[usize; 2], [Count; 2]>([retain, release]);
                (transmute::<usize, Describe>(describe), counts)
            };
            Ok(Self { describe, retain, release, object_class, list_class, converts_itself })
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

    /// TVM's conversion, for a value that holds no Python container.
    pub fn convert_flat(&self, value: &Bound<'_, PyAny>) -> PyResult<Held> {
        let (_list, slot) = self.in_list(value)?;
        // SAFETY: the slot is read while its list lives.
        Ok(unsafe { Held::new(slot.read()) })
    }

    /// The object that a Python value wraps, if it is a `CObject`.
    #[inline]
    pub fn object_of(&self, value: &Bound<'_, PyAny>) -> PyResult<Option<Held>> {
        // SAFETY: a handle is read from a `CObject`, which keeps its object alive.
        unsafe {
            if ffi::PyObject_TypeCheck(value.as_ptr(), self.object_class.as_ptr().cast()) == 0 {
                return Ok(None);
            }
            match handle(value) {
                0 => Err(PyValueError::new_err("a TVM object is uninitialised or was moved")),
                address => Ok(Some(Held::new(Any::object(address)))),
            }
        }
    }
}
