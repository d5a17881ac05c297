"""Pickling of nodes and keys. Stored pickles refer to the names here: see `docs/formats.md`."""

import dataclasses
import pickle
import weakref
from typing import Any

from structhash import _core

FORMAT_VERSION = 1


class Identity:
    """Stands for one variable, dag node or singleton.

    Each node is pickled as one flat program, which pickle cannot see into. It can see these, and so
    keeps a variable that two programs share as one.
    """

    __slots__ = ("__weakref__", "node")

    def __init__(self, node: object = None) -> None:
        self.node = node

    def __reduce__(self) -> tuple[Any, ...]:
        return Identity, ()


# A pickler keeps each identity alive while it works, and the identity keeps its key in use.
_identities: weakref.WeakValueDictionary[int, Identity] = weakref.WeakValueDictionary()


def _field_names(cls: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls))


def reduce_node(node: object) -> tuple[Any, ...]:
    program, classes, leaves, identified = _core.flatten(node)
    identities = [_identities.setdefault(id(each), Identity(each)) for each in identified]
    described = [(cls, _field_names(cls)) for cls in classes]
    return load_node, (FORMAT_VERSION, program, described, leaves, identities)


def load_node(version: int, *stored: Any) -> object:
    if version != FORMAT_VERSION:
        raise pickle.UnpicklingError(
            f"the node was pickled in format {version}; upgrade structhash to read it"
        )
    program, classes, leaves, identities = stored
    for cls, names in classes:
        if _field_names(cls) != names:
            raise pickle.UnpicklingError(
                f"{cls.__qualname__} was pickled with the fields {names}, "
                f"but now has {_field_names(cls)}"
            )
    return _core.unflatten(program, [cls for cls, _ in classes], leaves, identities)


def reduce_key(value: object, options: dict[str, Any]) -> tuple[Any, ...]:
    return load_with_options, (_core.StructuralKey, value, options)


def load_with_options(cls: Any, value: object, options: dict[str, Any]) -> object:
    return cls(value, **options)
