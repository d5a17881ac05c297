"""Decides, once for each TVM type, how the extension module reads its objects."""

import ctypes
import functools
import json
import sys
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import tvm_ffi
from tvm_ffi import core

from structhash._errors import UnreadableError
from structhash.adapters.tvm import _hooks

_core: Any = core
# The releases whose layouts, flags and rules of equality have been checked.
_FFI_VERSIONS = ("0.1.14.post0", "0.1.14.post1", "0.1.15", "0.1.15.post1", "0.1.15.post2", "0.1.16")
# What their native libraries report. That of 0.1.15.post1 already says 0.1.16.
_LIBRARY_VERSIONS = ("0.1.14", "0.1.15", "0.1.16")
_TVM_VERSION = "0.27."

_KINDS = {1: "tree", 2: "var", 3: "dag", 4: "tree", 5: "singleton"}
_IGNORE, _PATTERN, _SIMPLE = 1 << 3, 1 << 4, 1 << 12
# The static type index and size of int, bool, float, dtype and device fields.
_SCALARS = {(1, 4), (1, 8), (2, 1), (3, 8), (5, 4), (6, 8)}
_HELD_AS_ANY = {"Any", "Optional", "Union", "str", "bytes", "ffi.String", "ffi.Bytes", "ffi.BigInt"}

# A registry has one of these for each name, and a name is the same in every process.
_NAMED = {"ir.Op", "target.TargetKind"}

# The fields that each of TVM's hooks compares, in order. A star marks a pattern.
_BUILT_IN_HOOKS = {
    "ir.GlobalVar": "name_hint",
    "ir.IRModule": "attrs global_infos *global_var_map_ functions",
    "relax.expr.SeqExpr": "blocks ty body",
    "relax.expr.VarBinding": "value *var",
    "tirx.PrimFunc": "attrs *params ret_type body",
}
_FUNCTION_BINDING = "*var value"


class Slot(NamedTuple):
    name: str
    storage: str
    position: int | None = None
    """Among the type's reflected fields."""
    region: int = 0
    """TVM's number for it: 1 is a pattern, and 2 a simple definition."""


_codes: dict[int, str] = {}


class TypeSpec(NamedTuple):
    name: str
    kind: str
    compared: list[Slot]
    ignored: list[Slot]
    key_rule: str
    classes: list[type]
    helper: Callable[..., object] | None = None
    """Follows the type's hook, or makes its refusal."""
    pair_hook: Callable[..., object] | None = None
    """For paths, runs the type's hook on two objects, if what it compares depends on both."""
    variant: tuple[int, TypeSpec] | None = None
    """What to take instead if the first field holds an object of this type index."""

    @property
    def code(self) -> int:
        """30 bits that no other spec has. Only a collision makes them depend on loading order."""
        meaning = f"{self.name} {[slot.name for slot in self.compared]}"
        code = zlib.crc32(meaning.encode()) >> 2
        while _codes.setdefault(code, meaning) != meaning:
            code = (code + 1) % (1 << 30)
        return code


def library() -> tuple[int, int, int, type, type]:
    """Return the functions and classes that reading needs, if we know how they are laid out."""
    lib: Any = tvm_ffi.LIB
    numbers = (ctypes.c_uint32 * 3)()
    lib.TVMFFIGetVersion(numbers)
    native = ".".join(map(str, numbers))
    if tvm_ffi.__version__ not in _FFI_VERSIONS or native not in _LIBRARY_VERSIONS:
        raise ImportError(
            "structhash has not been checked against the memory layout of tvm-ffi "
            f"{tvm_ffi.__version__} (native library {native}); run: "
            f"pip install 'apache-tvm-ffi>={_FFI_VERSIONS[0]},<={_FFI_VERSIONS[-1]}'"
        )
    if core.CObject.__basicsize__ - object.__basicsize__ != 8 or sys.byteorder != "little":
        raise ImportError(
            "structhash reads tvm-ffi's objects only on 64-bit little-endian machines"
        )
    describe, retain, release = (
        ctypes.cast(function, ctypes.c_void_p).value or 0
        for function in (lib.TVMFFIGetTypeInfo, lib.TVMFFIObjectIncRef, lib.TVMFFIObjectDecRef)
    )
    return describe, retain, release, core.CObject, tvm_ffi.List


def converts_itself(cls: type) -> bool:
    """Return whether TVM takes a subclass of list, tuple or dict for more than its items."""
    protocols = ("__tvm_ffi_object__", "__dlpack__")
    return issubclass(cls, _core.PyNativeObject) or any(hasattr(cls, name) for name in protocols)


def refusal(what: str) -> UnreadableError:
    return UnreadableError(
        f"cannot read a {what}, which TVM does not compare structurally either; keep it in an "
        "ignored field, or give its type a structural_eq kind"
    )


