"""ONNX: two real models, a long graph with few weights, and large external data."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import structhash as sh
from harness import Call, Case, Row, check, check_hash, hardest, race
from huggingface_hub import hf_hub_download
from onnx import helper
from onnx_ir.passes import common
from structhash.adapters.onnx import deduplicate, load

MINILM = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
PIPER = "rhasspy/piper-voices", "en/en_US/john/medium/en_US-john-medium.onnx"
NO_LIMIT = 1 << 62
PEERS = {
    "onnx-ir's passes": common.DeduplicateInitializersPass,
    "onnx-ir's hashed passes": common.DeduplicateHashedInitializersPass,
}


def their_dedup(initializers: type, model: ir.Model) -> None:
    initializers(size_limit=NO_LIMIT)(model)
    common.CommonSubexpressionEliminationPass(size_limit=NO_LIMIT)(model)


def parts(model: ir.Model) -> int:
    return len(model.graph) + len(model.graph.initializers)


def check_merges(before: int, ours: int, theirs: int) -> None:
    """The peers merge some constants that are unsafe to quantize together, and we do not."""
    check(before - ours >= 0.9 * (before - theirs) > 0, f"{before} parts left {ours}, not {theirs}")


def dedup_row(path: Path, *merges: int, **options: Any) -> Row:
    """If the number of merges is known, both sides must make just those."""
    runs = {peer: partial(their_dedup, initializers) for peer, initializers in PEERS.items()}
    every: list[Callable[[Any], object]] = [deduplicate, *runs.values()]
    left = []
    for run in every:
        model = ir.load(path)
        before = parts(model)
        run(model)
        left.append(parts(model))
    check_merges(before, left[0], min(left[1:]))
    check(all(before - count == known for count in left for known in merges), "the merges")

    ours, *theirs = (Call(run, lambda: [ir.load(path)]) for run in every)
    return hardest(
        race("`deduplicate`", ours, peer, call, target=2, **options)
        for peer, call in zip(runs, theirs, strict=True)
    )


def serialized_digest(model: onnx.ModelProto) -> bytes:
    return hashlib.sha256(model.SerializeToString()).digest()


def copy_and_near_miss(model: onnx.ModelProto) -> list[onnx.ModelProto]:
    copy, miss = (onnx.ModelProto.FromString(model.SerializeToString()) for _ in range(2))
    weight = miss.graph.initializer[-1]
    weight.raw_data = bytes([weight.raw_data[0] ^ 1]) + weight.raw_data[1:]
    return [copy, miss]


def fingerprint_row(*models: onnx.ModelProto, target: float) -> Row:
    for digest in sh.fingerprint, serialized_digest:
        check_hash(digest, *models)
    ours, theirs = (Call(partial(f, models[0])) for f in (sh.fingerprint, serialized_digest))
    return race("fingerprint", ours, "SHA-256 of its bytes", theirs, target=target)


def minilm() -> Iterator[Row]:
    path = Path(hf_hub_download(*MINILM))
    yield dedup_row(path, headline="ONNX `deduplicate` of MiniLM and of a Piper voice")
    model = onnx.load(path)
    copy, miss = copy_and_near_miss(model)
    yield fingerprint_row(model, copy, miss, target=3)
    check(not sh.structural_equal(model, miss) and model != miss, "a near miss is equal")
    ours, theirs = Call(lambda: sh.structural_equal(model, copy)), Call(lambda: model == copy)
    yield race("equality", ours, "protobuf's `==`", theirs, expect=True)


def piper() -> Iterator[Row]:
    path = Path(hf_hub_download(*PIPER))
    yield dedup_row(path, headline="ONNX `deduplicate` of MiniLM and of a Piper voice")


def layers(weights: list[onnx.TensorProto]) -> onnx.ModelProto:
    """A layer for each weight. Each computes its input's shape twice, as exporters leave it."""
    nodes = []
    for n, weight in enumerate(weights):
        nodes += [
            helper.make_node("Shape", [f"x{n}"], [f"s{n}"]),
            helper.make_node("Shape", [f"x{n}"], [f"t{n}"]),
            helper.make_node("MatMul", [f"x{n}", weight.name], [f"m{n}"]),
            helper.make_node("Reshape", [f"m{n}", f"s{n}"], [f"r{n}"], allowzero=1),
            helper.make_node("Reshape", [f"r{n}", f"t{n}"], [f"x{n + 1}"], allowzero=1),
        ]
    ends = (f"x{n}" for n in (0, len(weights)))
    first, last = (
        helper.make_tensor_value_info(name, 1, ["n", weights[0].dims[0]]) for name in ends
    )
    return helper.make_model(helper.make_graph(nodes, "layers", [first], [last], weights))


def long_graph(count: int) -> Iterator[Row]:
    arrays = (np.full((4, 4), n, np.float32) for n in range(count // 5))
    model = layers([onnx.numpy_helper.from_array(a, f"w{n}") for n, a in enumerate(arrays)])
    yield fingerprint_row(model, *copy_and_near_miss(model), target=0.1)


def write_external(path: Path, count: int) -> None:
    """Of five weights, one repeats the one before, and one is that but for a middle element."""
    weights, rng = [], np.random.default_rng(0)
    with open(path.with_suffix(".bin"), "wb") as file:
        for n in range(count):
            if n % 5 < 3:
                array = rng.random((2048, 2048), np.float32)
            elif n % 5 == 4:
                array[1024, 77] += 1
            weight = onnx.TensorProto(name=f"w{n}", data_type=1, dims=array.shape)
            weight.data_location = onnx.TensorProto.EXTERNAL
            place = Path(file.name).name, file.tell(), array.nbytes
            for key, value in zip(("location", "offset", "length"), place, strict=True):
                weight.external_data.add(key=key, value=str(value))
            array.tofile(file)
            weights.append(weight)
        os.fsync(file.fileno())  # So that the kernel does not write it during a race.
    onnx.save(layers(weights), path)


def digest_of_files(path: Path) -> bytes:
    digest = hashlib.sha256(path.read_bytes())
    with open(path.with_suffix(".bin"), "rb") as file:
        return hashlib.file_digest(file, lambda: digest).digest()


def external_data(count: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        write_external(path := Path(folder, "large.onnx"), count)
        # Each layer loses a `Shape`, and one layer in five its weight.
        yield dedup_row(path, count + count // 5)
        ours, theirs = Call(lambda: sh.fingerprint(load(path))), Call(lambda: digest_of_files(path))
        before = ours.run(), theirs.run()
        yield race("fingerprint", ours, "SHA-256 of its files", theirs, target=3)
        with open(path.with_suffix(".bin"), "r+b") as file:
            file.seek(12_345_678)
            file.write(b"miss")
        check(ours.run() != before[0] and theirs.run() != before[1], "a near miss has one digest")


CASES = [
    Case("ONNX, MiniLM", minilm),
    Case("ONNX, a Piper voice", piper),
    Case("ONNX, {:,} nodes with tiny weights", long_graph, 30_000),
    Case("ONNX, {} external weights of 16 MiB", external_data, 40),
]
