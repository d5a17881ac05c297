"""What differs between protobufs and `onnx_ir` objects: how parts are listed and changed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from structhash._core import OnnxWeight
from structhash._errors import UnreadableError

type Key = Any
"""What a node refers to a value by: a name, or an `onnx_ir` value."""
type FunctionId = tuple[str, str, str]
"""A domain, a name and an overload."""
type Opsets = dict[str, int | str]
"""Each domain's version, which is spelled where tools disagree on it."""

# In each of these, `bytes` are a message as protobuf serializes it. That is quickest for one that
# is small, and is taken only for one that holds no graph, type, sparse tensor or external data.
type ListedTensor = bytes | OnnxWeight
type ListedSparse = tuple[Sequence[int], ListedTensor, ListedTensor]
"""Its shape, its indices and its values."""
type ListedAttribute = bytes | tuple[str, int, Any] | tuple[str, ListedAttribute]
"""Its name, its type, and its integers, listed tensors, graphs or spelled types. A reference to a
function's attribute is spelled too, and has no type. A pair is a remark and a plain attribute."""
type ListedNode = (
    bytes
    | tuple[
        Sequence[Key], Sequence[Key], str, str, str, str | None, Iterable[Any], object, int | None
    ]
)
"""Its outputs, inputs, operator, domain, overload, name and listed attributes, whether it has
devices, and the opset that it states."""


class Fetched(NamedTuple):
    """The data of an `OnnxWeight`."""

    raw: bytes | NDArray[Any] | None
    """As `raw_data` holds it, or an array of its elements."""
    typed: bytes = b""
    """A serialized tensor, if it has floats or strings in typed fields."""
    integers: Sequence[tuple[str, NDArray[Any]]] = ()
    """Each field of integers that it has, with their little-endian bytes."""


class Header(NamedTuple):
    """A model, apart from its graph."""

    opsets: Opsets
    functions: Sequence[Any]
    devices: Sequence[Any]


class Parts(NamedTuple):
    """A graph, or a function's body. Inputs and outputs come with their types."""

    inputs: list[tuple[Key, str]]
    outputs: list[tuple[Key, str]]
    initializers: list[tuple[Key, ListedTensor | ListedSparse]]
    nodes: list[Any]
    listed: Iterator[ListedNode]
    """One for each of `nodes`."""
    annotations: dict[str, dict[str, str]]
    """It is whole once the last node has been listed."""
    type_of: Callable[[Key], str]


class Edits(NamedTuple):
    """Changes to one graph. A body's are whole and safe before any of them is applied.

    Where a graph's output is replaced, its name goes to an heir: the value that is kept for it, or
    else a copy of that.
    """

    graph: Any
    rewired: list[tuple[Any, int, Key]]
    """A node, one of its inputs, and the value that is kept for that."""
    renamed_inputs: list[tuple[Any, int, str]]
    """A node, an input that is an heir once it is rewired, and the name that it takes."""
    renamed_outputs: list[tuple[Any, int, str]]
    copies: list[tuple[Any, Key, Key, str]]
    """A removed node, its output that becomes an `Identity`, what that copies, and its new name."""
    outputs: list[tuple[int, Key, Key]]
    """A replaced output of the graph, by its position and as a value, and what is kept for it."""
    removed: list[Any]
    removed_graphs: list[Any]
    """The subgraphs of the removed nodes."""
    removed_initializers: list[str]
    lost_names: list[str]
    """The names that no value has afterwards."""


class Frontend(Protocol):
    def header(self, model: Any) -> Header: ...
    def opsets(self, source: Any) -> Opsets:
        """Return what a function, or a graph on its own, imports."""

    def parts(self, source: Any) -> Parts: ...
    def parameters(self, function: Any) -> tuple[list[str], list[ListedAttribute]]:
        """Return a function's attributes: the names of those with no default, and the rest."""

    def devices(self, node: Any) -> tuple[tuple[bytes, ...], list[str]]:
        """Return a node's device configurations, and the names of the values that they mention."""

    def weight(self, source: Any) -> OnnxWeight: ...
    def apply(self, edits: list[Edits]) -> None: ...
    def redirect(self, call: Any, function: FunctionId) -> None: ...
    def remove_functions(self, model: Any, keys: set[FunctionId]) -> None: ...


def plain_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def function_id(source: Any) -> FunctionId:
    return plain_domain(text(source.domain)), text(source.name), text(source.overload)


def text(name: str | bytes) -> str:
    """Return a name. Protobuf gives bytes for one that is not UTF-8."""
    if isinstance(name, bytes):
        raise UnreadableError(f"the name {name!r} is not UTF-8; export the model again")
    return name
