"""Reads a model's graph and functions, each after those that it calls."""

import graphlib
from collections.abc import Iterable
from typing import Any

from structhash._core import OnnxGraphs, OnnxTerm
from structhash.adapters.onnx._frontend import Frontend, function_id
from structhash.adapters.onnx._messages import unique
from structhash.adapters.onnx._terms import Main, function_label


class Reader:
    """Reads the parts of one model, or with no `model`, one part that must need no other.

    A body is a function or the main graph, and goes by its number. `function` stands in for the
    model's function of its name.
    """

    def __init__(self, frontend: Frontend, model: Any = None, function: Any = None) -> None:
        self.frontend, self.model = frontend, model
        self.header = None if model is None else frontend.header(model)
        stored = self.header.functions if self.header else ()
        sources = unique(((function_id(f), f) for f in stored), "the function")
        if function is not None:
            sources[function_id(function)] = function
        self.keys, self.functions, self.main = [*sources], [*sources.values()], len(sources)
        self.graphs = OnnxGraphs(frontend, self.keys, self.header.opsets if self.header else None)
        self.calls: dict[int, list[int]] = {}
        """For each body that has been read, the function of each call. Callees come first."""

    def label(self, function: int) -> str:
        return function_label(*self.keys[function])

    def read_graph(self, source: Any) -> None:
        opsets = {} if self.header else self.frontend.opsets(source)
        calls = self.graphs.read(self.main, source, opsets)
        self.read_functions(calls)
        self._link(self.main, calls)

    def read_functions(self, functions: Iterable[int]) -> None:
        """Read these functions and all that they call."""
        pending, calls = list(functions), {}
        while pending:
            if (function := pending.pop()) not in calls and function not in self.calls:
                calls[function] = self._read(function)
                pending += calls[function]
        try:
            order = list(graphlib.TopologicalSorter(calls).static_order()) if calls else []
        except graphlib.CycleError as cycle:
            label = self.label(cycle.args[1][0])
            raise ValueError(f"the function {label} calls itself, which ONNX forbids") from None
        for function in order:
            if function in calls:
                self._link(function, calls[function])

    def read_again(self, function: int) -> None:
        """Bring a function up to date with edits to its body."""
        self._link(function, self._read(function))

    def put_in_order(self) -> None:
        for body in self.calls:
            self.graphs.put_in_order(body)

    def main_term(self) -> Main:
        inputs, outputs = self.graphs.interface(self.main)
        return Main(tuple(inputs), tuple(outputs), OnnxTerm(self.graphs, self.main))

    def _read(self, function: int) -> list[int]:
        source = self.functions[function]
        return self.graphs.read(function, source, self.frontend.opsets(source))

    def _link(self, body: int, calls: list[int]) -> None:
        self.graphs.link(body)
        self.calls[body] = calls
