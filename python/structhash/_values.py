"""The standard library's value types, each read as what a function returns for it.

They are listed by name, so that reading one imports none of the others.
"""

import gc
import operator
from collections.abc import Callable
from typing import Any

from structhash._errors import UnreadableError
from structhash._names import qualified_name
from structhash._registry import Roles


def value_roles(
    key: Callable[[Any], object], *attributes: str, is_container: bool = False
) -> Roles:
    """Return the roles of a type whose `key` accounts for its slots and for these attributes."""
    return Roles(key=key, accounted=frozenset(attributes), is_opaque_if_ignored=is_container)


def _parts(*names: str, is_container: bool = False) -> Roles:
    return value_roles(operator.attrgetter(*names), *names, is_container=is_container)


def _container(key: Callable[[Any], object], *attributes: str) -> Roles:
    return value_roles(key, *attributes, is_container=True)


def _arguments(value: Any) -> object:
    """For a native type that shows its state only to pickle."""
    return value.__reduce__()[1]


def _zone(zone: Any) -> object:
    if zone.key is None:
        raise UnreadableError("a ZoneInfo that was read from a file has no key; pass one")
    # Times in one zone subtract differently from times in two copies of it.
    if zone is not type(zone)(zone.key):
        raise UnreadableError(f"cannot read an uncached {zone!r}; pass ZoneInfo({zone.key!r})")
    return zone.key


def _memory(view: memoryview) -> object:
    if "O" in view.format:
        raise UnreadableError(
            "a memoryview of objects holds only their addresses; pass the objects"
        )
    return view.format, view.shape, view.readonly, view.tobytes()


def _method(method: Any) -> object:
    # It may call any other method of its class.
    return method.__func__, method.__self__, type(method.__self__)


def _context(context: Any) -> object:
    names = "prec", "rounding", "Emin", "Emax", "capitals", "clamp"
    return operator.attrgetter(*names)(context), dict(context.traps), dict(context.flags)


_DATE = "year", "month", "day"
_TIME = "hour", "minute", "second", "microsecond", "tzinfo", "fold"
_PATHS = "PurePosixPath", "PureWindowsPath", "PosixPath", "WindowsPath"
_ADDRESSES = [
    f"ipaddress.IPv{n}{what}" for n in "46" for what in ("Address", "Network", "Interface")
]
_VIEWS = [f"builtins.{o}dict_{what}" for o in ("", "o") for what in ("keys", "values", "items")]
_ADDRESS_PARTS = "_ip", "_prefixlen", "netmask", "network", "network_address", "hosts"

BOUND_BUILTIN = _parts("__self__", "__qualname__", is_container=True)

_VALUES: dict[str, Roles] = {
    "builtins.complex": _parts("real", "imag"),
    "builtins.slice": _parts("start", "stop", "step"),
    "builtins.range": _parts("start", "stop", "step"),
    "builtins.bytearray": value_roles(bytes),
    "builtins.memoryview": _container(_memory),
    "builtins.mappingproxy": value_roles(gc.get_referents),
    "builtins.ellipsis": value_roles(lambda _: None),
    "builtins.NotImplementedType": value_roles(lambda _: None),
    "builtins.method": _container(_method),
    "builtins.method-wrapper": BOUND_BUILTIN,
    "builtins.method_descriptor": _parts("__objclass__", "__name__"),
    "builtins.wrapper_descriptor": _parts("__objclass__", "__name__"),
    **dict.fromkeys(_VIEWS, _container(list)),
    "array.array": _container(lambda items: (items.typecode, items.tobytes())),
    "collections.ChainMap": _parts("maps", is_container=True),
    "collections.Counter": _container(dict),
    "collections.defaultdict": _container(lambda table: (table.default_factory, dict(table))),
    "collections.deque": _container(lambda items: (items.maxlen, list(items))),
    "collections.UserDict": _parts("data", is_container=True),
    "collections.UserList": _parts("data", is_container=True),
    "collections.UserString": _container(str, "data"),
    "datetime.date": _parts(*_DATE),
    "datetime.time": _parts(*_TIME),
    "datetime.datetime": _parts(*_DATE, *_TIME),
    "datetime.timedelta": _parts("days", "seconds", "microseconds"),
    "datetime.timezone": value_roles(lambda zone: (zone.utcoffset(None), zone.tzname(None))),
    "datetime.IsoCalendarDate": value_roles(tuple),
    "decimal.Context": _container(_context),
    "decimal.Decimal": value_roles(lambda number: tuple(number.as_tuple())),
    "fractions.Fraction": _parts("numerator", "denominator"),
    "functools.partial": Roles(
        key=lambda call: (call.func, call.args, call.keywords, dict(vars(call))),
        is_opaque_if_ignored=True,
    ),
    "functools._PlaceholderType": value_roles(lambda _: None),
    "inspect.Parameter": _parts("name", "kind", "default", "annotation"),
    "inspect.Signature": value_roles(
        lambda signature: (tuple(signature.parameters.values()), signature.return_annotation)
    ),
    **dict.fromkeys(_ADDRESSES, value_roles(str, *_ADDRESS_PARTS)),
    "operator.attrgetter": value_roles(_arguments),
    "operator.itemgetter": _container(_arguments),
    "operator.methodcaller": _container(lambda call: call.__reduce__()),
    **dict.fromkeys((f"pathlib.{name}" for name in _PATHS), value_roles(str)),
    "re.Pattern": _parts("pattern", "flags"),
    "string.Template": _container(lambda text: text.template, "template"),
    "string.templatelib.Template": _parts("strings", "interpolations"),
    "string.templatelib.Interpolation": _parts("value", "expression", "conversion", "format_spec"),
    "_struct.Struct": _parts("format"),
    "uuid.UUID": _parts("int", "is_safe"),
    "zoneinfo.ZoneInfo": value_roles(_zone),
    **dict.fromkeys(
        ("types.SimpleNamespace", "argparse.Namespace"),
        Roles(key=lambda namespace: dict(vars(namespace)), is_opaque_if_ignored=True),
    ),
}


def value_roles_of(cls: type) -> Roles | None:
    # A struct sequence, such as `time.struct_time`, may have fields beyond its items.
    is_struct = cls.__base__ is tuple and "n_sequence_fields" in vars(cls)
    return value_roles(_arguments) if is_struct else _VALUES.get(qualified_name(cls))
