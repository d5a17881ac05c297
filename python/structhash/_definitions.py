"""What a fingerprint covers of a user's functions, classes and enum members, besides their names.

Each gets a number when it is first met, and an entry in a table that refers to others by number, so
recursion needs no special care. The entries are part of the fingerprint format.
"""

import builtins
import dataclasses
import dis
import functools
import importlib
import inspect
import logging
import sys
import types
from collections.abc import Iterator
from importlib.util import MAGIC_NUMBER
from typing import Any

from structhash import _core
from structhash._enums import MemberDefinition
from structhash._instances import ABSENT
from structhash._names import (
    given_name,
    is_installed,
    is_installed_module,
    qualified_name,
    stable_name,
    symbol_name,
)

_GLOBAL_READS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})

# Through these a function can read globals that its code does not name.
_REFLECTION = {
    id(each): name
    for name, each in {
        "eval": eval,
        "exec": exec,
        "globals": globals,
        "__import__": __import__,
        "importlib.import_module": importlib.import_module,
        "sys.modules": sys.modules,
        "sys._getframe": sys._getframe,
        "inspect.currentframe": inspect.currentframe,
    }.items()
}

# What Python, `abc`, `dataclasses`, attrs and `enum` note in a class, which is derived from the
# rest of it or changes nothing that it does.
_CLASS_NOTES = frozenset(
    """
    __module__ __qualname__ __doc__ __dict__ __weakref__ __firstlineno__ __static_attributes__
    __annotations__ __annotate__ __annotate_func__ __annotations_cache__ __signature__ __slots__
    __slotnames__ __match_args__ __orig_bases__ __parameters__ __type_params__ __abstractmethods__
    _abc_impl __dataclass_fields__ __dataclass_params__ __attrs_attrs__ __attrs_props__
    _member_names_ _value2member_map_ _hashable_values_ _unhashable_values_ _unhashable_values_map_
    _value_repr_ __classdictcell__
    """.split()  # noqa: SIM905
)
_NAMED_TUPLE_HELPERS = frozenset({"_fields", "_field_defaults", "_make", "_replace", "_asdict"})


def cover_definitions(digest: bytes, symbols: list[Any]) -> bytes:
    """Return a fingerprint that also covers how the symbols which `digest` names are defined."""
    followed = {symbol_name(symbol): symbol for symbol in symbols if _counts_by_definition(symbol)}
    if not followed:
        return digest
    table = _Table()
    roots = [(name, table.reference(followed[name])) for name in sorted(followed)]
    return _core.digest_by_names(("definitions", digest, roots, table.entries()))[0]


def _counts_by_definition(symbol: object) -> bool:
    if not isinstance(symbol, type):
        is_function = isinstance(symbol, types.FunctionType | types.BuiltinFunctionType)
        return isinstance(symbol, MemberDefinition) or (is_function and not is_installed(symbol))
    # A node class, a class with a `name=` and one that has only fields are tags.
    if issubclass(symbol, _core.Handle) or given_name(symbol):
        return False
    bases = (base for base in symbol.__mro__ if not is_installed(base))
    return any(_is_written(base, *member) for base in bases for member in _members(base))


def _members(cls: type) -> Iterator[tuple[str, Any]]:
    storage = types.MemberDescriptorType, types.GetSetDescriptorType, _core.FieldReader
    for name, member in vars(cls).items():
        is_storage = isinstance(member, storage) or type(member).__name__ == "_tuplegetter"
        if name not in _CLASS_NOTES and not is_storage:
            yield name, member


def _is_written(cls: type, name: str, member: Any) -> bool:
    """Return whether a member stands in the class's source, and was not generated for it."""
    if not name.startswith("__"):
        return not (issubclass(cls, tuple) and name in _NAMED_TUPLE_HELPERS)
    code = getattr(inspect.unwrap(member), "__code__", None)
    return code is not None and code.co_qualname.startswith(f"{cls.__qualname__}.")


@functools.lru_cache(1024)
def _instructions(code: types.CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]


def _code_key(code: types.CodeType) -> object:
    """Return all of some code but where it was written."""
    constants = [_code_key(each) if inspect.iscode(each) else [each] for each in code.co_consts]
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    names = code.co_names, code.co_varnames, code.co_cellvars, code.co_freevars
    body = MAGIC_NUMBER, code.co_code, code.co_exceptiontable
    return code.co_name, code.co_flags, counts, names, body, constants


def _with_nested(code: types.CodeType) -> list[types.CodeType]:
    found = [code]
    for each in found:
        found.extend(filter(inspect.iscode, each.co_consts))
    return found


def _library_name(value: Any) -> str | None:
    """Return the name by which an installed module offers an object, such as a sentinel."""
    if is_installed(value):
        return qualified_name(value)
    module = str(type(value).__module__)
    if not is_installed_module(module):
        return None
    names = (name for name, each in list(vars(sys.modules[module]).items()) if each is value)
    return next((f"{module}.{name}" for name in names), None)


