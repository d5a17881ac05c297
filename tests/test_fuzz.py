"""Random values under every option, against a naive reading of them.

`STRUCTHASH_FUZZ=50` runs fifty times the cases, from other seeds.
"""

import os
import random
import struct
from collections import Counter
from dataclasses import dataclass

import oracle
import pytest
import structhash as sh
import terms
from checks import assert_verdict
from lang import LANGUAGES, Foreign, translate

TIMES = int(os.environ.get("STRUCTHASH_FUZZ", "1"))
SCALARS = [None, True, False, 0, 1, -1, 2**28, 2**63, -(2**63), 0.0, -0.0, 1.0, float("nan")]
SCALARS += ["", "a", "b", "é", "\ud800", "long" * 300, b"", b"a"]
KEYS = ["a", "b", "c", 1, None, 2.5, "long" * 300, ("a", 1)]


@dataclass
class Record:
    items: object
    tag: object
    span: object


@sh.node
class Node:
    items: object = sh.field(commutative=True)
    tag: object
    span: object = sh.field(ignore=True)


sh.register(Record, ignore=("span",), commutative="items")


def seeds(count):
    return map(random.Random, range(TIMES * 10**6, TIMES * (10**6 + count)))


def grow(dice):
    """A value whose parts are shared."""
    pool = dice.choices(SCALARS, k=3)
    for _ in range(dice.randrange(1, 10)):
        parts = [dice.choice(pool[-4:] if dice.random() < 0.5 else SCALARS) for _ in range(10)]
        size = dice.choice([0, 1, 2, 2, 3, 10])
        match dice.randrange(5):
            case 0:
                pool.append(dice.choice([list, tuple])(parts[:size]))
            case 1:
                pool.append(dict(zip(dice.sample(KEYS, min(size, 4)), parts, strict=False)))
            case _:
                span = dice.choice(SCALARS)
                pool.append(dice.choice([Record, Node])(tuple(parts[:size]), pool[-1], span))
    return pool[-1]


def vary(value, dice, odds):
    """A copy with its dicts shuffled, some parts kept, and a few changed."""
    if dice.random() < 0.1:
        return value
    if isinstance(value, Record | Node):
        items = [vary(item, dice, odds) for item in value.items]
        if dice.random() < 3 * odds:
            dice.shuffle(items)
        span = dice.choice(SCALARS) if dice.random() < odds else value.span
        return type(value)(tuple(items), vary(value.tag, dice, odds), span)
    if isinstance(value, dict):
        entries = dice.sample(list(value.items()), len(value))
        keys = (dice.choice(KEYS) if dice.random() < odds else key for key, _ in entries)
        return {key: vary(item, dice, odds) for key, (_, item) in zip(keys, entries, strict=True)}
    if isinstance(value, list | tuple):
        return type(value)(vary(item, dice, odds) for item in value)
    return dice.choice(SCALARS) if dice.random() < odds else value


def meaning(value, ignore=(), include=(), commutative=False):
    def read(value):
        if isinstance(value, Record | Node):
            items = tuple(map(read, value.items))
            parts = (
                "items" in ignore or (frozenset(Counter(items).items()) if commutative else items),
                "tag" in ignore or read(value.tag),
                "span" in include and read(value.span),
            )
        elif isinstance(value, dict):
            parts = frozenset((read(key), read(item)) for key, item in value.items())
        elif isinstance(value, list | tuple):
            parts = tuple(map(read, value))
        else:
            parts = struct.pack("d", value) if isinstance(value, float) else value
        return type(value), parts

    return read(value)


def test_data_without_variables():
    verdicts = Counter()
    for dice in seeds(600):
        options = dice.choice([{}, {}, {"ignore": {"tag"}}, {"ignore": ["items"]}])
        options |= dice.choice([{}, {}, {}, {"include": {"span"}}])
        options |= dice.choice([{}, {"commutative": True}])
        a = grow(dice)
        b = vary(a, dice, dice.choice([0, 0.02, 0.2]))
        equal = meaning(a, **options) == meaning(b, **options)
        assert_verdict(a, b, equal, **options)
        verdicts[equal] += 1
    assert min(verdicts[True], verdicts[False]) > 50 * TIMES


@pytest.mark.parametrize("language", LANGUAGES)
def test_terms_with_variables(language):
    for dice in seeds(40):
        steps = [(dice.choice(terms.FORMS), *dice.choices(range(6), k=4)) for _ in range(10)]
        variables, symbol = terms.make_variables(), Foreign.Symbol("s")
        others = dice.choice([variables, terms.make_variables(), dice.sample(variables, 6)])
        changed = list(steps)
        changed[dice.randrange(10)] = dice.choice(steps)
        a = terms.build(steps, variables, symbol)
        b = terms.unshare(terms.build(dice.choice([steps, changed]), others, symbol))
        mapped, ignored = dice.random() < 0.5, dice.choice([None, "type", "value", "arg", "params"])
        options = {"map_free_vars": mapped, "commutative": dice.random() < 0.5}
        options |= {"ignore": {ignored}} if ignored else {}

        forms = [oracle.canonical(term, mapped) for term in translate((a, b), Foreign, {}, ignored)]
        a, b = translate((a, b), LANGUAGES[language], {})
        assert_verdict(a, b, forms[0] == forms[1], **options)
        assert_verdict({"q": a, "p": [1]}, {"p": [1], "q": b}, forms[0] == forms[1], **options)
