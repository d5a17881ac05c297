"""Describes an xDSL module to the core.

The adapter's translation says which operations are equal. This adds what their traits say.
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from xdsl import traits
from xdsl.dialects import builtin, tensor
from xdsl.ir import Operation

from structhash._core import Program
from structhash.adapters.mlir._passes import _audit
from structhash.adapters.mlir._xdsl import Xdsl
from structhash.ir import ssa

# The bits of the core's `Traits`.
_COMMUTATIVE, _TERMINATOR, _ISOLATED, _SEALED, _DEFERRED = 1, 2, 4, 64, 128

_EFFECTS = {
    traits.MemoryEffectKind.READ: ssa.READS,
    traits.MemoryEffectKind.WRITE: ssa.WRITES,
    traits.MemoryEffectKind.ALLOC: ssa.ALLOCATES,
    traits.MemoryEffectKind.FREE: ssa.FREES,
}
_SAME_FOR_A_CLASS = (
    traits.Pure,
    traits.NoMemoryEffect,
    traits.RecursiveMemoryEffect,
    traits.MemoryReadEffect,
    traits.MemoryWriteEffect,
    traits.MemoryAllocEffect,
    traits.MemoryFreeEffect,
)

type _Fact = tuple[int | None, int, bool]
"""An operation's own effects, its traits, and whether its regions may be graphs."""

_facts_by_class: WeakKeyDictionary[type, _Fact] = WeakKeyDictionary()


class _Facts(NamedTuple):
    operations: list[_Fact]
    linkage: str = "sym_visibility"


def fact_of(operation: Operation) -> _Fact:
    cls = type(operation)
    if (known := _facts_by_class.get(cls)) is not None:
        return known
    if isinstance(operation, builtin.UnregisteredOp):
        return None, _SEALED, True
    is_trusted = _audit.is_trusted(cls)
    stated = [trait for trait in cls.traits if isinstance(trait, traits.MemoryEffect)]
    is_recursive = cls.has_trait(traits.RecursiveMemoryEffect)
    # The core adds the effects of regions itself.
    own = [
        trait.get_effects(operation)
        for trait in stated
        if is_trusted and type(trait) is not traits.RecursiveMemoryEffect
    ]
    effects = None
    # A yield does nothing, but that of `tensor` does not say so.
    if is_trusted and (stated or cls is tensor.YieldOp) and None not in own:
        effects = sum({_EFFECTS[effect.kind] for found in own for effect in found or ()})
    bits = (
        _COMMUTATIVE * (is_trusted and Xdsl().traits(cls)[1] and _audit.may_commute(cls))
        | _TERMINATOR * cls.has_trait(traits.IsTerminator)
        | _ISOLATED * cls.has_trait(traits.IsolatedFromAbove)
        | _SEALED * (not is_trusted or _audit.gives_meaning(cls))
        | _DEFERRED * (not is_recursive)
    )
    # xDSL does not say which regions are graphs, but a function's and a loop's are not.
    fact = effects, bits, not is_recursive and not cls.has_trait(traits.CallableOpInterface)
    if not is_trusted or all(type(trait) in _SAME_FOR_A_CLASS for trait in stated):
        _facts_by_class[cls] = fact
    return fact


def walk(root: Operation) -> list[Operation]:
    """Return the operations as the core numbers them: a region, then the regions inside it."""
    operations, pending = [root], list(reversed(root.regions))
    while pending:
        found = [operation for block in pending.pop().blocks for operation in block.ops]
        operations += found
        pending += reversed([region for operation in found for region in operation.regions])
    return operations


def is_table(operation: Any) -> bool:
    return bool(operation.has_trait(traits.SymbolTable, value_if_unregistered=False))


def describe(module: Operation, facts: list[_Fact]) -> Program:
    if not is_table(module):
        raise TypeError(f"this pass takes a module, not a {module.name}")
    return Program(module, _Facts(facts))
