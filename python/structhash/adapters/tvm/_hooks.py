"""Follows a user's `__s_equal__` hook, to list what it compares in one object.

The hook is run on two stand-ins for the object. They let it compare a value with its counterpart,
and they note whatever else it learns of either side, such as a length or the outcome of a test. So
if two objects give equal lists, the hook takes the same course on the pair, and accepts it.
"""

import builtins
import dis
import enum
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import tvm_ffi

from structhash._errors import UnreadableError

_FUNCTIONS = (abs, all, any, bool, enumerate, isinstance, len, list, range, reversed, tuple, zip)
_CLASSES = (bytes, float, int, str)
# What can tell a stand-in from its value unnoticed, or reach code that we have not checked.
_BLIND_SPOTS = ("IS_OP", "MATCH_", "IMPORT_", "STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL")
_PROBED_CHECKS = 8


class Part(NamedTuple):
    value: object
    region: int = 0
    label: str = ""


def _refusal(name: str, reason: str) -> UnreadableError:
    return UnreadableError(
        f"cannot follow the __s_equal__ hook of {name} exactly: {reason}. A hook may only compare "
        "values with their counterparts, by the callback or by ==, and require all to match"
    )


def require_traceable(cls: type, key: str) -> None:
    """Raise `UnreadableError` unless all that the hook does with an object can be seen."""
    hook = getattr(cls, "__s_equal__", None)
    if not isinstance(hook, types.FunctionType):
        raise _refusal(key, "it is not a Python function")
    cells = zip(hook.__code__.co_freevars, hook.__closure__ or (), strict=True)
    used = {name: cell.cell_contents for name, cell in cells}
    defaults = (*(hook.__defaults__ or ()), *(hook.__kwdefaults__ or {}).values())
    used |= {f"the default {default!r}": default for default in defaults}
    for instruction, previous in _instructions(hook.__code__):
        name = instruction.argval
        is_none_test = instruction.opname == "IS_OP" and previous == ("LOAD_CONST", None)
        if instruction.opname.startswith(_BLIND_SPOTS) and not is_none_test:
            raise _refusal(key, "it uses `is`, `match`, `import` or an assignment to an object")
        if instruction.opname == "LOAD_GLOBAL":
            used[name] = hook.__globals__.get(name, getattr(builtins, name, None))
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and name.startswith("__"):
            raise _refusal(key, f"it uses {name}")
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and previous:
            owner = used.get(previous[1]) if previous[0] in ("LOAD_GLOBAL", "LOAD_DEREF") else None
            if isinstance(owner, type) and issubclass(owner, tvm_ffi.Object):
                raise _refusal(key, f"it uses {previous[1]}.{name}")
    for name, value in used.items():
        if not _is_harmless(value):
            raise _refusal(key, f"it uses {name}")


def _instructions(code: types.CodeType) -> Iterator[tuple[dis.Instruction, tuple[str, Any] | None]]:
    previous = None
    for instruction in dis.get_instructions(code):
        yield instruction, None if instruction.is_jump_target else previous
        previous = instruction.opname, instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _is_harmless(value: object) -> bool:
    if isinstance(value, type) and issubclass(value, tvm_ffi.Object | enum.Enum):
        return True
    return _is_plain(value) or any(value is known for known in (*_FUNCTIONS, *_CLASSES))


def _is_plain(value: object) -> bool:
    """Whether values that are structurally equal to it are also `==` to it."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or (isinstance(value, _CLASSES) and value == value)


def follow(value: object) -> list[Part]:
    """Return all that decides what an object's hook says of it."""
    run = _Run(value)
    if not run.verdict():
        run.refuse("it does not find an object equal to itself")
    checks = range(run.checks)
    for failing in {*checks[:_PROBED_CHECKS], *checks[-_PROBED_CHECKS:]}:
        if _Run(value, failing).verdict():
            run.refuse("it accepts objects although one of its comparisons fails")
    return run.parts


class _Run:
    """One call of a hook, in which every comparison succeeds but the one numbered `failing`."""

    def __init__(self, value: Any, failing: int = -1) -> None:
        self.value, self.failing, self.checks = value, failing, 0
        self.parts: list[Part] = []
        self.refusal: UnreadableError | None = None

    def verdict(self) -> bool:
        left, right = (_stand_in(_Seen(self, self.value, side, ())) for side in (0, 1))
        try:
            verdict = bool(type(self.value).__s_equal__(left, right, self.callback))
        except TypeError as error:
            self.refusal = self.refusal or _refusal(type(self.value).__qualname__, str(error))
        if self.refusal:  # The hook may have caught it.
            raise self.refusal
        return verdict

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = _refusal(type(self.value).__qualname__, reason)
        raise self.refusal

    def note(self, fact: Any) -> Any:
        self.parts.append(Part(fact))
        return fact

    def callback(self, left: object, right: object, region: int, label: str) -> bool:
        return self.check(self.counterparts(left, right), operator.index(region), str(label))

    def check(self, value: object, region: int = 0, label: str = "") -> bool:
        self.parts.append(Part(value, region, label))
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
            if other.side != self.side if other else not _is_plain(operand):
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


def _stand_in(seen: _Seen) -> "_StandIn":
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
        return seen.run.check(value, 0, _label(seen.route))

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


def _label(route: tuple[object, ...]) -> str:
    return str(route[1]).strip("'") if route else ""


def _forwarded(operation: Callable[..., object]) -> Callable[..., object]:
    return lambda self, *operands: _seen(self).derive(operation, *operands)


_OPERATORS = "getitem contains lt le gt ge add sub mul floordiv mod and or xor neg abs"
for _name in _OPERATORS.split():
    setattr(_StandIn, f"__{_name}__", _forwarded(getattr(operator, f"__{_name}__")))
