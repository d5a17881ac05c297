"""Reads ONNX models, graphs, functions and tensors, and merges what a model repeats.

The top-level functions and maps load this when they meet a protobuf or an `onnx_ir` object.
"""

from typing import TYPE_CHECKING

from structhash.adapters.onnx._deduplicate import Item, deduplicate
from structhash.adapters.onnx._files import load, save
from structhash.adapters.onnx._mismatch import ModelMismatch
from structhash.adapters.onnx._roots import ModelFile, Within

if TYPE_CHECKING:
    from structhash.adapters.onnx._pass import DeduplicatePass

__all__ = [
    "DeduplicatePass",
    "Item",
    "ModelFile",
    "ModelMismatch",
    "Within",
    "deduplicate",
    "load",
    "save",
]


def __getattr__(name: str) -> object:
    # Importing onnx_ir takes longer than most jobs on a protobuf.
    if name == "DeduplicatePass":
        from structhash.adapters.onnx._pass import DeduplicatePass

        return DeduplicatePass
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
