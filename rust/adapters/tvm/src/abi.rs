//! tvm-ffi's values and objects, as the releases that the Python side accepts lay them out.

use std::ffi::c_void;

use host::DlTensor;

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
pub struct Slice<T>(pub *const T, pub usize);

impl<T> Slice<T> {
    #[inline(always)]
    pub unsafe fn get<'a>(self) -> &'a [T] {
        // SAFETY: the caller promises that it is alive. An empty one may be null.
        if self.1 == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.0, self.1) } }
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

    /// A field of four bytes.
    #[inline(always)]
    pub unsafe fn word(self, offset: u32) -> u32 {
        // SAFETY: the caller's promise. A dtype is aligned to only two bytes.
        unsafe { self.at::<u32>(offset as usize).read_unaligned() }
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

    /// What a string, a byte string or a big integer is, however it is stored.
    #[inline]
    pub unsafe fn content(&self) -> Option<(i32, &[u8])> {
        // SAFETY: each arm reads it as its type.
        unsafe {
            match self.index {
                index::SMALL_STR | index::STR => Some((index::STR, self.bytes())),
                index::SMALL_BYTES | index::BYTES => Some((index::BYTES, self.bytes())),
                index::BIG_INT => Some((self.index, self.digits())),
                _ => None,
            }
        }
    }

    /// Whether it is a built-in object with no structure to compare, such as a function.
    pub unsafe fn is_opaque(self) -> bool {
        use index::*;
        let is_readable = matches!(self.index, SHAPE | TENSOR | ARRAY | MAP | LIST | DICT);
        // SAFETY: the caller promises that it is alive.
        let has_content = unsafe { self.content() }.is_some();
        (FIRST_OBJECT..FIRST_DECLARED).contains(&self.index) && !is_readable && !has_content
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
