"""A conformance check, for whoever teaches structhash an IR.

It puts one question to every function, key and map, and says which law broke if they disagree with
the expected answer or with each other.
"""

import itertools
import pickle
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from structhash import (
    DedupMap,
    DedupSet,
    StructuralKey,
    assert_structural_equal,
    compare,
    dedup,
    fingerprint,
    first_mismatch,
    free_vars,
    structural_equal,
    structural_hash,
)
from structhash._adapter import unlinked
from structhash._core import REFERENCE

__all__ = ["LAWS", "REFERENCE", "ConformanceError", "check", "check_pair", "check_passes"]

LAWS = {
    "no mutation": "reading a sample must leave it as it was",
    "reflexivity": "a sample must equal itself each time that it is read",
    "verdict": "equal samples must be equal, and unequal ones unequal",
    "symmetry": "the answer must not depend on which sample is first",
    "order": "`compare` must be a total order that agrees with equality",
    "mismatch": "there must be a mismatch, which can be shown, exactly if the samples are unequal",
    "hash": "equal samples must have equal hashes",
    "fingerprint": "fingerprints must be equal exactly if the samples are",
    "maps": "`dedup` and the maps must agree with equality",
    "keys": "a `StructuralKey` must answer as its sample does",
    "edits": "a pass must change a sample as it changes the sample's translation",
}
"""Each law, by its name."""

type _Pairs = Iterable[Sequence[object]]


class ConformanceError(AssertionError):
    """A law was broken. `law` is its name in `LAWS`."""

    def __init__(self, law: str, finding: str) -> None:
        super().__init__(law, finding)
        self.law = law

    def __str__(self) -> str:
        return f"{self.args[1]}\nThe law of {self.law}: {LAWS[self.law]}."


def check(
    equal: _Pairs,
    unequal: _Pairs,
    *,
    show: Callable[[Any], object] | None = None,
    **options: Any,
) -> None:
    """Raise `ConformanceError` unless every law holds on these samples.

    Args:
        equal: Pairs that are the same program. Build the two apart, with other inner names.
        unequal: Pairs that are not. The best differ in just one thing.
        show: Gives a value that changes if a sample does. By default that is the sample's text, or
            its pickle if its class gives it no text.
        options: Those of `structural_equal`.
    """
    __tracebackhide__ = True
    pairs = [*_labelled("equal", equal), *_labelled("unequal", unequal)]
    if not pairs:
        raise ValueError("there are no samples to check")
    samples = {f"{name}[{side}]": pair[side] for name, pair, _ in pairs for side in (0, 1)}
    show = show or _text_or_pickle
    before = {name: show(sample) for name, sample in samples.items()}

    def require_unchanged() -> None:
        for name, sample in samples.items():
            _require("no mutation", show(sample) == before[name], f"{name} has changed")

    keys = {name: StructuralKey(sample, **options) for name, sample in samples.items()}
    require_unchanged()
    for name, sample in samples.items():
        if (mismatch := first_mismatch(keys[name], sample)) is not None:
            raise ConformanceError("reflexivity", f"{name} differs from itself {mismatch}")
    for name, (a, b), is_equal in pairs:
        try:
            check_pair(a, b, is_equal, **options)
            _check_thoroughly(a, b, is_equal, options)
        except ConformanceError as error:
            raise ConformanceError(error.law, f"{name}: {error.args[1]}") from error.__cause__
    _check_together(samples, keys, options)
    require_unchanged()


def check_pair(a: object, b: object, equal: bool, **options: Any) -> None:
    """Raise `ConformanceError` unless every function gives this verdict on one pair.

    It is the quick part of `check`, for property tests, and shows no sample unless it fails.
    """
    __tracebackhide__ = True
    if structural_equal(a, b, **options) is not equal:
        found = f"differ {first_mismatch(a, b, **options)}" if equal else "were found equal"
        raise ConformanceError("verdict", f"the samples {found}")
    _require("symmetry", structural_equal(b, a, **options) is equal, "swapping them changed it")
    order, reverse = compare(a, b, **options), compare(b, a, **options)
    is_ordered = order in ((0,) if equal else (-1, 1)) and reverse == -order
    _require("order", is_ordered, f"compare gave {order}, and {reverse} the other way round")
    try:
        has_mismatch = first_mismatch(a, b, **options) is not None
    except Exception as error:
        raise ConformanceError("mismatch", f"first_mismatch raised {error!r}") from error
    _require("mismatch", has_mismatch is not equal, "first_mismatch disagrees")

    with_content = {"skip_tensor_content": False, **options}
    for each in (options, with_content) if equal else ():
        is_alike = structural_hash(a, **each) == structural_hash(b, **each)
        _require("hash", is_alike, f"structural_hash disagrees, with the options {each}")
    prints = [_fingerprint(each, options) for each in (a, b)]
    agrees = (prints[0] == prints[1]) is equal or prints == [None, None]
    _require("fingerprint", agrees, "fingerprint disagrees")

    _require("maps", dedup([a, b], **options) == [0, 0 if equal else 1], "dedup disagrees")
    _require("maps", (b in DedupSet([a], **options)) is equal, "DedupSet disagrees")
    key_a, key_b = StructuralKey(a, **options), StructuralKey(b, **options)
    answers = key_a == key_b, key_a < key_b, key_b < key_a, compare(key_a, b)
    _require("keys", answers == (equal, order < 0, order > 0, order), "keys compare otherwise")
    hashes_alike = structural_hash(key_a, **with_content) == structural_hash(a, **with_content)
    _require("keys", hashes_alike and (not equal or hash(key_a) == hash(key_b)), "hashes differ")


