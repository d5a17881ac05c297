//! Finds what MLIR's printed text refers to. The text is otherwise compared as it stands.

use super::frontend::Reference;

/// Something in a text that the text does not determine.
pub enum Undetermined {
    Resource,
    Distinct,
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$.".contains(&byte)
}

/// The length of the string literal at the start of `text`.
fn literal_len(text: &[u8]) -> usize {
    let mut end = 1;
    while end < text.len() && text[end] != b'"' {
        end += if text[end] == b'\\' { 2 } else { 1 };
    }
    text.len().min(end + 1)
}

fn unescape(mut escaped: &[u8]) -> Vec<u8> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match escaped {
            [] => return bytes,
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', first, rest @ ..] => match digit(first).zip(rest.first().and_then(digit)) {
                Some((high, low)) => ((high * 16 + low) as u8, &rest[1..]),
                None => (*first, rest),
            },
            [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
        escaped = rest;
    }
}

/// Takes a name, bare or quoted, from the start of `text`.
fn take_name(text: &mut &[u8]) -> Vec<u8> {
    let is_quoted = text.starts_with(b"\"");
    let bare_len = || text.iter().take_while(|&&byte| is_in_name(byte)).count();
    let name;
    (name, *text) = text.split_at(if is_quoted { literal_len(text) } else { bare_len() });
    match name {
        [b'"', escaped @ .., b'"'] => unescape(escaped),
        bare => bare.to_vec(),
    }
}

/// Replaces each symbol reference with `@` and the number that `number` gives it.
pub fn number_references(
    mut text: &[u8],
    mut number: impl FnMut(Reference) -> usize,
) -> Result<Vec<u8>, Undetermined> {
    let mut replaced = Vec::with_capacity(text.len());
    while let [first, rest @ ..] = text {
        let len = match first {
            b'"' => literal_len(text),
            b'@' => {
                text = rest;
                let mut reference = vec![take_name(&mut text)];
                while let Some(nested) = text.strip_prefix(b"::@") {
                    text = nested;
                    reference.push(take_name(&mut text));
                }
                replaced.extend(format!("@{};", number(reference)).bytes());
                continue;
            }
            b'd' if text.starts_with(b"dense_resource<") => return Err(Undetermined::Resource),
            b'd' if is_distinct(text) => return Err(Undetermined::Distinct),
            _ => text.iter().take_while(|&&byte| is_in_name(byte)).count().max(1),
        };
        replaced.extend_from_slice(&text[..len]);
        text = &text[len..];
    }
    Ok(replaced)
}

fn is_distinct(text: &[u8]) -> bool {
    text.starts_with(b"distinct[")
}

/// What a distinct attribute holds, if the text is one.
pub fn inside_distinct(text: &[u8]) -> Option<&[u8]> {
    text.strip_prefix(b"distinct[0]")
}

/// All that is left between the wiring and the types in the generic print of an operation whose
/// attributes were removed and whose regions were skipped. In doubt it keeps more, never less.
pub fn leftover_properties(print: &[u8]) -> Option<Vec<u8>> {
    let after =
        |text: &'_ [u8], byte| text.iter().position(|&other| other == byte).map(|at| at + 1);
    let mut text = &print[after(print, b'"').map_or(0, |past| past - 1)..];
    text = &text[literal_len(text)..];
    text = &text[after(text, b')').unwrap_or(0)..];
    if text.starts_with(b"[") {
        text = &text[after(text, b']').unwrap_or(0)..];
    }
    text = &text[..text.windows(4).rposition(|window| window == b" : (").unwrap_or(text.len())];
    if let Some(mut regions) = text.strip_suffix(b"{...})") {
        while let Some(earlier) = regions.strip_suffix(b"{...}, ") {
            regions = earlier;
        }
        text = regions.strip_suffix(b" (").unwrap_or(text);
    }
    Some(text.trim_ascii().to_vec()).filter(|text| !text.is_empty())
}
