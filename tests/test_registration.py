"""No answer depends on what was read or registered earlier."""

import dataclasses
import operator

import numpy as np
import pytest
import structhash as sh
from checks import assert_differ, assert_same, run_python
from lang import Nodes


def item_class():
    return dataclasses.make_dataclass("Item", ["value", "place"])


@pytest.mark.parametrize("hold", [sh.StructuralKey, Nodes.Op, lambda x: sh.DedupSet([[x]])])
@pytest.mark.parametrize("is_subclass", [False, True])
def test_roles_cannot_change_while_a_snapshot_lives(hold, is_subclass):
    base = item_class()
    cls = type("Derived", (base,), {}) if is_subclass else base
    held = hold(cls(1, 2))
    with pytest.raises(ValueError, match="Register the class before use"):
        sh.register(base, ignore=("place",))
    assert_differ(cls(1, 2), cls(1, 3))
    del held
    sh.register(base, ignore=("place",))
    assert_same(cls(1, 2), cls(1, 3))


@pytest.mark.parametrize(
    "roles",
    [
        lambda name: {"ignore": name},
        lambda name: {"key": lambda item: getattr(item, name)},
        lambda name: {"key": operator.attrgetter(name)},
        lambda name: {"name": f"tests.{name}"},
    ],
)
def test_the_same_registration_may_be_repeated(roles):
    cls = sh.register(item_class(), **roles("place"))
    table = sh.DedupSet([cls(1, 2)])
    sh.register(cls, **roles("place"))
    with pytest.raises(ValueError, match="before use"):
        sh.register(cls, **roles("value"))
    assert cls(1, 2) in table


def test_an_array_class_cannot_change_while_a_snapshot_lives():
    class Producer:
        def __dlpack__(self, **options):
            return np.ones(2).__dlpack__(**options)

    table = sh.DedupSet([Producer()])
    with pytest.raises(ValueError, match="before use"):
        sh.register(Producer, key=lambda _: 0)
    assert Producer() in table


def test_a_scalar_does_not_depend_on_those_read_before():
    source = (
        "import numpy as np, structhash as sh; {}; print(sh.fingerprint(np.timedelta64(5, 'us')))"
    )
    earlier = "sh.structural_hash(np.timedelta64(1, '1000ns'))"
    assert run_python(source.format("pass")) == run_python(source.format(earlier))


def test_renaming_a_dtypes_fields_does_not_rename_a_snapshots():
    array = np.zeros(1, [("first_name", "i4")])
    tensor = sh.Tensor(array)
    array.dtype.names = ("second_name",)
    assert tensor.dtype.names == ("first_name",)
