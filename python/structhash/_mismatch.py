"""Where and how two values differ."""

import ast
import dataclasses
import re
import struct
from collections.abc import Callable
from typing import Any

from structhash import _core
from structhash._dtypes import named_dtype
from structhash._errors import short_path
from structhash._names import qualified_name
from structhash._nodes import Node, role_of
from structhash._options import Fields
from structhash._registry import adapters
from structhash._repr import bounded_repr
from structhash._roles import FieldSpec
from structhash._tensor import Tensor, decode

_SHOWN = 200

_REASONS = {
    "Value": "values differ",
    "Binding": "variables are bound differently",
    "FreeVariable": "free variables differ (map_free_vars=True pairs them)",
    "Sharing": "dag nodes are shared differently",
    "Identity": "these are different objects, and each equals only itself",
    "TensorType": "tensor dtypes or shapes differ",
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Mismatch:
    """The first place where two values differ."""

    path: str
    """The way there from the left root, such as `body[0].weight`. Empty for the root itself."""
    left: Any
    """The part of the first value that is there."""
    right: Any
    """The part of the second value that is there."""
    reason: str
    """How they differ, in words."""
    index: tuple[int, ...] | None = None
    """For tensors that differ in content, the first index at which they do."""
    elements: tuple[Any, Any] | None = None
    """For such tensors, both elements at that index."""

    def __str__(self) -> str:
        sides = self.elements or (self.left, self.right)
        as_tensor = self.reason == _REASONS["TensorType"]
        left, right = show_apart(sides, lambda side: _show(side, as_tensor))
        return f"at {short_path(self.path)}: {self.reason}\n  left:  {left}\n  right: {right}"

    def __repr__(self) -> str:
        return f"<Mismatch at {short_path(self.path)}: {self.reason}>"


def show_apart(sides: tuple[Any, Any], show: Callable[[Any], str]) -> list[str]:
    """Return the text of each side, with its bits if only they tell the two apart."""
    texts = [show(side) for side in sides]
    if texts[0] == texts[1] and (bits := [_bits(side) for side in sides])[0] != bits[1]:
        return [f"{text} (bits {its})" for text, its in zip(texts, bits, strict=True)]
    return texts


def _show(value: object, as_tensor: bool) -> str:
    if as_tensor and not isinstance(value, Tensor):
        value = _core.make_tensor(Tensor, value, False)
    return bounded_repr(value, _SHOWN)


def _bits(value: Any) -> str | None:
    if type(value) is float:
        return "0x" + struct.pack(">d", value).hex()
    return "0x" + value.tobytes()[::-1].hex() if getattr(value, "shape", None) == () else None


def make_mismatch(
    path: str,
    left: Any,
    right: Any,
    kind: str,
    elements: list[tuple[str, list[int], int, bytes]] | None,
) -> Mismatch:
    path = path.removeprefix(".")
    if elements is not None:
        _, shape, position, _ = elements[0]
        index: tuple[int, ...] = ()
        for size in reversed(shape):
            position, along = divmod(position, size)
            index = (along, *index)
        first, second = (
            decode(name, [], [raw] if named_dtype(name).hasobject else raw)[()]
            for name, _, _, raw in elements
        )
        return Mismatch(
            path, left, right, f"tensor elements differ at index {index}", index, (first, second)
        )
    if kind == "Length":
        reason = f"lengths differ: {len(left)} and {len(right)}"
    elif kind == "Value" and type(left) is not type(right):
        names = [type(side).__qualname__ for side in (left, right)]
        if names[0] == names[1]:
            names = [qualified_name(type(side)) for side in (left, right)]
        reason = f"types differ: {names[0]} and {names[1]}"
    else:
        reason = _REASONS[kind]
    return Mismatch(path, left, right, reason)


type Surroundings = list[tuple[Any, Any]]
"""The foreign objects around a difference, left and right, from the roots inward."""


def restate(mismatch: Mismatch, around: Surroundings) -> Mismatch:
    """Let the outermost adapter on the way put a difference in its compiler's terms."""
    for depth, (left, _) in enumerate(around):
        if (adapter := adapters.get(type(left))) is not None:
            explained: object = adapter.explain(mismatch, around[depth:])
            # `None` would say that the two are equal.
            if not isinstance(explained, Mismatch):
                name = qualified_name(type(adapter))
                raise TypeError(f"{name}.explain must return a Mismatch, not {explained!r}")
            return explained
    return mismatch


def path_steps(path: str) -> list[str]:
    """Return each field's name, and each subscript with its brackets."""
    return re.findall(r'\["(?:[^"\\]|\\.)*"\]|\[-?\d+\]|[^.\[]+', path)


def parts_on_path(left: Any, right: Any, steps: list[str]) -> Surroundings:
    """Follow a path through nodes and built-in collections, as far as it holds for both sides."""
    pairs = [(left, right)]
    for step in steps:
        try:
            if step.startswith("[") and type(left) in (tuple, list, dict):
                key = ast.literal_eval(step[1:-1])
                left, right = left[key], right[key]
            elif isinstance(left, Node) and _keeps_order(type(left), step):
                left, right = getattr(left, step), getattr(right, step)
            else:
                break
        except AttributeError, LookupError, SyntaxError, TypeError:  # A snapshot may be older.
            break
        pairs.append((left, right))
    return pairs


def _keeps_order(cls: type[Node], name: str) -> bool:
    """Return whether an index into this field means the same item on both sides."""
    role = role_of(cls.__dataclass_fields__[name]) or FieldSpec()
    return not (role.commutative or role.commutative_if or role.defines == "pattern")


def assert_structural_equal(
    a: object,
    b: object,
    map_free_vars: bool | None = None,
    skip_tensor_content: bool | None = None,
    *,
    ignore: Fields | None = None,
    include: Fields | None = None,
    commutative: bool | None = None,
) -> None:
    """Raise `AssertionError`, saying where the values first differ, unless they are equal."""
    __tracebackhide__ = True
    mismatch = _core.first_mismatch(
        a,
        b,
        map_free_vars,
        skip_tensor_content,
        ignore=ignore,
        include=include,
        commutative=commutative,
    )
    if mismatch is not None:
        raise AssertionError(str(mismatch))
