"""SSA as text, for people. Nothing parses it, and no comparison relies on it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from structhash._tensor import Tensor
from structhash.ir.ssa import nodes
from structhash.ir.ssa.nodes import (
    Block,
    Function,
    FunctionType,
    Global,
    Label,
    Module,
    Operation,
    Region,
    Symbol,
    SymbolPath,
    TensorType,
    Value,
)

_EFFECTS = {
    "reads": nodes.READS,
    "writes": nodes.WRITES,
    "allocates": nodes.ALLOCATES,
    "frees": nodes.FREES,
    "random": nodes.RANDOM,
    "may_trap": nodes.MAY_TRAP,
}
_SHOWN_ELEMENTS = 16


class _Part(NamedTuple):
    """A value to print in its turn, so that nothing recurses."""

    value: Any


type _Pieces = Iterator[str | _Part]


def to_text(value: object, locations: bool = False) -> str:
    """Return a module, definition, region, block, operation or type as text like MLIR's.

    The elements of a large dense constant are left out.
    """
    printer, text = _Printer(locations), []
    stack = [printer.pieces(value)]
    while stack:
        piece = next(stack[-1], None)
        if piece is None:
            stack.pop()
        elif isinstance(piece, _Part):
            stack.append(printer.pieces(piece.value))
        else:
            text.append(piece)
    return "".join(text)


def _joined(items: Iterable[Iterable[str | _Part]], before: str = "", after: str = "") -> _Pieces:
    yield before
    for position, item in enumerate(items):
        yield ", " if position else ""
        yield from item
    yield after


def _listed(values: Iterable[Any], before: str = "", after: str = "") -> _Pieces:
    return _joined(([_Part(value)] for value in values), before, after)


def _type(type: Any) -> str | _Part:
    return type if isinstance(type, str) else _Part(type)


def _types(types: Iterable[Any], before: str = "", after: str = "") -> _Pieces:
    return _joined(([_type(type)] for type in types), before, after)


def _effects(effects: int | None) -> str:
    if effects is None:
        return ""
    return " " + ("|".join(name for name, bit in _EFFECTS.items() if effects & bit) or "pure")


def _flags(**flags: bool) -> str:
    return "".join(f" {name}" for name, is_set in flags.items() if is_set)


def _constant(tensor: Tensor) -> str:
    array, size = tensor.numpy(), math.prod(tensor.shape)
    steps = zip(array.strides, array.shape, strict=True)
    if size > 1 and all(stride == 0 or length == 1 for stride, length in steps):
        shown = f"splat<{array.item(0)!r}"
    else:
        shown = f"dense<{array.tolist() if 0 < size <= _SHOWN_ELEMENTS else '...'}"
    return f"{shown} : {'x'.join([*map(str, tensor.shape), array.dtype.name])}>"


class _Printer:
    def __init__(self, locations: bool) -> None:
        self.locations = locations
        self.depth = 0
        # Each variable is kept with its name, so that its id stays its own.
        self.names: dict[int, tuple[object, str]] = {}
        self.taken: set[str] = set()
        self.counters: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)

    def name(self, variable: Value | Label | Symbol, hint: str | None = None) -> str:
        if id(variable) not in self.names:
            sigil = {Value: "%", Label: "^"}.get(type(variable), "@")
            hint = hint or variable.hint
            stem = f"{sigil}{hint}_" if hint else "^bb" if sigil == "^" else sigil
            name = f"{sigil}{hint}" if hint else None
            while name is None or name in self.taken:
                name = f"{stem}{next(self.counters[stem])}"
            self.taken.add(name)
            self.names[id(variable)] = variable, name
        return self.names[id(variable)][1]

    def line(self) -> str:
        return "\n" + "  " * self.depth

    def pieces(self, value: Any) -> _Pieces:
        match value:
            case Value() | Label() | Symbol():
                yield self.name(value)
            case Operation():
                yield from self.operation(value)
            case Block():
                yield from self.block(value, labelled=True)
            case Region():
                yield from self.region(value)
            case Function() | Global() | Module():
                yield from self.definition(value)
            case SymbolPath():
                yield "::@".join([self.name(value.root), *value.path])
            case TensorType():
                sizes = "".join("?x" if size is None else f"{size}x" for size in value.shape)
                yield from _types([value.element], f"tensor<{sizes}", ">")
            case FunctionType():
                yield from _types(value.inputs, "(", ")")
                yield from _types(value.results, " -> (", ")")
            case Tensor():
                yield _constant(value)
            case tuple():
                yield from _listed(value, "[", "]")
            case Mapping():
                entries = ([_type(key), " = ", _Part(item)] for key, item in value.items())
                yield from _joined(entries, "{", "}")
            case _:
                yield repr(value)

    def operation(self, op: Operation) -> _Pieces:
        if op.results:
            yield from _listed(op.results, after=" = ")
        yield op.opcode
        if op.symbol is not None:
            yield " " + self.name(op.symbol, op.name)
        yield from _listed(op.operands, "(", ")")
        if op.successors:
            yield from _listed(op.successors, " [", "]")
        yield from self.tables(op)
        if op.results:
            yield from _types((result.type for result in op.results), " : ")
        yield _effects(op.effects)
        if op.in_place:
            yield from _listed(op.in_place, " in_place(", ")")
        yield _flags(commutative=op.commutative, terminator=op.terminator, isolated=op.isolated)
        yield from self.location(op)
        for region in op.regions:
            yield from (" ", _Part(region))

    def tables(self, owner: Operation | nodes.Definition) -> _Pieces:
        if properties := getattr(owner, "properties", None):
            yield from (" <", _Part(properties), ">")
        if attributes := owner.attributes:
            yield from (" ", _Part(attributes))

    def location(self, owner: Operation | Value | nodes.Definition) -> _Pieces:
        if self.locations and owner.location is not None:
            yield from _listed([owner.location], " loc(", ")")

    def region(self, region: Region) -> _Pieces:
        blocks = region.blocks
        for block in blocks:
            for op in block.operations:
                if op.symbol is not None:
                    self.name(op.symbol, op.name)
        yield "graph {" if region.graph else "{"
        for block in blocks:
            operations = block.operations
            labelled = len(blocks) > 1 or not operations or any(op.successors for op in operations)
            labelled = labelled or bool(block.arguments)
            yield self.line() if labelled else ""
            yield from self.block(block, labelled)
        yield self.line() + "}"

    def block(self, block: Block, labelled: bool) -> _Pieces:
        if labelled:
            yield self.name(block.label)
            if block.arguments:
                typed = (
                    [_Part(value), ": ", _type(value.type), *self.location(value)]
                    for value in block.arguments
                )
                yield from _joined(typed, "(", ")")
            yield ":"
        yield from self.indented(block.operations)

    def indented(self, values: Iterable[Any]) -> _Pieces:
        self.depth += 1
        for value in values:
            yield from (self.line(), _Part(value))
        self.depth -= 1

    def definition(self, defined: nodes.Definition) -> _Pieces:
        if isinstance(defined, Module):
            yield "module" + (f" {self.name(defined.symbol, defined.name)}" if defined.name else "")
            for inner in defined.definitions:
                self.name(inner.symbol, inner.name)
        else:
            yield "" if defined.exported else "private "
            yield "func " if isinstance(defined, Function) else "global "
            yield from (self.name(defined.symbol, defined.name), " : ", _type(defined.type))
        yield from self.tables(defined)
        yield from self.location(defined)
        match defined:
            case Module():
                yield " {"
                yield from self.indented(defined.definitions)
                yield self.line() + "}"
            case Function():
                yield _effects(defined.effects)
                if defined.body is not None:
                    yield from (" ", _Part(defined.body))
            case Global():
                yield _flags(mutable=defined.mutable)
                if defined.value is not None:
                    yield from (" = ", _Part(defined.value))
