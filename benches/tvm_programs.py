"""Relax and TIR programs for the tests and benchmarks. Each call makes new variables."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import tvm
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx
from tvm.script import from_source, ir, tirx
from tvm.script import relax as relax_script

ATTENTION = """
@I.ir_module
class Module:
    @R.function(private=True)
    def scale(x: R.Tensor(("rows", 2), "float32")) -> R.Tensor(("rows", 2), "float32"):
        scaled = R.multiply(x, R.const([0.5, 2.0], "float32"))
        return scaled

    @R.function
    def main(
        q: R.Tensor(("rows", "depth"), "float32"),
        k: R.Tensor(("depth", 2), "float32"),
        rescale: R.Tensor((), "bool"),
    ):
        rows, distinct = T.int64(), T.int64()
        with R.dataflow():
            weights = R.nn.softmax(R.matmul(q, k), axis=1)
            values = R.unique(R.reshape(weights, R.shape([2 * rows])))
            sized = R.match_cast(values, R.Tensor((distinct,), "float32"))
            logs = R.log(sized)
            R.output(weights, logs)
        if rescale:
            result = Module.scale(weights)
        else:
            result = R.subtract(weights, weights)
        return (result, logs)
"""

CLOSURE = """
@R.function
def outer(x: R.Tensor(("n",), "float32")):
    @R.function
    def square(y: R.Tensor((3,), "float32")) -> R.Tensor((3,), "float32"):
        product = R.multiply(y, y)
        return product
    squares = square(R.const([1.0, 2.0, 3.0], "float32"))
    return (x, squares)
"""

MATMUL = """
@T.prim_func(s_tir=True)
def main(left: T.handle, right: T.handle, out: T.handle):
    rows = T.int32()
    L = T.match_buffer(left, (rows, 64))
    M = T.match_buffer(right, (64, 32))
    O = T.match_buffer(out, (rows, 32))
    for row, column, step in T.grid(rows, 32, 64):
        with T.sblock("product"):
            r, c, s = T.axis.remap("SSR", [row, column, step])
            with T.init():
                O[r, c] = T.float32(0)
            O[r, c] = O[r, c] + L[r, s] * M[s, c]
"""


def parse(text: str) -> Any:
    return from_source(text, {"I": ir, "R": relax_script, "T": tirx})


def scheduled(for_gpu: bool = False) -> Any:
    schedule = tvm.s_tir.Schedule(parse(MATMUL))
    block = schedule.get_sblock("product")
    row, column, step = schedule.get_loops(block)
    row_tile, in_row = schedule.split(row, [None, 4])
    column_tile, in_column = schedule.split(column, [None, 8])
    schedule.reorder(row_tile, column_tile, step, in_row, in_column)
    schedule.reverse_compute_at(schedule.cache_write(block, 0, "local"), column_tile)
    if for_gpu:
        schedule.bind(row_tile, "blockIdx.x")
        schedule.bind(column_tile, "threadIdx.x")
    else:
        schedule.parallel(row_tile)
        schedule.vectorize(in_column)
    schedule.decompose_reduction(block, step)
    return schedule.mod


def lowered() -> Any:
    passes = tvm.s_tir.transform
    return tvm.transform.Sequential(
        [
            passes.PlanAndUpdateBufferAllocationLocation(),
            passes.ConvertBlocksToOpaque(),
            passes.LowerOpaqueBlock(),
            tvm.tirx.transform.FlattenBuffer(),
        ]
    )(scheduled())


def legalized(module: Any) -> Any:
    return relax.transform.LegalizeOps()(relax.transform.DecomposeOpsForInference()(module))


def fused(module: Any) -> Any:
    passes = relax.transform
    return passes.FuseTIR()(passes.FuseOps()(passes.AnnotateTIROpPattern()(module)))


def minilm() -> Any:
    return from_onnx(onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")))


def adding(weights: NDArray[np.float32]) -> Any:
    """A Relax function with one bound constant."""
    x = relax.Var("x", relax.TensorType(weights.shape, "float32"))
    builder = relax.BlockBuilder()
    with builder.function("add", [x], private=True):
        builder.emit_func_output(builder.emit(relax.op.add(x, relax.const(weights))))
    return builder.get()["add"]


SMALL: dict[str, Callable[[], Any]] = {
    "Relax closure": lambda: parse(CLOSURE),
    "Relax with dynamic shapes": lambda: parse(ATTENTION),
    "Relax, legalized": lambda: legalized(parse(ATTENTION)),
    "TIR matmul": lambda: parse(MATMUL),
    "TIR, scheduled": scheduled,
    "TIR, scheduled for a GPU": lambda: scheduled(for_gpu=True),
    "TIR, lowered": lowered,
}
