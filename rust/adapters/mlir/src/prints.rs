//! Finds the heads of operations in MLIR's generic print.

use super::text::literal_len;

/// Names that sort before and after any other. Removing an attribute makes MLIR keep a new table of
/// the rest for good, so many attributes are left in, and cut from the print between these two.
pub const MARKERS: [&str; 2] = ["\0structhash", "\u{10ffff}structhash"];
const PRINTED_MARKERS: [&[u8]; 2] = [br#" {"\00structhash", "#, br#", "\F4\8F\BF\BFstructhash"}"#];

/// Up to this many attributes are simply removed.
pub const FEW_ATTRIBUTES: usize = 64;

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

/// What an operation's print says besides its wiring: its name, the rest of its first line, and
/// what follows its regions.
pub type HeadText<'a> = [&'a [u8]; 3];

/// For each line of a generic print that starts like an operation, its head, if that is surely
/// whole. An attribute of several lines may add lines to these.
pub fn head_lines(print: &[u8]) -> Vec<Option<HeadText<'_>>> {
    let (mut heads, mut open, mut closed) = (Vec::new(), Vec::new(), Vec::new());
    // Only if every line is as expected is it sure which ones end regions.
    let mut is_regular = true;
    for line in print.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_start) {
        is_regular &= match line {
            [b'%' | b'"', ..] => {
                let (name, rest) = around_wiring(line);
                let opening = rest.strip_suffix(b" ({");
                let own = opening.unwrap_or(rest);
                let is_whole = opening == Some(b"") || has_tables(own);
                open.extend(opening.map(|_| (heads.len(), name, rest)));
                heads.push((is_whole && opening.is_none()).then_some([name, rest, b""]));
                is_whole
            }
            [b'}', b')', rest @ ..] => {
                let head = open.pop().filter(|_| has_tables(rest));
                closed.extend(head.map(|(at, name, first)| (at, [name, first, rest])));
                head.is_some()
            }
            [b'^', ..] => is_balanced(without_predecessors(line)),
            _ => matches!(line, b"" | b"}, {"),
        };
    }
    for (at, head) in closed.into_iter().filter(|_| is_regular && open.is_empty()) {
        heads[at] = Some(head);
    }
    heads
}

/// Whether it is any whole properties and attributes, and then perhaps types.
fn has_tables(text: &[u8]) -> bool {
    [&b" <{"[..], b" {", b" : ("].iter().any(|start| text.starts_with(start)) && is_balanced(text)
}

/// A block's first line, less the comment that lists what branches to it.
fn without_predecessors(line: &[u8]) -> &[u8] {
    let after_types = line.iter().rposition(|byte| b"{}\">".contains(byte)).unwrap_or(0);
    let comment = line[after_types..].iter().position(|&byte| byte == b'/');
    comment.map_or(line, |at| &line[..after_types + at])
}

/// Where the only occurrence of `part` is.
fn only_place(text: &[u8], part: &[u8]) -> Option<usize> {
    let mut places = text.windows(part.len()).enumerate().filter(|(_, window)| *window == part);
    places.next().filter(|_| places.next().is_none()).map(|(at, _)| at)
}

/// The head of an operation that has a plain symbol name, less that name if it is sure where it is.
pub fn without_name(mut head: Vec<u8>) -> Vec<u8> {
    const KEY: &[u8] = b"sym_name = ";
    if let Some(start) = only_place(&head, KEY).map(|at| at + KEY.len()) {
        head.drain(start..start + literal_len(&head[start..]));
    }
    head
}

/// The print of an operation, less its [`MARKERS`] and all between them.
pub fn without_marked(print: &[u8]) -> Option<Vec<u8>> {
    let [first, last] = PRINTED_MARKERS;
    let (start, end) = (only_place(print, first)?, only_place(print, last)? + last.len());
    (start < end).then(|| [&print[..start], &print[end..]].concat())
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
