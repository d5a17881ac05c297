"""The command as a whole process, against the scripts and tools that it replaces."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx_ir as ir
import structhash as sh
from cases_onnx import MINILM, check_merges, parts, serialized_digest
from harness import Call, Case, Row, check, race
from huggingface_hub import hf_hub_download
from mlir_programs import program, text

# onnxoptimizer would be no peer: its passes for this merge nothing in MiniLM.
ONNX_IR = """
import sys, onnx_ir as ir
from onnx_ir.passes import common
model = ir.load(sys.argv[1])
common.DeduplicateInitializersPass(size_limit=1 << 62)(model)
common.CommonSubexpressionEliminationPass(size_limit=1 << 62)(model)
ir.save(model, sys.argv[2])
"""
SHA256 = """
import hashlib, sys, onnx
print(hashlib.sha256(onnx.load(sys.argv[1]).SerializeToString()).hexdigest())
"""
PROTO_EQUAL = "import sys, onnx; sys.exit(onnx.load(sys.argv[1]) != onnx.load(sys.argv[2]))"
XDSL_OPT = "from xdsl.tools.xdsl_opt import main; main()"


def python(*arguments: object) -> Call:
    """Returns what the process prints. Any exit status but 0 fails the case."""
    line = [sys.executable, *map(str, arguments)]
    return Call(lambda: subprocess.check_output(line, text=True))


def command(*arguments: object) -> Call:
    return python("-m", "structhash", *arguments)


def minilm() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path, copy, a, b = (Path(folder, f"{name}.onnx") for name in ("in", "copy", "a", "b"))
        for target in path, copy:
            shutil.copy(hf_hub_download(*MINILM), target)

        ours, theirs = command("dedup", path, "-o", a), python("-c", ONNX_IR, path, b)
        peer, headline = "a script with onnx-ir", "`structhash dedup` of MiniLM"
        yield race("`dedup`", ours, peer, theirs, target=2, headline=headline)
        check_merges(*(parts(ir.load(model)) for model in (path, a, b)))

        ours, theirs, model = command("hash", path), python("-c", SHA256, path), onnx.load(path)
        check(sh.fingerprint(model).hex() in str(ours.run()), "our digest")
        check(serialized_digest(model).hex() in str(theirs.run()), "the script's digest")
        yield race("`hash`", ours, "a script with SHA-256", theirs)

        ours, theirs = command("diff", path, copy), python("-c", PROTO_EQUAL, path, copy)
        yield race("`diff`", ours, "a script with `==`", theirs, expect="")


def mlir(count: int) -> Iterator[Row]:
    """No two functions are equal, since the peer would not merge them."""
    with tempfile.TemporaryDirectory() as folder:
        path, a, b = (Path(folder, f"{name}.mlir") for name in ("in", "a", "b"))
        path.write_text(text(*(program(30, seed) for seed in range(count))))
        theirs = python("-c", XDSL_OPT, path, "-p", "cse", "-o", b)
        yield race("`dedup`", command("dedup", path, "-o", a), "`xdsl-opt -p cse`", theirs)
        before, our_size, their_size = (file.read_text().count("arith.") for file in (path, a, b))
        check(our_size <= their_size < before, "the operations that are left")


CASES = [
    Case("Command on MiniLM", minilm),
    Case("Command on MLIR, {:,} functions", mlir, 100),
]
