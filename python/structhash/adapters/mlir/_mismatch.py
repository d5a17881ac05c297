"""A mismatch in MLIR's terms: the operation, its location, and what differs."""

import dataclasses
import re
from typing import Any

from structhash._errors import short_path
from structhash._mismatch import Mismatch
from structhash._printable import printable
from structhash.adapters.mlir._packages import package_of

_SHOWN = 400
_STEP = re.compile(r'\.keys\(\)\[\d+\]|\.values\(\)\[\d+\]|\.?\w+|\[(?:"(?:[^"\\]|\\.)*"|-?\d+)\]')

# By the start of the path from the operation, the first that matches.
_SUBJECTS = {
    r"opcode|commutative": "the operations differ",
    r"operands\[(\d+)\]\.type": r"the types of operand \1 differ",
    r"operands\[(\d+)\]": r"operand \1 is another value",
    r"results\[(\d+)\]": r"the types of result \1 differ",
    r"successors\[(\d+)\]": r"successor \1 is another block",
    r"(operands|results|successors|regions)$": r"the numbers of \1 differ",
    r'properties\["<printed>"\]': "the properties differ",
    r'properties\["(.*?)"\]': r"the property \1 differs",
    r'attributes\["(.*?)"\]': r"the attribute \1 differs",
    r"(properties|attributes)": r"they have different \1",
    r"regions\[(\d+)\]\.blocks$": r"region \1 has another number of blocks",
    r"regions\[(\d+)\]\.blocks\[(\d+)\]\.arguments\[(\d+)\]\.(type|location)": (
        r"argument \3 of block \2 in region \1 has another \4"
    ),
    r"regions\[(\d+)\]\.blocks\[(\d+)\]\.(\w+)": r"block \2 in region \1 has other \3",
    r"name|symbol": "the symbol names differ",
    r"location": "the locations differ",
    r"": "the operations differ",
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OperationMismatch(Mismatch):
    """The first difference between two values, which lies in an MLIR operation."""

    operations: tuple[Any, Any]
    """The innermost operation around it, on each side."""
    text: str
    """What `str` gives. It is made at once, as the operations may not outlive their module."""

    def __str__(self) -> str:
        return self.text


def explain(mismatch: Mismatch, depth: int, around: list[tuple[Any, Any]]) -> Mismatch:
    """`around` holds the objects on the path, to the operations that `depth` steps lead to."""
    left, right = around[-1]
    roots = next(pair for pair in around if package_of(type(pair[0])))
    packages = [package for side in (left, right) if (package := package_of(type(side)))]
    # Code that ran after they were read may have erased them.
    sides = zip(packages, (left, right), roots, strict=True)
    if not all(package.is_alive(operation, root) for package, operation, root in sides):
        return mismatch
    inner = "".join(_STEP.findall(mismatch.path)[depth:]).removeprefix(".")
    found = ((re.match(pattern, inner), subject) for pattern, subject in _SUBJECTS.items())
    reason = next(match.expand(subject) for match, subject in found if match)
    if ".targets[" in inner:
        reason += " in the symbol that it refers to"
    if not mismatch.reason.startswith(("values", "types", "variables")):
        reason += f": {mismatch.reason}"
    lines = [f"at {short_path(mismatch.path)}: {reason}"]
    for index, (side, operation) in enumerate((("left: ", left), ("right:", right))):
        package = packages[index]
        text = " ".join(package.text(operation).split())
        lines.append(f"  {side} {text[:_SHOWN]}{' ...' if len(text) > _SHOWN else ''}")
        if place := package.place(operation):
            lines.append(f"         at {place[:_SHOWN]}")
        if source := package.source((mismatch.left, mismatch.right)[index]):
            lines.append(f"         where the value is {source[:_SHOWN]}")
        if mismatch.elements:
            lines.append(f"         where the element is {mismatch.elements[index]}")
    fields = {field.name: getattr(mismatch, field.name) for field in dataclasses.fields(mismatch)}
    fields["reason"] = reason
    text = "\n".join(map(printable, lines))
    return OperationMismatch(**fields, operations=(left, right), text=text)
