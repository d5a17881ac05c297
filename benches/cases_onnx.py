"""ONNX and the command line, on MiniLM, on long graphs and on 2.5 GB of external data."""

import functools
import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import structhash as sh
from harness import Call, Case, Row, SizeRow, check, race
from huggingface_hub import hf_hub_download
from onnx import helper
from onnx_ir.passes import common
from structhash.adapters.onnx import deduplicate, load

NO_LIMIT = 1 << 62
COMMAND = [sys.executable, "-m", "structhash"]
OPTIMIZER = """
import sys, onnx, onnxoptimizer
passes = ["eliminate_duplicate_initializer", "eliminate_common_subexpression"]
onnx.save(onnxoptimizer.optimize(onnx.load(sys.argv[1]), passes), sys.argv[2])
"""
ONNX_IR = """
import os, sys, onnx_ir as ir
from onnx_ir.passes import common
model = ir.load(sys.argv[1])
common.DeduplicateHashedInitializersPass(size_limit=1 << 62)(model)
common.CommonSubexpressionEliminationPass(size_limit=1 << 62)(model)
ir.save(model, sys.argv[2], external_data="theirs.data")
"""
SHA256 = """
import hashlib, sys, onnx
print(hashlib.sha256(onnx.load(sys.argv[1]).SerializeToString()).hexdigest())
"""
PROTO_EQUAL = "import sys, onnx; sys.exit(onnx.load(sys.argv[1]) != onnx.load(sys.argv[2]))"


def their_dedup(model: ir.Model, initializers: type = common.DeduplicateInitializersPass) -> None:
    initializers(size_limit=NO_LIMIT)(model)
    common.CommonSubexpressionEliminationPass(size_limit=NO_LIMIT)(model)


def dedup_rows(path: Path, repeats: int) -> Iterator[Row]:
    ours, theirs = ir.load(path), ir.load(path)
    deduplicate(ours)
    their_dedup(theirs)
    check(len(ours.graph) <= len(theirs.graph), "nodes left")
    check(len(ours.graph.initializers) <= len(theirs.graph.initializers), "initializers left")
    del ours, theirs

    def objects() -> tuple[ir.Model]:
        return (ir.load(path),)

    hashed = functools.partial(their_dedup, initializers=common.DeduplicateHashedInitializersPass)
    for work, peer, their_work in (
        ("deduplicate", "onnx-ir's passes", their_dedup),
        ("deduplicate", "onnx-ir's hashed passes", hashed),
    ):
        times = race(Call(deduplicate, objects), Call(their_work, objects), repeats)
        yield Row(work, peer, times, 2)


def process(*arguments: object) -> Call:
    line = [str(argument) for argument in arguments]
    return Call(lambda: subprocess.run(line, stdout=subprocess.DEVNULL, check=True).returncode)


def script(code: str, *arguments: object) -> Call:
    return process(sys.executable, "-c", code, *arguments)


def serialized_digest(model: onnx.ModelProto) -> bytes:
    return hashlib.sha256(model.SerializeToString()).digest()


def proto_rows(model: onnx.ModelProto, target: float | str) -> Iterator[Row]:
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    digest = Call(lambda: serialized_digest(model))
    times = race(Call(lambda: sh.fingerprint(model)), digest, 5)
    yield Row("fingerprint", "serializing and SHA-256", times, target)
    times = race(
        Call(lambda: sh.structural_equal(model, copy)), Call(lambda: model == copy), 5, True
    )
    yield Row("equality", "protobuf's `==`, which sees names", times)


def minilm() -> Iterator[Row]:
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    yield from dedup_rows(path, 7)
    yield from proto_rows(onnx.load(path), 3)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.onnx")
        times = race(
            process(*COMMAND, "dedup", path, "-o", output), script(OPTIMIZER, path, output), 5
        )
        yield Row("`structhash dedup`", "a script with onnxoptimizer", times, 2)
    times = race(process(*COMMAND, "hash", path), script(SHA256, path), 3)
    yield Row("`structhash hash`", "a script with SHA-256", times)
    times = race(process(*COMMAND, "diff", path, path), script(PROTO_EQUAL, path, path), 3)
    yield Row("`structhash diff`", "a script with `==`", times)


def untuned(repository: str, file: str) -> Iterator[Row]:
    path = Path(hf_hub_download(repository, file))
    yield next(dedup_rows(path, 3))
    yield next(proto_rows(onnx.load(path), ""))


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
    arrays = (np.full((4, 4), n // 2, np.float32) for n in range(count // 5))
    model = layers([onnx.numpy_helper.from_array(a, f"w{n}") for n, a in enumerate(arrays)])
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "long.onnx"))
        yield next(dedup_rows(path, 3))
    yield from proto_rows(model, "")