def check_passes(root: object) -> None:
    """Raise `ConformanceError` unless an adapter applies each pass's edits exactly.

    The passes may change `root`. It must hold something to merge for each that the adapter has.
    """
    __tracebackhide__ = True
    from structhash import passes
    from structhash.passes._adapted import adapter_for, applies

    methods: dict[str, Callable[[Any], passes.Result[Any]]]
    methods = {"merge_operations": passes.cse, "merge_functions": passes.dedup_functions}
    adapter = adapter_for(root)
    if adapter is None or not any(applies(adapter, method) for method in methods):
        raise TypeError(f"a {type(root).__qualname__} has no adapter with {' or '.join(methods)}")
    for method, run in methods.items():
        if applies(adapter, method):
            expected, report = run(adapter.translate(root, unlinked))
            if not report:
                raise ValueError(f"the sample has nothing for {run.__name__} to merge")
            root = run(root).module
            try:
                mismatch = first_mismatch(adapter.translate(root, unlinked), expected)
            except Exception as error:
                raise ConformanceError("edits", f"{method} left a broken sample") from error
            _require("edits", mismatch is None, f"after {method}, the two differ {mismatch}")


def _require(law: str, holds: bool, finding: str) -> None:
    __tracebackhide__ = True
    if not holds:
        raise ConformanceError(law, finding)


def _labelled(name: str, pairs: _Pairs) -> Iterable[tuple[str, Sequence[object], bool]]:
    for index, pair in enumerate(pairs):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"{name}[{index}] must be a pair of samples")
        yield f"{name}[{index}]", pair, name == "equal"


def _text_or_pickle(sample: object) -> object:
    if type(sample).__repr__ is not object.__repr__ or type(sample).__str__ is not object.__str__:
        return str(sample)
    try:
        return pickle.dumps(sample)
    except Exception as error:
        raise TypeError(
            f"a {type(sample).__qualname__} has no text and cannot be pickled; pass show= with a "
            "function whose result changes if a sample does"
        ) from error


def _fingerprint(sample: object, options: dict[str, Any]) -> bytes | None:
    """Return `None` if the sample has no stable identity, or the options leave content out."""
    if options.get("skip_tensor_content"):
        return None
    others = {name: value for name, value in options.items() if name != "skip_tensor_content"}
    try:
        return fingerprint(sample, **others)
    except ValueError:
        return None


def _check_thoroughly(a: object, b: object, equal: bool, options: dict[str, Any]) -> None:
    table = DedupMap([(a, "first"), (b, "second")], **options)
    _require("maps", table[a] == ("second" if equal else "first"), "DedupMap disagrees")
    if equal:
        fields = {name: options.get(name) for name in ("ignore", "include", "commutative")}
        counts = {len(free_vars(each, **fields)) for each in (a, b)}
        _require("verdict", len(counts) == 1, "free_vars gave more for one than for the other")
        return
    for left, right in (a, b), (b, a):
        try:
            assert_structural_equal(left, right, **options)
        except AssertionError:
            continue
        except Exception as error:
            raise ConformanceError("mismatch", f"showing it raised {error!r}") from error
        raise ConformanceError("mismatch", "assert_structural_equal found none")


def _check_together(
    samples: dict[str, object], keys: dict[str, StructuralKey], options: dict[str, Any]
) -> None:
    """One call that reads every sample must agree with the keys, which were each read alone."""
    names = list(samples)
    for name, first in zip(names, dedup([*samples.values()], **options), strict=True):
        expected = next(other for other in names if keys[other] == keys[name])
        _require("maps", names[first] == expected, f"dedup of all put {name} with {names[first]}")
    for low, high in itertools.combinations(sorted(names, key=keys.__getitem__), 2):
        _require("order", keys[low] <= keys[high], f"{low} sorts before {high}, but is above it")
