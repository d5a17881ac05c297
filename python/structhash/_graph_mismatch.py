"""Finds the node to blame where two graphs differ.

Canonical orders part ways after one change of wiring, so the first difference between them may be
at nodes that are fine. Matching nodes by what they compute finds the first one with no counterpart.
"""

import dataclasses
from collections import Counter
from typing import Any, NamedTuple

from structhash import _core
from structhash._graph import Graph
from structhash._mismatch import Mismatch


class _Computation(NamedTuple):
    """What a node computes, by numbers that equal things share."""

    label: int
    operands: tuple[int | None, ...]
    is_ordered: bool


def match_nodes(
    found: Mismatch, path: str, left: Graph[Any], right: Graph[Any], options: dict[str, Any]
) -> Mismatch:
    """Return the most telling difference of the graphs at `path`, in which `found` lies."""

    def at(rest: str) -> str:
        return (path + rest).removeprefix(".")

    # Out of their context, variables that are bound outside the graphs can only be paired.
    options = options | {"map_free_vars": True}
    if found.path == at(""):
        reason = "the same nodes are shared differently, or use different variables"
        found = dataclasses.replace(found, reason=reason)
    try:
        ours, theirs = _computations(left, right, options)
    except ValueError:  # A label can be read only in its context.
        return found

    lone, others = _without_counterpart(ours, theirs), _without_counterpart(theirs, ours)
    if not lone and not others:
        effects = (
            [node for node in sorted(side) if side[node].is_ordered] for side in (ours, theirs)
        )
        for i, j in zip(*effects, strict=True):
            if ours[i] != theirs[j]:
                reason = "ordered nodes come in different orders"
                return Mismatch(at(f".nodes[{i}]"), left.nodes[i], right.nodes[j], reason)
        return found
    if not lone:
        reason = f"only the right graph has its nodes[{others[0]}]"
        return Mismatch(at(""), None, right.nodes[others[0]], reason)
    i = lone[0]
    if not others:
        return Mismatch(
            at(f".nodes[{i}]"), left.nodes[i], None, "only the left graph has this node"
        )

    j = max(others, key=lambda j: sum(a == b for a, b in zip(ours[i], theirs[j], strict=True)))
    parts = [("labels", left.labels[i], right.labels[j])]
    if [edge is None for edge in left._edges[i]] == [edge is None for edge in right._edges[j]]:
        parts.append(("inputs", left._values[i], right._values[j]))
    for name, a, b in parts:
        if inner := _core.first_mismatch(a, b, **options):
            dot = "." if inner.path and not inner.path.startswith("[") else ""
            return dataclasses.replace(inner, path=at(f".{name}[{i}]{dot}{inner.path}"))
    is_ordered_alike = ours[i].is_ordered == theirs[j].is_ordered
    reason = "operands differ" if is_ordered_alike else "only one of these nodes is ordered"
    return Mismatch(at(f".nodes[{i}]"), left.nodes[i], right.nodes[j], reason)


def _computations(
    left: Graph[Any], right: Graph[Any], options: dict[str, Any]
) -> list[dict[int, _Computation]]:
    """Return for each graph what each node computes, with operands before their users."""
    graphs = left, right
    parts = [pair for graph in graphs for pair in zip(graph.labels, graph._values, strict=True)]
    labels = _core.dedup(parts, **options)
    numbers: dict[_Computation, int] = {}
    sides = []
    for graph, offset in zip(graphs, (0, len(left.nodes)), strict=True):
        side: dict[int, _Computation] = {}
        for node in _core.topological_order(graph):
            edges = graph._edges[node]
            operands = tuple(None if edge is None else numbers[side[edge]] for edge in edges)
            side[node] = _Computation(labels[offset + node], operands, graph._ordered[node])
            numbers.setdefault(side[node], len(numbers))
        sides.append(side)
    return sides


def _without_counterpart(
    ours: dict[int, _Computation], theirs: dict[int, _Computation]
) -> list[int]:
    unused, lone = Counter(theirs.values()), []
    for node, computation in ours.items():
        unused[computation] -= 1
        if unused[computation] < 0:
            lone.append(node)
    return lone
