"""Follows a user's `__s_equal__` hook, to list what it compares in one object.

The hook is run on two stand-ins for the object. They let it compare a value with its counterpart,
and they note whatever else it learns of either side, such as a length or the outcome of a test. So
if two objects give equal lists, the hook takes the same course on the pair, and accepts it.
"""

import builtins
import enum
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import tvm_ffi

from structhash import _core
from structhash._errors import UnreadableError
from structhash.adapters.tvm._bytecode import UnknownCodeError, outside_names

_FUNCTIONS = (abs, all, any, bool, enumerate, isinstance, len, list, range, reversed, tuple, zip)
_CLASSES = (bytes, float, int, str)
_PROBED_CHECKS = 8


class Part(NamedTuple):
    value: object
    region: int = 0
    is_callback: bool = False


type Callback = tuple[object, object, int, str]
"""The arguments of one call of a hook's callback: two values, their region and their label."""


def _refusal(name: str, reason: str) -> UnreadableError:
    return UnreadableError(
        f"cannot follow the __s_equal__ hook of {name} exactly: {reason}. A hook may only compare "
        "values with their counterparts, by the callback or by ==, and require all to match"
    )


def callbacks(hook: Callable[..., object], a: object, b: object) -> tuple[list[Callback], bool]:
    """Return what a hook asks about two real objects, and its verdict if all of that matches."""
    calls: list[Callback] = []

    def record(left: object, right: object, region: int, label: str) -> bool:
        calls.append((left, right, operator.index(region), str(label)))
        return True

    try:
        return calls, bool(hook(a, b, record))
    except Exception:  # It went on, as we told it to, past values that do not match.
        return calls, False


class Hook:
    """A type's hook. Making one raises `UnreadableError` unless all that it does can be seen."""

    def __init__(self, function: object, key: str) -> None:
        if not isinstance(function, types.FunctionType):
            raise _refusal(key, "it is not a Python function")
        self.function, self.key = function, key
        try:
            self.names = set(outside_names(function.__code__))
        except UnknownCodeError as error:
            raise _refusal(key, f"it uses {error}") from None

    def follow(self, value: object) -> list[Part]:
        """Return all that decides what the hook says of an object."""
        self._require_harmless_names()
        run = _Run(self, value)
        if not run.verdict():
            run.refuse("it does not find an object equal to itself")
        checks = range(run.checks)
        for failing in {*checks[:_PROBED_CHECKS], *checks[-_PROBED_CHECKS:]}:
            if _Run(self, value, failing).verdict():
                run.refuse("it accepts objects although one of its comparisons fails")
        return run.parts

    def compare(self, a: object, b: object) -> tuple[list[Callback], bool]:
        """As `callbacks`, but strict about what the hook compares by itself, as `follow` is."""
        left, right = ([p.value for p in self.follow(x) if not p.is_callback] for x in (a, b))
        calls, accepts = callbacks(self.function, a, b)
        return calls, accepts and _core.tvm_equal(left, right)

    def _require_harmless_names(self) -> None:
        """A name can be bound anew at any time, so this is checked for each object."""
        function = self.function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for name, is_global, attribute in self.names:
            if is_global:
                value = function.__globals__.get(name, getattr(builtins, name, None))
            else:
                value = cells[name].cell_contents
            if not _is_harmless(value):
                raise _refusal(self.key, f"it uses {name}")
            if attribute and isinstance(value, type) and issubclass(value, tvm_ffi.Object):
                raise _refusal(self.key, f"it uses {name}.{attribute}")
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            if not _is_harmless(default):
                raise _refusal(self.key, f"it uses the default {default!r}")


def _is_harmless(value: object) -> bool:
    if isinstance(value, type) and issubclass(value, tvm_ffi.Object | enum.Enum):
        return True
    return _is_plain(value) or any(value is known for known in (*_FUNCTIONS, *_CLASSES))


