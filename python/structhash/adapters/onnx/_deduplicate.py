"""Merges what a model repeats, from its innermost functions to its graph."""

import collections
from typing import NamedTuple

from structhash._core import OnnxTerm, dedup, structural_hash
from structhash._errors import UnreadableError
from structhash.adapters.onnx._frontend import Edits
from structhash.adapters.onnx._reader import Reader
from structhash.adapters.onnx._roots import read_model
from structhash.passes._report import Change, Report, Result


class Item(NamedTuple):
    """A part of a model, as a report names it."""

    kind: str
    """`"weight"`, `"node"` or `"function"`."""
    name: str
    """A weight's or function's name, or that of a node's first output."""


type _Merge = tuple[str, str, str, str]
"""The fields of two items, which are made only if the report is read."""


def deduplicate[Root](model: Root) -> Result[Root]:
    """Merge a model's equal initializers, nodes and functions, in place.

    Whatever may be random or is unknown never merges, and the model's inputs and outputs stay as
    they are. A model that cannot be read whole raises `TypeError`, and is left as it was.

    Args:
        model: A `ModelProto`, an `onnx_ir.Model` or a `ModelFile`.

    Returns:
        The model, and a report in which each change is a removed `Item` and the one that was kept.
    """
    return Result(model, merge_repeats(model, read_model(model)[0]))


def merge_repeats(model: object, reader: Reader) -> Report:
    """`deduplicate`, for a model that has just been read, and has not been put in order."""
    merger = _Merger(reader)
    merges = merger.run()
    # A new Identity may repeat one that was there.
    while merger.has_copied:
        merger = _Merger(read_model(model)[0])
        merges += merger.run()
    return Report(len(merges), lambda: map(_change, merges))


class _Merger:
    """Works from callees to callers, since merges in functions can make them equal, then calls."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._graphs = reader, reader.graphs
        self._kept = list(range(len(reader.functions)))
        """For each function, the one that is kept for it."""
        self._merges: list[_Merge] = []
        self.has_copied = False
        # What cannot be changed or read must fail before the first edit. Hashing reads tensors.
        _require_editable(reader)
        if reader.functions:
            structural_hash(OnnxTerm(self._graphs, self._kept), skip_tensor_content=False)
        for body in reader.calls:
            self._graphs.survey(body)

    def run(self) -> list[_Merge]:
        reader = self._reader
        for level in self._levels():
            kept = self._match(level)
            if self._merge_inside(kept) and len(kept) > 1:
                for function in kept:
                    reader.read_again(function)
                self._match(kept)
                for function in level:
                    self._kept[function] = self._kept[self._kept[function]]
        self._merge_inside([reader.main])
        gone = {key for number, key in enumerate(reader.keys) if self._kept[number] != number}
        reader.frontend.remove_functions(reader.model, gone)
        return self._merges

    def _levels(self) -> list[list[int]]:
        """Group the functions by their longest chains of calls, which equal ones share."""
        heights: dict[int, int] = {}
        for body, calls in self._reader.calls.items():
            heights[body] = max((heights[callee] + 1 for callee in calls), default=0)
        levels = collections.defaultdict(list)
        for function in range(len(self._kept)):
            levels[heights[function]].append(function)
        return [levels[height] for height in sorted(levels)]

    def _match(self, functions: list[int]) -> list[int]:
        """Keep the first of the functions that are equal but for their names, and return those."""
        if len(functions) == 1:
            return functions
        graphs, label, described = self._graphs, self._reader.label, []
        for function in functions:
            graphs.put_in_order(function)
            callees = [None if n is None else self._kept[n] for n in graphs.callees(function)]
            own = function if graphs.is_runtimes_own(function) else None
            described.append((OnnxTerm(graphs, function, is_anonymous=True), callees, own))
        for function, first in zip(functions, dedup(described), strict=True):
            if function != (kept := functions[first]):
                self._kept[function] = kept
                self._merges.append(("function", label(function), "function", label(kept)))
        return [function for function in functions if self._kept[function] == function]

    def _merge_inside(self, bodies: list[int]) -> bool:
        """Merge what these bodies repeat, and return whether any of them changed."""
        frontend, has_changed = self._reader.frontend, False
        for body in bodies:
            described, merges, calls = self._graphs.merge(body, self._kept)
            edits = [Edits(**fields) for fields in described]
            frontend.apply(edits)
            for call, function in calls:
                frontend.redirect(call, self._reader.keys[function])
            self._merges += merges
            self.has_copied |= any(each.copies for each in edits)
            has_changed |= bool(merges or calls)
        return has_changed


def _require_editable(reader: Reader) -> None:
    """Refuse what only a model that was built by hand can hold."""
    seen = set()
    for source in (source for body in reader.calls for source in reader.graphs.sources(body)):
        graph = getattr(source, "graph", source)  # An onnx_ir function wraps one.
        if id(graph) in seen or type(graph).__name__ == "GraphView":
            raise UnreadableError(
                f"the graph {graph.name!r} is a view or is in two places, so it cannot be "
                "changed alone; put its clone() there"
            )
        seen.add(id(graph))


def _change(merge: _Merge) -> Change:
    return Change(Item(*merge[:2]), Item(*merge[2:]))
