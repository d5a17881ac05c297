"""`register(cls, fields=...)`: a class's state is what its getters return."""

import collections
import dataclasses
import functools
import operator
import sys
import weakref

import pytest
import structhash as sh
from checks import assert_differ, assert_refused, assert_same
from google.protobuf import descriptor_pb2
from lang import Nodes


def record(*slots, **members):
    """A new class that takes its attributes as keywords."""

    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)

    return type(
        "Record", (), {"__init__": __init__, **members} | ({"__slots__": slots} if slots else {})
    )


GETTERS = {
    "name": lambda name: name,
    "attrgetter": operator.attrgetter,
    "plain lambda": lambda name: eval(f"lambda x: x.{name}"),
    "other function": lambda name: lambda x: getattr(x, name),
}


@pytest.mark.parametrize("getter", GETTERS.values(), ids=GETTERS)
@pytest.mark.parametrize("slots", [(), ("p", "b", "s", "other")], ids=["dict", "slots"])
def test_roles_options_and_paths_use_the_names_of_the_fields(getter, slots):
    fields = {"param": getter("p"), "body": getter("b"), "span": getter("s")}
    cls = sh.register(record(*slots), fields=fields, binds={"param": "body"}, ignore="span")
    x, y = sh.Name("x"), sh.Name("y")
    a = cls(p=x, b=[x, 1], s=1, other=1)
    assert_same(a, cls(s=2, b=[y, 1], p=y))
    assert_differ(a, cls(p=y, b=[x, 1], s=1))
    assert_differ(a, cls(p=x, b=[x, 1], s=2), include={"span"})
    assert_same(a, cls(p=x, b=0, s=1), ignore={(cls, "body")})
    assert_differ(Nodes.Op(a), Nodes.Op(cls(p=x, b=[x, 1], s=2)), include={"span"})
    assert sh.first_mismatch(a, cls(p=y, b=[y, 2], s=1)).path == "body[1]"


def test_getters_may_return_names_and_fresh_containers():
    use = sh.register(record(), fields={"variable": lambda use: sh.Name(use.name)})
    function = sh.register(
        record(),
        fields={
            "params": lambda f: [sh.Name(name) for name in f.names.split()],
            "terms": lambda f: [use(name=name) for name in f.text.split("+")],
        },
        defines="params",
        scope=True,
        commutative="terms",
    )
    a = function(names="x y", text="x+y+y+z")
    assert_same(a, function(names="p q", text="p+q+q+z"))
    assert_differ(a, function(names="p q", text="q+p+q+z"))
    assert_same(a, function(names="p q", text="q+p+q+z"), commutative=True)
    assert_differ(a, function(names="p q", text="p+p+q+z"), commutative=True)
    assert sh.free_vars(a) == [sh.Name("z")]


def test_identity_names_a_field():
    fields = {"id": lambda v: v.text.partition(":")[0], "type": lambda v: v.text.partition(":")[2]}
    cls = sh.register(record(), kind="var", fields=fields, identity="id")
    x, y = (lambda: cls(text="x:i8")), (lambda: cls(text="y:i8"))
    assert_same(x(), x())
    assert_differ(x(), y())
    assert_same(Nodes.Lam([x()], x()), Nodes.Lam([y()], y()))
    assert_differ(Nodes.Lam([x()], 0), Nodes.Lam([cls(text="x:f32")], 0))
    keyed = sh.register(type("Keyed", (cls,), {}), key=lambda v: 0)
    assert_differ(keyed(text="x:i8"), keyed(text="y:i8"))


def test_protobuf_messages_agree_with_their_own_equality():
    message, field = descriptor_pb2.DescriptorProto, descriptor_pb2.FieldDescriptorProto
    sh.register(field, fields={"name": "name", "number": "number"})
    children = {"field": lambda m: list(m.field), "nested": lambda m: list(m.nested_type)}
    sh.register(message, fields={"name": "name", **children})

    def make(number):
        inner = [message(name=name, field=[field(name="f", number=number)]) for name in "ab"]
        return message(name="outer", nested_type=inner)

    for a, b in (make(1), make(1)), (make(1), make(2)):
        (assert_same if a == b else assert_differ)(a, b)
    assert sh.first_mismatch(make(1), make(2)).path == "nested[0].field[0].number"


def test_an_ignored_getter_is_called_only_where_it_may_count():
    calls = []
    fields = {"value": "value", "span": lambda _: calls.append("span")}
    cls = sh.register(record(), fields=fields, ignore="span")
    assert_same(cls(value=1), cls(value=1))
    assert not calls
    sh.structural_hash(cls(value=1), include={"span"})
    assert calls == ["span"]


def test_each_field_has_its_own_getter():
    def getter(x):
        return x.value

    cls = sh.register(record(), fields={"a": getter, "b": lambda x: [x.value], "c": getter})
    assert sh.first_mismatch(cls(value=1), cls(value=2), ignore={"a", "b"}).path == "c"
    # An attribute that holds another field's getter is a value like any other.
    twice = lambda x: 2 * x.n  # noqa: E731
    holder = sh.register(record(), fields={"held": "held", "twice": twice})
    assert_differ(holder(held=twice, n=1), holder(held=2, n=1))


def test_many_getters_take_linear_time():
    count = 30_000
    fields = {f"f{index}": operator.itemgetter(index) for index in range(count)}
    cls = sh.register(type("Wide", (list,), {}), fields=fields)
    rows = [cls(range(count)) for _ in range(20)]
    assert sh.dedup(rows) == [0] * 20


