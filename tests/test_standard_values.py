"""The value types of the standard library, of `typing` and of pydantic are read whole."""

import annotationlib
import argparse
import array
import collections
import collections.abc
import datetime as dt
import decimal
import functools
import inspect
import ipaddress
import operator
import pickle
import re
import string
import struct
import sys
import time
import types
import typing as t
import uuid
import zoneinfo

import numpy as np
import pydantic
import pytest
import structhash as sh
from checks import assert_all_distinct, assert_differ, assert_refused, assert_same, run_python
from lang import Nodes


class Options(pydantic.BaseModel, extra="allow"):
    level: int = 0
    _cache: int = 0


def with_private(value):
    options = Options()
    options._cache = value
    return options


def aliases():
    type Plain = int
    type Generic[T] = list[T]
    type Bounded[T: int] = list[T]
    type Tree = tuple[Tree, int]
    type Even = tuple[Odd, int]
    type Odd = tuple[Even, str]
    type Ordered[T: list[T]] = T
    return [Plain, Generic, Generic[int], Generic[str], Bounded, Tree, Even, Odd, Ordered]


def alias_of(value):
    type Alias = value
    type Loop = tuple[Loop, value]
    return [Alias, Loop]


def templates():
    x, y = 1, 1
    return [t"", t"a{x}", t"b{x}", t"a{y}", t"a{x!r}", t"a{x:3}", t"{x}a", t"a{1.0}"]


ZONE = dt.timezone(dt.timedelta(hours=1))
DISTINCT = {
    "dates": lambda: [
        *(dt.date(2024, 1, 1), dt.date(2024, 1, 2), dt.time(1), dt.time(1, fold=1)),
        *(dt.datetime(2024, 1, 1, tzinfo=zone) for zone in (None, dt.UTC, ZONE)),
        *(dt.datetime(2024, 1, 1, 1, tzinfo=ZONE), dt.datetime(2024, 1, 1, microsecond=1)),
        *(dt.timezone(dt.timedelta(hours=1), "CET"), ZONE, dt.timedelta(1), dt.timedelta(0, 1)),
        *(zoneinfo.ZoneInfo("Europe/Paris"), zoneinfo.ZoneInfo("Europe/Rome")),
        *(time.gmtime(0), time.gmtime(1), dt.date(2024, 1, 1).isocalendar(), sys.version_info),
    ],
    "calls": lambda: [
        *(functools.partial(max, 1), functools.partial(min, 1), functools.partial(max, 1.0)),
        *(functools.partial(max, key=abs), functools.partial(max, functools.Placeholder, 1)),
        *(operator.attrgetter("a"), operator.attrgetter("b"), operator.itemgetter("a")),
        *(operator.methodcaller("a"), operator.methodcaller("a", k=1), str.lower, str.upper),
        *("a".join, "b".join, (1).__add__, (2).__add__, int.__add__, np.sum, np.mean),
        *(re.compile("a").match, re.compile("b").match, inspect.signature(lambda a=1: 0)),
        inspect.signature(lambda a=2: 0),
    ],
    "containers": lambda: [
        *(collections.defaultdict(factory, a=n) for factory in (list, int) for n in (1, 2)),
        *(collections.deque([1]), collections.deque([1], 5), collections.deque([2])),
        *(collections.Counter("a"), collections.Counter("aa"), collections.ChainMap({}, {1: 2})),
        *(collections.ChainMap({1: 2}), collections.UserDict(a=1), collections.UserList([1])),
        *(types.SimpleNamespace(a=1), types.SimpleNamespace(a=2), argparse.Namespace(a=1)),
        *(array.array("i", [1]), array.array("I", [1]), array.array("i", [2]), {1: 2}.keys()),
        *(memoryview(b"ab"), memoryview(b"ac"), memoryview(b"ab").cast("H"), {1: 2}.items()),
    ],
    "others": lambda: [
        *(uuid.UUID(int=1), uuid.UUID(int=2), re.compile("a"), re.compile("a", re.I)),
        *(re.compile(b"a"), struct.Struct("<i"), struct.Struct(">i"), string.Template("$a")),
        *(ipaddress.ip_address("192.0.2.1"), ipaddress.ip_interface("192.0.2.1/24")),
        *(ipaddress.ip_network("192.0.2.0/24"), decimal.Context(3), decimal.Context(4)),
    ],
    "pydantic": lambda: [Options(), Options(level=1), Options(other=1), with_private(1)],
    "templates": templates,
    "annotations": lambda: [
        *(t.Literal[1], t.Literal[True], t.Literal["1"], t.Literal[1, 2], t.Literal, t.Self),
        *(t.Annotated[int, 1], t.Annotated[int, 1.0], t.Annotated[str, 1], t.ClassVar[int]),
        *(tuple[int, ...], (*tuple[int, ...],)[0], t.Unpack[tuple[int, ...]], int | str),
        *(t.Callable[[int], str], t.Callable[..., str], collections.abc.Callable[[int], str]),
        *(t.Sequence, t.Iterable, t.Sequence[int], t.NewType("N", int), t.NewType("N", str)),
        *(annotationlib.ForwardRef("A"), annotationlib.ForwardRef("A", module="m"), t.Any),
    ],
    "type variables": lambda: [
        *(t.TypeVar("T"), t.TypeVar("U"), t.TypeVar("T", bound=int), t.TypeVar("T", int, str)),
        *(t.TypeVar("T", covariant=True), t.TypeVar("T", default=int), t.TypeVarTuple("T")),
        *(t.TypeVar("T", infer_variance=True), t.ParamSpec("T"), t.ParamSpec("T").args),
    ],
    "aliases": lambda: [*aliases(), *alias_of(int), *alias_of(str)],
}


@pytest.mark.parametrize("make", DISTINCT.values(), ids=DISTINCT)
def test_values_equal_only_their_copies(make):
    assert_all_distinct(make)
    assert len(set(map(sh.fingerprint, make()))) == len(make())
    assert all(Nodes.Op(value).op is value for value in make())


def test_fingerprints_are_the_same_in_another_process():
    source = (
        "import structhash as sh, test_standard_values as t\n"
        "print(sh.fingerprint([make() for make in t.DISTINCT.values()]).hex())"
    )
    assert run_python(source).strip() == sh.fingerprint([f() for f in DISTINCT.values()]).hex()


def test_two_type_variables_with_one_name_are_two():
    first, second = t.TypeVar("T"), t.TypeVar("T")
    assert_same(dict[first, first], dict[second, second])
    assert_differ(dict[first, first], dict[first, second])


def test_an_alias_that_names_nothing_is_refused():
    type Broken = Missing  # noqa: F821
    assert_refused(lambda: Broken, TypeError, "Broken", "Missing")


def test_a_container_in_an_ignored_field_may_change():
    notes = types.SimpleNamespace(passes=[])
    variable = Nodes.Var(notes)
    notes.passes.append("fold")
    assert pickle.loads(pickle.dumps(variable)).name.passes == ["fold"]


def test_advice_does_not_use_a_name_that_no_module_has():
    value = iter(range(3))
    assert_refused(lambda: value, TypeError, "sh.register(type(value), key=...)")


def test_a_subclass_is_refused_with_advice_that_works():
    class Queue(collections.deque):
        pass

    assert_refused(Queue, TypeError, "sh.register(Queue, key=...)")
    sh.register(Queue, key=list)
    assert_differ(Queue([1]), Queue([2]))
