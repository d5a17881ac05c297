//! Nodes and attributes as a frontend lists them: serialized, or taken apart into a tuple.
//!
//! Serializing is the quickest way out of a protobuf, but copies. So what holds a graph or a large
//! tensor comes as a tuple, as all of `onnx_ir` does. `_frontend.py` describes the tuples.

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};
use smallvec::SmallVec;

use super::body::AttributeValue;
use super::names::{Name, Names};
use super::wire::{self, Field};

type Any<'py> = Bound<'py, PyAny>;

/// The names of `AttributeProto.AttributeType`, by number.
pub const KINDS: [&str; 15] = [
    "UNDEFINED",
    "FLOAT",
    "INT",
    "STRING",
    "TENSOR",
    "GRAPH",
    "FLOATS",
    "INTS",
    "STRINGS",
    "TENSORS",
    "GRAPHS",
    "SPARSE_TENSOR",
    "SPARSE_TENSORS",
    "TYPE_PROTO",
    "TYPE_PROTOS",
];

/// What a node refers to a value by.
pub enum Key<'py> {
    Name(Name),
    Object(Any<'py>),
}

/// A [`Key`] for a table. Whoever stores one keeps its object alive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum KeyId {
    Name(Name),
    Address(usize),
}

impl<'py> Key<'py> {
    pub fn of(key: Any<'py>, names: &mut Names) -> PyResult<Self> {
        if key.is_none() || key.is_instance_of::<PyString>() || key.is_instance_of::<PyBytes>() {
            return Ok(Self::Name(names.of(&key)?));
        }
        Ok(Self::Object(key))
    }

    pub fn id(&self) -> KeyId {
        match self {
            Self::Name(name) => KeyId::Name(*name),
            Self::Object(value) => KeyId::Address(value.as_ptr().addr()),
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Name(Name::EMPTY))
    }

    pub fn label(&self, py: Python<'_>, names: &mut Names) -> PyResult<Name> {
        match self {
            Self::Name(name) => names.require_utf8(py, *name),
            Self::Object(value) => names.of(&value.getattr(intern!(py, "name"))?),
        }
    }

    /// Whether an output, whose label is empty, is a slot that is not filled.
    pub fn is_unfilled(&self) -> PyResult<bool> {
        let Self::Object(value) = self else { return Ok(true) };
        Ok(!value.getattr("name")?.is_none() && !value.call_method0("uses")?.is_truthy()?)
    }
}

#[derive(Default)]
pub struct Node<'py> {
    pub op_type: Name,
    pub domain: Name,
    pub overload: Name,
    pub label: Name,
    pub opset: Option<i64>,
    pub has_devices: bool,
    pub inputs: SmallVec<Key<'py>, 4>,
    pub outputs: SmallVec<Key<'py>, 2>,
    pub attributes: Vec<Attribute<'py>>,
}

pub struct Attribute<'py> {
    pub name: Name,
    pub kind: &'static str,
    pub content: Content<'py>,
    /// Text that says what sets it apart from a plain attribute of that value.
    pub remark: Option<Name>,
}

