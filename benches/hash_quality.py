"""Hashes over ten million small, regular terms, counts collisions, and tests that bits are even.

The terms are all different, so no two may share a hash: by chance that happens to fewer than one
hash function in 100,000. Each other column is a distance from what random numbers would give, in
standard deviations, and must stay under 6. A random function passes them all 99.999% of the time.
"""

import argparse
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, combinations, islice, permutations, product
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
import structhash as sh
from ir_structhash import Add, Const, Function, Lambda, Mul, Operation, Var
from numpy.typing import NDArray

BOUND = 6.0
Hashes = NDArray[np.uint64]
VARS = tuple(Var(f"x{number}") for number in range(10))


class Family(NamedTuple):
    """Terms that differ from each other, and from those of every other family."""

    name: str
    terms: Callable[[], Iterable[object]]
    map_free_vars: bool = False
    skip_tensor_content: bool = False


def shapes() -> Iterator[object]:
    for rank, largest in ((2, 1000), (3, 100), (4, 24), (6, 8)):
        yield from product(range(1, largest + 1), repeat=rank)
    yield from product([1 << power for power in range(12)], repeat=5)


def tensor_shapes() -> Iterator[object]:
    memory = bytes(400 * 400)
    for shape in chain(product(range(400), repeat=2), product(range(50), repeat=3)):
        yield np.ndarray(shape, np.uint8, memory)


def integer_pairs() -> Iterator[object]:
    for node in Add, Mul:
        for left, right in product(range(-600, 600), repeat=2):
            yield node(left, right)


def strided_pairs() -> Iterator[object]:
    for shift in 12, 22, 32, 54:
        for left, right in product(range(1, 500), repeat=2):
            yield Add(left << shift, right << shift)


def numbers() -> Iterator[object]:
    for number in range(-250_000, 250_000):
        yield from (number, Const(number), number / 4)


def strings() -> Iterator[object]:
    yield from (f"v{number}" for number in range(500_000))
    yield from map("".join, product(ascii_lowercase, repeat=4))


def tensors() -> Iterator[object]:
    yield from np.indices((64, 64, 64), np.int8).reshape(3, -1).T
    yield from np.indices((400, 400), np.float32).reshape(2, -1).T
    for ones in combinations(range(400), 2):
        mask = np.zeros(400, bool)
        mask[list(ones)] = True
        yield mask


def permuted_wirings() -> Iterator[object]:
    for body in chain(permutations(VARS[:9]), product(VARS[:7], repeat=7)):
        yield Lambda(VARS[: len(body)], body)


def nested_binders() -> Iterator[object]:
    for body in product(VARS[:6], repeat=7):
        term: object = body
        for variable in VARS[:6]:
            term = Lambda((variable,), term)
        yield term


def ssa_wirings() -> Iterator[object]:
    """Five operations, each of which takes any two earlier values."""
    choices = [
        [Operation(VARS[at], "add", *operands) for operands in product(VARS[:at], repeat=2)]
        for at in range(2, 7)
    ]
    return (Function(VARS[:2], body) for body in product(*choices))


def free_wirings() -> Iterator[object]:
    """Each way in which ten uses can share variables, which are numbered by first use."""
    uses: list[tuple[int, ...]] = [(0,)]
    for _ in range(9):
        uses = [(*earlier, new) for earlier in uses for new in range(max(earlier) + 2)]
    return (tuple(VARS[number] for number in each) for each in uses)


def trees() -> Iterable[object]:
    """Every tree of eight operators of two kinds, over one leaf."""

    @cache
    def of_size(size: int) -> list[object]:
        return [
            node(*children)
            for left in range(size)
            for children in product(of_size(left), of_size(size - 1 - left))
            for node in (Add, Mul)
        ] or [None]

    return of_size(8)


def nested_tuples() -> Iterable[object]:
    """Every way to nest twelve empty tuples in another."""

    @cache
    def of_size(size: int) -> list[tuple[object, ...]]:
        return [
            (first, *rest)
            for inside in range(size)
            for first, rest in product(of_size(inside), of_size(size - 1 - inside))
        ] or [()]

    return of_size(12)


def unordered() -> Iterator[object]:
    yield from map(frozenset, combinations(range(50), 4))
    yield from (dict(zip("abcdef", values, strict=True)) for values in product(range(7), repeat=6))


