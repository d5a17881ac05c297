"""Reads MLIR operations: xDSL's, and those of MLIR's Python bindings under any package name.

There is nothing to call. The top-level functions and maps load this when they meet an operation.
"""

from structhash.adapters.mlir._mismatch import OperationMismatch

__all__ = ["OperationMismatch"]
