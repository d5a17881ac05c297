"""Structural hashing and exact equality for compiler IR."""

import sys as _sys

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
from structhash._graph import Graph, graph
from structhash._maps import DedupMap, DedupSet
from structhash._mismatch import Mismatch, assert_structural_equal
from structhash._nodes import Node, field, node
from structhash._registry import register
from structhash._tensor import Tensor
from structhash._variables import Name

# The GIL is what guards the nodes. A free-threaded Python turns it on for us, unless told not to.
if not _sys._is_gil_enabled():
    raise ImportError("structhash needs the GIL; run Python without PYTHON_GIL=0 or -X gil=0")

__all__ = [
    "DedupMap",
    "DedupSet",
    "Graph",
    "Mismatch",
    "Name",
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
    "graph",
    "node",
    "register",
    "replace",
    "structural_equal",
    "structural_hash",
]