def plan_for_type(
    index: int, key: str, kind: int, fields: list[tuple[str, int, int, int, str]], example: object
) -> TypeSpec:
    """Decide on a type from its reflection: each field's name, flags, size, type and metadata."""
    compared: list[Slot] = []
    ignored: list[Slot] = []
    for position, (name, flags, size, static_index, metadata) in enumerate(fields):
        region = 2 if flags & _SIMPLE else 1 if flags & _PATTERN else 0
        # A subclass may declare a field of its base's name.
        name += "'" * sum(earlier[0] == name for earlier in fields[:position])
        slot = Slot(name, _storage(size, static_index, metadata), position, region)
        (ignored if flags & _IGNORE else compared).append(slot)

    has_own_rule = _core._lookup_type_attr(index, "__any_equal__") is not None
    key_rule = "fields" if key == "ir.PrimType" else "unknown" if has_own_rule else "identity"
    meaning = _KINDS.get(kind, "refused")
    classes = list(reversed(type(example).__mro__))
    spec = TypeSpec(f"tvm:{key}", meaning, compared, ignored, key_rule, classes)
    if meaning == "refused":
        return spec._replace(helper=functools.partial(refusal, key))
    if key in _NAMED:
        # Renamed, so that `ignore={"name"}` does not make all operators one.
        names = [slot._replace(name="<name>") for slot in compared if slot.name == "name"]
        if names:
            return spec._replace(kind="tree", compared=names, ignored=[])
    if meaning == "singleton":
        return spec
    if (hook := _core._lookup_type_attr(index, "__s_equal__")) is not None:
        try:
            spec = _hooked(spec, key, hook, example)
        except UnreadableError as error:
            return spec._replace(
                kind="refused", helper=functools.partial(UnreadableError, *error.args)
            )
    if meaning == "tree":
        return spec
    number, identity = (Slot(name, name) for name in ("<number>", "<identity>"))
    return spec._replace(compared=[number, *spec.compared, identity])


def _storage(size: int, static_index: int, metadata: str) -> str:
    schema = json.loads(metadata or "{}").get("type_schema", "{}")
    schema = json.loads(schema) if isinstance(schema, str) else schema
    # These have the sizes of TVM's own types, and other layouts.
    if "std::" in str(schema) or "*" in str(schema):
        return "getter"
    if size == 8 and (static_index >= 64 or (static_index, schema.get("type")) == (-1, "Optional")):
        return "object"
    if (static_index, size) == (-1, 16) and schema.get("type") in _HELD_AS_ANY:
        return "any"
    return "scalar" if (static_index, size) in _SCALARS else "getter"


def _hooked(spec: TypeSpec, key: str, hook: Any, example: object) -> TypeSpec:
    if key not in _BUILT_IN_HOOKS:
        users = _hooks.Hook(_definition(hook, type(example)), key)
        slots, declared = [Slot("<hook>", "<hook>")], spec.compared + spec.ignored
        return spec._replace(
            compared=slots, ignored=declared, helper=users.follow, pair_hook=users.compare
        )
    _require_known_hook(key, hook, example)
    ordered = _reordered(spec, _BUILT_IN_HOOKS[key])
    if key == "ir.IRModule":  # It defines only the names that both modules have.
        return ordered._replace(pair_hook=functools.partial(_hooks.callbacks, hook))
    if key != "relax.expr.VarBinding":
        return ordered
    # A local function may call itself, so its variable comes first.
    function = _core._object_type_key_to_index("relax.expr.Function")
    return ordered._replace(variant=(function, _reordered(spec, _FUNCTION_BINDING)))


def _definition(hook: Any, cls: type) -> object:
    """What the class that first registered a hook wrote. Its subclasses hold only TVM's wrapper."""
    for base in reversed(cls.__mro__):
        if info := vars(base).get("__tvm_ffi_type_info__"):
            registered = _core._lookup_type_attr(info.type_index, "__s_equal__")
            if isinstance(registered, core.CObject) and registered.same_as(hook):
                return vars(base).get("__s_equal__")
    return None


def _reordered(spec: TypeSpec, order: str) -> TypeSpec:
    slots = {slot.name: slot for slot in spec.compared + spec.ignored}
    compared = [
        slots.pop(name.lstrip("*"))._replace(region=int(name[0] == "*")) for name in order.split()
    ]
    return spec._replace(compared=compared, ignored=list(slots.values()))


def _require_known_hook(key: str, hook: Any, example: object) -> None:
    """Check a hook of TVM's against our table, as far as that can be seen from outside."""
    calls, accepts = _hooks.callbacks(hook, example, example)
    order = " ".join(dict.fromkeys("*" * region + label for *_, region, label in calls))
    version = str(getattr(sys.modules.get("tvm"), "__version__", "of an unknown version"))
    expected = _BUILT_IN_HOOKS[key].replace("global_var_map_", "functions")
    known = {expected, expected.replace("*functions ", "")}  # An empty module has no names.
    known |= {_FUNCTION_BINDING} if key == "relax.expr.VarBinding" else set()
    if not (version.startswith(_TVM_VERSION) and accepts and order in known):
        raise UnreadableError(
            f"cannot follow the __s_equal__ hook of {key} in TVM {version}; "
            f"install apache-tvm=={_TVM_VERSION}*"
        )
