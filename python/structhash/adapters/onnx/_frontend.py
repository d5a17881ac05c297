"""What differs between protobufs and `onnx_ir` objects: how parts are reached and changed."""

import dataclasses
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from structhash._errors import UnreadableError
from structhash.adapters.onnx._terms import Function, Graph, Node, Sparse, Value
from structhash.adapters.onnx._weights import Weight

Key: TypeAlias = Hashable
"""What a node refers to a value by. That of an empty slot is false."""
FunctionId: TypeAlias = tuple[str, str, str]
"""A domain, a name and an overload."""
NodeParts: TypeAlias = tuple[Sequence[Key], Collection[Any], Sequence[Any], int | None]
"""Its inputs, its attributes, the protobufs of its devices, and the opset that it states."""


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
    """A plan for some of a model's graphs. It is whole and safe before any of it is applied."""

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


class Frontend(Protocol):
    def header(self, model: Any) -> Header: ...
    def opsets(self, source: Any) -> dict[str, int]:
        """Return what a function, or a graph on its own, imports."""

    def parts(self, source: Any) -> Parts: ...
    def parameters(self, function: Any) -> tuple[Iterable[str], Sequence[Any]]:
        """Return a function's attributes: the names of those with no default, and the rest."""

    def outputs(self, node: Any) -> Sequence[Key]: ...
    def node(self, source: Any) -> NodeParts: ...
    def attribute(self, source: Any, read_graph: Callable[[Any], Graph]) -> object: ...
    def weight(self, source: Any) -> Weight: ...
    def label(self, key: Any) -> str: ...
    def apply(self, edits: Edits) -> None: ...
    def remove_functions(self, model: Any, keys: set[FunctionId]) -> None: ...


def plain_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def function_id(source: Any) -> FunctionId:
    return plain_domain(text(source.domain)), text(source.name), text(source.overload)


def text(name: str | bytes) -> str:
    """Return a name. Protobuf gives bytes for one that is not UTF-8."""
    if isinstance(name, bytes):
        raise UnreadableError(f"the name {name!r} is not UTF-8; export the model again")
    return name