FAMILIES = [
    Family("Shapes", shapes),
    Family("Tensors, by shape", tensor_shapes, skip_tensor_content=True),
    Family("Tensors, by content", tensors),
    Family("Integer pairs", integer_pairs),
    Family("Integer pairs with low bits clear", strided_pairs),
    Family("Numbers", numbers),
    Family("Strings", strings),
    Family("Permuted wirings", permuted_wirings),
    Family("Nested binders", nested_binders),
    Family("SSA wirings", ssa_wirings),
    Family("Free variables, mapped", free_wirings, map_free_vars=True),
    Family("Tree shapes", trees),
    Family("Nested tuples", nested_tuples),
    Family("Sets and dicts", unordered),
]


def hash_family(family: Family, limit: int | None) -> Hashes:
    _, terms, mapped, skipped = family
    each = (
        sh.structural_hash(term, map_free_vars=mapped, skip_tensor_content=skipped)
        for term in islice(terms(), limit)
    )
    return np.fromiter(each, np.uint64)


def repeats(values: Hashes) -> int:
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def unevenness(buckets: Hashes, bits: int) -> float:
    """Chi-square of the buckets' sizes, as a normal deviate by Wilson and Hilferty's cube root."""
    sizes = np.bincount(buckets.astype(np.intp), minlength=1 << bits)
    ratio = sizes.var(ddof=1) / sizes.mean()
    variance = 2 / (9 * (len(sizes) - 1))
    return float((ratio ** (1 / 3) - 1 + variance) / math.sqrt(variance))


def excess_repeats(halves: Hashes) -> float:
    """How far repeats among 32-bit values exceed their Poisson mean, as a signed deviance."""
    count, found = len(halves), repeats(halves)
    mean = count + 2**32 * math.expm1(count * math.log1p(-(2.0**-32)))
    deviance = 2 * ((found and found * math.log(found / mean)) - found + mean)
    return math.copysign(math.sqrt(deviance), found - mean)


def worst_bias(hashes: Hashes) -> float:
    ones = (np.count_nonzero(hashes & np.uint64(1 << bit)) for bit in range(64))
    return max(abs(2 * int(count) - len(hashes)) for count in ones) / math.sqrt(len(hashes))


class Quality(NamedTuple):
    collisions: int
    low_buckets: float
    high_buckets: float
    low_half_repeats: float
    high_half_repeats: float
    worst_bit: float

    @classmethod
    def of(cls, hashes: Hashes) -> Quality:
        # As many buckets as leave at least 16 hashes for each.
        bits = len(hashes).bit_length() - 5
        return cls(
            repeats(hashes),
            unevenness(hashes & np.uint64((1 << bits) - 1), bits),
            unevenness(hashes >> np.uint64(64 - bits), bits),
            excess_repeats(hashes & np.uint64(2**32 - 1)),
            excess_repeats(hashes >> np.uint64(32)),
            worst_bias(hashes),
        )

    def faults(self) -> list[str]:
        bounds = [1, *[BOUND] * (len(self) - 1)]
        figures = zip(self._fields, self, bounds, strict=True)
        return [name for name, figure, bound in figures if figure >= bound]


def report(name: str, hashes: Hashes) -> bool:
    """Prints a row of the table, and returns whether it passes."""
    quality = Quality.of(hashes)
    faults = quality.faults()
    cells = [name, f"{len(hashes):,}", f"{quality.collisions:,}"]
    cells += [f"{figure:.1f}" for figure in quality[1:]]
    print(f"| {' | '.join(cells)} | {'**no**' if faults else 'yes'} |", flush=True)
    return not faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, help="take only this many terms of each family")
    parser.add_argument(
        "--bits",
        type=int,
        choices=range(1, 65),
        default=64,
        metavar="N",
        help="keep only N bits of each hash, to see a weak hash fail",
    )
    options = parser.parse_args()
    if options.limit is not None and options.limit < 1000:
        parser.error("the statistics need a --limit of at least 1000")

    figures = [name.replace("_", " ").capitalize() for name in Quality._fields]
    print(f"| Family | Terms | {' | '.join(figures)} | Passes |")
    print(f"|---|{'--:|' * (len(figures) + 1)}---|")
    every, passes = [], []
    for family in FAMILIES:
        hashes = hash_family(family, options.limit)
        if options.bits < 64:
            # An odd factor spreads what is kept over the word, so that the loss is hard to see.
            hashes = (hashes >> np.uint64(64 - options.bits)) * np.uint64(0xD1342543DE82EF95)
        every.append(hashes)
        passes.append(report(family.name, hashes))
    passes.append(report("All together", np.concatenate(every)))
    if not all(passes):
        sys.exit("The hash is weak: see the rows marked no.")


if __name__ == "__main__":
    main()
