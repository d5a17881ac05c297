"""Turns the repeats that the core finds into edits that keep a model valid and its interface."""

import collections
import math
from typing import Any, NamedTuple, TypeAlias

from structhash._core import dedup, structural_hash
from structhash._errors import UnreadableError
from structhash.adapters.onnx._frontend import Edits, FunctionId
from structhash.adapters.onnx._order import put_in_order
from structhash.adapters.onnx._reader import Body, Reader
from structhash.adapters.onnx._repeats import Repeats
from structhash.adapters.onnx._roots import read_model
from structhash.adapters.onnx._terms import (
    Function,
    Graph,
    Initializer,
    Node,
    Step,
    Value,
    is_runtimes_own,
    results,
)
from structhash.passes._report import Change, Report, Result, Root

# The opset from which `Identity` takes a type. ONNX allows more types, but onnxruntime does not.
_COPIED_FROM = {
    **{f"tensor({element})": 1 for element in ("bool", "string", "float16", "float", "double")},
    **{f"tensor({sign}int{bits})": 1 for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"tensor(float8{form})": 19 for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")},
    "tensor(bfloat16)": 13,
}


class Item(NamedTuple):
    """A part of a model, as a report names it."""

    kind: str
    """`"weight"`, `"node"` or `"function"`."""
    name: str
    """A weight's or function's name, or that of a node's first output."""


_Merge: TypeAlias = tuple[str, str, str, str]
"""The fields of two items, which are made only if the report is read."""


def deduplicate(model: Root) -> Result[Root]:
    """Merge a model's equal initializers, nodes and functions, in place.

    Whatever may be random or is unknown never merges, and the model's inputs and outputs stay as
    they are. A model that cannot be read whole raises `TypeError`, and is left as it was.

    Args:
        model: A `ModelProto`, an `onnx_ir.Model` or a `ModelFile`.

    Returns:
        The model, and a report in which each change is a removed `Item` and the one that was kept.
    """
    merges: list[_Merge] = []
    while True:
        reader, source, _ = read_model(model)
        merger = _Merger(reader, source)
        merges += merger.run()
        # A new Identity may repeat one that was there.
        if not merger.has_copied:
            break
    return Result(model, Report(len(merges), lambda: map(_change, merges)))


class _Merger:
    """Works from callees to callers, since merges in functions can make them equal, then calls."""

    def __init__(self, reader: Reader, model: Any) -> None:
        self._reader, self._model = reader, model
        self._functions = reader.functions
        self._keys = list(reader.sources)
        self._numbers = {reader.functions[key]: number for number, key in enumerate(self._keys)}
        """For each function, the place of the one that is kept for it."""
        self._merges: list[_Merge] = []
        self.has_copied = False
        # What cannot be changed or read must fail before the first edit. Hashing reads tensors.
        _require_editable(reader)
        structural_hash([*self._numbers], skip_tensor_content=False, ignore={"function"})
        self._repeats = Repeats(list(reader.bodies.values()))

    def run(self) -> list[_Merge]:
        for level in self._levels():
            kept = self._match(level)
            if self._merge_inside(kept) and len(kept) > 1:
                for key in kept:
                    self._reader.read_again(key)
                self._match(kept)
                for function in map(self._functions.__getitem__, level):
                    self._numbers[function] = self._numbers[self._kept(function)]
        self._merge_inside([None])
        gone = {key for key, each in self._functions.items() if self._kept(each) is not each}
        self._reader.frontend.remove_functions(self._model, gone)
        return self._merges

    def _levels(self) -> list[list[FunctionId]]:
        """Group the functions by their longest chains of calls, which equal ones share."""
        heights: dict[FunctionId | None, int] = {}
        for key, body in self._reader.bodies.items():
            heights[key] = max((heights[callee] + 1 for callee in body.calls.values()), default=0)
        levels = collections.defaultdict(list)
        for key in self._keys:
            levels[heights[key]].append(key)
        return [levels[height] for height in sorted(levels)]

    def _kept(self, function: Function) -> Function:
        return self._functions[self._keys[self._numbers[function]]]

    def _match(self, keys: list[FunctionId]) -> list[FunctionId]:
        """Number the functions that are equal but for their names alike, and return the firsts."""
        if len(keys) == 1:
            return keys
        described = []
        for key in keys:
            put_in_order(self._reader.bodies[key].graphs)
            function = self._functions[key]
            callees = [each and self._numbers[each] for each in function.body.callees()]
            described.append((function, callees, is_runtimes_own(function.domain) and key))
        firsts = dedup(described, ignore={"name", "function"})
        for key, first in zip(keys, firsts, strict=True):
            if key != keys[first]:
                old, new = self._functions[key], self._functions[keys[first]]
                self._numbers[old] = self._numbers[new]
                self._merges.append(("function", old.label, "function", new.label))
        return [key for key, first in zip(keys, firsts, strict=True) if key == keys[first]]

    def _merge_inside(self, keys: list[FunctionId] | list[None]) -> bool:
        """Merge what these bodies repeat, and return whether any of them changed."""
        bodies = [self._reader.bodies[key] for key in keys]
        plan = _Plan(bodies, self._repeats.find(bodies, self._numbers))
        for call in (call for body in bodies for call in body.calls):
            if call.function and self._kept(call.function) is not call.function:
                plan.edits.calls[call] = self._kept(call.function)
        self._reader.frontend.apply(plan.edits)
        self._merges += plan.merges
        self.has_copied |= bool(plan.edits.copies)
        return bool(plan.merges or plan.edits.calls)


def _require_editable(reader: Reader) -> None:
    """Refuse what only a model that was built by hand can hold."""
    seen = set()
    for graph in (graph for body in reader.bodies.values() for graph in body.graphs):
        source = getattr(graph.source, "graph", graph.source)  # An onnx_ir function wraps one.
        if id(source) in seen or type(source).__name__ == "GraphView":
            raise UnreadableError(
                f"the graph {source.name!r} is a view or is in two places, so it cannot be "
                "changed alone; put its clone() there"
            )
        seen.add(id(source))


class _Plan:
    """The edits for those repeats that can go."""

    def __init__(self, bodies: list[Body], repeats: list[tuple[Step, Step]]) -> None:
        self.edits = Edits()
        self.merges: list[_Merge] = []
        self._inner_names: dict[Graph, set[str]] = {}
        if repeats:
            self._survey(bodies)
        for repeat, first in repeats:
            self._merge(repeat, first)

    def _survey(self, bodies: list[Body]) -> None:
        self._homes: dict[Step, Graph] = {}
        self._output_types: dict[Value, str] = {}
        self._opsets: dict[Graph, int] = {}
        # A custom operator's subgraph may not be able to take another value from outside.
        self._enclosures: dict[Graph, Graph] = {}
        for body in bodies:
            self.edits.graphs += body.graphs
            self._enclosures[body.root] = body.root
            for graph in reversed(body.graphs):
                self._homes.update(dict.fromkeys(graph.steps(), graph))
                self._output_types.update({each.value: each.type for each in graph.outputs})
                self._opsets[graph] = body.opsets.get("", 0)
                for node in (node for node in graph.listed if node.graphs):
                    is_open = not node.domain and node.op_type in ("If", "Loop", "Scan")
                    for inner in node.graphs:
                        self._enclosures[inner] = self._enclosures[graph] if is_open else inner

    def _merge(self, repeat: Step, first: Step) -> None:
        graph, home = self._homes[repeat], self._homes[first]
        if self._enclosures[graph] is not self._enclosures[home]:
            return
        pairs = dict(zip(results(repeat), results(first), strict=True))
        shadowed = self._names_inside(home)
        is_plain = not shadowed and self._output_types.keys().isdisjoint(pairs)
        if not is_plain and not self._keep_names(repeat, first, pairs, shadowed):
            return
        self.edits.replaced.update(pairs)
        if isinstance(repeat, Node):
            self.edits.removed.add(repeat)
        self.merges.append(_item(repeat) + _item(first))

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
        return self._opsets[self._homes[repeat]] >= _COPIED_FROM.get(declared, math.inf)

    def _names_inside(self, graph: Graph) -> set[str]:
        """Return the names that subgraphs define, which would hide a value of the graph."""
        if graph not in self._inner_names:
            names = self._inner_names[graph] = set()
            for inner in (inner for node in graph.listed for inner in node.graphs):
                names.update(value.label for value in inner.values() if value.label)
                names.update(self._names_inside(inner))
        return self._inner_names[graph]


def _item(step: Step) -> tuple[str, str]:
    return ("node", step.result_label()) if isinstance(step, Node) else ("weight", step.value.label)


def _change(merge: _Merge) -> Change:
    return Change(Item(*merge[:2]), Item(*merge[2:]))
