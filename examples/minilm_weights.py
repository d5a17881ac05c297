"""Finds the duplicate weights of an ONNX model, alone and when it is loaded twice.

Needs `onnx`, and `huggingface_hub` to fetch all-MiniLM-L6-v2 (90 MB) if no path is given.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import onnx
import structhash as sh
from numpy.typing import NDArray

Weights = list[NDArray[Any]]


def download_minilm() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def load_weights(path: Path) -> Weights:
    """The tensors of the main graph: its initializers and those in its nodes' attributes."""
    graph = onnx.load(path).graph
    constants = [field.t for node in graph.node for field in node.attribute if field.HasField("t")]
    return [onnx.numpy_helper.to_array(tensor) for tensor in [*graph.initializer, *constants]]


def dedup_by_bytes(weights: Weights) -> list[int]:
    def content(weight: NDArray[Any]) -> object:
        # The bytes of an array of strings are only addresses.
        return tuple(weight.flat) if weight.dtype == object else weight.tobytes()

    seen: dict[object, int] = {}
    return [
        seen.setdefault((weight.dtype, weight.shape, content(weight)), index)
        for index, weight in enumerate(weights)
    ]


def describe(weights: Weights) -> str:
    return f"{len(weights)} tensors, {sum(weight.nbytes for weight in weights) / 1e6:.1f} MB"


def report(title: str, weights: Weights) -> None:
    start = time.perf_counter()
    firsts = sh.dedup(weights)
    our_seconds = time.perf_counter() - start

    start = time.perf_counter()
    expected = dedup_by_bytes(weights)
    bytes_seconds = time.perf_counter() - start
    if firsts != expected:
        sys.exit("structhash and a dict of bytes found different groups")

    print(f"{title}: {describe(weights)}")
    print(f"  distinct: {describe([weights[first] for first in set(firsts)])}")
    print(f"  structhash took {our_seconds * 1e3:.1f} ms")
    print(f"  a dict of bytes took {bytes_seconds * 1e3:.1f} ms and found the same groups")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, help="an .onnx file (default: MiniLM)")
    path = parser.parse_args().model or download_minilm()
    if not path.is_file():
        parser.error(f"{path} is not a file")

    weights = load_weights(path)
    report("One copy", weights)
    report("Two copies", weights + load_weights(path))


if __name__ == "__main__":
    main()
