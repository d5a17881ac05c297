//! ONNX's element types, and the fields of a `TensorProto` that can hold them.

use std::cell::OnceCell;
use std::sync::Arc;

use host::{GilCell, Purpose, fallible};
use pyo3::prelude::*;
use smallvec::SmallVec;
use structhash::ElementType;

use super::wire::{self, Field};

pub struct Element {
    pub name: String,
    pub bits: usize,
    /// NumPy's dtype for an element, or that of bytes if elements are packed into them.
    pub dtype: Py<PyAny>,
    pub stored: Arc<ElementType>,
}

impl Element {
    pub fn of(py: Python<'_>, data_type: i32) -> PyResult<&'static Self> {
        static KNOWN: GilCell<[OnceCell<Element>; 32]> =
            GilCell::new([const { OnceCell::new() }; 32]);
        let place = usize::try_from(data_type).ok().and_then(|index| KNOWN.get(py).get(index));
        if let Some(known) = place.and_then(OnceCell::get) {
            return Ok(known);
        }
        let (name, bits, empty): (String, usize, Bound<'_, PyAny>) =
            super::helper(py, "_weights", "element")?.call1((data_type,))?.extract()?;
        let term = host::read_value(&empty, Purpose::Question)?;
        let stored = host::tensor_of(py, &term)?.element_type().clone().into();
        let element = Self { name, bits, dtype: empty.getattr("dtype")?.unbind(), stored };
        Ok(place.expect("no later type is read").get_or_init(|| element))
    }

    pub fn is_string(&self) -> bool {
        self.name == "string"
    }

    pub fn is_packed(&self) -> bool {
        self.bits < 8
    }

    /// The one typed field that may hold such elements.
    pub fn field(&self) -> &'static str {
        match self.name.as_str() {
            "float" | "complex64" => "float_data",
            "double" | "complex128" => "double_data",
            "uint32" | "uint64" => "uint64_data",
            "int64" => "int64_data",
            "string" => "string_data",
            _ => "int32_data",
        }
    }

    /// How many bytes an integer of its field takes.
    pub fn integer_size(&self) -> usize {
        if self.field() == "int32_data" { 4 } else { 8 }
    }

    /// Turns the little-endian integers of its field into raw data, which must be narrower.
    /// `None` if one is out of range.
    pub fn narrowed(&self, integers: &[u8]) -> PyResult<Option<Vec<u8>>> {
        // An integer holds one narrow element, or one byte of packed ones.
        let bits = match self.bits {
            _ if self.name == "bool" => 1,
            6 => 6,
            bits => bits.max(8),
        };
        let fits = |integer| {
            let least = if bits >= 8 { -(1 << (bits - 1)) } else { 0 };
            (least..1 << bits).contains(&i32::from_le_bytes(integer))
        };
        let raw = match bits {
            32 => narrow::<8, 4>(integers, |integer| integer[4..] == [0; 4])?,
            16 => narrow::<4, 2>(integers, fits)?,
            _ => narrow::<4, 1>(integers, fits)?,
        };
        Ok(raw.map(|raw| if bits == 6 { pack_sixes(&raw) } else { raw }))
    }
}

fn narrow<const FROM: usize, const TO: usize>(
    integers: &[u8],
    fits: impl Fn([u8; FROM]) -> bool,
) -> PyResult<Option<Vec<u8>>> {
    let integers = integers.as_chunks::<FROM>().0;
    if !integers.iter().fold(true, |all, &integer| all & fits(integer)) {
        return Ok(None);
    }
    let mut raw = fallible::with_room::<[u8; TO]>(integers.len())?;
    raw.extend(integers.iter().map(|integer| std::array::from_fn(|byte| integer[byte])));
    Ok(Some(raw.into_flattened()))
}

fn pack_sixes(elements: &[u8]) -> Vec<u8> {
    let pack = |four: &[u8]| {
        let word = four.iter().rev().fold(0, |word, &element| word << 6 | u32::from(element));
        word.to_le_bytes().into_iter().take((6 * four.len()).div_ceil(8))
    };
    elements.chunks(4).flat_map(pack).collect()
}

/// The numbers and names of the typed fields.
const TYPED_FIELDS: [(u32, &str); 6] = [
    (4, "float_data"),
    (10, "double_data"),
    (5, "int32_data"),
    (7, "int64_data"),
    (11, "uint64_data"),
    (STRING_DATA, "string_data"),
];
const STRING_DATA: u32 = 6;

/// A serialized `TensorProto` that holds its own data.
#[derive(Default)]
pub struct Message<'a> {
    pub name: &'a [u8],
    pub data_type: i32,
    pub dims: SmallVec<i64, 4>,
    /// Where its data begins and ends, if it has only a part of its elements.
    pub segment: Option<[i64; 2]>,
    pub raw: Option<&'a [u8]>,
    /// The packed numbers of a typed field.
    pub numbers: Option<&'a [u8]>,
    pub strings: Vec<&'a [u8]>,
    /// A bit for the number of each typed field that it has.
    typed: u32,
}

impl<'a> Message<'a> {
    pub fn parse(py: Python<'_>, serialized: &'a [u8]) -> PyResult<Self> {
        let mut tensor = Self::default();
        for field in wire::fields(serialized) {
            match field {
                (1, Field::Varint(size)) => tensor.dims.push(size as i64),
                (2, Field::Varint(number)) => tensor.data_type = number as i32,
                (3, Field::Delimited(segment)) => {
                    let bounds = tensor.segment.insert([0; 2]);
                    for field in wire::fields(segment) {
                        let (number @ (1 | 2), Field::Varint(bound)) = field else {
                            return Err(wire::unknown_field(py, "TensorProto", serialized));
                        };
                        bounds[number as usize - 1] = bound as i64;
                    }
                }
                (8, Field::Delimited(name)) => tensor.name = name,
                (9, Field::Delimited(raw)) => tensor.raw = Some(raw),
                (STRING_DATA, Field::Delimited(string)) => {
                    tensor.strings.push(string);
                    tensor.typed |= 1 << STRING_DATA;
                }
                // Protobuf writes each of these in one run.
                (number @ (4 | 5 | 7 | 10 | 11), Field::Delimited(packed))
                    if tensor.typed & 1 << number == 0 =>
                {
                    tensor.numbers = Some(packed);
                    tensor.typed |= 1 << number;
                }
                // The doc string, unused external data, metadata and the default location.
                (12 | 13 | 16, Field::Delimited(_)) | (14, Field::Varint(0)) => {}
                _ => return Err(wire::unknown_field(py, "TensorProto", serialized)),
            }
        }
        Ok(tensor)
    }

    /// Says that it has this typed field, whose numbers are elsewhere.
    pub fn add_field(&mut self, name: &str) {
        let named = TYPED_FIELDS.iter().filter(|field| field.1 == name);
        named.for_each(|(number, _)| self.typed |= 1 << number);
    }

    pub fn typed_fields(&self) -> impl Iterator<Item = &'static str> {
        let used = TYPED_FIELDS.iter().filter(|(number, _)| self.typed & 1 << number != 0);
        used.map(|&(_, name)| name)
    }
}
