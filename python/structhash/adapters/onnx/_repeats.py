"""Asks the core which initializers and nodes of a model repeat an earlier one."""

import collections
import functools
from collections.abc import Callable, Iterable
from typing import Any

from structhash._core import Program, dedup
from structhash.adapters.onnx._reader import Body
from structhash.adapters.onnx._terms import (
    Function,
    Graph,
    Initializer,
    Node,
    Purity,
    Sparse,
    Step,
    Value,
)
from structhash.adapters.onnx._weights import SMALL, Weight, weights_in
from structhash.ir import ssa

_NONE: Any = ()
"""In place of an empty table, which costs more to build."""


def stored_weights(graph: Graph) -> list[Weight]:
    """Return the tensors of a graph's initializers and attributes, but not of its subgraphs."""
    held = [each.tensor for each in graph.initializers]
    held += [value for node in graph.listed for value in node.attributes.values()]
    return [weight for value in held for weight in weights_in(value)]


def _weight_classes(weights: list[Weight]) -> dict[Weight, int]:
    """Number the weights, the equal ones alike. Only those that tie are ever held whole."""

    def split(group: list[Weight], describe: Callable[[Weight], object]) -> list[list[Weight]]:
        parts = collections.defaultdict(list)
        for weight, first in zip(group, dedup(list(map(describe, group))), strict=True):
            parts[first].append(weight)
        return [part for part in parts.values() if len(part) > 1]

    classes = {weight: number for number, weight in enumerate(weights)}
    for alike in split(weights, lambda weight: (weight.type, weight.shape)):
        is_large = alike[0].nbytes >= SMALL
        for tied in split(alike, Weight.sample) if is_large else [alike]:
            for equal in split(tied, Weight.cheapest_content):
                classes.update(dict.fromkeys(equal, classes[equal[0]]))
    return classes


def find_repeats(bodies: list[Body], functions: dict[Function, int]) -> list[tuple[Step, Step]]:
    """Return each repeat with the step that it equals. Equal `functions` have one number."""
    graphs = [graph for body in bodies for graph in body.graphs]
    describer = _Describer(graphs, functions)
    holders = [
        ssa.Operation("body", regions=(describer.region(body.root),), isolated=True)
        for body in bodies
    ]
    program = Program(ssa.Region([ssa.Block((), holders)]))

    @functools.cache
    def step(index: int) -> Step:
        return describer.steps[int(program.operation(index).location)]

    return [(step(old), step(new)) for old, new in program.plan_cse(only_constants=False).steps()]


class _Describer:
    """Describes graphs as SSA."""

    def __init__(self, graphs: list[Graph], functions: dict[Function, int]) -> None:
        self.functions = functions
        self.classes = _weight_classes([w for graph in graphs for w in stored_weights(graph)])
        self.values = {value: ssa.Value("") for graph in graphs for value in graph.values()}
        self.steps: list[Step] = []
        self.opcodes: dict[object, str] = {}
        """A short name for all of a node but its wiring and its attributes' values."""
        # Neither a name that something mentions nor a subgraph's borrowed output can change.
        self.pinned = {value for graph in graphs for value in graph.named.values()}
        for graph in graphs:
            self.pinned.update({each.value for each in graph.outputs}.intersection(graph.captures))

    def region(self, graph: Graph) -> ssa.Region:
        operations = [self._constant(each, each.value, each.tensor) for each in graph.initializers]
        operations += map(self._node, graph.listed)
        signature = (
            [(each.type, each.default is None) for each in graph.inputs],
            [each.type for each in graph.outputs],
        )
        # A default is no part of `signature`, so a graph that has one never merges.
        is_whole = not graph.named and all(each.default is None for each in graph.inputs)
        operations.append(
            ssa.Operation(
                ssa.RETURN,
                [self.values[each.value] for each in graph.outputs],
                properties={"signature": signature},
                effects=ssa.PURE if is_whole else ssa.ALLOCATES,
                terminator=True,
            )
        )
        return ssa.Region([ssa.Block([self.values[i.value] for i in graph.inputs], operations)])

    def _constant(self, step: Step, value: Value, tensor: Weight | Sparse) -> ssa.Operation:
        return self._operation(step, ssa.CONSTANT, (), [value], (self._plain(tensor),), ())

    def _node(self, node: Node) -> ssa.Operation:
        inputs, outputs = [*filter(None, node.inputs)], [*filter(None, node.outputs)]
        if outputs and outputs[0].constant and len(node.attributes) == len(node.outputs) == 1:
            has_more = inputs or node.devices or node.function or node.purity is not Purity.PURE
            if not has_more:
                return self._constant(node, outputs[0], outputs[0].constant)
        has_gaps = len(inputs) + len(outputs) < len(node.inputs) + len(node.outputs)
        head = (
            (node.domain, node.op_type, node.overload, node.opset, node.devices),
            node.function and self.functions[node.function],
            has_gaps and tuple(tuple(map(bool, slots)) for slots in (node.inputs, node.outputs)),
            *node.attributes,
        )
        opcode = self.opcodes.get(head) or self.opcodes.setdefault(head, str(len(self.opcodes)))
        values = tuple(map(self._plain, node.attributes.values()))
        regions = tuple(map(self.region, node.graphs))
        return self._operation(node, opcode, inputs, outputs, values, regions)

    def _operation(
        self,
        step: Step,
        opcode: str,
        inputs: Iterable[Value],
        outputs: list[Value],
        attributes: tuple[object, ...],
        regions: tuple[ssa.Region, ...],
    ) -> ssa.Operation:
        is_pure = isinstance(step, Initializer) or step.purity is Purity.PURE
        self.steps.append(step)
        return ssa.Operation(
            opcode,
            tuple(map(self.values.__getitem__, inputs)),
            tuple(map(self.values.__getitem__, outputs)),
            properties={"value": attributes} if attributes else _NONE,
            attributes=_NONE,
            regions=regions,
            effects=ssa.PURE if is_pure and self.pinned.isdisjoint(outputs) else ssa.ALLOCATES,
            location=len(self.steps) - 1,
        )

    def _plain(self, value: Any) -> object:
        """Return an attribute with its tensors as numbers, and without its graphs.

        No attribute holds `None`, so that marks them.
        """
        if type(value) is int:
            return value
        match value:
            case Weight():
                return None, self.classes[value]
            case Sparse():
                return None, value.shape, *map(self._plain, weights_in(value))
            case Graph():
                return None, None
            case (Weight() | Sparse() | Graph(), *_):
                return tuple(map(self._plain, value))
        return value
