"""Node sets that a compiler can use as they are: `tir` for loop nests, `ssa` for operations."""
