"""`graph`: a value that stands for a dataflow graph, whatever the order of its nodes."""

import dataclasses
import enum
import functools
import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, final

from structhash import _core


@final
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Graph[N]:
    """What `graph` returns. Its `==` and `hash` are structural."""

    __module__ = "structhash"

    nodes: tuple[N, ...]
    """The nodes, as they were listed."""
    labels: tuple[Any, ...]
    """The label of each."""
    # For each operand of each node, one of these two has it and the other has `None`.
    _edges: tuple[tuple[int | None, ...], ...]
    _values: tuple[tuple[Any, ...], ...]
    _ordered: tuple[bool, ...]

    @functools.cached_property
    def inputs(self) -> tuple[tuple[Any, ...], ...]:
        """The operands of each."""
        return tuple(
            tuple(value if at is None else self.nodes[at] for at, value in zip(*both, strict=True))
            for both in zip(self._edges, self._values, strict=True)
        )

    def __eq__(self, other: object) -> bool:
        return _core.structural_equal(self, other) if type(other) is Graph else NotImplemented

    def __hash__(self) -> int:
        return _core.structural_hash(self)

    def __repr__(self) -> str:
        return f"<graph of {len(self.nodes)} node{'' if len(self.nodes) == 1 else 's'}>"


class Listing(NamedTuple):
    """What the extension module reads of a graph before it puts the nodes in order."""

    labels: tuple[Any, ...]
    inputs: tuple[tuple[Any, ...], ...]


def listing_of(graph: Graph[Any]) -> Listing:
    return Listing(graph.labels, graph._values)


def graph[N](
    nodes: Iterable[N],
    *,
    inputs: Callable[[N], Iterable[object]],
    label: Callable[[N], object],
    ordered: Callable[[N], object] | None = None,
) -> Graph[N]:
    """Return a value that stands for a dataflow graph, whatever the order of `nodes`.

    Each function is called once for each node, before this returns.

    Args:
        nodes: Every node, once. An object is found by its identity. An integer, a string, bytes or
            a tuple of those is found by its value.
        inputs: Gives a node's operands, in order. One that is not among `nodes` is read as a value.
        label: Gives all else that counts of a node.
        ordered: Whether a node keeps its listed order among others such, as one with effects must.
    """
    functions = {"inputs": inputs, "label": label} | (
        {} if ordered is None else {"ordered": ordered}
    )
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{name}= must be a function of a node, not {function!r}")
    listed = tuple(nodes)
    positions: dict[Hashable, int] = {}
    for position, node in enumerate(listed):
        if (first := positions.setdefault(_key(node), position)) != position:
            raise ValueError(f"nodes[{first}] and nodes[{position}] are one node; list it once")

    edges, values = [], []
    searched: dict[int, object] = {}
    for position, node in enumerate(listed):
        operands = _operands(inputs(node), position)
        makers = tuple([positions.get(_key(operand)) for operand in operands])
        others = [each if at is None else None for at, each in zip(makers, operands, strict=True)]
        if None in makers and _holds_node(others, positions, searched):
            raise ValueError(
                f"an operand of nodes[{position}] holds a node in a collection. Make the node "
                "itself an operand, and put the rest, such as which result is used, in the label"
            )
        edges.append(makers)
        values.append(tuple(others))
    flags = (
        tuple(map(bool, map(ordered, listed))) if ordered is not None else (False,) * len(listed)
    )
    made = Graph(listed, tuple(map(label, listed)), tuple(edges), tuple(values), flags)
    _core.topological_order(made)
    return made


def _operands(given: Any, position: int) -> tuple[object, ...]:
    if not isinstance(given, list | tuple) and (
        isinstance(given, str | bytes | set | frozenset | Mapping)
        or not isinstance(given, Iterable)
    ):
        raise TypeError(
            f"inputs= must give a sequence of operands, but for nodes[{position}] it gave a "
            f"{type(given).__name__}"
        )
    return tuple(given)


@functools.cache
def _is_name(cls: type) -> bool:
    """Return whether equal instances are one node, as copies of a name or an index must be."""
    is_constant = issubclass(cls, bool | enum.Enum)
    return issubclass(cls, str | bytes | numbers.Integral) and not is_constant


def _key(node: Any) -> Hashable:
    cls: Any = type(node)
    if _is_name(cls) or (cls is tuple and all(map(_is_name, map(type, node)))):
        return (node,)
    return id(node)


def _holds_node(
    operands: list[object], positions: dict[Hashable, int], searched: dict[int, object]
) -> bool:
    """Return whether a node is inside an operand, where reading it would lose an edge."""
    pending = list(operands)
    while pending:
        value = pending.pop()
        if isinstance(value, tuple | list | set | frozenset | dict) and id(value) not in searched:
            searched[id(value)] = value
            items = [*value, *value.values()] if isinstance(value, dict) else value
            if any(_key(item) in positions for item in items):
                return True
            pending += items
    return False
