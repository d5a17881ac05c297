"""What differs between protobufs and `onnx_ir` objects: how parts are reached and changed."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from structhash.adapters.onnx._terms import Function, Graph, Node, Sparse, Value
from structhash.adapters.onnx._weights import Weight

Key: TypeAlias = Hashable
"""What a node refers to a value by. An empty slot is `""`."""
FunctionId: TypeAlias = tuple[str, str, str]
"""A domain, a name and an overload."""


class Header(NamedTuple):
    """A model, apart from its graph."""

    opsets: dict[str, int]
    functions: Sequence[Any]
    devices: Sequence[Any]


class Parts(NamedTuple):
    """A graph, or a function's body. Inputs and outputs come with their types."""

    inputs: list[tuple[Key, str]]
    outputs: list[tuple[Key, str]]
    initializers: list[tuple[Key, Weight | Sparse]]
    nodes: Sequence[Any]
    annotations: dict[str, dict[str, str]]
    type_of: Callable[[Key], str]


@dataclasses.dataclass
class Edits:
    """A plan for one model. It is whole and safe before any of it is applied."""

    graphs: list[Graph] = dataclasses.field(default_factory=list)
    """All that it may change."""
    replaced: dict[Value, Value] = dataclasses.field(default_factory=dict)
    """Values whose definitions go, and the values that their users get."""
    heirs: dict[Value, Value] = dataclasses.field(default_factory=dict)
    """Values that become a graph's output, and the replaced output whose name each takes."""
    copies: set[Value] = dataclasses.field(default_factory=set)
    """Replaced values that stay a graph's output, as an `Identity` of their replacement."""
    removed: set[Node] = dataclasses.field(default_factory=set)
    calls: dict[Node, Function] = dataclasses.field(default_factory=dict)
    functions: set[FunctionId] = dataclasses.field(default_factory=set)
    """The functions to remove."""


class Frontend(Protocol):
    def header(self, model: Any) -> Header: ...
    def opsets(self, source: Any) -> dict[str, int]:
        """Return what a function, or a graph on its own, imports."""

    def parts(self, source: Any) -> Parts: ...
    def parameters(self, function: Any) -> tuple[Iterable[str], Iterable[Any]]:
        """Return a function's attributes: the names of those with no default, and the rest."""

    def node(self, source: Any) -> tuple[list[Key], list[Key], Iterable[Any], int | None]:
        """Return a node's inputs, outputs and attributes, and the opset that it states."""

    def devices(self, node: Any) -> Sequence[Any]:
        """Return a node's device configurations, as protobufs."""

    def attribute(self, source: Any, read_graph: Callable[[Any], Graph]) -> object: ...
    def weight(self, source: Any) -> Weight: ...
    def label(self, key: Any) -> str: ...
    def apply(self, model: Any, edits: Edits) -> None: ...


def plain_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def function_id(source: Any) -> FunctionId:
    return plain_domain(source.domain), source.name, source.overload
