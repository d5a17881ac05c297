"""Users' `__s_equal__` hooks: followed exactly, or refused."""

import itertools
from typing import Any

import pytest
import structhash as sh
import tvm_ffi
from structhash.adapters import tvm as ours
from tvm_ffi.dataclasses import py_class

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


@pytest.mark.parametrize("kind", ["tree", "var", "dag"])
@pytest.mark.parametrize(
    "hook", [reordered, simple_definition, parity, looping, branching, by_type]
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
    assert verdicts == {False, True}


def test_a_path_has_the_hooks_labels():
    cls = hooked(reordered)
    a, b = cls(0, 1, [1, 2]), cls(0, 1, [1, 3])
    paths = ours.get_first_structural_mismatch(a, b)
    assert list(paths) == list(tvm_ffi.get_first_structural_mismatch(a, b))
    assert sh.first_mismatch(a, b).left == 2
    paths = ours.get_first_structural_mismatch(*map(hooked(parity), (0, 1), (0, 0), (0, 0)))
    assert str(paths[0]) == "<root>.count"


def caught(self, other, same):
    try:
        return same(self.head, other.count, 0, "head")
    except:  # noqa: E722
        return True


REFUSED = {
    "one of its comparisons fails": lambda a, b, same: a.count == b.count or a.head == b.head,
    "mixes the values": lambda a, b, same: abs(a.count - b.count) < 2,
    "other than its counterpart": lambda a, b, same: same(a.head, b.count, 0, "head"),
    "its counterpart": caught,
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
