"""Node classes feel like frozen dataclasses."""

import abc
import copy
import inspect
import weakref
from dataclasses import FrozenInstanceError
from typing import ClassVar, Generic, TypeVar, get_type_hints

import numpy as np
import pytest
import structhash as sh
from checks import assert_differ, assert_same
from lang import Foreign, Nodes

Var, Op, Lam = Nodes.Var, Nodes.Op, Nodes.Lam


@sh.node
class Add:
    """A sum."""

    symbol: ClassVar[str] = "+"
    left: object
    right: object = 0
    span: object = sh.field(ignore=True, default=None)

    def describe(self):
        return f"{self.left}{self.symbol}{self.right}"

    @property
    def operands(self):
        return self.left, self.right

    @classmethod
    def double(cls, value):
        return cls(value, value)


@sh.node
class CheckedAdd(Add):
    bits: int = 32

    def describe(self):
        return f"{super().describe()}:{self.bits}"


def test_construction_by_position_keyword_and_default():
    assert Add(1, 0) == Add(1) == Add(right=0, left=1) != Add(0, 1)
    assert (Add(1).left, Add(1).right, Add(1).span) == (1, 0, None)
    assert list(inspect.signature(CheckedAdd).parameters) == ["left", "right", "span", "bits"]


@pytest.mark.parametrize(
    ("args", "keywords", "word"),
    [
        ((), {}, "left"),
        ((1, 2, 3, 4), {}, "Add"),
        ((1,), {"left": 1}, "left"),
        ((1,), {"middle": 1}, "middle"),
        ((1,), {"symbol": "-"}, "symbol"),
        ((1, [object()]), {}, r"right\[0\]"),
    ],
)
def test_construction_errors_name_the_argument(args, keywords, word):
    with pytest.raises(TypeError, match=word):
        Add(*args, **keywords)


@pytest.mark.parametrize(
    ("options", "first"),
    [({"kind": "leaf"}, {}), ({}, {"binds": "missing"}), ({}, {"defines": "inner"})],
)
def test_bad_declarations_are_refused(options, first):
    with pytest.raises((TypeError, ValueError), match=r"leaf|missing|inner"):

        @sh.node(**options)
        class Bad:
            var: object = sh.field(**first)
            body: object


def test_default_factory_and_post_init():
    serials = iter(range(9))

    @sh.node
    class Loop:
        extent: int
        serial: int = sh.field(default_factory=lambda: next(serials))

        def __post_init__(self):
            if self.extent < 0:
                raise ValueError("negative extent")

    assert [Loop(1).serial, Loop(1).serial] == [0, 1]
    with pytest.raises(ValueError, match="negative extent"):
        Loop(-1)
    with pytest.raises(ValueError, match="negative extent"):
        sh.replace(Loop(1), extent=-1)


def test_methods_and_class_attributes_survive():
    assert Add.double(2).describe() == "2+2"
    assert Add(1, 2).operands == (1, 2)
    assert (Add.__name__, Add.__module__, Add.__doc__) == ("Add", __name__, "A sum.")


def test_inheritance_adds_fields_and_makes_a_new_type():
    node = Op(CheckedAdd(1, 2, bits=8)).op
    assert (type(node), node.describe()) == (CheckedAdd, "1+2:8")
    assert isinstance(node, Add)
    assert_differ(CheckedAdd(1), Add(1))
    assert_differ(CheckedAdd(1), CheckedAdd(1, bits=8))
    assert_same(CheckedAdd(1, span="a"), CheckedAdd(1, span="b"))


def test_subclasses_inherit_kind_scope_and_roles():
    @sh.node
    class Register(Var):
        bank: int = 0

    @sh.node
    class Kernel(Nodes.Function):
        threads: int = 1

    x, y = Register("r"), Register("r")
    assert_differ(x, y)
    assert_same(Kernel(x, x), Kernel(y, y))


def test_generic_nodes_and_plain_mixins():
    T = TypeVar("T")

    class Printable:
        def show(self):
            return f"<{self.item}>"

    @sh.node
    class Box(Printable, Generic[T]):
        item: T

    assert Box[int](1) == Box(1)
    assert Box(1).show() == "<1>"


@sh.node
class Tree[T]:
    kind: ClassVar[Forest]
    item: T
    children: tuple[Tree[T], ...] = ()
    forest: Forest | None = None

    def first(self) -> Tree[T]:
        return self.children[0]


@sh.node
class Forest:
    trees: tuple[Tree[int], ...]


