"""Copies of an ONNX model that mean the same, or that differ in one way. No structhash here."""

import itertools

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, numpy_helper

RANDOM = {"Bernoulli", "Multinomial", "Dropout", "Gradient"}


def copied(model):
    copy = type(model)()
    copy.CopyFrom(model)
    return copy


def subgraphs(node):
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def graphs_in(graph):
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from graphs_in(inner)


def all_graphs(model):
    return [graph for root in (model.graph, *model.functions) for graph in graphs_in(root)]


def tensors_in(model):
    for graph in all_graphs(model):
        yield from getattr(graph, "initializer", ())
        for attribute in (attribute for node in graph.node for attribute in node.attribute):
            yield from [attribute.t] if attribute.HasField("t") else attribute.tensors


def _rename(graph, outer, fresh, kept=()):
    is_function = isinstance(graph, onnx.FunctionProto)
    named = [] if is_function else [*graph.input, *graph.initializer]
    own = [*graph.input] if is_function else [each.name for each in named]
    own += [name for node in graph.node for name in node.output]
    names = outer | {name: next(fresh) for name in own if name and name not in kept}
    lists = [graph.input, graph.output] if is_function else []
    for node in graph.node:
        lists += [node.input, node.output]
        node.name, node.doc_string = next(fresh), "A node."
        for inner in subgraphs(node):
            _rename(inner, names, fresh)
    for listed in lists:
        listed[:] = [names.get(name, name) for name in listed]
    for each in [*named, *graph.value_info, *([] if is_function else graph.output)]:
        each.name = names.get(each.name, each.name)


def _every_node(node):
    yield node
    for inner in subgraphs(node):
        yield from (each for graph in graphs_in(inner) for each in graph.node)


def _may_be_random(node):
    return any(
        each.op_type in RANDOM or "Random" in each.op_type or each.domain.startswith("custom")
        for each in _every_node(node)
    )


def _shuffle_nodes(graph, rng):
    """Lists the nodes in a random order that runs, with the random ones in their old order."""
    nodes = [copied(node) for node in graph.node]
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    waits, followers, last_random = [], [[] for _ in nodes], []
    for index, node in enumerate(nodes):
        used = {name for each in _every_node(node) for name in each.input}
        used |= {o.name for inner in subgraphs(node) for g in graphs_in(inner) for o in g.output}
        needs = {makers[name] for name in used if name in makers}
        if _may_be_random(node):
            needs, last_random = needs | set(last_random), [index]
        waits.append(len(needs))
        for need in needs:
            followers[need].append(index)
    ready = [index for index, count in enumerate(waits) if not count]
    del graph.node[:]
    while ready:
        index = ready.pop(rng.randrange(len(ready)))
        graph.node.append(nodes[index])
        for follower in followers[index]:
            waits[follower] -= 1
            ready += [follower] * (not waits[follower])
    assert len(graph.node) == len(nodes)


def _shuffle(messages, rng):
    items = [copied(item) for item in messages]
    rng.shuffle(items)
    del messages[:]
    messages.extend(items)


def store_another_way(tensor):
    array = numpy_helper.to_array(tensor)
    if tensor.data_type == TensorProto.STRING:
        return
    if tensor.HasField("raw_data"):
        other = onnx.helper.make_tensor(tensor.name, tensor.data_type, tensor.dims, array.ravel())
    else:
        other = numpy_helper.from_array(array, tensor.name)
    # The helpers round and saturate some values.
    if numpy_helper.to_array(other).tobytes() == array.tobytes():
        tensor.CopyFrom(other)


