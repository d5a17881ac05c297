"""Asks the core which initializers and nodes of a model repeat an earlier one."""

import collections
from collections.abc import Callable, Mapping
from typing import Any

from structhash._core import dataflow_cse, dedup
from structhash.adapters.onnx._reader import Body
from structhash.adapters.onnx._terms import Function, Graph, Node, Purity, Sparse, Step, Value
from structhash.adapters.onnx._weights import SMALL, Weight, weights_in


def _stored_weights(graph: Graph) -> list[Weight]:
    """Return the tensors of a graph's initializers and attributes, but not of its subgraphs."""
    held: list[object] = [each.tensor for each in graph.initializers]
    held += [value for node in graph.listed for value in node.attributes.values()]
    return [weight for value in held if type(value) is not int for weight in weights_in(value)]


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


def _pinned_values(graphs: list[Graph]) -> set[Value]:
    """Return the values that may neither go nor gain a user. Subgraphs and callees come first."""
    pinned: set[Value] = set()
    updated: list[Value | None] = []
    updaters: set[Graph] = set()
    for graph in graphs:
        # Neither a name that something mentions nor a subgraph's borrowed output can change.
        pinned.update(graph.named.values())
        pinned.update({each.value for each in graph.outputs}.intersection(graph.captures))
        for node in graph.listed:
            if node.op_type == "BatchNormalization" and _is_training(node):
                # onnxruntime writes the running mean and variance over these inputs.
                updated += node.inputs[3:]
            elif updaters and not updaters.isdisjoint(
                (*node.graphs, node.function and node.function.body)
            ):
                updated += node.inputs
            else:
                continue
            updaters.add(graph)
            pinned.update(filter(None, node.outputs))
    # An output may share its memory with an input, as that of an Identity does.
    nodes = (node for graph in graphs for node in graph.listed) if updated else ()
    makers = {value: node for node in nodes for value in node.outputs}
    while updated:
        if (value := updated.pop()) is not None:
            pinned.add(value)
            if maker := makers.pop(value, None):
                updated += maker.uses()
    return pinned


def _is_training(normalization: Node) -> bool:
    return any(normalization.outputs[1:]) or normalization.attributes.get("training_mode", 0) != 0


class Repeats:
    """Searches the bodies of one model. All that can fail is done as this is made."""

    def __init__(self, bodies: list[Body]) -> None:
        graphs = [graph for body in bodies for graph in body.graphs]
        self._weights = _weight_classes([w for graph in graphs for w in _stored_weights(graph)])
        self._pinned = _pinned_values(graphs)

    def find(
        self, bodies: list[Body], functions: Mapping[Function, int]
    ) -> list[tuple[Step, Step]]:
        """Return each repeat with the step that it equals. Equal `functions` have one number."""
        describer = _Describer(self._weights, self._pinned, functions)
        roots = [describer.region(body.root) for body in bodies]
        classes: list[int | None] = [*dedup(describer.heads)]
        for number in describer.fixed:
            classes[number] = None
        steps: list[Any] = describer.steps
        return [(steps[old], steps[new]) for old, new in dataflow_cse(roots, classes)]


class _Describer:
    """Describes graphs as `dataflow_cse` takes them."""

    def __init__(
        self, weights: dict[Weight, int], pinned: set[Value], functions: Mapping[Function, int]
    ) -> None:
        self.weights, self.pinned, self.functions = weights, pinned, functions
        self.steps: list[Step | None] = []
        self.heads: list[object] = []
        """For each step, all that it is but its wiring and its subgraphs."""
        self.fixed: list[int] = []
        """The steps that never merge."""

    def region(self, graph: Graph) -> tuple[list[Value], list[object]]:
        operations = [
            self._operation(each, self._plain(each.tensor), True, [], [each.value])
            for each in graph.initializers
        ]
        operations += map(self._node, graph.listed)
        signature = [each.type for each in graph.inputs], [each.type for each in graph.outputs]
        # A default is no part of `signature`, so a graph that has one never merges.
        is_whole = not graph.named and all(each.default is None for each in graph.inputs)
        results: list[Value | None] = [each.value for each in graph.outputs]
        operations.append(self._operation(None, signature, is_whole, results, []))
        return [each.value for each in graph.inputs], operations

    def _node(self, node: Node) -> object:
        inputs, outputs, attributes = node.inputs, node.outputs, node.attributes
        is_pure = node.purity is Purity.PURE
        is_bare = not inputs and len(attributes) == len(outputs) == 1 and not node.devices
        if is_bare and outputs[0] and outputs[0].constant:
            return self._operation(node, self._plain(outputs[0].constant), is_pure, [], outputs)
        has_gaps = None in inputs or None in outputs
        head = (
            node.op_type,
            node.domain,
            node.overload,
            node.opset,
            node.devices,
            node.function and self.functions[node.function],
            has_gaps and (*map(bool, inputs), None, *map(bool, outputs)),
            *attributes,
            *map(self._plain, attributes.values()),
        )
        regions = tuple(map(self.region, node.graphs)) if node.graphs else ()
        return self._operation(node, head, is_pure, inputs, outputs, regions)

    def _operation(
        self,
        step: Step | None,
        head: object,
        is_pure: bool,
        inputs: list[Value | None],
        outputs: list[Value | None],
        regions: tuple[object, ...] = (),
    ) -> object:
        number = len(self.steps)
        self.steps.append(step)
        self.heads.append(head)
        if not is_pure or not self.pinned.isdisjoint(outputs):
            self.fixed.append(number)
        return number, inputs, outputs, regions

    def _plain(self, value: Any) -> object:
        """Return an attribute with its tensors as numbers, and without its graphs.

        No attribute holds `None`, so that marks them.
        """
        if type(value) is int:
            return value
        match value:
            case Weight():
                return None, self.weights[value]
            case Sparse():
                return None, value.shape, *map(self._plain, weights_in(value))
            case Graph():
                return None, None
            case (Weight() | Sparse() | Graph(), *_):
                return tuple(map(self._plain, value))
        return value
