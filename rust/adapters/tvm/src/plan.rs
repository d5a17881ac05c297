//! How to read each TVM type. Its reflection is read here, and the Python side decides on it.

use std::cell::RefCell;

use host::{GilCell, Object, from_core};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use structhash::{Field, Schema, SchemaId};

use super::abi::{Any, index};
use super::library::{FieldInfo, Getter, Held, Library, python_half};

/// The names of the two fields that a variable or dag node gains.
pub const NUMBER: &str = "<number>";
pub const IDENTITY: &str = "<identity>";
/// The field that stands for an object that TVM compares by address, such as an operator.
pub const NAME: &str = "<name>";

/// What becomes of a variable that is met for the first time. A field's region holds all through it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Region {
    /// It is free.
    Use,
    /// It is defined, but the variables in its type are not.
    Simple,
    /// It is defined, and so are the variables in its type.
    Pattern,
}

impl Region {
    /// From TVM's number for it.
    pub fn new(kind: u8) -> Self {
        match kind {
            1 => Self::Pattern,
            2 => Self::Simple,
            _ => Self::Use,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Tree,
    Var,
    Dag,
    Singleton,
    Refused,
}

/// How a map tells whether two keys of a type are the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyRule {
    Identity,
    /// By its fields, which are scalars.
    Fields,
    Unknown,
}

#[derive(Clone, Copy)]
pub enum Storage {
    Object,
    Any,
    Bool,
    /// A scalar of 4 or 8 bytes, and its type index.
    Narrow(i32),
    Wide(i32),
    Getter(Getter),
    /// This and the following are added by the translation, and are not stored in the object.
    Number,
    Identity,
    Hook,
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub storage: Storage,
    /// Whether `storage` is `Object`. Most slots are, and testing a flag is quicker than a jump on
    /// `storage`.
    is_object: bool,
    pub offset: u32,
    pub region: Region,
}

pub struct RecordPlan {
    pub kind: Kind,
    pub schema: SchemaId,
    /// One for each field of the schema, where the compared ones come first.
    pub slots: Vec<Slot>,
    pub compared: usize,
    /// What TVM's paths call each compared slot, if they enter it.
    pub names: Vec<Option<String>>,
    /// 30 bits that no other plan has, and that are the same in every process.
    pub code: u32,
    /// For a tree node of just one 4-byte scalar, such as a primitive type, its offset.
    pub flat: Option<u32>,
    /// The plan to take instead if the first field holds an object of this type.
    pub variant: Option<(i32, &'static RecordPlan)>,
    pub key_rule: KeyRule,
    pub type_key: String,
    /// The function that follows the type's hook, or that makes its refusal.
    pub helper: Object,
    /// Runs the type's hook on two objects, if what it compares depends on both.
    pub pair_hook: Option<Object>,
}

/// The Python side's `TypeSpec`.
#[derive(FromPyObject)]
struct TypeSpec<'py> {
    name: String,
    kind: String,
    code: u32,
    compared: Vec<(String, String, Option<usize>, u8)>,
    ignored: Vec<(String, String, Option<usize>, u8)>,
    variant: Option<(i32, Bound<'py, PyAny>)>,
    key_rule: String,
    classes: Vec<Bound<'py, PyAny>>,
    helper: Bound<'py, PyAny>,
    pair_hook: Option<Bound<'py, PyAny>>,
}

/// By type index. Like TVM's types, plans are never freed.
static PLANS: GilCell<RefCell<Vec<Option<&'static RecordPlan>>>> =
    GilCell::new(RefCell::new(Vec::new()));

impl RecordPlan {
    #[inline(always)]
    pub fn known(py: Python<'_>, object: Any) -> Option<&'static Self> {
        // SAFETY: the borrow ends before anything else runs.
        *unsafe { &*PLANS.get(py).as_ptr() }.get(object.index as usize)?
    }

    #[cold]
    pub fn make(py: Python<'_>, object: Held) -> PyResult<&'static Self> {
        // SAFETY: the object is held.
        let (position, info) = (object.0.index as usize, unsafe { Library::type_of(object.0) });
        let fields = info.all_fields();
        let describe = |field: &&FieldInfo| {
            let (name, metadata) = (field.name.to_text(), field.metadata.to_text());
            (name, field.flags, field.size, field.static_index, metadata)
        };
        let described: Vec<_> = fields.iter().map(describe).collect();
        let arguments =
            (position, info.key.to_text(), info.kind(), described, object.into_python(py)?);
        let plan = Self::new(&python_half(py)?.call_method1("plan_for_type", arguments)?, &fields)?;
        let mut plans = PLANS.get(py).borrow_mut();
        let len = plans.len().max(position + 1);
        plans.resize(len, None);
        Ok(plans[position].get_or_insert(plan))
    }

    fn new(spec: &Bound<'_, PyAny>, fields: &[&FieldInfo]) -> PyResult<&'static Self> {
        let (py, spec) = (spec.py(), spec.extract::<TypeSpec<'_>>()?);
        let (mut slots, mut declared) = (Vec::new(), Vec::new());
        for (name, storage, field, region) in spec.compared.iter().chain(&spec.ignored) {
            let field = field.and_then(|position| fields.get(position));
            let storage = match (storage.as_str(), field) {
                ("object", Some(_)) => Storage::Object,
                ("any", Some(_)) => Storage::Any,
                ("scalar", Some(field)) if field.static_index == index::BOOL => Storage::Bool,
                ("scalar", Some(field)) if field.size == 4 => Storage::Narrow(field.static_index),
                ("scalar", Some(field)) => Storage::Wide(field.static_index),
                ("getter", Some(field)) => Storage::Getter(field.getter),
                (NUMBER, _) => Storage::Number,
                (IDENTITY, _) => Storage::Identity,
                ("<hook>", _) => Storage::Hook,
                _ => return Err(PyTypeError::new_err(format!("unknown storage {storage:?}"))),
            };
            declared
                .push(Field { ignored: slots.len() >= spec.compared.len(), ..Field::new(name) });
            let offset = field.map_or(0, |field| field.offset as u32);
            let is_object = matches!(storage, Storage::Object);
            slots.push(Slot { storage, is_object, offset, region: Region::new(*region) });
        }
        // The classes start with `object`, as a fingerprint relies on the type's key, not its class.
        let lineage =
            spec.classes.into_iter().map(|class| class.into_ptr().addr() as u64).collect();
        let schema = Schema { lineage, ..Schema::record(&spec.name, declared) };
        let flat = match slots[..spec.compared.len()] {
            [Slot { storage: Storage::Narrow(_), offset, .. }] if spec.kind == "tree" => {
                Some(offset)
            }
            _ => None,
        };
        let variant = |(index, spec)| Ok::<_, PyErr>((index, Self::new(&spec, fields)?));
        Ok(Box::leak(Box::new(Self {
            kind: match spec.kind.as_str() {
                "tree" => Kind::Tree,
                "var" => Kind::Var,
                "dag" => Kind::Dag,
                "singleton" => Kind::Singleton,
                _ => Kind::Refused,
            },
            schema: host::with_arena(py, |arena| arena.define(schema)).map_err(from_core)?,
            slots,
            code: spec.code,
            flat,
            compared: spec.compared.len(),
            names: spec.compared.iter().map(|(name, ..)| reflected_name(name)).collect(),
            variant: spec.variant.map(variant).transpose()?,
            key_rule: match spec.key_rule.as_str() {
                "identity" => KeyRule::Identity,
                "fields" => KeyRule::Fields,
                _ => KeyRule::Unknown,
            },
            type_key: spec.name,
            helper: (&spec.helper).into(),
            pair_hook: spec.pair_hook.as_ref().map(Object::from),
        })))
    }
}

/// The names of the fields that we add are in angle brackets, and a prime marks a field that
/// repeats a base class's name.
fn reflected_name(name: &str) -> Option<String> {
    (!name.starts_with('<')).then(|| name.trim_end_matches('\'').to_owned())
}

impl Slot {
    /// Whether its value is in the object, rather than something that we add.
    pub fn is_field(self) -> bool {
        !matches!(self.storage, Storage::Number | Storage::Identity | Storage::Hook)
    }

    /// Asks for the memory of the object in this slot, if it is one for objects.
    ///
    /// # Safety
    /// As for [`Slot::read`].
    #[inline(always)]
    pub unsafe fn prefetch(&self, object: Any) {
        if self.is_object {
            // SAFETY: reflection says that the field is an address.
            host::prefetch(unsafe { object.read(self.offset as usize) });
        }
    }

    /// The value of a field that needs no getter, and otherwise `None`.
    ///
    /// # Safety
    /// The object must be alive, and of the slot's type.
    #[inline(always)]
    pub unsafe fn read(self, object: Any) -> Option<Any> {
        let offset = self.offset as usize;
        // SAFETY: reflection says that the field is stored so.
        Some(unsafe {
            match self.storage {
                _ if self.is_object => Any::object(object.read(offset)),
                Storage::Any => object.read(offset),
                Storage::Bool => Any::new(index::BOOL, object.read::<u8>(offset).into()),
                Storage::Narrow(index::INT) => {
                    Any::new(index::INT, object.read::<i32>(offset) as u64)
                }
                Storage::Narrow(index) => Any::new(index, object.word(self.offset).into()),
                Storage::Wide(index) => Any::new(index, object.at::<u64>(offset).read_unaligned()),
                _ => return None,
            }
        })
    }
}