def disguised(model, rng):
    """A copy that is renamed, reordered and stored another way."""
    model = copied(model)
    model.producer_name, model.doc_string, model.graph.name = "another", "A model.", "other"
    model.metadata_props.add(key="author", value="someone")
    fresh = (f"v{number}" for number in itertools.count(rng.randrange(1 << 20)))
    _rename(
        model.graph, {}, fresh, {each.name for each in (*model.graph.input, *model.graph.output)}
    )
    for function in model.functions:
        _rename(function, {}, fresh)
    for tensor in tensors_in(model):
        store_another_way(tensor)
    for graph in reversed(all_graphs(model)):
        for node in graph.node:
            _shuffle(node.attribute, rng)
        _shuffle_nodes(graph, rng)
        if isinstance(graph, onnx.GraphProto):
            _shuffle(graph.initializer, rng)
    _shuffle(model.functions, rng)
    _shuffle(model.opset_import, rng)
    return model


def doubled(model):
    """A copy that computes everything twice. The second results are further outputs."""
    model, twin = copied(model), copied(model.graph)
    inputs = {each.name for each in twin.input}
    _rename(twin, {}, (f"twin{number}" for number in itertools.count()), inputs)
    model.graph.node.extend(twin.node)
    model.graph.initializer.extend(each for each in twin.initializer if each.name not in inputs)
    model.graph.output.extend(each for each in twin.output if each.name not in inputs)
    return model


def _change_tensor(tensor):
    array = numpy_helper.to_array(tensor).copy()
    if not array.size:
        tensor.dims.append(1)
    elif tensor.data_type == TensorProto.STRING:
        tensor.string_data[-1] += b"\0"
    else:
        array.reshape(-1).view(np.uint8)[-array.itemsize] ^= 1
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _change_attribute(attribute):
    match attribute.type:
        case AttributeProto.INT:
            attribute.i ^= 1
        case AttributeProto.FLOAT:
            attribute.f = -attribute.f if attribute.f == attribute.f else 0
        case AttributeProto.STRING:
            attribute.s += b"\0"
        case AttributeProto.INTS:
            attribute.ints.append(0)
        case AttributeProto.FLOATS:
            attribute.floats.append(0)
        case AttributeProto.STRINGS:
            attribute.strings.append(b"")
        case _:
            attribute.name += "_"


def _change_type(declared):
    if declared.HasField("tensor_type"):
        declared.tensor_type.shape.dim.add()
    else:
        declared.denotation += "IMAGE"


def mutants(model, rng):
    """Yields what was changed, and the changed copy."""

    def attempt(what, choices, change):
        copy = copied(model)
        if found := list(choices(copy)):
            change(rng.choice(found))
            yield what, copy

    def nodes(copy):
        return [node for graph in all_graphs(copy) for node in graph.node]

    def declared(copy):
        graphs = graphs_in(copy.graph)
        return [each.type for graph in graphs for each in (*graph.input, *graph.output)]

    def rewire(node):
        node.input[0] = next(name for name in node.input if name != node.input[0])

    def rename_output(graph):
        old = graph.output[0].name
        for each in (*graph.input, *graph.output, *graph.initializer):
            each.name = "renamed" if each.name == old else each.name
        for node in (node for inner in graphs_in(graph) for node in inner.node):
            for names in (node.input, node.output):
                names[:] = ["renamed" if name == old else name for name in names]

    def grow(field):
        return lambda message: setattr(message, field, getattr(message, field) + "x")

    def attributes(copy):
        return [attribute for node in nodes(copy) for attribute in node.attribute]

    def bump(opset):
        opset.version += 1

    def repeat(graph):
        graph.node.add(op_type=graph.node[0].op_type, domain=graph.node[0].domain, output=["dead"])

    yield from attempt("operator", nodes, grow("op_type"))
    yield from attempt("domain", nodes, grow("domain"))
    yield from attempt("attribute", attributes, _change_attribute)
    yield from attempt("tensor", tensors_in, _change_tensor)
    yield from attempt("type", declared, _change_type)
    yield from attempt("opset", lambda copy: copy.opset_import, bump)
    yield from attempt("wiring", lambda c: [n for n in nodes(c) if len({*n.input}) > 1], rewire)
    yield from attempt("output name", lambda copy: [copy.graph], rename_output)
    yield from attempt("dead node", lambda copy: [copy.graph], repeat)