def test_type_parameters_and_forward_references_need_no_quotes():
    tree = Tree[int](1, [Tree(2)], Forest([]))
    assert tree.first() == Tree(2)
    assert list(inspect.signature(Tree).parameters) == ["item", "children", "forest"]
    assert get_type_hints(Tree)["forest"] == Forest | None
    assert [each.__name__ for each in Tree.__type_params__] == ["T"]


def test_classes_with_one_name_stay_apart():
    def declare():
        @sh.node
        class Twin:
            value: int

        return Twin

    a, b = declare()(1), declare()(1)
    assert a != b
    assert sh.dedup([a, b]) == [0, 1]


@pytest.mark.parametrize("name", ["left", "span", "other"])
def test_nodes_are_frozen(name):
    with pytest.raises(FrozenInstanceError):
        setattr(Add(1), name, 2)
    with pytest.raises(FrozenInstanceError):
        delattr(Add(1), name)


def test_match():
    match Add(CheckedAdd(1, 2), (3, 4)):
        case Add(CheckedAdd(a, right=b), (c, d)):
            assert (a, b, c, d) == (1, 2, 3, 4)
        case _:
            pytest.fail("no pattern matched")


def test_repr():
    assert repr(Add("a", (Add(1.0),), span=3)) == (
        "Add(left='a', right=(Add(left=1.0, right=0, span=None),), span=3)"
    )


def test_a_hand_written_repr_is_used_at_any_depth():
    @sh.node
    class Literal:
        value: int

        def __repr__(self):
            return f"#{self.value}"

    assert repr(Add(Literal(1), (Literal(2),))) == "Add(left=#1, right=(#2,), span=None)"


def test_operators_are_structural():
    x, y = Var("x"), Var("x")
    assert Lam(x, x) == Lam(y, y)
    assert x != y
    assert Add(1) != Add(1.0)
    assert Add(1) != (1, 0)
    assert Add(1) != object()
    assert {Lam(x, x): "identity"}[Lam(y, y)] == "identity"


def test_hash_tells_weights_apart_so_a_dict_stays_linear():
    assert len({hash(Op(np.array([0, i]))) for i in range(1000)}) == 1000


def test_copies_are_the_node_itself():
    node = Add(Var("x"))
    assert copy.copy(node) is node
    assert copy.deepcopy([node])[0] is node


def test_replace():
    node = CheckedAdd(1, 2, span="here")
    changed = sh.replace(node, right=[3])
    assert (changed, changed.span, node.right) == (CheckedAdd(1, (3,)), "here", 2)
    with pytest.raises(TypeError, match="middle"):
        sh.replace(node, middle=1)
    var = Var("x")
    assert sh.replace(var, name="y") != var


def test_weak_references():
    node = Add(1)
    reference = weakref.ref(node)
    assert reference() is node
    del node
    assert reference() is None


@pytest.mark.parametrize("make", [Var, Nodes.Draw, Nodes.Symbol])
def test_nodes_with_identity_come_back_as_themselves(make):
    node = make("x")
    assert Add((node,)).left[0] is node


def test_lists_are_frozen_into_tuples():
    source = [1, [2], ([3],)]
    node = Add(source)
    source[1].append(9)
    assert node.left == (1, (2,), ((3,),))
    assert_same(node, Add((1, (2,), ((3,),))))


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: {"a": 1}, lambda value: value.update(a=2)),
        (lambda: {"a": {1}}, lambda value: value["a"].add(2)),
        (lambda: Foreign.Op(1), lambda value: setattr(value, "op", 2)),
    ],
    ids=["dict", "set", "object"],
)
def test_mutable_fields_are_snapshots(make, change):
    source = make()
    node = Add(source)
    change(source)
    assert_same(node, Add(make()))
    assert_differ(node, Add(source))
    # A foreign object is handed back as it is; only collections can be made again.
    assert node.left is source if isinstance(source, Foreign.Op) else node.left == make()


def test_an_ignored_field_holds_anything():
    span = object()
    assert Add(1, span=span).span is span
    assert_same(Add(1, span=span), Add(1))
    assert [Add(1, span=line).span for line in (1, 2)] == [1, 2]


def test_an_abstract_class_cannot_be_built():
    @sh.node
    class Expr(abc.ABC):
        @abc.abstractmethod
        def evaluate(self): ...

    @sh.node
    class One(Expr):
        def evaluate(self):
            return 1

    assert One().evaluate() == 1
    with pytest.raises(TypeError, match="abstract"):
        Expr()
