//! The part of MLIR's C API that reading needs, found in the library that the bindings loaded.

use std::ffi::c_void;

use pyo3::prelude::*;

/// Every handle of the API is one pointer, which may be null.
pub type Raw = *mut c_void;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct StringRef {
    start: *const u8,
    len: usize,
}

impl StringRef {
    pub fn of(text: &'static [u8]) -> Self {
        Self { start: text.as_ptr(), len: text.len() }
    }

    /// # Safety
    /// The text must stay alive for `'a`.
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        // An empty text may have a null pointer.
        if self.len == 0 {
            return &[];
        }
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Named {
    pub name: Raw,
    pub attribute: Raw,
}

pub type Sink = unsafe extern "C" fn(StringRef, *mut Vec<u8>);

/// Collects what a printer of the API writes.
pub fn printed(print: impl FnOnce(Sink, *mut Vec<u8>)) -> Vec<u8> {
    unsafe extern "C" fn append(piece: StringRef, text: *mut Vec<u8>) {
        // SAFETY: a printer passes a live piece, and the pointer that it was given.
        unsafe { (*text).extend_from_slice(piece.bytes()) }
    }
    let mut text = Vec::with_capacity(64);
    print(append, &raw mut text);
    text
}

macro_rules! api {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        /// Each field is the function of that name with `mlir` before it.
        #[expect(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Api {
            /// `None` if the package lacks any of the functions.
            pub fn load(helper: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
                Ok(Some(Self {
                    $($name: {
                        let name = concat!("mlir", stringify!($name));
                        let address = helper.call_method1("function_address", (name,))?;
                        let Some(address) = address.extract()? else { return Ok(None) };
                        // SAFETY: it is the address of the function declared so in `mlir-c`.
                        unsafe {
                            std::mem::transmute::<usize, unsafe extern "C" fn($($parameter),*) $(-> $result)?>(address)
                        }
                    },)*
                }))
            }
        }
    };
}

api! {
    ArrayAttrGetElement(Raw, isize) -> Raw;
    ArrayAttrGetNumElements(Raw) -> isize;
    AttributeGetType(Raw) -> Raw;
    AttributeIsAArray(Raw) -> bool;
    AttributeIsADenseElements(Raw) -> bool;
    AttributeIsADenseResourceElements(Raw) -> bool;
    AttributeIsADictionary(Raw) -> bool;
    AttributeIsAString(Raw) -> bool;
    AttributePrint(Raw, Sink, *mut Vec<u8>);
    BlockAddArgument(Raw, Raw, Raw) -> Raw;
    BlockArgumentGetOwner(Raw) -> Raw;
    BlockCreate(isize, *const Raw, *const Raw) -> Raw;
    BlockDestroy(Raw);
    BlockGetArgument(Raw, isize) -> Raw;
    BlockGetFirstOperation(Raw) -> Raw;
    BlockGetNextInRegion(Raw) -> Raw;
    BlockGetNumArguments(Raw) -> isize;
    BlockGetParentOperation(Raw) -> Raw;
    ComplexTypeGetElementType(Raw) -> Raw;
    DenseElementsAttrGetRawData(Raw) -> *const u8;
    DenseElementsAttrIsSplat(Raw) -> bool;
    DictionaryAttrGetElement(Raw, isize) -> Named;
    DictionaryAttrGetNumElements(Raw) -> isize;
    FloatTypeGetWidth(Raw) -> u32;
    IdentifierStr(Raw) -> StringRef;
    IntegerTypeGetWidth(Raw) -> u32;
    LocationGetAttribute(Raw) -> Raw;
    OpPrintingFlagsAssumeVerified(Raw);
    OpPrintingFlagsCreate() -> Raw;
    OpPrintingFlagsDestroy(Raw);
    OpPrintingFlagsPrintGenericOpForm(Raw);
    OpPrintingFlagsSkipRegions(Raw);
    OpPrintingFlagsUseLocalScope(Raw);
    OpResultGetOwner(Raw) -> Raw;
    OperationClone(Raw) -> Raw;
    OperationDestroy(Raw);
    OperationGetAttribute(Raw, isize) -> Named;
    OperationGetAttributeByName(Raw, StringRef) -> Raw;
    OperationGetContext(Raw) -> Raw;
    OperationGetDiscardableAttribute(Raw, isize) -> Named;
    OperationGetLocation(Raw) -> Raw;
    OperationGetName(Raw) -> Raw;
    OperationGetNextInBlock(Raw) -> Raw;
    OperationGetNumAttributes(Raw) -> isize;
    OperationGetNumDiscardableAttributes(Raw) -> isize;
    OperationGetNumOperands(Raw) -> isize;
    OperationGetNumRegions(Raw) -> isize;
    OperationGetNumResults(Raw) -> isize;
    OperationGetNumSuccessors(Raw) -> isize;
    OperationGetOperand(Raw, isize) -> Raw;
    OperationGetParentOperation(Raw) -> Raw;
    OperationGetRegion(Raw, isize) -> Raw;
    OperationGetResult(Raw, isize) -> Raw;
    OperationGetSuccessor(Raw, isize) -> Raw;
    OperationGetTypeID(Raw) -> Raw;
    OperationIsStructurallyEquivalent(Raw, Raw, u32) -> bool;
    OperationPrintWithFlags(Raw, Raw, Sink, *mut Vec<u8>);
    OperationRemoveAttributeByName(Raw, StringRef) -> bool;
    OperationRemoveDiscardableAttributeByName(Raw, StringRef) -> bool;
    OperationSetAttributeByName(Raw, StringRef, Raw);
    OperationSetOperands(Raw, isize, *const Raw);
    OperationSetSuccessor(Raw, isize, Raw);
    OperationStructuralHashValue(Raw, u32) -> usize;
    RegionAppendOwnedBlock(Raw, Raw);
    RegionCreate() -> Raw;
    RegionDestroy(Raw);
    RegionGetFirstBlock(Raw) -> Raw;
    RegionTakeBody(Raw, Raw);
    ShapedTypeGetDimSize(Raw, isize) -> i64;
    ShapedTypeGetElementType(Raw) -> Raw;
    ShapedTypeGetRank(Raw) -> i64;
    StringAttrGet(Raw, StringRef) -> Raw;
    StringAttrGetValue(Raw) -> StringRef;
    SymbolTableCreate(Raw) -> Raw;
    SymbolTableDestroy(Raw);
    TypeIsAComplex(Raw) -> bool;
    TypeIsAFloat(Raw) -> bool;
    TypeIsAIndex(Raw) -> bool;
    TypeIsAInteger(Raw) -> bool;
    TypeIsANone(Raw) -> bool;
    TypePrint(Raw, Sink, *mut Vec<u8>);
    UnitAttrGet(Raw) -> Raw;
    ValueGetLocation(Raw) -> Raw;
    ValueGetType(Raw) -> Raw;
    ValueIsABlockArgument(Raw) -> bool;
}
