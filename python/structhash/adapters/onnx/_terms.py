"""What ONNX is translated into. The compared fields are part of the fingerprint format.

The extension module builds the nodes, and gives their fields in the order declared here. It fills
an ignored field only where that can be shown or included.
"""

import dataclasses
import enum
from typing import Any

from structhash._core import OnnxTerm
from structhash._nodes import field, node
from structhash._registry import register


class Purity(enum.IntEnum):
    PURE = 0
    UNLISTED = 1
    IMPURE = 2


@node(kind="var", name="onnx.Value")
class Value:
    label: str = field(ignore=True)
    constant: Any = field(ignore=True)


@node(name="onnx.Input")
class Input:
    value: Value = field(defines=True)
    type: str
    default: Any
    """The initializer that it overrides."""


@node(name="onnx.Output")
class Output:
    value: Value
    type: str


@node(name="onnx.Initializer")
class Initializer:
    value: Value = field(defines=True)
    tensor: Any


@node(name="onnx.Packed")
class Packed:
    """Elements of under a byte each. The last byte is apart, so that it can lose its padding."""

    type: str
    shape: tuple[int, ...]
    body: Any
    tail: Any


@node(name="onnx.Sparse")
class Sparse:
    shape: tuple[int, ...]
    indices: Any
    values: Any


@node(name="onnx.Node")
class Node:
    op_type: str
    """Empty for a call that only `function` gives a meaning."""
    domain: str
    overload: str
    opset: int | str | None
    inputs: list[Value | None]
    outputs: list[Value | None] = field(defines=True)
    attributes: dict[str, Any]
    """Strings are `bytes`. A `str` spells what Python has no exact value for, such as a type."""
    devices: tuple[bytes, ...]
    label: str = field(ignore=True)
    function: Function | None
    output_types: tuple[str, ...]
    """Where only their declarations tell them, and so may choose a kernel."""
    graphs: tuple[Graph, ...] = field(ignore=True)
    purity: Purity = field(ignore=True)


@node(scope=True, name="onnx.Graph")
class Graph:
    inputs: list[Input]
    nodes: list[Node]
    outputs: list[Output]
    initializers: list[Initializer]
    annotations: dict[str, dict[str, str]]
    named: dict[str, Value]
    """The values that something refers to by name, whose names therefore count."""
    listed: list[Node] = field(ignore=True)
    captures: list[Value] = field(ignore=True)


@node(name="onnx.Function")
class Function:
    name: tuple[str, str]
    """With its overload. No other term has a `name`, so `ignore={"name"}` leaves out just this."""
    domain: str
    attributes: dict[str, Any]
    body: Graph

    @property
    def label(self) -> str:
        return function_label(self.domain, *self.name)


def function_label(domain: str, name: str, overload: str) -> str:
    return f"{domain}::{name}{f':{overload}' if overload else ''}"


# These two are plain objects, so that models that differ in them are never built.


@dataclasses.dataclass(eq=False, repr=False, slots=True)
class Main:
    """A graph whose callers know its inputs and outputs by name."""

    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    graph: OnnxTerm


@dataclasses.dataclass(eq=False, repr=False, slots=True)
class Model:
    opsets: dict[str, int | str]
    main: Main
    unused_functions: OnnxTerm
    devices: tuple[bytes, ...]
    ir_version: int


register(Main, name="onnx.Main")
register(Model, name="onnx.Model")
