"""Fingerprints are frozen, and they, hashes and order are the same in every process."""

import ast
import enum
import json
import math
import random
from fractions import Fraction
from functools import cmp_to_key
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import structhash as sh
from checks import run_python
from lang import Foreign, Nodes


class Color(enum.Enum):
    RED = 1
    BLUE = 2


def function(ir):
    x, y, draw = ir.Var("x"), ir.Var("y", "float32"), ir.Draw()
    return ir.Function((x,), (ir.Define(y, ir.Op("add", (x, draw, draw))), ir.Lam(x, (x, y))))


def typed(shape):
    x = Nodes.Var("x", shape)
    return Nodes.Lam(x, (x, x, shape))


SAMPLES = {
    "none": lambda: None,
    "scalars": lambda: (True, -1, 2**70, -0.0, 1j, "\xe9\ud800", b"\0"),
    "list": lambda: [1, [2]],
    "dict": lambda: {"alpha": 1, "beta": 2, ("gamma",): 3},
    "set": lambda: {"alpha", "beta", frozenset({"gamma", "delta"}), Color.RED, Color.BLUE},
    "leaves": lambda: (Fraction(1, 3), slice(1, 2), np.dtype("<f4"), np.int8(1)),
    "red": lambda: Color.RED,
    "blue": lambda: Color.BLUE,
    "tensor": lambda: np.arange(6, dtype=np.float32).reshape(2, 3),
    "long tensor": lambda: np.arange(300_000, dtype=np.int32),
    "splat": lambda: np.broadcast_to(np.int16(7), (4, 5)),
    "bfloat16": lambda: np.arange(3).astype(ml_dtypes.bfloat16),
    "strings": lambda: np.array(["a", "bc"], object),
    "sizes around a summary": lambda: [(tuple(range(n)), "x" * 4 * n) for n in range(40)],
    "types around a summary": lambda: [typed(tuple(range(n))) for n in range(40)],
    "nodes": lambda: function(Nodes),
    "foreign": lambda: function(Foreign),
    "ast": lambda: ast.parse("x + 1", mode="eval"),
}
GOLDEN = Path(__file__).with_name("golden_fingerprints.json")


def test_golden_fingerprints():
    found = {name: sh.fingerprint(make()).hex() for name, make in SAMPLES.items()}
    assert found == json.loads(GOLDEN.read_text())
    assert {(len(text), text[:2]) for text in found.values()} == {(64, "01")}


def print_answers(seed):
    names = random.Random(seed).sample(sorted(SAMPLES), len(SAMPLES))
    values = {name: SAMPLES[name]() for name in names}
    hashes = {name: sh.structural_hash(values[name], skip_tensor_content=False) for name in names}
    for name in sorted(names, key=cmp_to_key(lambda a, b: sh.compare(values[a], values[b]))):
        print(name, hashes[name], sh.fingerprint(values[name]).hex())


def test_answers_do_not_depend_on_the_process_or_creation_order():
    source = "import test_fingerprints as t; t.print_answers({})"
    first, second = (run_python(source.format(n), PYTHONHASHSEED=str(n)) for n in (1, 2))
    assert first == second
    assert len(first.splitlines()) == len(SAMPLES)


def test_the_options_are_covered():
    options = [
        {},
        {"map_free_vars": True},
        {"ignore": {"a"}},
        {"ignore": {"b"}},
        {"include": {"a"}},
    ]
    options += [{"ignore": {(Nodes.Op, "op")}}, {"ignore": {(Foreign.Op, "op")}}]
    assert len({sh.fingerprint(1, **option) for option in options}) == len(options)


def test_importable_classes_and_functions_have_fingerprints():
    values = [int, float, len, math.sin, math.cos, function, Color, Nodes.Op]
    assert len(set(map(sh.fingerprint, values))) == len(values)


def declare(**options):
    @sh.node(**options)
    class Local:
        value: int

    return Local


@pytest.mark.parametrize(
    "make",
    [
        lambda: Nodes.Var("x"),
        lambda: Foreign.Var("x"),
        lambda: Nodes.Define(Nodes.Var("x"), 0),
        lambda: Nodes.Symbol("s"),
        lambda: Foreign.Symbol("s"),
        lambda: declare()(1),
        lambda: enum.Enum("Color", "RED").RED,
        lambda: lambda: 0,
        declare,
    ],
)
def test_what_has_no_stable_identity_is_refused(make):
    value = Nodes.Op(make())
    with pytest.raises(ValueError, match=r"no stable identity|ambiguous"):
        sh.fingerprint(value)


def test_a_name_is_stable_until_two_classes_claim_it():
    first = declare(name="tests.Claimed")(1)
    assert sh.fingerprint(first) != sh.fingerprint(declare(name="tests.Other")(1))
    second = declare(name="tests.Claimed")(1)
    assert first != second
    for node in first, second:
        with pytest.raises(ValueError, match=r"tests\.Claimed"):
            sh.fingerprint(node)


def test_a_name_survives_renaming_the_class_but_not_changing_its_meaning():
    def digest(cls, field="value", kind="tree"):
        return run_python(
            "import structhash as sh\n"
            f"@sh.node(name='stable', kind={kind!r})\n"
            f"class {cls}: {field}: int\n"
            f"print(sh.fingerprint({cls}(1)).hex())"
        )

    assert digest("A") == digest("B") not in (digest("A", field="other"), digest("A", kind="dag"))