pub enum Content<'py> {
    /// Numbers or strings.
    Plain(SmallVec<AttributeValue, 1>),
    /// A serialized tensor, within these bytes.
    Tensor(Bound<'py, PyBytes>, std::ops::Range<usize>),
    /// The value in a tuple.
    Object(Any<'py>),
}

/// Most sequences are tuples, which need no iterator.
#[inline]
fn each<'py>(items: &Any<'py>, mut take: impl FnMut(Any<'py>) -> PyResult<()>) -> PyResult<()> {
    match items.cast_exact::<PyTuple>() {
        Ok(tuple) => tuple.iter().try_for_each(take),
        Err(_) => items.try_iter()?.try_for_each(|item| take(item?)),
    }
}

impl<'py> Node<'py> {
    pub fn read(&mut self, listed: &Any<'py>, names: &mut Names) -> PyResult<()> {
        match listed.cast_exact::<PyBytes>() {
            Ok(serialized) => self.read_wire(serialized, names)?,
            Err(_) => self.read_tuple(listed, names)?,
        }
        if names.bytes(self.domain) == b"ai.onnx" {
            self.domain = Name::EMPTY;
        }
        self.label = names.as_str(listed.py(), self.label)?;
        Ok(())
    }

    fn read_wire(&mut self, serialized: &Bound<'py, PyBytes>, names: &mut Names) -> PyResult<()> {
        let message = serialized.as_bytes();
        for field in wire::fields(message) {
            match field {
                (1, Field::Delimited(name)) => self.inputs.push(Key::Name(names.intern(name))),
                (2, Field::Delimited(name)) => self.outputs.push(Key::Name(names.intern(name))),
                (3, Field::Delimited(name)) => self.label = names.add(name),
                (4, Field::Delimited(name)) => self.op_type = names.intern(name),
                (5, Field::Delimited(attribute)) => {
                    self.attributes.push(Attribute::of_wire(serialized, attribute, names)?);
                }
                (7, Field::Delimited(name)) => self.domain = names.intern(name),
                (8, Field::Delimited(name)) => self.overload = names.intern(name),
                (10, Field::Delimited(_)) => self.has_devices = true,
                // The doc string and metadata.
                (6 | 9, Field::Delimited(_)) => {}
                _ => return Err(wire::unknown_field(serialized.py(), "NodeProto", message)),
            }
        }
        Ok(())
    }

    fn read_tuple(&mut self, listed: &Any<'py>, names: &mut Names) -> PyResult<()> {
        let [outputs, inputs, op_type, domain, overload, label, attributes, devices, opset] =
            listed.cast::<PyTuple>()?.as_slice()
        else {
            return Err(PyValueError::new_err("a listed node has nine parts"));
        };
        (self.op_type, self.domain) = (names.of(op_type)?, names.of(domain)?);
        (self.overload, self.label) = (names.of(overload)?, names.add_object(label)?);
        (self.opset, self.has_devices) = (opset.extract()?, devices.is_truthy()?);
        self.attributes = Attribute::all_of(attributes, names)?;
        each(outputs, |key| Key::of(key, names).map(|key| self.outputs.push(key)))?;
        each(inputs, |key| Key::of(key, names).map(|key| self.inputs.push(key)))
    }
}

impl<'py> Attribute<'py> {
    pub fn holds_graphs(&self) -> bool {
        self.kind.starts_with("GRAPH")
    }

    pub fn all_of(listed: &Any<'py>, names: &mut Names) -> PyResult<Vec<Self>> {
        let mut all = Vec::new();
        each(listed, |listed| Self::of(&listed, names).map(|attribute| all.push(attribute)))?;
        Ok(all)
    }

    fn of(listed: &Any<'py>, names: &mut Names) -> PyResult<Self> {
        if let Ok(serialized) = listed.cast_exact::<PyBytes>() {
            return Self::of_wire(serialized, serialized.as_bytes(), names);
        }
        if let [remark, plain] = listed.cast::<PyTuple>()?.as_slice() {
            return Ok(Self { remark: Some(names.of(remark)?), ..Self::of(plain, names)? });
        }
        let (name, kind, value): (Any<'py>, usize, Any<'py>) = listed.extract()?;
        let kind =
            KINDS.get(kind).ok_or_else(|| PyValueError::new_err("no such attribute type"))?;
        Ok(Self { name: names.of(&name)?, kind, content: Content::Object(value), remark: None })
    }

    /// The frontend has seen that it states a type, and has a value of no other.
    fn of_wire(owner: &Bound<'py, PyBytes>, message: &[u8], names: &mut Names) -> PyResult<Self> {
        let (mut name, mut kind, mut tensor) = (Name::EMPTY, None, &message[..0]);
        let mut items = SmallVec::new();
        let unknown = || wire::unknown_field(owner.py(), "AttributeProto", message);
        for field in wire::fields(message) {
            match field {
                (1, Field::Delimited(text)) => name = names.intern(text),
                (2 | 7, Field::Fixed32(bits)) => items.push(float(bits, names)),
                (3 | 8, Field::Varint(number)) => items.push(AttributeValue::Int(number as i64)),
                (4 | 9, Field::Delimited(bytes)) => items.push(AttributeValue::Bytes(bytes.into())),
                (5, Field::Delimited(stored)) => tensor = stored,
                // The doc string, and a reference to nothing.
                (13, Field::Delimited(_)) | (21, Field::Delimited([])) => {}
                // Protobuf writes a type that it does not know after the one that it does.
                (20, Field::Varint(number)) if kind.is_none() => {
                    kind = Some(*KINDS.get(number as usize).ok_or_else(unknown)?);
                }
                _ => return Err(unknown()),
            }
        }
        let kind = kind.ok_or_else(unknown)?;
        match kind {
            "TENSOR" => {
                let content = Content::Tensor(owner.clone(), range_in(owner, tensor));
                return Ok(Self { name, kind, content, remark: None });
            }
            "FLOAT" if items.is_empty() => items.push(AttributeValue::Float(0.0)),
            "INT" if items.is_empty() => items.push(AttributeValue::Int(0)),
            "STRING" if items.is_empty() => items.push(AttributeValue::Bytes([].into())),
            "FLOAT" | "INT" | "STRING" | "FLOATS" | "INTS" | "STRINGS" => {}
            _ => return Err(unknown()),
        }
        Ok(Self { name, kind, content: Content::Plain(items), remark: None })
    }
}

/// Where a part of some bytes lies in them.
pub fn range_in(owner: &Bound<'_, PyBytes>, part: &[u8]) -> std::ops::Range<usize> {
    let start = part.as_ptr().addr() - owner.as_bytes().as_ptr().addr();
    start..start + part.len()
}

/// A NaN is kept as text, since a signalling one would not survive becoming a Python float.
fn float(bits: u32, names: &mut Names) -> AttributeValue {
    match f32::from_bits(bits) {
        nan if nan.is_nan() => {
            AttributeValue::Text(names.intern(format!("nan {bits:#010x}").as_bytes()))
        }
        number => AttributeValue::Float(number.into()),
    }
}
