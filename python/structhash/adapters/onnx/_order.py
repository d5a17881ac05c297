"""Puts nodes and initializers in an order that depends only on how they are wired.

Each step comes after what it uses. Impure nodes go first, as they are listed, then what the outputs
need, then what nothing uses. The order is part of the fingerprint format.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from structhash._core import fingerprint
from structhash.adapters.onnx._terms import (
    Graph,
    Initializer,
    Node,
    Purity,
    Sparse,
    Step,
    Value,
    results,
)
from structhash.adapters.onnx._weights import Weight


def _after_needs(
    roots: Iterable[Step | None],
    needs: Callable[[Step], Iterable[Step | None]],
    is_done: dict[Step, bool],
) -> Iterator[Step]:
    """Yield each step that is reached and not yet done, after those that it needs."""
    stack: list[tuple[Step | None, Iterator[Step | None]]] = [(None, iter(roots))]
    while stack:
        step, pending = stack[-1]
        for need in pending:
            if need is None:
                continue
            if need not in is_done:
                is_done[need] = False
                stack.append((need, iter(needs(need))))
                break
            if not is_done[need] and isinstance(need, Node):
                raise ValueError(f"the {need.op_type} node {need.label!r} needs its own output")
        else:
            stack.pop()
            if step is not None:
                is_done[step] = True
                yield step


def runnable_order(nodes: list[Node]) -> list[Node]:
    """Return the nodes with each moved ahead of its first user."""
    makers = {value: node for node in nodes for value in node.outputs}
    steps = _after_needs(nodes, lambda step: map(makers.get, _uses(step)), {})
    return [step for step in steps if isinstance(step, Node)]


def _uses(step: Step) -> list[Value]:
    return step.uses() if isinstance(step, Node) else []


def put_in_order(graphs: list[Graph]) -> None:
    """Order the last of these graphs, and the others, which are nested in it."""
    _Orderer(graphs).run()


class _Orderer:
    def __init__(self, graphs: list[Graph]) -> None:
        self.graphs = graphs
        self.makers: dict[Value | None, Step] = {}
        for graph in graphs:
            self.makers.update({each.value: each for each in graph.initializers})
            self.makers.update({v: node for node in graph.listed for v in node.outputs if v})
        self.ranks: dict[Step | Value, int] = {}
        self.colours: dict[bool, dict[Step, bytes]] = {False: {}, True: {}}
        self.is_coloured: dict[bool, dict[Step, bool]] = {False: {}, True: {}}

    @functools.cached_property
    def _slots(self) -> dict[Value | None, int]:
        """Which of its maker's outputs each value is."""
        slots = dict.fromkeys(self.makers, 0)
        for node in (node for graph in self.graphs for node in graph.listed):
            slots.update(zip(node.outputs, itertools.count()))
        return slots

    def run(self) -> None:
        for step in _after_needs(self._roots(self.graphs[-1]), self._needs, {}):
            self.ranks[step] = len(self.ranks)
        for graph in self.graphs:
            graph.nodes = sorted(graph.listed, key=self.ranks.__getitem__)
            graph.initializers.sort(key=self.ranks.__getitem__)

    def _needs(self, step: Step) -> Iterable[Step | None]:
        if isinstance(step, Initializer):
            return ()
        inputs = map(self.makers.get, step.inputs)
        return itertools.chain(inputs, *map(self._roots, step.graphs)) if step.graphs else inputs

    def _roots(self, graph: Graph) -> Iterator[Step | None]:
        for each in graph.inputs:
            self.ranks[each.value] = len(self.ranks)
        yield from (node for node in graph.listed if node.purity is Purity.IMPURE)
        yield from (self.makers.get(output.value) for output in graph.outputs)
        if unused := [step for step in graph.steps() if step not in self.ranks]:
            yield from self._last_of(unused)

    def _last_of(self, unused: list[Step]) -> list[Step]:
        """Return those that no other uses, by what they compute. Listed order breaks a tie."""
        users = collections.Counter(self.makers.get(v) for step in unused for v in _uses(step))
        last = [step for step in unused if step not in users]
        if len(last) == 1:
            return last
        outlines = self._colour(last, users, with_content=False)
        counts = collections.Counter(outlines[step] for step in last)
        tied = [step for step in last if counts[outlines[step]] > 1]
        contents = self._colour(tied, users, with_content=True)
        return sorted(last, key=lambda step: (outlines[step], contents.get(step, b"")))

    def _colour(
        self, steps: list[Step], users: dict[Step | None, int], with_content: bool
    ) -> dict[Step, bytes]:
        """Digest each step by all that leads to it from what is in order already."""
        colours = self.colours[with_content]

        def unplaced(step: Step) -> list[Step | None]:
            makers = map(self.makers.get, _uses(step))
            return [maker for maker in makers if maker not in self.ranks]

        inner: dict[Value | None, object] = {}

        def of_value(value: Value | None) -> object:
            if value is None or value in inner:
                return inner.get(value)
            if (maker := self.makers.get(value)) is None:
                return self.ranks[value]
            return self.ranks.get(maker, colours.get(maker)), self._slots[value]

        def of_graph(graph: Graph) -> object:
            inner.update({each.value: (slot, each.type) for slot, each in enumerate(graph.inputs)})
            digests = []
            for step in graph.steps():
                digests.append(fingerprint(of_step(step)))
                inner.update({each: (digests[-1], self._slots[each]) for each in results(step)})
            return sorted(digests), [(of_value(each.value), each.type) for each in graph.outputs]

        def of_part(part: Any) -> object:
            match part:
                case Weight():
                    return part if with_content else str(part)
                case Sparse():
                    return part.shape, of_part(part.indices), of_part(part.values)
                case Graph():
                    return of_graph(part)
                case tuple():
                    return tuple(map(of_part, part))
            return part

        def of_step(step: Step) -> object:
            if isinstance(step, Initializer):
                return of_part(step.tensor)
            return (
                (step.domain, step.op_type, step.function and step.function.name),
                {name: of_part(value) for name, value in step.attributes.items()},
                [of_value(value) for value in step.inputs],
                [value is None for value in step.outputs],
            )

        for step in _after_needs(steps, unplaced, self.is_coloured[with_content]):
            colours[step] = fingerprint((of_step(step), users.get(step, 0)))
        return colours
