"""A fingerprint covers what a user's functions, classes and enum members do."""

import importlib
import sys

import pytest
import structhash as sh


@pytest.fixture
def fingerprint_of(tmp_path, monkeypatch):
    """Imports a script afresh, beside a module `config`, and fingerprints its `value`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(source, number):
        (tmp_path / "config.py").write_text(f"RATE = {number}\nFIXED = 0\n")
        (tmp_path / "script.py").write_text(HEADER + source.replace("NUMBER", str(number)))
        importlib.invalidate_caches()
        try:
            return sh.fingerprint(("op", importlib.import_module("script").value))
        finally:
            for name in "script", "config":
                sys.modules.pop(name, None)

    return run


HEADER = """\
import collections, contextlib, dataclasses, enum, functools, logging, math, sys, typing
import attrs, numpy as np, structhash as sh
import config
"""
HELPER = "def helper(x): return x * NUMBER\n"
CALLS = "def value(x): return Helper().run(x)\n"

# Each behaves differently for another NUMBER.
CHANGES = {
    "a constant": "def value(x): return x * NUMBER",
    "a default": "def value(x, k=NUMBER): return x * k",
    "a keyword default": "def value(x, *, k=NUMBER): return x * k",
    "an annotation": "def value(x: Block[NUMBER]): return x",
    "an attribute": "def value(x): return value.k\nvalue.k = NUMBER",
    "a global": "K = NUMBER\ndef value(x): return x * K",
    "a global array": "K = np.full(999, NUMBER)\ndef value(x): return np.dot(x, K)",
    "a nested function's global": "K = NUMBER\ndef value(xs): return list(map(lambda x: K, xs))",
    "a shadowed built-in": "def len(x): return NUMBER\ndef value(x): return len(x)",
    "a helper": HELPER + "def value(x): return helper(x)",
    "mutual recursion": "def odd(n): return value(n - NUMBER)\ndef value(n): return odd(n)",
    "a cached helper": "@functools.cache\n" + HELPER + "def value(x): return helper(x)",
    "another module's attribute": "def value(x): return x * config.RATE",
    "a closure": "def scaled(f, k=NUMBER):\n return functools.wraps(f)(lambda x: k * f(x))\n"
    "@scaled\ndef value(x): return x",
    "an installed decorator": "@contextlib.contextmanager\ndef value(): yield NUMBER",
    "a table of lambdas": "T = {'a': lambda: 0, 'b': lambda: NUMBER}\ndef value(k): return T[k]()",
    "a choice of installed functions": "from numpy import sin, sum\nF = [sin, sum][NUMBER - 1]\n"
    "def value(x): return F(x)",
    "beside a logger": "log = logging.getLogger()\ndef value(x): log.info(NUMBER)",
    "a method that it calls": "class Helper:\n def run(self, x): return NUMBER\n" + CALLS,
    "a base's property": "class Base:\n @property\n def k(self): return NUMBER\n"
    "class Helper(Base):\n def run(self, x): return self.k\n" + CALLS,
    "a dataclass's default": "@dataclasses.dataclass(slots=True)\nclass Helper:\n k: int = NUMBER\n"
    + CALLS,
    "an attrs class's default": "@attrs.frozen\nclass Helper:\n k: int = NUMBER\n" + CALLS,
    "a named tuple's default": "class Helper(typing.NamedTuple):\n k: int = NUMBER\n" + CALLS,
    "a node's default": "@sh.node\nclass Helper:\n k: int = NUMBER\n" + CALLS,
    "an instance's method": "@dataclasses.dataclass\nclass Helper:\n def run(self): return NUMBER\n"
    "H = Helper()\ndef value(): return H.run()",
    "an enum that it reads": "class E(enum.Enum):\n A = NUMBER\ndef value(): return E.A.value",
    "a partial": HELPER + "value = functools.partial(helper, 3)",
    "a node's field": HELPER + "@sh.node\nclass Call:\n f: object\nvalue = Call(helper)",
    "a key": HELPER + "value = sh.StructuralKey([helper])",
    "a bound method": "@dataclasses.dataclass\nclass A:\n def f(self): return self.g()\n"
    " def g(self): return NUMBER\nvalue = A().f",
    "a callable instance": "@dataclasses.dataclass\nclass A:\n def __call__(self): return NUMBER\n"
    "value = A()",
    "a class": "class value:\n def __call__(self, x): return x * NUMBER",
    "a class's attribute": "class value:\n bits = NUMBER",
    "a float member": "class E(enum.Enum):\n A = 1e-NUMBER\nvalue = E.A",
    "a tuple member": "class E(enum.Enum):\n A = NUMBER, 8\nvalue = E.A",
    "an array member": "class E(enum.Enum):\n A = np.full(1, NUMBER)\nvalue = E.A",
    "a function member": "class E(enum.Enum):\n A = enum.member(lambda: NUMBER)\nvalue = E.A",
    "a member's attribute": "E = enum.Enum('E', 'A B')\nE.A.bits = NUMBER\n"
    "E.A.next, E.B.next = E.B, E.A\nvalue = E.B",
    "a member's own integer": "class E(int, enum.Enum):\n def __new__(cls, n):\n"
    "  self = int.__new__(cls, n); self._value_ = 'a'; return self\n A = NUMBER\nvalue = E.A",
}


@pytest.mark.parametrize("source", CHANGES.values(), ids=CHANGES)
def test_a_change_of_behaviour_changes_the_fingerprint(fingerprint_of, source):
    first, again, other = (fingerprint_of(source, number) for number in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    "source",
    [
        "UNREAD = NUMBER\ndef value(x): return math.sin(x) + config.FIXED",
        "exec('\\n' * NUMBER + 'def value(x): return x  # NUMBER')",
        "class E(enum.Enum):\n A = 0.5\n B = NUMBER\nvalue = E.A",
        "class value:\n bits = NUMBER\nsh.register(value, name='Tag')",
    ],
)
def test_what_it_does_not_depend_on_does_not_count(fingerprint_of, source):
    assert fingerprint_of(source, 1) == fingerprint_of(source, 2)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def value(): return eval('K')", "uses eval"),
        ("def value(): return globals()['K']", "uses globals"),
        ("def value(): return sys.modules['config'].RATE", "uses sys.modules"),
        ("def value(name): return getattr(config, name)", "global config is a whole module"),
        ("def value():\n from config import RATE\n return RATE", "imports config"),
        ("K = object()\ndef value(): return K", "global K cannot be read"),
        ("make = lambda n: lambda: n\nT = [make(1), make(2)]\ndef value(): T", "two different"),
        ("class E(enum.Enum):\n A = object()\nvalue = E.A", "_value_ cannot be read"),
    ],
)
def test_what_cannot_be_followed_is_refused(fingerprint_of, source, cause):
    with pytest.raises(ValueError, match=f"no stable identity.*{cause}"):
        fingerprint_of(source, 1)


def test_what_went_rightly_by_name_keeps_its_fingerprint(fingerprint_of):
    source = (
        "import http, json\nclass Tag: pass\n@dataclasses.dataclass\nclass Box[T]:\n item: T\n"
        "class E(enum.Enum):\n A = 1\n B = 0.5\n"
        "value = [json.dumps, math.sin, np.add, dict, Tag, Box[int](1), E.A, http.HTTPStatus.OK]"
    )
    released = "01114333ab0f3b17c1e2ee2627a6fe2bfd1031a674c21afecf7f51307f60a726"
    assert fingerprint_of(source, 1).hex() == released


RATE = 1


def scaled(x):
    return RATE * x


def test_a_global_is_read_when_the_fingerprint_is_taken(monkeypatch):
    key = sh.StructuralKey(scaled)
    before = sh.fingerprint(key)
    monkeypatch.setitem(globals(), "RATE", 2)
    assert sh.fingerprint(key) == sh.fingerprint(scaled) != before
