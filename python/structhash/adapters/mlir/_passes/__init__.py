"""Merges and folds, applied to xDSL modules in place once the core has made its whole plan."""

from structhash.adapters.mlir._passes._merges import cse, dedup_functions
from structhash.adapters.mlir._passes._splats import fold_splats

__all__ = ["cse", "dedup_functions", "fold_splats"]