def test_a_getter_that_returns_an_attribute_runs_no_python_code():
    cls = sh.register(record(), fields={"left": lambda x: x.a, "right": lambda x: x.b})
    a, b = (functools.reduce(lambda t, n: cls(a=t, b=n), range(100), None) for _ in "ab")
    assert sh.structural_equal(a, b)
    events = []
    sys.setprofile(lambda frame, event, _: event == "call" and events.append(frame))
    try:
        assert sh.structural_equal(a, b)
    finally:
        sys.setprofile(None)
    assert not events


@pytest.mark.parametrize(
    "members",
    [
        {"value": property(lambda self: self.real)},
        {"__getattr__": lambda self, _: self.real, "__slots__": ("value", "real")},
        {"__getattribute__": lambda self, name: vars(type(self))["get"](self, name)},
    ],
    ids=["property", "__getattr__", "__getattribute__"],
)
def test_an_attribute_is_what_python_would_give(members):
    def get(self, name):
        return object.__getattribute__(self, "real" if name == "value" else name)

    cls = sh.register(record(get=get, **members), fields={"value": lambda x: x.value})
    a, b = cls(real=1), cls(real=2)
    for each in (a, b) if cls.__dictoffset__ else ():
        vars(each)["value"] = 0
    assert_differ(a, b)
    assert_same(a, cls(real=1))


@pytest.mark.parametrize("form", ["boxed", "listed", "nested", "wrapped"])
def test_what_getters_hide_is_still_read_a_bounded_number_of_times(form):
    calls, wrappers = collections.Counter(), weakref.WeakValueDictionary()

    def wrap(depth):
        """As native bindings do, it keeps one wrapper for as long as anything else does."""
        return wrappers.setdefault(depth, cls(depth=depth))

    def child(node):
        calls[node.depth] += 1
        assert calls[node.depth] < 50
        if node.depth == 0:
            return None
        inner = wrap(node.depth - 1) if form == "wrapped" else node.box[0]
        return {"listed": [inner], "nested": [(inner,)]}.get(form, inner)

    cls = sh.register(record(), fields={"left": child, "right": child})
    roots = [
        functools.reduce(lambda t, n: cls(box=[t], depth=n), range(60), None) for _ in range(2)
    ]
    for ask in sh.structural_equal, sh.compare, lambda a, _: sh.structural_hash(a):
        calls.clear()
        ask(*roots)
    assert sh.structural_equal(*roots)


def test_a_cycle_through_getters_is_refused():
    cls = sh.register(record(), fields={"next": lambda x: [x.box[0]]})

    def make():
        box = []
        box.append(cls(box=box))
        return cls(box=box)

    assert_refused(make, ValueError, "cycle")


@pytest.mark.parametrize("slots", [(), ("extra",)], ids=["dict", "slots"])
@pytest.mark.parametrize("fields", [{}, {"value": "value"}, {"value": lambda x: [x.value]}])
def test_a_subclass_with_more_state_is_refused(slots, fields):
    base = record("value")
    derived = type("Derived", (base,), {"__slots__": slots} if slots else {})
    sh.register(base, fields=fields)
    assert_same(derived(value=1), derived(value=1))
    assert_differ(derived(value=1), base(value=1))
    assert_refused(lambda: derived(value=1, extra=1), TypeError, "'extra'", "key_covers_subclasses")
    with pytest.raises(TypeError, match="'extra'"):
        sh.structural_hash(derived(value=1, extra=1), ignore={"value"})

    sh.register(base, fields=fields, key_covers_subclasses=True)
    assert_same(derived(value=1, extra=1), derived(value=1, extra=2))
    sh.register(derived)
    assert_differ(derived(value=1, extra=1), derived(value=1, extra=2))


def test_a_subclass_with_native_state_is_refused():
    base = sh.register(record(), fields={})
    assert_refused(type("Derived", (base, list), {}), TypeError, "native type list")


def test_a_registration_may_be_repeated_but_not_changed_under_a_snapshot():
    cls = record()

    def register(*names):
        sh.register(cls, fields={name: lambda x, name=name: vars(x)[name] for name in names})

    register("a", "b")
    table = sh.DedupSet([cls(a=1, b=2)])
    register("a", "b")
    for names in "a", "ba":
        with pytest.raises(ValueError, match="before use"):
            register(*names)
    assert cls(a=1, b=2) in table


def test_the_fields_of_a_dataclass_give_way():
    cls = dataclasses.make_dataclass("Item", ["text"])
    sh.register(cls, fields={"word": lambda x: x.text.lower(), "n": "text"}, ignore="n")
    assert_same(cls("A"), cls("a"))


def test_an_error_in_a_getter_says_where():
    cls = sh.register(record(), fields={"value": "value"})
    with pytest.raises(AttributeError, match="value") as caught:
        sh.structural_hash([0, cls()])
    assert "[1]" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"fields": ["a"]}, "maps each field's name"),
        ({"fields": {1: "a"}}, "must be a string"),
        ({"fields": {"a": 1}}, "getter of 'a'"),
        ({"key": id}, "give one of them"),
        ({"ignore": "b"}, "no field 'b'"),
        ({"defines": "b"}, "no field 'b'"),
        ({"binds": {"a": "b"}}, "no field 'b'"),
        ({"commutative": {"a": "b"}}, "no field 'b'"),
        ({"kind": "var", "identity": "b"}, "no field 'b'"),
    ],
)
def test_a_wrong_registration_is_refused(roles, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sh.register(record(), **{"fields": {"a": "a"}} | roles)
