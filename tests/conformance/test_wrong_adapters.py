"""`structhash.testing` names the law that a wrong adapter, or a wrong function, breaks."""

import dataclasses
import itertools
import threading

import pytest
import structhash as sh
from structhash import adapter, testing
from structhash.ir import ssa


def check_with(**methods):
    """Check an adapter for sums of words, in which the order and the label mean nothing."""

    @dataclasses.dataclass
    class Sum:
        words: list
        label: str

    right = {"classes": (Sum,), "translate": lambda _, root, link: sorted(root.words)}
    adapter.install(type("Sums", (adapter.Adapter,), right | methods))
    testing.check(
        equal=[(Sum(["a", "b"], "x"), Sum(["b", "a"], "y"))],
        unequal=[(Sum(["a"], "x"), Sum(["b"], "x")), (Sum(["a"], "x"), Sum(["a", "a"], "x"))],
    )


def test_a_right_adapter_passes():
    check_with()


def sort_in_place(_, root, link):
    root.words.sort()
    return root.words


COUNTER = itertools.count()
WRONG = [
    (lambda _, root, link: set(root.words), "verdict", "unequal[1]: the samples were found equal"),
    (lambda _, root, link: root.words, "verdict", "equal[0]: the samples differ at <translation>"),
    (lambda _, root, link: next(COUNTER), "reflexivity", "equal[0][0] differs from itself"),
    (lambda _, root, link: ssa.Symbol(), "reflexivity", "free variables differ"),
    (sort_in_place, "no mutation", "equal[0][1] has changed"),
]


@pytest.mark.parametrize(("translate", "law", "finding"), WRONG)
def test_a_wrong_translation_is_caught(translate, law, finding):
    with pytest.raises(testing.ConformanceError) as caught:
        check_with(translate=translate)
    assert caught.value.law == law
    assert finding in str(caught.value) and testing.LAWS[law] in str(caught.value)


@pytest.mark.parametrize(
    "explain",
    [
        lambda _, mismatch, around: around[5],
        lambda _, mismatch, around: None,
        lambda _, mismatch, around: dataclasses.replace(mismatch, path=None),
    ],
)
def test_a_wrong_explanation_is_caught(explain):
    with pytest.raises(testing.ConformanceError, match="law of mismatch"):
        check_with(explain=explain)


def test_an_explanation_that_changes_a_sample_is_caught():
    def explain(_, mismatch, around):
        around[0][0].label = "seen"
        return mismatch

    with pytest.raises(testing.ConformanceError, match="law of no mutation"):
        check_with(explain=explain)


@pytest.mark.parametrize(
    ("function", "wrong", "law"),
    [
        (
            "structural_equal",
            lambda a, b: sh.compare(a, b) > 0 or sh.structural_equal(a, b),
            "symmetry",
        ),
        ("compare", lambda a, b: abs(sh.compare(a, b)), "order"),
        ("first_mismatch", lambda a, b: None, "mismatch"),
        ("structural_hash", lambda x, **_: id(x), "hash"),
        ("fingerprint", lambda x: b"", "fingerprint"),
        ("dedup", lambda items: [0] * len(items), "maps"),
        ("DedupSet", lambda items: [], "maps"),
        ("DedupMap", lambda items: sh.DedupMap(items[:1]), "maps"),
        ("StructuralKey", lambda x: sh.StructuralKey(x, ignore={"<translation>"}), "keys"),
    ],
)
def test_a_function_that_disagrees_is_caught(function, wrong, law, monkeypatch):
    monkeypatch.setattr(testing, function, wrong)
    with pytest.raises(testing.ConformanceError) as caught:
        check_with()
    assert caught.value.law == law


@pytest.mark.parametrize(
    "methods",
    [
        {"merge_operations": lambda _, root, merges: root},
        {"merge_functions": lambda _, root, redirects: root.functions.pop(1) and root},
    ],
)
def test_edits_that_are_applied_wrongly_are_caught(toyir, methods):
    from toyir_structhash import Toy

    class Module(toyir.Module):
        pass

    adapter.install(type("Wrong", (Toy,), {"classes": (Module,), **methods}))
    module = Module()
    module.functions = toyir.parse(
        "func f private a; return a; end; func g private a; return a; end;"
        "func main a; b = call g a; c = call g a; return c; end"
    ).functions
    with pytest.raises(testing.ConformanceError, match=f"{next(iter(methods))}(.|\n)*law of edits"):
        testing.check_passes(module)


class Plain:
    def __init__(self, *words):
        self.words = list(words)


def test_a_class_with_no_text_is_watched_too():
    sh.register(Plain, key=lambda plain: sort_in_place(None, plain, None))
    with pytest.raises(testing.ConformanceError, match="no mutation"):
        testing.check([(Plain(2, 1), Plain(1, 2))], [])
    locked = Plain(1)
    locked.lock = threading.Lock()
    with pytest.raises(TypeError, match="pass show="):
        testing.check([(locked, Plain(1))], [])
    testing.check([(locked, Plain(1))], [], show=lambda plain: [*plain.words])


def test_a_check_of_nothing_is_refused(toyir):
    with pytest.raises(ValueError, match="no samples"):
        testing.check([], [])
    with pytest.raises(TypeError, match=r"unequal\[0\] must be a pair"):
        testing.check([], [1, 2])
    with pytest.raises(ValueError, match="nothing for cse to merge"):
        testing.check_passes(toyir.parse("func f a; return a; end"))
    with pytest.raises(TypeError, match="no adapter"):
        testing.check_passes([])