class _Table:
    def __init__(self) -> None:
        self._definitions: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._current: object = None

    def entries(self) -> list[object]:
        # The list grows while it is read.
        return [self._entry(definition) for definition in self._definitions]

    def reference(self, named: Any) -> object:
        """Return what stands for a function, a class or another symbol."""
        if not isinstance(named, MemberDefinition) and is_installed(named):
            return "installed", qualified_name(named)
        if self._numbers.setdefault(id(named), len(self._definitions)) == len(self._definitions):
            self._definitions.append(named)
        return "definition", self._numbers[id(named)]

    def _refusal(self, problem: str) -> ValueError:
        current = self._current
        remedy = (
            f"call sh.register({current.__name__}, name=...) to have the class go by a name"
            if isinstance(current, type)
            else "pass a name and a version of your own in its place"
        )
        return ValueError(
            f"{symbol_name(current)} has no stable identity: {problem}. Change that, or {remedy}"
        )

    def _entry(self, definition: Any) -> object:
        self._current = definition
        match definition:
            case types.FunctionType():
                return self._function(definition)
            case type():
                return self._class(definition)
            case MemberDefinition():
                return symbol_name(definition), self._each(definition.state())
        raise self._refusal("it is native code that is not installed, so it cannot be read")

    def _each(self, values: dict[str, Any]) -> object:
        return [(name, self._value(name, values[name])) for name in sorted(values)]

    def _class(self, cls: type) -> object:
        members = dict(_members(cls))
        if dataclasses.is_dataclass(cls):
            members["__dataclass_fields__"] = [
                (field.name, field.init, field.kw_only is True, dict(field.metadata))
                for field in dataclasses.fields(cls)
            ]
            for field in dataclasses.fields(cls):
                members[f"{field.name}'s default"] = field.default
                members[f"{field.name}'s default factory"] = field.default_factory
        bases = [self.reference(base) for base in (type(cls), *cls.__bases__)]
        return stable_name(cls), bases, self._each(members)

    def _function(self, function: types.FunctionType) -> object:
        code = function.__code__
        values = {f"attribute {name}": each for name, each in vars(function).items()}
        values |= {f"default {at}": each for at, each in enumerate(function.__defaults__ or ())}
        values |= {
            f"default {name}": each for name, each in (function.__kwdefaults__ or {}).items()
        }
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                values[f"closure variable {name}"] = cell.cell_contents
            except ValueError:  # It has not been assigned.
                continue
        for each in _with_nested(code):
            values |= self._globals_read(function, _instructions(each))
        # A compiler may read the annotations, but what they name need not exist yet.
        annotate = getattr(function.__annotate__, "__code__", None)
        return _code_key(code), annotate and _code_key(annotate), self._each(values)

    def _globals_read(self, function: Any, code: list[dis.Instruction]) -> dict[str, object]:
        found = {}
        for position, instruction in enumerate(code):
            name = instruction.argval
            if instruction.opname == "IMPORT_NAME":
                is_relative = code[position - 2].argval != 0
                if is_relative or not is_installed_module(name):
                    raise self._refusal(f"it imports {name or '.'} when it is called")
            if instruction.opname not in _GLOBAL_READS:
                continue
            value = function.__globals__.get(name, vars(builtins).get(name, ABSENT))
            # Of a module, only the attribute that is read counts.
            attribute = value
            while inspect.ismodule(attribute) and code[position + 1].opname == "LOAD_ATTR":
                position += 1
                module, part = attribute, code[position].argval
                if is_installed_module(module.__name__):
                    attribute = vars(module).get(part)
                else:
                    name, value = f"{name}.{part}", getattr(module, part, ABSENT)
                    attribute = value
            if id(attribute) in _REFLECTION:
                raise self._refusal(
                    f"it uses {_REFLECTION[id(attribute)]}, so it may read anything"
                )
            found[f"global {name}"] = value
        return found

    def _value(self, place: str, value: Any) -> object:
        match value:
            case types.FunctionType() | type():
                return self.reference(value)
            case types.ModuleType() if is_installed_module(value.__name__):
                return "module", value.__name__
            case types.ModuleType():
                raise self._refusal(f"its {place} is a whole module, and not an attribute of one")
            case staticmethod() | classmethod() | functools._lru_cache_wrapper():
                return self._wrapper(place, value, value.__wrapped__)
            case property() | types.DynamicClassAttribute():
                return self._wrapper(place, value, value.fget, value.fset, value.fdel)
            case functools.cached_property():
                return self._wrapper(place, value, value.func)
            case logging.Logger():
                return "logger", value.name
        try:
            digest, classes, symbols = _core.digest_by_names(value)
        except (TypeError, ValueError) as error:
            if name := _library_name(value):
                return "installed", name
            raise self._refusal(f"its {place} cannot be read ({error})") from None
        named: dict[str, object] = {}
        for each in (*(cls for cls, _ in classes), *symbols):
            if named.setdefault(name := symbol_name(each), each) is not each:
                raise self._refusal(f"its {place} holds two different things named {name}")
        return digest, [(name, self.reference(named[name])) for name in sorted(named)]

    def _wrapper(self, place: str, wrapper: object, *functions: object) -> object:
        return self.reference(type(wrapper)), [self._value(place, each) for each in functions]
