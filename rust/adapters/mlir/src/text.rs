//! Finds what MLIR's printed text refers to. The text is otherwise compared as it stands.

use super::frontend::Reference;

/// Something in a text that the text does not determine.
pub enum Undetermined {
    Resource,
    Distinct,
    /// No parser expands one in the text of an unregistered attribute or type.
    Alias,
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$.".contains(&byte)
}

fn name_len(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| is_in_name(byte)).count()
}

/// The length of the string literal at the start of `text`. One in a comment ends with its line.
pub fn literal_len(text: &[u8]) -> usize {
    let mut end = 1;
    while end < text.len() && !b"\"\n".contains(&text[end]) {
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
    let name;
    (name, *text) = text.split_at(if is_quoted { literal_len(text) } else { name_len(text) });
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
            b'#' | b'!' if is_alias(rest) => return Err(Undetermined::Alias),
            b'd' if opens(text, b"dense_resource", b'<') => return Err(Undetermined::Resource),
            b'd' if opens(text, b"distinct", b'[') => return Err(Undetermined::Distinct),
            _ => name_len(text).max(1),
        };
        replaced.extend_from_slice(&text[..len]);
        text = &text[len..];
    }
    Ok(replaced)
}

/// An unregistered attribute keeps its text as it was written, with any spaces.
fn opens(text: &[u8], keyword: &[u8], bracket: u8) -> bool {
    text.strip_prefix(keyword).is_some_and(|rest| rest.trim_ascii_start().starts_with(&[bracket]))
}

/// Whether what follows a `#` or `!` names no dialect.
fn is_alias(text: &[u8]) -> bool {
    let (name, rest) = text.split_at(name_len(text));
    !name.is_empty() && !name.contains(&b'.') && !rest.starts_with(b"<")
}

/// Whether a dialect's own printer may have written some of it.
pub fn may_name_dialect(text: &[u8]) -> bool {
    text.iter().any(|byte| b"#!".contains(byte))
}

/// What a distinct attribute holds, if the text is one.
pub fn inside_distinct(text: &[u8]) -> Option<&[u8]> {
    text.strip_prefix(b"distinct[0]")
}
