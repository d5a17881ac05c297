"""Passes that merge and group only what is safe to. The core decides; these apply its plans.

Each takes a `Module`, `Function` or `Region` of `structhash.ir.ssa`, and returns a new one with a
report. `cse`, `dedup_functions` and `fold_splats` also take a module whose adapter can apply them,
which may change it in place. A malformed program raises `ValueError` or `TypeError`, and is left as
it was.
"""

from collections.abc import Collection

from structhash._core import partition, share
from structhash.passes import _adapted, _ssa
from structhash.passes._fuse import fuse, partition_blocks
from structhash.passes._report import Change, Report, Result

__all__ = [
    "PADS",
    "REARRANGES",
    "Change",
    "Report",
    "Result",
    "cse",
    "dedup_constants",
    "dedup_functions",
    "fold_splats",
    "fuse",
    "partition",
    "partition_blocks",
    "share",
]

REARRANGES = frozenset({"collapse", "expand", "reshape", "slice", "unpack"})
"""The SSA opcodes whose result holds only elements of their first operand."""
PADS = frozenset({"pack", "pad"})
"""The SSA opcodes whose result holds all of their first operand, padded with their second."""


def cse[Root](module: Root) -> Result[Root]:
    """Remove each operation that repeats one that dominates it.

    Reads merge only with no write between them on any path. Writes, allocations, random draws,
    unknown effects and values that may be changed in place never merge. Each change is a removed
    operation and the one that was kept.
    """
    if adapter := _adapted.adapter_for(module):
        return _adapted.cse(adapter, module)
    return _ssa.cse(module)


def dedup_functions[Root](module: Root, *, commutative: bool = False) -> Result[Root]:
    """Merge the functions of each symbol table that are equal but for their names.

    Callers of merged functions and recursive twins merge too. References move to the function that
    is kept, and an exported duplicate stays for callers outside. Each change is a duplicate and the
    function that was kept.

    Args:
        module: The module.
        commutative: Whether operands that commute may match in any order.
    """
    if adapter := _adapted.adapter_for(module):
        return _adapted.dedup_functions(adapter, module, commutative)
    return _ssa.dedup_functions(module, commutative)


def dedup_constants[Root](module: Root) -> Result[Root]:
    """Merge equal immutable globals and constant operations, and store each tensor once.

    Each change is a global or operation, and the equal one that it now is, or shares memory with.
    """
    return _ssa.dedup_constants(module)


def fold_splats[Root](
    module: Root, *, rearranges: Collection[str] = REARRANGES, pads: Collection[str] = PADS
) -> Result[Root]:
    """Replace each pure operation that only moves a splat's elements around with a splat.

    Its result's shape must be static. One that pads folds only if it adds no padding, or pads with
    a constant of the splat's bits. Each change is an operation and the one that replaced it.

    Args:
        module: The module.
        rearranges: The SSA opcodes that never pad. An adapter knows its compiler's own.
        pads: The SSA opcodes that may pad, with their second operand, and drop no element.
    """
    if (adapter := _adapted.adapter_for(module)) and (own := adapter._own_passes()):
        return Result(module, own.fold_splats(module))
    return _ssa.fold_splats(module, rearranges, pads)
