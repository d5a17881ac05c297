"""Changes a protobuf's graphs in place, copying no tensor."""

from collections.abc import Callable
from typing import Any

from structhash.adapters.onnx._frontend import Edits


def apply(edits: Edits) -> None:
    graph = edits.graph
    for node, slot, name in (*edits.rewired, *edits.renamed_inputs):
        node.input[slot] = name
    for node, slot, name in edits.renamed_outputs:
        node.output[slot] = name
    if edits.removed:
        stored = graph.node[:]
        places = {id(node): place for place, node in enumerate(stored)}
        for node, output, _, copied in edits.copies:
            stored.append(graph.node.add(op_type="Identity", input=[copied], output=[output]))
            places[id(stored[-1])] = places[id(node)]
        for node in edits.removed:
            del places[id(node)]
        graph.node.sort(key=lambda node: places.get(id(node), len(stored)))
        del graph.node[len(places) :]
    gone = set(edits.lost_names)
    remove(graph.value_info, lambda info: info.name in gone)
    if edits.removed_initializers:
        remove(graph.initializer, lambda tensor: tensor.name in gone)
        remove(graph.sparse_initializer, lambda sparse: sparse.values.name in gone)


def remove(messages: Any, is_gone: Callable[[Any], bool]) -> None:
    # Sorting moves only pointers, and one deletion keeps this linear.
    if count := sum(map(is_gone, messages[:])):
        messages.sort(key=is_gone)
        del messages[-count:]
