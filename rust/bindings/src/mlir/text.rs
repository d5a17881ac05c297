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
fn literal_len(text: &[u8]) -> usize {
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

/// The name in the generic print of an operation, and what follows its operands and successors.
fn around_wiring(print: &[u8]) -> (&[u8], &[u8]) {
    let after =
        |text: &'_ [u8], byte| text.iter().position(|&other| other == byte).map(|at| at + 1);
    let text = &print[after(print, b'"').map_or(0, |past| past - 1)..];
    let (name, mut text) = text.split_at(literal_len(text));
    text = &text[after(text, b')').unwrap_or(0)..];
    if text.starts_with(b"[") {
        text = &text[after(text, b']').unwrap_or(0)..];
    }
    (name, text)
}

/// For each line of a generic print that starts like an operation, what it says besides the wiring,
/// if that is the whole of an operation. An attribute of several lines may add lines to these.
pub fn head_lines(print: &[u8]) -> impl Iterator<Item = Option<[&[u8]; 2]>> {
    let lines = print.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_start);
    lines.filter(|line| matches!(line, [b'%' | b'"', ..])).map(|line| {
        let (name, rest) = around_wiring(line);
        let has_tables = [&b" <{"[..], b" {", b" : ("].iter().any(|start| rest.starts_with(start));
        (has_tables && is_balanced(rest)).then_some([name, rest])
    })
}

/// Whether every brace is closed, with no comment that could seem to close one.
fn is_balanced(mut text: &[u8]) -> bool {
    let mut depth = 0;
    while let Some(at) = text.iter().position(|byte| matches!(byte, b'"' | b'{' | b'}' | b'/')) {
        text = &text[at..];
        match text {
            [b'{', ..] => depth += 1,
            [b'}', ..] => depth -= 1,
            [b'/', b'/', ..] => return false,
            _ => {}
        }
        text = &text[if text[0] == b'"' { literal_len(text) } else { 1 }..];
    }
    depth == 0
}

/// All that is left between the wiring and the types in the generic print of an operation whose
/// attributes were removed and whose regions were skipped. In doubt it keeps more, never less.
pub fn leftover_properties(print: &[u8]) -> Option<Vec<u8>> {
    let (_, mut text) = around_wiring(print);
    text = &text[..text.windows(4).rposition(|window| window == b" : (").unwrap_or(text.len())];
    if let Some(mut regions) = text.strip_suffix(b"{...})") {
        while let Some(earlier) = regions.strip_suffix(b"{...}, ") {
            regions = earlier;
        }
        text = regions.strip_suffix(b" (").unwrap_or(text);
    }
    Some(text.trim_ascii().to_vec()).filter(|text| !text.is_empty())
}
