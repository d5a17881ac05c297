"""Users' `__s_equal__` hooks: followed exactly, or refused."""

import dis
import itertools
from typing import Any

import pytest
import structhash as sh
import tvm_ffi
from structhash.adapters import tvm as ours
from structhash.adapters.tvm import _bytecode
from tvm_ffi.dataclasses import py_class
from tvm_language import assert_same_paths

NAMES = (f"hooks.Hooked{number}" for number in itertools.count())


@py_class("hooks.Var", structural_eq="var")
class Var(tvm_ffi.Object):
    ty: Any = None


def hooked(hook, kind="tree"):
    @py_class(next(NAMES), structural_eq=kind)
    class Hooked(tvm_ffi.Object):
        count: int
        head: Any
        items: Any
        __s_equal__ = hook

    return Hooked


def reordered(self, other, same):
    return same(self.items, other.items, 1, "items") and same(self.head, other.head, 0, "head")


def simple_definition(self, other, same):
    return all([same(self.head, other.head, 2, "head"), same(self.items, other.items, 0, "items")])


def parity(self, other, same):
    return self.count % 2 == other.count % 2 and same(self.head, other.head, True, "head")


def looping(self, other, same):
    if len(self.items) != len(other.items):
        return False
    return all(same(a, b, 1, "item") for a, b in zip(self.items, other.items))  # noqa: B905


def branching(self, other, same):
    if (self.count > 0) != (other.count > 0):
        return False
    if self.count > 0:
        return same([self.head, 1], [other.head, 1], 0, "head")
    if self.head is None or other.head is None:
        return self.head is None and other.head is None
    return True


def by_type(self, other, same):
    if isinstance(self.head, Var) or isinstance(other.head, Var):
        return same(self.head, other.head, 1, "head")
    return self.head == other.head


def inlined(self, other, same):
    if any(item is None for side in (self, other) for item in side.items[1:]):
        return False
    left, right = (tuple(item for item in side.items[1:]) for side in (self, other))
    return same([*left], [*right], 1, "rest") and 1 - self.count**2 == 1 - other.count**2


@pytest.mark.parametrize("kind", ["tree", "var", "dag"])
@pytest.mark.parametrize(
    "hook", [reordered, simple_definition, parity, looping, branching, by_type, inlined]
)
def test_a_followed_hook_gives_tvms_verdict(hook, kind):
    cls = hooked(hook, kind)

    def examples():
        x, y = Var(), Var(Var())
        return [
            cls(*fields)
            for fields in itertools.product((0, 1, 2), (None, 5, x, y), ([], [x], [x, y]))
        ]

    verdicts = set()
    for at, (a, b) in enumerate(itertools.product(examples(), examples())):
        if at % 37 and at % 7:
            continue
        for map_free_vars in (False, True):
            verdict = tvm_ffi.structural_equal(a, b, map_free_vars)
            verdicts.add(verdict)
            assert ours.structural_equal(a, b, map_free_vars) is verdict
            assert sh.structural_equal([a], [b], map_free_vars) is verdict
            # TVM joins the paths of all the failures into one, if a hook goes on after the first.
            if hook is not simple_definition:
                assert_same_paths(a, b, map_free_vars)
    assert verdicts == {False, True}


def test_a_subclass_has_its_parents_hook_if_tvm_gives_it_that():
    @py_class(next(NAMES), structural_eq="tree")
    class Child(hooked(parity)):
        extra: int

    @py_class(next(NAMES), structural_eq="tree")
    class Override(Child):
        __s_equal__ = reordered

    for cls in (Child, Override):
        values = [cls(count, 0, items, count) for count in range(3) for items in ([], [1])]
        for a, b in itertools.product(values, repeat=2):
            assert ours.structural_equal(a, b) is (assert_same_paths(a, b) is None)


def test_a_path_has_the_hooks_labels():
    cls = hooked(reordered)
    a, b = cls(0, 1, [1, 2]), cls(0, 1, [1, 3])
    assert str(assert_same_paths(a, b)[0]) == "<root>.items[1]"
    assert sh.first_mismatch(a, b).left == 2


def test_a_path_ends_at_a_hook_whose_own_comparison_is_looser_than_ours():
    cls = hooked(lambda a, b, same: a.head == b.head)
    paths = ours.get_first_structural_mismatch([cls(0, 1, 0)], [cls(0, 1.0, 0)])
    assert [*map(str, paths)] == ["<root>[0]"] * 2


