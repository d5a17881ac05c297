"""Tensor content, alone and as the weights of layers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import graphs
import ir_structhash
import ir_tvm_ffi
import numpy as np
import structhash as sh
from cases_nodes import KEYS, SIDES, race_tvm_ffi
from harness import Call, Case, Row, check, check_hash, race

KIB, MIB = 1 << 10, 1 << 20


def content(mebibytes: int) -> Iterator[Row]:
    """Both sides borrow the same bare arrays on the clock, so nothing can be cached."""
    array = np.random.default_rng(0).random(mebibytes * MIB // 4, np.float32)
    copy, miss = array.copy(), array.copy()
    miss[len(miss) // 3] += 1

    def hashing(hash_of: Callable[[Any], object]) -> Call:
        check_hash(hash_of, array, copy, miss)
        return Call(partial(hash_of, array))

    ours, theirs = (hashing(partial(ir.structural_hash, skip_tensor_content=False)) for ir in SIDES)
    yield race("hash", ours, "tvm-ffi", theirs, target=10, headline="Hash of tensor content")
    yield race("fingerprint", hashing(sh.fingerprint), "tvm-ffi's plain hash", theirs, target=2)
    check(not any(ir.structural_equal(array, miss) for ir in SIDES), "a near miss is equal")
    yield race_tvm_ffi(
        "equality",
        lambda ir: Call(partial(ir.structural_equal, array, copy)),
        expect=True,
        target=1,
    )


def weights(count: int, size: int) -> tuple[list[Any], list[int]]:
    """Arrays of `size` bytes, a quarter of them repeats, and for each the first that equals it.

    They differ in one middle element, which a map's sample of each tensor does not see.
    """
    base = np.random.default_rng(0).random(size // 4, np.float32)
    arrays = [base.copy() for _ in range(count)]
    expected = [index % (count - count // 4) for index in range(count)]
    for array, number in zip(arrays, expected, strict=True):
        array[len(base) // 2 + 37] = number
    return arrays, expected


def layers_row(work: str, arrays: list[Any], wrap: Callable[[Any], Any], **options: Any) -> Row:
    ours = Call(lambda: sh.dedup(graphs.dense_layers(ir_structhash, map(wrap, arrays))))
    theirs = Call(lambda: ir_tvm_ffi.dedup(graphs.dense_layers(ir_tvm_ffi, arrays)))
    return race(work, ours, KEYS, theirs, **options)


def large_layers(count: int) -> Iterator[Row]:
    arrays, expected = weights(count, MIB)
    headline = f"Building and dedup of {count} layers whose 1 MiB weights differ in one element"
    yield layers_row("building and dedup", arrays, np.asarray, expect=expected, headline=headline)
    borrow = partial(sh.Tensor, copy=False)
    yield layers_row("the same, with `copy=False`", arrays, borrow, expect=expected)


def small_layers(count: int) -> Iterator[Row]:
    arrays, expected = weights(count, KIB)
    yield layers_row("building and dedup", arrays, np.asarray, expect=expected, target=5)


def torch_tensors(count: int) -> Iterator[Row]:
    import torch

    arrays, expected = weights(count, KIB)
    tensors = [torch.tensor(array) for array in arrays]
    ours, theirs = (Call(partial(sh.dedup, listed)) for listed in (tensors, arrays))
    yield race("dedup", ours, "structhash on NumPy's", theirs, expect=expected, target=0.33)


CASES = [
    Case("Tensor of {} MiB", content, 64),
    Case("Layers with 1 MiB weights, {:,}", large_layers, 400),
    Case("Layers with 1 KiB weights, {:,}", small_layers, 2_000),
    Case("PyTorch tensors of 1 KiB, {:,}", torch_tensors, 2_000),
]
