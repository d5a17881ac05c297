"""Translates graphs and functions into terms, resolving every name to what it stands for."""

import dataclasses
import graphlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from structhash._errors import UnreadableError
from structhash.adapters.onnx._frontend import (
    Frontend,
    FunctionId,
    Key,
    function_id,
    plain_domain,
)
from structhash.adapters.onnx._messages import KINDS, unique
from structhash.adapters.onnx._order import runnable_order
from structhash.adapters.onnx._purity import STANDARD_DOMAINS, own_purity
from structhash.adapters.onnx._terms import (
    Function,
    Graph,
    Initializer,
    Input,
    Node,
    Output,
    Purity,
    Value,
    is_runtimes_own,
)
from structhash.adapters.onnx._weights import Weight

MAX_NESTING = 100
"""Protobuf reads a file only if its graphs nest about a third as deep."""

_CONTEXT = "pass its model, or structhash.adapters.onnx.Within(model, part)"
# For others, such as Split, the number of slots may count even when the last are empty.
_OPTIONAL_OUTPUTS = frozenset(
    {"Attention", "Dropout", "GRU", "LSTM", "LayerNormalization", "MaxPool", "RNN", "Unique"}
    | {"SoftmaxCrossEntropyLoss"}
)


@dataclasses.dataclass
class Body:
    """A main graph or a function's body, with all that is nested in it."""

    opsets: dict[str, int]
    graphs: list[Graph] = dataclasses.field(default_factory=list)
    """Each comes after those inside it."""
    calls: dict[Node, FunctionId] = dataclasses.field(default_factory=dict)
    mentioned: set[str] = dataclasses.field(default_factory=set)
    purity: Purity = Purity.PURE

    @property
    def root(self) -> Graph:
        return self.graphs[-1]


class _Scope:
    """The values of one graph, while its nodes are being read."""

    def __init__(self, outer: "_Scope | None") -> None:
        self.outer = outer
        self.depth: int = 0 if outer is None else outer.depth + 1
        self.passed: dict[Key, Value] = {}
        self.all: dict[Key, Value] = {}
        self.captures: dict[Value, None] = {}
        self.is_runnable = True

    def find(self, key: Key) -> Value | None:
        if key in self.passed:
            return self.passed[key]
        later, captured = self.all.get(key), self.outer.find(key) if self.outer else None
        if later and captured:
            raise UnreadableError(
                f"{later.label!r} may mean a value of a subgraph or one around it; rename one"
            )
        if later:
            self.is_runnable = False
        elif captured:
            self.captures[captured] = None
        return later or captured


