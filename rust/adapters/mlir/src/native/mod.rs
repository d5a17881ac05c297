//! The front end for bindings that export MLIR's C API, as IREE's do.
//!
//! Every pointer here comes from a live Python object or from the API, and is used as what it was
//! given as. The contexts are kept alive; the IR is the caller's to keep, as in the bindings. Python
//! code runs only if it is sheltered, or once the read has failed.

mod api;
mod dense;
mod heads;

use std::ptr::{null, null_mut};

use hashbrown::HashMap;
use host::{Object, Owned};
use pyo3::prelude::*;
use pyo3::{ffi, intern};

pub use api::Api;

use super::constants::{Element, Elements};
use super::frontend::{self, Entity, Few, Frontend, Head, Holder, List, Result, Shape};
use super::helper::{leftover, pointer_of, require_no_resource};
use super::prints::FEW_ATTRIBUTES;
use super::shelter::sheltered;
use api::{Named, Raw, StringRef, printed};
use heads::Heads;

const SYMBOL_KEY: &[u8] = b"sym_name";

fn if_any(raw: Raw) -> Option<Raw> {
    (!raw.is_null()).then_some(raw)
}

#[derive(Clone, Copy)]
pub enum Attribute {
    Proper(Raw),
    Type(Raw),
    Name(Raw),
}

pub struct Native<'py> {
    api: &'static Api,
    helper: Bound<'py, PyAny>,
    heads: Heads,
    /// How each element type is stored, or `None` if that is not known.
    elements: HashMap<Raw, Option<Element>>,
    /// Keeps alive the context of each root, and so is dropped after the fields above. `context` is
    /// that of the root being read.
    contexts: HashMap<Raw, Object>,
    context: Raw,
}

impl<'py> Native<'py> {
    pub fn new(helper: Bound<'py, PyAny>, api: &'static Api) -> Self {
        let (elements, contexts) = Default::default();
        Self { api, helper, heads: Heads::new(api), elements, contexts, context: null_mut() }
    }

    /// The bindings' object of this class for a pointer.
    fn wrap(&self, class: &str, pointer: Raw) -> PyResult<Bound<'py, PyAny>> {
        let py = self.helper.py();
        let (create, name): (Bound<'py, PyAny>, Bound<'py, pyo3::types::PyBytes>) =
            self.helper.getattr(intern!(py, "wrappers"))?.get_item(class)?.extract()?;
        // SAFETY: the helper keeps the name for good, and `bytes` end in a null byte.
        let capsule = unsafe {
            let capsule = ffi::PyCapsule_New(pointer, name.as_bytes().as_ptr().cast(), None);
            Bound::from_owned_ptr_or_err(py, capsule)?
        };
        create.call1((capsule,))
    }

    fn name(&self, identifier: Raw) -> Result<Owned> {
        // SAFETY: an identifier's text lives as long as its context.
        frontend::name(self.helper.py(), unsafe { (self.api.IdentifierStr)(identifier).bytes() })
    }
}

