"""xDSL keeps the data of resources apart from its IR, which holds only their keys."""

import functools
import re
import types
from typing import Any

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects import builtin, get_all_dialects

from structhash._names import qualified_name
from structhash.adapters.mlir import _shapes


@functools.cache
def _store(dialect: str) -> OpAsmDialectInterface | None:
    load = get_all_dialects().get(dialect)
    return load().get_interface(OpAsmDialectInterface) if load else None


def dense_data(key: str) -> bytes:
    store = _store("builtin")
    remedy = (
        "parse the text with its resources, and give them keys that are new to this process, "
        "since xDSL loses the data of a key that it has seen"
    )
    return _shapes.blob(f"dense_resource<{key}>", store.lookup(key) if store else None, remedy)


def require_no_key_in_text(attribute: builtin.UnregisteredAttr) -> None:
    name, text = attribute.attr_name.data, attribute.value.data
    store = _store(name.partition(".")[0])
    if store and any(store.lookup(word) for word in re.findall(r"[\w$.]+", text)):
        raise _shapes.private_resource(f"{name}<{text}>")


def require_no_key_in_class(cls: type) -> None:
    """Refuse a class whose printer, or a function that it names, may print a resource's key."""
    pending: list[Any] = [
        getattr(cls, name, None) for name in ("print_parameter", "print_parameters")
    ]
    seen = set()
    while pending:
        function = pending.pop()
        function = getattr(function, "__func__", function)
        if not isinstance(function, types.FunctionType) or function in seen:
            continue
        seen.add(function)
        codes = [function.__code__]
        for code in codes:
            codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
            if "print_resource_handle" in code.co_names:
                raise _shapes.private_resource(qualified_name(cls))
            pending += [function.__globals__.get(name) for name in code.co_names]
            pending += [getattr(cls, name, None) for name in code.co_names]