def _is_plain(value: object) -> bool:
    """Whether values that are structurally equal to it are also `==` to it."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or (isinstance(value, _CLASSES) and value == value)


def _is_constant(operand: object) -> bool:
    if isinstance(operand, slice):
        return _is_plain((operand.start, operand.stop, operand.step))
    return _is_plain(operand)


class _Run:
    """One call of a hook, in which every comparison succeeds but the one numbered `failing`."""

    def __init__(self, hook: Hook, value: Any, failing: int = -1) -> None:
        self.hook, self.value, self.failing, self.checks = hook, value, failing, 0
        self.parts: list[Part] = []

    def verdict(self) -> bool:
        left, right = (_stand_in(_Seen(self, self.value, side, ())) for side in (0, 1))
        try:
            return bool(self.hook.function(left, right, self.callback))
        except UnreadableError:
            raise
        except TypeError as error:
            self.refuse(str(error))

    def refuse(self, reason: str) -> NoReturn:
        raise _refusal(self.hook.key, reason)

    def note(self, fact: Any) -> Any:
        self.parts.append(Part(fact))
        return fact

    def callback(self, left: object, right: object, region: int, label: str) -> bool:
        return self.check(self.counterparts(left, right), operator.index(region), True)

    def check(self, value: object, region: int = 0, is_callback: bool = False) -> bool:
        self.parts.append(Part(value, region, is_callback))
        self.checks += 1
        return self.checks - 1 != self.failing

    def counterparts(self, left: Any, right: Any) -> object:
        """Return the value that two arguments stand for, if they are each other's counterparts."""
        a, b = _seen(left), _seen(right)
        if a and b and (a.side, b.side) == (0, 1) and a.route == b.route:
            return a.value
        if not a and not b and type(left) in (list, tuple) and type(right) is type(left):
            if len(left) == len(right):
                return [self.counterparts(*pair) for pair in zip(left, right, strict=True)]
        elif not a and not b and _is_plain(left) and type(right) is type(left) and left == right:
            return left
        self.refuse("it compares a value with something other than its counterpart")


class _Seen(NamedTuple):
    """A value, the side that it came from, and the operations that led to it."""

    run: _Run
    value: Any
    side: int
    route: tuple[object, ...]

    def derive(self, operation: Callable[..., object], *operands: object) -> Any:
        values, routes = [], []
        for operand in operands:
            other = _seen(operand)
            if other.side != self.side if other else not _is_constant(operand):
                self.run.refuse("it mixes the values of its two sides, or passes one a mutable one")
            values.append(other.value if other else operand)
            routes.append(other.route if other else repr(operand))
        try:
            value = operation(self.value, *values)
        except Exception as error:
            self.run.note(type(error).__name__)
            raise
        # `is None` cannot be intercepted, so it is given the truth.
        if self.run.note(value is None):
            return None
        return _stand_in(_Seen(self.run, value, self.side, (*self.route, operation, *routes)))


def _stand_in(seen: _Seen) -> _StandIn:
    stand_in = _StandIn()
    object.__setattr__(stand_in, "seen", seen)
    return stand_in


def _seen(value: object) -> Any:
    return object.__getattribute__(value, "seen") if type(value) is _StandIn else None


class _StandIn:
    __slots__ = ("seen",)

    def __getattribute__(self, name: str) -> Any:
        seen = _seen(self)
        if name == "__class__":  # As `isinstance` asks.
            seen.run.note(f"{type(seen.value).__module__}.{type(seen.value).__qualname__}")
            return type(seen.value)
        return seen.derive(getattr, name)

    def __call__(self, *arguments: object) -> Any:
        return _seen(self).derive(operator.call, *arguments)

    def __eq__(self, other: object) -> Any:
        seen, others = _seen(self), _seen(other)
        if not others or others.side == seen.side:
            return seen.derive(operator.eq, other)
        value = seen.run.counterparts(*((other, self) if seen.side else (self, other)))
        if not _is_plain(value):
            seen.run.refuse(f"it compares a {type(value).__name__} by ==; use the callback")
        return seen.run.check(value)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __bool__(self) -> bool:
        return bool(_seen(self).run.note(bool(_seen(self).value)))

    def __len__(self) -> int:
        return int(_seen(self).run.note(len(_seen(self).value)))

    def __iter__(self) -> Iterator[Any]:
        seen = _seen(self)
        items = seen._replace(value=tuple(seen.value), route=(*seen.route, tuple))
        return (items.derive(operator.getitem, at) for at in range(seen.run.note(len(items.value))))

    def __index__(self) -> int:
        return int(_seen(self).run.note(operator.index(_seen(self).value)))

    def __repr__(self) -> NoReturn:
        run: _Run = _seen(self).run
        run.refuse("it turns a value into text")

    __hash__ = None  # type: ignore[assignment]


def _forwarded(operation: Callable[..., object]) -> Callable[..., object]:
    return lambda self, *operands: _seen(self).derive(operation, *operands)


def _reflected(operation: Callable[..., object]) -> Callable[..., object]:
    return lambda right, left: operation(left, right)


_ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and or xor"
for _name in f"getitem contains lt le gt ge neg pos invert abs {_ARITHMETIC}".split():
    _operation = getattr(operator, f"__{_name}__")
    setattr(_StandIn, f"__{_name}__", _forwarded(_operation))
    if _name in _ARITHMETIC.split():
        setattr(_StandIn, f"__r{_name}__", _forwarded(_reflected(_operation)))