impl<'py> Frontend<'py> for Native<'py> {
    type Handle = Raw;
    type Attribute = Attribute;

    const OWNS_VALUES: bool = false;

    fn operation(&mut self, object: &Bound<'py, PyAny>) -> Result<Raw> {
        let py = object.py();
        let operation = object.getattr(intern!(py, "operation"))?;
        let own = pointer_of(&operation)?;
        // SAFETY: the bindings refuse to give the pointer of an erased operation.
        self.context = unsafe { (self.api.OperationGetContext)(own) };
        if !self.contexts.contains_key(&self.context) {
            self.contexts
                .insert(self.context, (&operation.getattr(intern!(py, "context"))?).into());
        }
        Ok(own)
    }

    #[inline]
    fn address(&self, &handle: &Raw) -> Result<usize> {
        Ok(handle.addr())
    }

    fn object(&self, entity: Entity, &handle: &Raw) -> Result<Object> {
        let class = match entity {
            Entity::Operation => "Operation",
            Entity::Value => "Value",
        };
        Ok((&self.wrap(class, handle)?).into())
    }

    #[inline(always)]
    fn list(&self, list: List, &owner: &Raw) -> Result<Few<Raw>> {
        type Step = unsafe extern "C" fn(Raw) -> Raw;
        type Count = unsafe extern "C" fn(Raw) -> isize;
        type Get = unsafe extern "C" fn(Raw, isize) -> Raw;
        let api = self.api;
        // SAFETY: the owner is of the kind that has this list.
        unsafe {
            let indexed = |count: Count, get: Get| {
                let mut members = Few::new();
                (0..count(owner)).for_each(|at| members.push(get(owner, at)));
                members
            };
            let linked = |first: Step, next: Step| {
                let (mut members, mut member) = (Few::new(), first(owner));
                while !member.is_null() {
                    members.push(member);
                    member = next(member);
                }
                members
            };
            Ok(match list {
                List::Operands => indexed(api.OperationGetNumOperands, api.OperationGetOperand),
                List::Results => indexed(api.OperationGetNumResults, api.OperationGetResult),
                List::Successors => {
                    indexed(api.OperationGetNumSuccessors, api.OperationGetSuccessor)
                }
                List::Arguments => indexed(api.BlockGetNumArguments, api.BlockGetArgument),
                List::Regions => indexed(api.OperationGetNumRegions, api.OperationGetRegion),
                List::Blocks => linked(api.RegionGetFirstBlock, api.BlockGetNextInRegion),
                List::Operations => linked(api.BlockGetFirstOperation, api.OperationGetNextInBlock),
            })
        }
    }

    #[inline]
    fn type_of(&mut self, &value: &Raw) -> Result<Attribute> {
        // SAFETY: it is a live value.
        Ok(Attribute::Type(unsafe { (self.api.ValueGetType)(value) }))
    }

    fn location(&self, entity: Entity, &handle: &Raw) -> Result<Attribute> {
        let get = match entity {
            Entity::Operation => self.api.OperationGetLocation,
            Entity::Value => self.api.ValueGetLocation,
        };
        // SAFETY: it is alive, and of that kind.
        Ok(Attribute::Proper(unsafe { (self.api.LocationGetAttribute)(get(handle)) }))
    }

    fn is_argument(&self, &value: &Raw) -> Result<bool> {
        // SAFETY: it is a live value.
        Ok(unsafe { (self.api.ValueIsABlockArgument)(value) })
    }

    fn owner(&self, &value: &Raw) -> Result<Option<Raw>> {
        let api = self.api;
        // SAFETY: it is a live value, and its kind is checked.
        Ok(if_any(unsafe {
            if self.is_argument(&value)? {
                (api.BlockGetParentOperation)((api.BlockArgumentGetOwner)(value))
            } else {
                (api.OpResultGetOwner)(value)
            }
        }))
    }

    fn parent(&self, &operation: &Raw) -> Result<Option<Raw>> {
        // SAFETY: it is a live operation.
        Ok(if_any(unsafe { (self.api.OperationGetParentOperation)(operation) }))
    }

    fn may_be_symbol_table(&self, &operation: &Raw) -> Result<bool> {
        let api = self.api;
        // SAFETY: it is a live operation with a region. That has a block, which is all that making a
        // table needs, and gets its own back before any other code runs.
        unsafe {
            if (api.OperationGetTypeID)(operation).is_null() {
                return Ok(true);
            }
            // The API shows the trait only by making a table, which reads all that is in it.
            let (own, aside) = ((api.OperationGetRegion)(operation, 0), (api.RegionCreate)());
            (api.RegionTakeBody)(aside, own);
            (api.RegionAppendOwnedBlock)(own, (api.BlockCreate)(0, null(), null()));
            let table = if_any((api.SymbolTableCreate)(operation));
            table.inspect(|&table| (api.SymbolTableDestroy)(table));
            (api.RegionTakeBody)(own, aside);
            (api.RegionDestroy)(aside);
            Ok(table.is_some())
        }
    }

    fn symbol_name(&self, &operation: &Raw) -> Result<Option<Vec<u8>>> {
        let api = self.api;
        // SAFETY: it is a live operation, and the attribute's kind is checked.
        unsafe {
            let name = (api.OperationGetAttributeByName)(operation, StringRef::of(SYMBOL_KEY));
            let is_plain_string = !name.is_null()
                && (api.AttributeIsAString)(name)
                && (api.TypeIsANone)((api.AttributeGetType)(name));
            Ok(is_plain_string.then(|| (api.StringAttrGetValue)(name).bytes().to_vec()))
        }
    }

    fn is_commutative(&mut self, &operation: &Raw) -> Result<bool> {
        // SAFETY: it is a live operation with operands.
        Ok(unsafe { self.heads.is_commutative(operation) })
    }

    #[inline]
    fn head_number(&mut self, &operation: &Raw) -> Result<Option<usize>> {
        let api = self.api;
        // SAFETY: it is a live operation.
        unsafe {
            // Functions that differ only in name share a head.
            let is_named = (api.OperationGetNumRegions)(operation) > 0
                && !(api.OperationGetTypeID)(operation).is_null()
                && self.symbol_name(&operation)?.is_some();
            let number = self.heads.number(operation, is_named.then(|| StringRef::of(SYMBOL_KEY)));
            if number.is_none() {
                let opcode = (api.IdentifierStr)((api.OperationGetName)(operation)).bytes();
                self.helper.call_method1("refuse_shadowed", (String::from_utf8_lossy(opcode),))?;
            }
            Ok(number)
        }
    }

    fn head(&mut self, _: &Raw, number: Option<usize>) -> Result<Head<Attribute>> {
        let (api, number) = (self.api, number.expect("every head has one"));
        // Copying fills in default properties, so it is the copy that stands for all of its number.
        let (own, tables) = (self.heads.get(number), self.heads.tables(number));
        let is_marked = tables[1].len() > FEW_ATTRIBUTES;
        // SAFETY: it is a live operation, and the tables are its own.
        let (opcode, print) = unsafe {
            ((api.OperationGetName)(own), self.heads.bare_print(number, &tables, is_marked))
        };
        let printed_properties = leftover(self.helper.py(), print, is_marked)?;
        let entry =
            |entry: &Named| Ok((self.name(entry.name)?, Attribute::Proper(entry.attribute)));
        let [properties, attributes] =
            tables.map(|table| table.iter().map(entry).collect::<Result<_>>());
        Ok(Head {
            opcode: self.name(opcode)?,
            tables: [properties?, attributes?],
            printed_properties,
        })
    }

    #[inline]
    fn attribute_address(&self, attribute: &Attribute) -> Result<Option<usize>> {
        Ok(match *attribute {
            Attribute::Proper(raw) | Attribute::Type(raw) => Some(raw.addr()),
            // A name has the address of the string attribute with its text, which reads otherwise.
            Attribute::Name(_) => None,
        })
    }

    fn require_no_resource(&self, holder: Holder<'_, Raw, Attribute>, text: &[u8]) -> Result<()> {
        let (class, raw) = match holder {
            Holder::Properties(&operation) => ("Operation", operation),
            Holder::Attribute(&Attribute::Type(raw)) => ("Type", raw),
            Holder::Attribute(&(Attribute::Proper(raw) | Attribute::Name(raw))) => {
                ("Attribute", raw)
            }
        };
        require_no_resource(&self.helper, text, |text| {
            sheltered(text.py(), || {
                let asked = (self.wrap(class, raw)?, text);
                Ok(self.helper.call_method1("require_no_resource", asked).map(drop)?)
            })
        })
    }

    fn shape(&mut self, attribute: &Attribute, parts: &mut Few<Attribute>) -> Result<Shape> {
        let api = self.api;
        // SAFETY: it is alive, and its kind is checked before each getter.
        unsafe {
            let raw = match *attribute {
                Attribute::Proper(raw) => raw,
                Attribute::Name(raw) => return self.name(raw).map(Shape::Leaf),
                Attribute::Type(raw) => {
                    return Ok(Shape::Printed(printed(|sink, to| (api.TypePrint)(raw, sink, to))));
                }
            };
            if (api.AttributeIsAArray)(raw) {
                let item = |index| Attribute::Proper((api.ArrayAttrGetElement)(raw, index));
                parts.extend((0..(api.ArrayAttrGetNumElements)(raw)).map(item));
                return Ok(Shape::Array);
            }
            if (api.AttributeIsADictionary)(raw) {
                for index in 0..(api.DictionaryAttrGetNumElements)(raw) {
                    let Named { name, attribute } = (api.DictionaryAttrGetElement)(raw, index);
                    parts.extend([Attribute::Name(name), Attribute::Proper(attribute)]);
                }
                return Ok(Shape::Dictionary);
            }
            let elements = if (api.AttributeIsADenseElements)(raw) {
                self.elements(raw)?
            } else if (api.AttributeIsADenseResourceElements)(raw) {
                // The API tells neither whether a resource has data, nor how much.
                Some(sheltered(self.helper.py(), || {
                    let resource = self.wrap("Attribute", raw)?;
                    Elements::new(&self.helper.call_method1("resource", (resource,))?)
                })?)
            } else {
                None
            };
            parts.extend(elements.is_some().then(|| Attribute::Type((api.AttributeGetType)(raw))));
            let text = || Shape::Printed(printed(|sink, to| (api.AttributePrint)(raw, sink, to)));
            Ok(elements.map(Box::new).map_or_else(text, Shape::Constant))
        }
    }
}
