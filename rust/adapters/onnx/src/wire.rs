//! The fields of a message that protobuf has serialized, with nothing copied.

use host::fallible;
use prost::encoding::{WireType, decode_key, decode_varint};
use pyo3::prelude::*;

#[derive(Clone, Copy)]
pub enum Field<'a> {
    Varint(u64),
    Fixed32(u32),
    Delimited(&'a [u8]),
    /// No field that is read has this form. Nothing follows it.
    Other,
}

/// Each field with its number.
#[inline]
pub fn fields(mut rest: &[u8]) -> impl Iterator<Item = (u32, Field<'_>)> {
    std::iter::from_fn(move || {
        (!rest.is_empty()).then(|| {
            take_field(&mut rest).unwrap_or_else(|| {
                rest = &[];
                (0, Field::Other)
            })
        })
    })
}

#[inline(always)]
fn take_field<'a>(rest: &mut &'a [u8]) -> Option<(u32, Field<'a>)> {
    let (number, form) = decode_key(rest).ok()?;
    let field = match form {
        WireType::Varint => Field::Varint(decode_varint(rest).ok()?),
        WireType::ThirtyTwoBit => {
            Field::Fixed32(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?))
        }
        WireType::LengthDelimited => {
            let len = usize::try_from(decode_varint(rest).ok()?).ok()?;
            Field::Delimited(rest.split_off(..len)?)
        }
        _ => return None,
    };
    Some((number, field))
}

/// The numbers of a packed field, little-endian in so many bytes each, as far as they are whole.
pub fn unpacked(mut packed: &[u8], size: usize) -> PyResult<Vec<u8>> {
    let count = packed.iter().filter(|&&byte| byte < 0x80).count();
    let mut integers = fallible::with_room(count * size)?;
    while let Ok(number) = decode_varint(&mut packed) {
        integers.extend_from_slice(&number.to_le_bytes()[..size]);
    }
    Ok(integers)
}

/// The error for a message with a field that is not read. Protobuf can say which that is.
#[cold]
pub fn unknown_field(py: Python<'_>, kind: &str, message: &[u8]) -> PyErr {
    let explained = super::helper(py, "_messages", "explain_refusal")
        .and_then(|explain| explain.call1((kind, message)));
    explained.err().unwrap_or_else(|| {
        super::refusal(py, format!("cannot read all of a {kind}; upgrade structhash"))
    })
}
