"""Pickling of nodes and keys. Stored pickles refer to the names here: see `docs/formats.md`."""

import pickle
from typing import Any

from structhash import _core

FORMAT_VERSION = 1

Identity = _core.Identity


def reduce_node(node: object) -> tuple[Any, ...]:
    return load_node, (FORMAT_VERSION, *_core.flatten(node))


def load_node(version: int, *stored: Any) -> object:
    if version != FORMAT_VERSION:
        raise pickle.UnpicklingError(
            f"the node was pickled in format {version}; upgrade structhash to read it"
        )
    return _core.unflatten(*stored)


def fields_changed(cls: type, stored: object, fields: tuple[str, ...]) -> Exception:
    return pickle.UnpicklingError(
        f"{cls.__qualname__} was pickled with the fields {stored}, but now has {fields}"
    )


def reduce_key(value: object, options: dict[str, Any]) -> tuple[Any, ...]:
    return load_with_options, (_core.StructuralKey, value, options)


def load_with_options(cls: Any, value: object, options: dict[str, Any]) -> object:
    return cls(value, **options)
