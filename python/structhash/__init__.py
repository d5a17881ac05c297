"""Structural hashing and exact equality for compiler IR."""

from structhash._core import (
    StructuralKey,
    __version__,
    compare,
    dedup,
    fingerprint,
    first_mismatch,
    free_vars,
    replace,
    structural_equal,
    structural_hash,
)
from structhash._maps import DedupMap, DedupSet
from structhash._mismatch import Mismatch, assert_structural_equal
from structhash._nodes import Node, field, node
from structhash._registry import register
from structhash._tensor import Tensor

__all__ = [
    "DedupMap",
    "DedupSet",
    "Mismatch",
    "Node",
    "StructuralKey",
    "Tensor",
    "__version__",
    "assert_structural_equal",
    "compare",
    "dedup",
    "field",
    "fingerprint",
    "first_mismatch",
    "free_vars",
    "node",
    "register",
    "replace",
    "structural_equal",
    "structural_hash",
]