def write_large(path: Path, count: int = 150, side: int = 2048) -> int:
    """Of five weights, one repeats the one before, and one is that but for a middle element."""
    weights, rng = [], np.random.default_rng(0)
    with open(path.with_suffix(".bin"), "wb") as file:
        for n in range(count):
            if n % 5 < 3:
                array = rng.random((side, side), np.float32)
            elif n % 5 == 4:
                array[side // 2, 77] += 1
            weight = onnx.TensorProto(name=f"w{n}", data_type=1, dims=array.shape, data_location=1)
            place = {
                "location": Path(file.name).name,
                "offset": file.tell(),
                "length": array.nbytes,
            }
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            array.tofile(file)
            weights.append(weight)
        size = file.tell()
    onnx.save(layers(weights), path)
    os.sync()
    return size


def streamed_digest(path: Path) -> bytes:
    """Protobuf cannot serialize over 2 GB, so this digests the two files as they are."""
    digest = hashlib.sha256(serialized_digest(onnx.load(path, load_external_data=False)))
    with open(path.with_suffix(".bin"), "rb") as file:
        return hashlib.file_digest(file, lambda: digest).digest()


def private_peak(*arguments: object) -> int:
    """The most anonymous memory that the command is seen to hold, in bytes."""
    child, peak = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL), 0
    while child.poll() is None:
        status = Path(f"/proc/{child.pid}/status").read_text()
        peak = max(peak, int((status.partition("RssAnon:")[2] or "0").split()[0]) << 10)
    check(child.returncode == 0, "the command's status")
    return peak


def large() -> Iterator[Row | SizeRow]:
    with tempfile.TemporaryDirectory() as folder:
        path, output = Path(folder, "large.onnx"), Path(folder, "out.onnx")
        size = write_large(path)
        yield from dedup_rows(path, 2)
        times = race(
            Call(lambda: sh.fingerprint(load(path))), Call(lambda: streamed_digest(path)), 3
        )
        yield Row("fingerprint", "SHA-256 of its files", times, 3)
        ours, theirs = process(*COMMAND, "dedup", path, "-o", output), Path(folder, "theirs.onnx")
        times = race(ours, script(ONNX_IR, path, theirs), 2)
        yield Row("`structhash dedup`", "a script with onnx-ir", times)
        lines = (
            ["dedup", path, "-o", output],
            ["diff", path, path],
            ["hash", path],
            ["dups", folder],
        )
        peak = max(private_peak(*line) for line in lines)
        yield SizeRow("private memory, the most of the four commands", peak, size // 4)


def mlir_command(count: int) -> Iterator[Row]:
    text = "".join(
        f"func.func private @f{n}(%a: i32) -> i32 {{\n  %c = arith.constant {n // 2} : i32\n"
        "  %0 = arith.addi %a, %c : i32\n  %1 = arith.addi %a, %c : i32\n"
        "  %2 = arith.muli %0, %1 : i32\n  return %2 : i32\n}\n"
        for n in range(count)
    )
    with tempfile.TemporaryDirectory() as folder:
        path, output = Path(folder, "in.mlir"), Path(folder, "out.mlir")
        path.write_text(text)
        opt = "import sys; from xdsl.tools.xdsl_opt import main; main()"
        theirs = script(opt, path, "-p", "cse", "-o", output)
        yield Row(
            "`dedup`",
            "`xdsl-opt -p cse`",
            race(process(*COMMAND, "dedup", path, "-o", output), theirs, 2),
        )
        for command in "hash", "dups":
            times = race(process(*COMMAND, command, path), script(opt, path, "-o", output), 2)
            yield Row(f"`{command}`", "`xdsl-opt`, parsing and printing", times)


def cases(quick: bool) -> Iterator[Case]:
    yield Case("ONNX MiniLM", minilm)
    quantized = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
    yield Case("ONNX MiniLM, quantized", functools.partial(untuned, *quantized))
    voice = "rhasspy/piper-voices", "en/en_US/john/medium/en_US-john-medium.onnx"
    yield Case("ONNX Piper voice, 6,423 nodes", functools.partial(untuned, *voice))
    for count in (5_000, 50_000)[: 2 - quick]:
        yield Case(
            f"ONNX long graph, {count:,} nodes with tiny weights",
            functools.partial(long_graph, count),
        )
    if not quick:
        yield Case("ONNX with external data, 2.5 GB", large)
    for count in (200, 2_000)[: 2 - quick]:
        yield Case(f"Command on MLIR, {count:,} functions", functools.partial(mlir_command, count))
