"""Finds what xDSL's parser has dropped or changed, by printing back what it made.

Each of xDSL's operations and attributes has a parser of its own, and many skip what they cannot
hold. So each word of the text must be found again in the print of what was read from it. The few
that may be missing are listed here, and MLIR makes nothing of them either.
"""

import re
from collections import Counter

from xdsl.ir import Attribute, Operation

from structhash.adapters.mlir._shapes import unescaped

type Words = Counter[str]

_TOKEN = re.compile(
    r"""//[^\n]*
    | "(?P<string>(?:[^"\\\n]++|\\.)*+)"
    | (?P<value>[%^])[\w$.-]+(?:\s*\#\d+)?
    | (?P<number>0[xX][0-9a-fA-F]+|\d+(?:\.\d*(?:[eE][-+]?\d+)?)?)
    | (?<=[\d?*\]])x | x\b | ->
    | (?P<word>[A-Za-z_$][\w$]* | \.\.\. | <\s*> | [-*?|/@\[])
    """,
    re.VERBOSE,
)
_NAME = re.compile(r"[A-Za-z_][\w$.]*")

# By the name of an operation, an attribute or their dialect, what says no more than its absence.
_IMPLIED = {
    "acc": {"var", "accVar"},
    "acc.declare": {"implicit", "false"},
    "memref_stream.generic": {"i64"},
    "polynomial.polynomial": {"polynomial", "ring"},
    "strided": {"offset", "0"},
}


def words(text: str) -> Words:
    """Return what a text says, however it spells numbers and strings and names its values."""
    found: list[str] = []
    for token in _TOKEN.finditer(text):
        match token.lastgroup:
            case "string":
                content = unescaped(token["string"])
                # A name may be quoted or not.
                found += words(content).elements() if _NAME.fullmatch(content) else [f'"{content}"']
            case "number":
                found.append(_number(token[0]))
            case "value" | "word" as kind:
                found.append("".join(token[kind].split()))
    return Counter(found)


def _number(literal: str) -> str:
    if "." not in literal:
        return str(int(literal, 16 if "x" in literal.lower() else 10))
    return repr(float(literal)).removesuffix(".0")


def lost(written: Words, value: Operation | Attribute, printed: str) -> Words:
    """Return the words that are not in the print of the value that was read from them."""
    missing = written - words(printed)
    implied = {*_IMPLIED.get(value.name, ()), *_IMPLIED.get(value.name.partition(".")[0], ())}
    if isinstance(value, Operation):
        # An empty list is often left out, and a declaration's arguments need no names.
        is_declaration = "function_type" in value.properties | value.attributes and not any(
            region.blocks for region in value.regions
        )
        implied |= {"[", "%"} if is_declaration else {"["}
    return Counter({word: count for word, count in missing.items() if word not in implied})