class Reader:
    """Reads the parts of one model, or with no `model`, one part that must need no other."""

    def __init__(self, frontend: Frontend, model: Any = None) -> None:
        self.frontend = frontend
        self.header = None if model is None else frontend.header(model)
        stored = self.header.functions if self.header else ()
        self.sources = unique(((function_id(f), f) for f in stored), "the function")
        self.functions: dict[FunctionId, Function] = {}
        self.bodies: dict[FunctionId | None, Body] = {}
        """By function, and `None` for a graph. Each comes after those that it calls."""

    def read_graph(self, source: Any) -> Graph:
        body = Body(self.header.opsets if self.header else self.frontend.opsets(source))
        self._graph(source, body, None)
        self.read_functions(body.calls.values())
        self._link(None, body)
        return body.root

    def read_function(self, source: Any) -> Function:
        key = function_id(source)
        self.sources[key] = source
        self.read_functions([key])
        return self.functions[key]

    def read_functions(self, keys: Iterable[FunctionId]) -> None:
        """Read these functions and all that they call."""
        pending, bodies = list(keys), {}
        while pending:
            if (key := pending.pop()) not in self.functions:
                self.functions[key], bodies[key] = self._function(key)
                pending += bodies[key].calls.values()
        callees = {key: list(body.calls.values()) for key, body in bodies.items()}
        try:
            order = list(graphlib.TopologicalSorter(callees).static_order())
        except graphlib.CycleError as cycle:
            label = self.functions[cycle.args[1][0]].label
            raise ValueError(f"the function {label} calls itself, which ONNX forbids") from None
        for key in order:
            if key in bodies:
                self._link(key, bodies[key])

    def read_again(self, key: FunctionId) -> None:
        """Bring a function up to date with edits to its body."""
        function, body = self._function(key)
        self.functions[key].body = function.body
        self._link(key, body)

    def _function(self, key: FunctionId) -> tuple[Function, Body]:
        def refuse_graph(_: object) -> Graph:
            raise UnreadableError(
                f"the function {key[1]!r} has a graph as an attribute's default; inline it"
            )

        source = self.sources[key]
        body = Body((self.header.opsets if self.header else {}) | self.frontend.opsets(source))
        required, defaults = self.frontend.parameters(source)
        attributes = dict.fromkeys(required) | self._attributes(defaults, refuse_graph)
        return Function(key[1:], key[0], attributes, self._graph(source, body, None)), body

    def _link(self, key: FunctionId | None, body: Body) -> None:
        for graph in body.graphs:
            for node in graph.listed:
                callee = body.calls.get(node)
                node.purity = own_purity(node, callee is not None)
                if callee:
                    node.function = self.functions[callee]
                    node.purity = max(node.purity, self.bodies[callee].purity)
                for inner in node.graphs:
                    node.purity = max(node.purity, inner.purity())
            if body.mentioned:
                named = [(v.label, v) for v in graph.values() if v.label in body.mentioned]
                graph.named = unique(named, "the name")
        body.purity = body.root.purity()
        self.bodies[key] = body

    def _graph(self, source: Any, body: Body, outer: _Scope | None) -> Graph:
        parts, scope, label = self.frontend.parts(source), _Scope(outer), self.frontend.label
        if scope.depth > MAX_NESTING:
            raise ValueError(f"subgraphs nest at most {MAX_NESTING} deep")

        def define(key: Key) -> Value:
            if key in scope.all:
                raise UnreadableError(f"the value {label(key)!r} is defined twice; rename one")
            value = scope.all[key] = Value(label(key), key)
            return value

        inputs = {key: Input(define(key), declared) for key, declared in parts.inputs}
        initializers = []
        for key, tensor in parts.initializers:
            if key in inputs and inputs[key].default is None:
                inputs[key].default = tensor
            else:
                initializers.append(Initializer(define(key), tensor))
                scope.all[key].constant = tensor if isinstance(tensor, Weight) else None
        scope.passed = {key: value for key, value in scope.all.items() if key}

        made = [
            [define(key) if key else None for key in keys]
            for keys in map(self.frontend.outputs, parts.nodes)
        ]
        subgraphs: list[Graph] = []

        def read_graph(inner: Any) -> Graph:
            subgraphs.append(self._graph(inner, body, scope))
            return subgraphs[-1]

        nodes = []
        for stored, outputs in zip(parts.nodes, made, strict=True):
            node = self._node(stored, outputs, body, scope, read_graph)
            if subgraphs:
                node.graphs = tuple(subgraphs)
                subgraphs.clear()
            if node.domain not in STANDARD_DOMAINS and node.op_type:
                node.output_types = tuple(parts.type_of(v.source) for v in outputs if v)
            for value in outputs:
                if value is not None:
                    scope.passed[value.source] = value
            nodes.append(node)
        results = [Output(self._find(key, scope), declared) for key, declared in parts.outputs]

        for name, parameters in parts.annotations.items():
            body.mentioned.update((name, *parameters.values()))
        if not scope.is_runnable:
            nodes = runnable_order(nodes)
        graph = Graph(
            [*inputs.values()],
            nodes,
            results,
            initializers,
            parts.annotations,
            named={},
            listed=nodes,
            captures=[*scope.captures],
            source=source,
        )
        body.graphs.append(graph)
        return graph

    def _find(self, key: Key, scope: _Scope) -> Value:
        value = scope.passed.get(key) or scope.find(key)
        if value is None:
            raise UnreadableError(
                f"nothing defines the value {self.frontend.label(key)!r}. If a subgraph takes it "
                "from the graph around it, pass that graph; otherwise export the model again"
            )
        return value

    def _node(
        self, source: Any, outputs: list[Value | None], body: Body, scope: _Scope, read_graph: Any
    ) -> Node:
        domain, op_type, overload = plain_domain(source.domain), source.op_type, source.overload
        used, stored, devices, opset = self.frontend.node(source)
        inputs = [*map(scope.passed.get, used)]
        if None in inputs:
            inputs = [self._find(key, scope) if key else None for key in used]
        if opset is None:
            opset = body.opsets.get(domain)
        attributes = self._attributes(stored, read_graph) if stored else {}
        label = str(source.name or "")
        node = Node(
            op_type, domain, overload, opset, inputs, outputs, attributes, (), label, source
        )
        if devices:
            node.devices = serialized(devices)
            body.mentioned.update(s.tensor_name for each in devices for s in each.sharding_spec)

        if self.sources and (domain, op_type, overload) in self.sources:
            body.calls[node] = domain, op_type, overload
            if not is_runtimes_own(domain):
                node.op_type = node.overload = ""
        elif not op_type:
            raise UnreadableError(f"the node {node.label!r} has no op_type; export the model again")
        elif domain in STANDARD_DOMAINS:
            self._settle_standard(node, body)
        elif self.header is None:
            raise UnreadableError(f"{domain}::{op_type} may be a function of a model; {_CONTEXT}")
        return node

    def _settle_standard(self, node: Node, body: Body) -> None:
        if node.opset is None:
            lack = f"the meaning of {node.op_type} depends on the opset of {node.domain!r}, which"
            raise UnreadableError(
                f"{lack} the model does not import; if its file is cut short, copy it again"
                if self.header
                else f"{lack} only its model states; {_CONTEXT}"
            )
        while node.inputs and node.inputs[-1] is None:
            node.inputs.pop()
        if node.op_type in _OPTIONAL_OUTPUTS:
            while node.outputs and node.outputs[-1] is None:
                node.outputs.pop()
        elif node.op_type == "Constant" and not node.domain and any(node.outputs[:1]):
            if isinstance(tensor := node.attributes.get("value"), Weight):
                node.outputs[0].constant = tensor  # type: ignore[union-attr]
        elif node.op_type == "Gradient":
            for value in node.attributes.values():
                names = value if isinstance(value, tuple) else [value]
                if value == "empty STRINGS":
                    continue
                if not all(isinstance(name, bytes) for name in names):
                    raise UnreadableError("a Gradient must name its values itself; inline it")
                body.mentioned.update(name.decode(errors="replace") for name in names)

    def _attributes(self, stored: Collection[Any], read_graph: Any) -> dict[str, Any]:
        """Return the attributes by name. They are read in that order, and so are their graphs."""
        attributes: dict[str, Any] = {}
        for attribute in sorted(stored, key=_attribute_name) if len(stored) > 1 else stored:
            if (name := attribute.name) in attributes:
                raise UnreadableError(f"the attribute {name!r} is given twice; remove one")
            if attribute.ref_attr_name:
                value: object = f"{KINDS[attribute.type]} @{attribute.ref_attr_name!a}"
            else:
                value = self.frontend.attribute(attribute, read_graph)
            attributes[name] = f"empty {KINDS[attribute.type]}" if value == () else value
        return attributes


def _attribute_name(attribute: Any) -> str:
    return str(attribute.name)  # Protobuf gives bytes for a name that is not UTF-8.


def serialized(messages: Sequence[Any]) -> tuple[bytes, ...]:
    return tuple(message.SerializeToString(deterministic=True) for message in messages)
