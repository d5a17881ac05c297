"""Turns the repeats that the core finds into edits that keep a model valid and its interface."""

import functools
from typing import NamedTuple

from onnx.onnx_cpp2py_export import defs

from structhash._core import dedup
from structhash.adapters.onnx._frontend import Edits
from structhash.adapters.onnx._order import put_in_order
from structhash.adapters.onnx._reader import Body, Reader
from structhash.adapters.onnx._repeats import find_repeats
from structhash.adapters.onnx._roots import read_model
from structhash.adapters.onnx._terms import (
    Function,
    Graph,
    Initializer,
    Node,
    Step,
    Value,
    is_runtimes_own,
)
from structhash.passes._report import Change, Report, Result, Root


class Item(NamedTuple):
    """A part of a model, as a report names it."""

    kind: str
    """`"weight"`, `"node"` or `"function"`."""
    name: str
    """A weight's or function's name, or that of a node's first output."""


def deduplicate(model: Root) -> Result[Root]:
    """Merge a model's equal initializers, nodes and functions, in place.

    Whatever may be random or is unknown never merges, and the model's inputs and outputs stay as
    they are. A model that cannot be read whole raises `TypeError`, and is left as it was.

    Args:
        model: A `ModelProto`, an `onnx_ir.Model` or a `ModelFile`.

    Returns:
        The model, and a report in which each change is a removed `Item` and the one that was kept.
    """
    changes: list[Change] = []
    while True:
        reader, source, _ = read_model(model)
        plan = _Plan(reader)
        if plan.merges:
            reader.frontend.apply(source, plan.edits)
        changes += [Change(_item(old), _item(new)) for old, new in plan.merges]
        # Merges inside two functions can make them equal, and then their calls.
        if not plan.merges or len(reader.functions) < 2:
            return Result(model, Report.of(changes))


def function_firsts(reader: Reader) -> dict[Function, Function]:
    """Return, for each function, the first that equals it but for its name."""
    functions = [reader.functions[key] for key in reader.sources]
    firsts = dedup(functions, ignore={"name"})
    return {
        function: function if is_runtimes_own(function.domain) else functions[first]
        for function, first in zip(functions, firsts, strict=True)
    }


class _Plan:
    def __init__(self, reader: Reader) -> None:
        self.edits = Edits()
        self.merges: list[tuple[Step | Function, Step | Function]] = []
        self._inner_names: dict[Graph, set[str]] = {}

        for key, body in reader.bodies.items():
            if key is not None:
                put_in_order(body.graphs)
        firsts = function_firsts(reader)
        for key, function in reader.functions.items():
            if (kept := firsts[function]) is not function:
                self.edits.functions.add(key)
                self.merges.append((function, kept))
        bodies = [body for key, body in reader.bodies.items() if key not in self.edits.functions]
        for call in (call for body in bodies for call in body.calls):
            if call.function and firsts[call.function] is not call.function:
                self.edits.calls[call] = firsts[call.function]

        numbers = {function: number for number, function in enumerate(firsts)}
        if repeats := find_repeats(bodies, {old: numbers[new] for old, new in firsts.items()}):
            self._survey(bodies)
        for repeat, first in repeats:
            self._merge(repeat, first)

    def _survey(self, bodies: list[Body]) -> None:
        self._homes: dict[Step, Graph] = {}
        self._output_types: dict[Value, str] = {}
        self._opsets: dict[Graph, int | None] = {}
        # A custom operator's subgraph may not be able to take another value from outside.
        self._enclosures: dict[Graph, Graph] = {}
        for body in bodies:
            self.edits.graphs += body.graphs
            self._enclosures[body.root] = body.root
            for graph in reversed(body.graphs):
                self._homes.update(dict.fromkeys(graph.steps(), graph))
                self._output_types.update({each.value: each.type for each in graph.outputs})
                self._opsets[graph] = body.opsets.get("")
                for node in graph.listed:
                    is_open = not node.domain and node.op_type in ("If", "Loop", "Scan")
                    for inner in node.graphs:
                        self._enclosures[inner] = self._enclosures[graph] if is_open else inner

    def _merge(self, repeat: Step, first: Step) -> None:
        graph, home = self._homes[repeat], self._homes[first]
        if self._enclosures[graph] is not self._enclosures[home]:
            return
        pairs = dict(zip(_results(repeat), _results(first), strict=True))
        shadowed = self._names_inside(home)
        is_plain = not shadowed and self._output_types.keys().isdisjoint(pairs)
        if not is_plain and not self._keep_names(repeat, first, pairs, shadowed):
            return
        self.edits.replaced.update(pairs)
        if isinstance(repeat, Node):
            self.edits.removed.add(repeat)
        self.merges.append((repeat, first))

    def _keep_names(
        self, repeat: Step, first: Step, pairs: dict[Value, Value], shadowed: set[str]
    ) -> bool:
        """Plan how the graph keeps its outputs, if it can and no subgraph hides what is kept."""
        graph, home = self._homes[repeat], self._homes[first]
        heirs, copies = {}, []
        for old, new in pairs.items():
            if old in self._output_types:
                is_free = new not in self._output_types and new not in self.edits.heirs
                is_near = graph is home and isinstance(first, Node)
                if is_free and is_near and old.label not in shadowed:
                    heirs[new] = old
                    continue
                if not self._can_copy(repeat, old):
                    return False
                copies.append(old)
            if self.edits.heirs.get(new, new).label in shadowed:
                return False
        self.edits.heirs.update(heirs)
        self.edits.copies.update(copies)
        return True

    def _can_copy(self, repeat: Step, output: Value) -> bool:
        """Whether an `Identity` can stand in for the node that makes an output, and is less."""
        if isinstance(repeat, Initializer) or (repeat.domain, repeat.op_type) == ("", "Identity"):
            return False
        declared = self._output_types[output].partition("[")[0]
        return declared in _identity_types(self._opsets[self._homes[repeat]])

    def _names_inside(self, graph: Graph) -> set[str]:
        """Return the names that subgraphs define, which would hide a value of the graph."""
        if graph not in self._inner_names:
            names = self._inner_names[graph] = set()
            for inner in (inner for node in graph.listed for inner in node.graphs):
                names.update(value.label for value in inner.values() if value.label)
                names.update(self._names_inside(inner))
        return self._inner_names[graph]


def _results(step: Step) -> list[Value]:
    return [step.value] if isinstance(step, Initializer) else [*filter(None, step.outputs)]


def _item(part: Step | Function) -> Item:
    if isinstance(part, Node):
        return Item("node", part.result_label())
    if isinstance(part, Initializer):
        return Item("weight", part.value.label)
    return Item("function", part.label)


@functools.cache
def _identity_types(opset: int | None) -> frozenset[str]:
    if not opset:
        return frozenset()
    [constraint] = defs.get_schema("Identity", opset).type_constraints
    return frozenset(constraint.allowed_type_strs)
