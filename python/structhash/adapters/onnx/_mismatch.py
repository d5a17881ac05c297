"""A mismatch in ONNX's terms: the node, the attribute, the weight and the element."""

import dataclasses
import json
import re
from typing import Any

import numpy as np

from structhash._mismatch import Mismatch, Surroundings, show_apart
from structhash._printable import printable
from structhash._tensor import Tensor
from structhash.adapters.onnx import _terms
from structhash.adapters.onnx._terms import (
    Function,
    Graph,
    Initializer,
    Input,
    Main,
    Model,
    Node,
    Output,
    Packed,
    Sparse,
    Value,
)
from structhash.adapters.onnx._weights import BITS, dtype_of, name_of

_SHOWN = 200
_STRING = r'"(?:[^"\\]|\\.)*"'
# A field, its first subscript if that is plain, and whatever leads on inside the same field.
_STEP = re.compile(rf"(\w+)(?:\[({_STRING}|\d+)\])?(?:\[{_STRING}\]|\[\d+\]|\.\w+\(\))*")

# What differs, by the class and field that hold it. `{}` is its subscript.
_SUBJECTS: dict[tuple[type, str], tuple[str, str]] = {
    (Model, "opsets"): ("the imported domains differ", "the opset of the domain {!r} differs"),
    (Model, "unused_functions"): ("the numbers of unused functions differ", ""),
    (Model, "devices"): ("the device configurations differ", ""),
    (Model, "ir_version"): ("the IR versions differ", ""),
    (Main, "input_names"): ("the inputs differ", "input {} has another name"),
    (Main, "output_names"): ("the outputs differ", "output {} has another name"),
    (Graph, "inputs"): ("the numbers of inputs differ", ""),
    (Graph, "nodes"): ("the numbers of nodes differ", ""),
    (Graph, "outputs"): ("the numbers of outputs differ", ""),
    (Graph, "initializers"): ("the numbers of initializers differ", ""),
    (Graph, "annotations"): ("the quantization annotations differ", ""),
    (Graph, "named"): ("the values that are referred to by name differ", ""),
    (Input, "type"): ("the declared types differ", ""),
    (Input, "default"): ("the initializers that it overrides differ", ""),
    (Output, "type"): ("the declared types differ", ""),
    (Output, "value"): ("it is another value", ""),
    (Node, "op_type"): ("the operators differ", ""),
    (Node, "domain"): ("the domains differ", ""),
    (Node, "overload"): ("the overloads differ", ""),
    (Node, "opset"): ("the opsets differ", ""),
    (Node, "inputs"): ("the inputs differ", "input {} is another value"),
    (Node, "outputs"): ("the outputs differ", "output {} is filled on one side only"),
    (Node, "attributes"): ("they have different attributes", "the values differ"),
    (Node, "devices"): ("the device configurations differ", ""),
    (Node, "function"): ("only one calls a local function", ""),
    (Node, "output_types"): ("the declared types of the outputs differ", ""),
    (Function, "name"): ("the names differ", ""),
    (Function, "domain"): ("the domains differ", ""),
    (Function, "attributes"): ("they have different attributes", "the defaults differ"),
    (Value, "label"): ("the names of a value differ", ""),
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelMismatch(Mismatch):
    """The first difference between two values, which lies in ONNX. Names are the left side's."""

    place: str
    """The functions, nodes, attributes and weights that lead to it, in words."""
    node: str | None
    """The innermost node around it, by its name, or else by that of its first output."""
    attribute: str | None
    """That node's attribute, if it lies in one."""
    weight: str | None
    """The initializer that it lies in, if any."""
    shown: tuple[str, str]
    """What each side has there, as text."""

    def __str__(self) -> str:
        left, right = self.shown
        lines = f"in {self.place}: {self.reason}", f"  left:  {left}", f"  right: {right}"
        return "\n".join(map(printable, lines))


def explain(mismatch: Mismatch, around: Surroundings) -> Mismatch:
    for depth, (left, _) in enumerate(around):
        if isinstance(left, Model | Main | Graph | Function | Packed | Sparse):
            return _restate(mismatch, around[depth:])
    return mismatch


def _restate(mismatch: Mismatch, around: Surroundings) -> ModelMismatch:
    terms = [pair for pair in around if type(pair[0]).__module__ == _terms.__name__]
    steps = _STEP.findall(mismatch.path)[-len(terms) :]
    places: list[str] = []
    names: dict[str, str | None] = dict.fromkeys(("node", "attribute", "weight"))
    for pair, (field, subscript) in zip(terms, steps, strict=True):
        key = _key(subscript)
        places += _place(pair, field, key, names)
    sides = [getattr(term, field) for term in pair]
    if field == "unused_functions":  # The model has only what stands for them.
        sides = [mismatch.left, mismatch.right]
    whole, item = _SUBJECTS.get((type(pair[0]), field), (mismatch.reason, ""))
    reason, index, elements = whole, mismatch.index, mismatch.elements
    if item and key is not None:
        reason, sides = item.format(key), [side[key] for side in sides]
    shown = [_show(side) for side in sides]
    if isinstance(pair[0], Node) and field == "op_type":
        shown = [_operator(node) for node in pair]
    elif field == "nodes":
        shown = _show_nodes(*sides)
    elif isinstance(pair[0], Packed | Sparse) and elements is None:
        reason, shown = "the types or shapes differ", [_show(term) for term in pair]
    elif elements is None and all(isinstance(side, Tensor | np.ndarray | Packed) for side in sides):
        reason = "the types or shapes differ"
    if index is not None and elements is not None:
        if isinstance(pair[0], Packed):
            index, elements = _unpack(pair, index[0] + (field == "tail") * len(_bytes(pair[0], 0)))
        part = f"sparse {field}" if isinstance(pair[0], Sparse) else "elements"
        reason, shown = f"the {part} differ at index {index}", show_apart(elements, _show)
    return ModelMismatch(
        mismatch.path,
        mismatch.left,
        mismatch.right,
        reason,
        index,
        elements,
        place=", ".join(places) or _WHOLES.get(type(terms[0][0]), "the tensor"),
        shown=(shown[0], shown[1]),
        **names,
    )


_WHOLES = {Model: "the model", Main: "the graph", Graph: "the graph"}


def _key(subscript: str) -> Any:
    """Return the subscript's value, or `None` if there is none that JSON can read."""
    try:
        return json.loads(subscript)
    except ValueError:
        return None


def _place(pair: tuple[Any, Any], field: str, key: Any, names: dict[str, str | None]) -> list[str]:
    """Say where a term is, and record its name."""
    term, places = pair[0], []
    match term:
        case Node():
            names["node"], names["attribute"] = _node_name(term), None
            places = [f"{_operator(term)} node {_both(*map(_node_name, pair))}"]
        case Function():
            places = [f"function {_both(*(each.label for each in pair))}"]
        case Initializer() | Input() | Output():
            kind = "weight" if isinstance(term, Initializer) else type(term).__name__.lower()
            places = [f"{kind} {_both(*(each.value.label for each in pair))}"]
            if field in ("tensor", "default"):
                names["weight"] = term.value.label
    if field == "attributes" and key is not None:
        names["attribute"] = key
        places.append(f"attribute {key!r}")
    return places


def _both(left: str, right: str) -> str:
    return repr(left) if left == right else f"{left!r} (right: {right!r})"


def _node_name(node: Node) -> str:
    return node.label or next((value.label for value in node.outputs if value is not None), "")


def _operator(node: Node) -> str:
    if node.function:
        return node.function.label
    return f"{node.domain}::{node.op_type}" if node.domain else node.op_type


def _show_nodes(left: list[Node], right: list[Node]) -> list[str]:
    """Show how many nodes each side has, and where their operators first part."""
    pairs = enumerate(zip(left, right, strict=False))
    common = min(len(left), len(right))
    first = next((at for at, (a, b) in pairs if _operator(a) != _operator(b)), common)
    return [
        f"{len(nodes)}, parting at {_show(nodes[first])}" if first < len(nodes) else f"{len(nodes)}"
        for nodes in (left, right)
    ]


def _show(value: Any) -> str:
    match value:
        case None:
            text = "nothing"
        case bytes():
            text = repr(value.decode(errors="backslashreplace"))
        case Value() | Function():
            text = repr(value.label)
        case Node():
            text = f"{_operator(value)} node {_node_name(value)!r}"
        case Input() | Output() | Initializer():
            text = _show(value.value)
        case Graph():
            text = f"a graph of {len(value.nodes)} nodes"
        case Packed():
            text = f"{value.type}{list(value.shape)}"
        case Tensor() | np.ndarray():
            text = f"{name_of(value.dtype)}{list(value.shape)}"
        case Sparse():
            text = (
                f"sparse {list(value.shape)} with {_show(value.values)} at {_show(value.indices)}"
            )
        case dict():
            text = ", ".join(f"{key!r}: {_show(item)}" for key, item in value.items()) or "none"
        case list() | tuple():
            text = f"[{', '.join(map(_show, value[:_SHOWN]))}]"
            if len(text) > _SHOWN:
                text = f"{len(value)} of them: {text}"
        case _:
            text = str(value)
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]} ..."


def _bytes(packed: Packed, part: int) -> Any:
    return np.asarray((packed.body, packed.tail)[part])


def _unpack(pair: tuple[Packed, Packed], byte: int) -> tuple[tuple[int, ...], tuple[Any, Any]]:
    """Return the first differing element of packed tensors, from their first differing byte."""
    bits, start = BITS[pair[0].type], byte - byte % 3  # Three bytes hold whole elements.

    def elements(packed: Packed) -> Any:
        window = np.concatenate([_bytes(packed, 0)[start : start + 3], _bytes(packed, 1)])[:3]
        word = int.from_bytes(window.tobytes(), "little")
        return np.array([word >> shift & (1 << bits) - 1 for shift in range(0, 24, bits)], np.uint8)

    left, right = map(elements, pair)
    first, dtype = int(np.flatnonzero(left != right)[0]), dtype_of(pair[0].type)
    index = np.unravel_index(start * 8 // bits + first, pair[0].shape)
    return tuple(map(int, index)), (left.view(dtype)[first], right.view(dtype)[first])
