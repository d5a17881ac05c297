"""What ONNX is translated into. The compared fields are part of the fingerprint format.

They are plain objects, not nodes, so that a one-off call borrows their tensors and a key copies
them. Nothing here refers back to its holder, so a translation is freed as soon as it is dropped.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, dataclass_transform

from structhash._nodes import field
from structhash._registry import register
from structhash._roles import Kind

if TYPE_CHECKING:
    from structhash.adapters.onnx._weights import Weight

_T = TypeVar("_T")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def _term(kind: Kind = "tree", scope: bool = False) -> Callable[[type[_T]], type[_T]]:
    def declare(cls: type[_T]) -> type[_T]:
        made = dataclasses.dataclass(cls, eq=False, repr=False, slots=True)
        return register(made, kind, scope=scope, name=f"onnx.{cls.__name__}")

    return declare


class Purity(enum.IntEnum):
    PURE = 0
    UNLISTED = 1
    """In a standard domain, but unknown to the installed `onnx`. It may move, but never merges."""
    IMPURE = 2


@_term("var")
class Value:
    label: str = field(ignore=True)
    source: Any = field(ignore=True)
    constant: Weight | None = field(ignore=True, default=None)


@_term()
class Input:
    value: Value = field(defines=True)
    type: str
    default: Weight | Sparse | None = None
    """The initializer that it overrides."""


@_term()
class Output:
    value: Value
    type: str


@_term()
class Initializer:
    value: Value = field(defines=True)
    tensor: Weight | Sparse


@_term()
class Packed:
    """Elements of under a byte each. The last byte is apart, so that it can lose its padding."""

    type: str
    shape: tuple[int, ...]
    body: Any
    tail: Any


@_term()
class Sparse:
    shape: tuple[int, ...]
    indices: Weight
    values: Weight


@_term()
class Node:
    op_type: str
    """Empty for a call that only `function` gives a meaning."""
    domain: str
    overload: str
    opset: int | None
    inputs: list[Value | None]
    outputs: list[Value | None] = field(defines=True)
    attributes: dict[str, Any]
    """Strings are `bytes`. A `str` spells what Python has no exact value for, such as a type."""
    devices: tuple[bytes, ...]
    label: str = field(ignore=True)
    source: Any = field(ignore=True)
    function: Function | None = None
    output_types: tuple[str, ...] = ()
    """For a custom operator, whose kernel they may choose."""
    graphs: tuple[Graph, ...] = field(ignore=True, default=())
    purity: Purity = field(ignore=True, default=Purity.PURE)

    def result_label(self) -> str:
        """Return the name of its first output, which unlike its own is never missing or shared."""
        for value in self.outputs:
            if value is not None:
                return value.label
        return self.label

    def uses(self) -> list[Value]:
        captures = [value for graph in self.graphs for value in graph.captures]
        return [value for value in self.inputs if value is not None] + captures


Step: TypeAlias = Node | Initializer


def results(step: Step) -> list[Value]:
    return [step.value] if isinstance(step, Initializer) else [*filter(None, step.outputs)]


@_term(scope=True)
class Graph:
    inputs: list[Input]
    nodes: list[Node]
    outputs: list[Output]
    initializers: list[Initializer]
    annotations: dict[str, dict[str, str]]
    named: dict[str, Value]
    """The values that something refers to by name, whose names therefore count."""
    listed: list[Node] = field(ignore=True)
    """The nodes as they are stored, or if that is no order to run them in, in one that is."""
    captures: list[Value] = field(ignore=True)
    source: Any = field(ignore=True)

    def values(self) -> list[Value]:
        return [
            *(each.value for each in self.inputs),
            *(each.value for each in self.initializers),
            *(value for node in self.listed for value in node.outputs if value is not None),
        ]

    def steps(self) -> list[Step]:
        return [*self.initializers, *self.listed]

    def callees(self) -> list[Function | None]:
        """Return what each node calls, at any depth and in the order in which they are compared."""
        callees = [node.function for node in self.nodes]
        for inner in (inner for node in self.nodes for inner in node.graphs):
            callees += inner.callees()
        return callees

    def purity(self) -> Purity:
        return max([node.purity for node in self.listed], default=Purity.PURE)


@_term()
class Function:
    name: tuple[str, str]
    """With its overload. No other term has a `name`, so `ignore={"name"}` leaves out just this."""
    domain: str
    attributes: dict[str, Any]
    body: Graph

    @property
    def label(self) -> str:
        name, overload = self.name
        return f"{self.domain}::{name}{f':{overload}' if overload else ''}"


@_term()
class Main:
    """A graph whose callers know its inputs and outputs by name."""

    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    graph: Graph


@_term()
class Model:
    opsets: dict[str, int]
    main: Main
    unused_functions: list[Function]
    devices: tuple[bytes, ...]
    ir_version: int


def is_runtimes_own(domain: str) -> bool:
    """Whether a runtime may know the domain's operators, and prefer them to local functions."""
    return not domain or domain.startswith(("ai.onnx", "com.microsoft"))