def catching(self, other, same):
    try:
        return self.count @ 2 == other.count @ 2
    except:  # noqa: E722
        return True


def matching(self, other, same):
    match self.items:
        case [_]:
            return same(self.head, other.head, 0, "head")
    return True


def deleting(self, other, same):
    del self.head
    return True


def counting():
    calls = 0

    def hook(self, other, same):
        nonlocal calls
        calls += 1
        return calls > 1

    return hook


REFUSED = {
    "one of its comparisons fails": lambda a, b, same: a.count == b.count or a.head == b.head,
    "mixes the values": lambda a, b, same: abs(a.count - b.count) < 2,
    "other than its counterpart": lambda a, b, same: same(a.head, b.count, 0, "head"),
    "uses `try`": catching,
    "uses `match`": matching,
    "the instruction DELETE_ATTR": deleting,
    "the instruction BUILD_INTERPOLATION": lambda a, b, same: t"{a.count}" == t"{b.count}",
    "an assignment": counting(),
    "uses gi_frame": lambda a, b, same: (x for x in ()).gi_frame.f_builtins["id"](a) > 0,
    "uses the default": lambda a, b, same, test=id: test(a) == test(b),
    "uses `is`": lambda a, b, same: a.head is True or a.count == b.count,
    "uses type": lambda a, b, same: type(a.head) == type(b.head),  # noqa: E721
    "uses parity": lambda a, b, same: parity(a, b, same),
    "uses __class__": lambda a, b, same: a.head.__class__ == b.head.__class__,
    "uses Var.same_as": lambda a, b, same: Var.same_as(a, b),
    "into text": lambda a, b, same: f"{a.count}" == f"{b.count}",
    "unhashable": lambda a, b, same: {a.count} == {b.count},
    "Array by ==": lambda a, b, same: a.items == b.items,
    "equal to itself": lambda a, b, same: False,
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_hook_that_cannot_be_followed_is_refused(reason):
    value = hooked(REFUSED[reason])(1, 2, [3])
    with pytest.raises(
        TypeError, match=rf"at \[0\]: cannot follow the __s_equal__ hook .*{reason}"
    ):
        ours.structural_hash([value])


def test_each_allowed_instruction_is_one_of_this_pythons():
    assert {name for name in _bytecode._ALLOWED if "INTRINSIC" not in name} <= set(dis.opmap)


def test_a_name_that_is_bound_anew_is_checked_anew():
    convert = abs
    value = hooked(lambda a, b, same: convert(a.count) == convert(b.count))(1, 2, 3)
    assert ours.structural_equal(value, value)
    convert = type
    with pytest.raises(TypeError, match="uses convert"):
        ours.structural_equal(value, value)


def test_a_hook_may_free_what_is_still_to_be_compared():
    cls = hooked(lambda a, b, same: a.meddle() == b.meddle())
    for fuse in range(40):
        calls = itertools.count()
        sides = [tvm_ffi.Dict({"a": cls(0, 0, 0), "b": [["long text" * 9, n]]}) for n in (0, 1)]

        def meddle(self, calls=calls, fuse=fuse, sides=sides):
            if next(calls) == fuse:
                for side in sides:
                    side.clear()
                    ours.structural_hash([["other text" * 8, 7]] * 9)
            return 0

        cls.meddle = meddle
        paths = ours.get_first_structural_mismatch(*sides)
    assert str(paths[0]) == '<root>["b"][0][1]'


def test_a_hook_may_empty_the_list_that_is_being_read_and_may_call_us():
    outer = tvm_ffi.List()
    cls = hooked(lambda a, b, same: a.meddle() == b.meddle())
    cls.meddle = lambda self: outer.clear() or ours.structural_hash(self.items)
    hashes = set()
    for _ in range(2):
        outer.extend([cls(0, 0, [1]), *([f"a long string {index}"] for index in range(100))])
        hashes.add(ours.structural_hash(outer))
    assert len(hashes) == 1
    assert len(outer) == 0


def test_an_error_in_a_hook_is_raised():
    with pytest.raises(ZeroDivisionError):
        ours.structural_hash(hooked(lambda a, b, same: a.count // 0 == b.count // 0)(1, 2, 3))
