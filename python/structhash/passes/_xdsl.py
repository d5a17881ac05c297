"""Merges and folds, applied to xDSL modules in place.

The adapter's translation says which operations are equal. This adds what their traits say, and
changes nothing until the core has made its plan.
"""

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np
from xdsl import traits
from xdsl.dialects import arith, builtin, func, tensor
from xdsl.ir import Attribute, Data, Operation, ParametrizedAttribute
from xdsl.rewriter import Rewriter

from structhash._core import Program
from structhash._tensor import Tensor
from structhash.adapters.mlir._xdsl import Xdsl
from structhash.ir import ssa
from structhash.passes._report import Change, Report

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

_PAD = "tensor.pad"
_PACKS = ("linalg.pack", "tensor.pack")
_UNPACKS = ("linalg.unpack", "tensor.unpack")
_RESHAPES = ("tensor.reshape", "tensor.expand_shape", "tensor.collapse_shape")
_FOLDABLE = (_PAD, *_PACKS, *_UNPACKS, *_RESHAPES, "tensor.extract_slice")
_DENSE_BYTES = 1 << 20
"""xDSL stores every element of a dense splat, so a larger one becomes a `tensor.splat`."""

_Fact = tuple[int | None, int, bool]
"""An operation's own effects, its traits, and whether its regions may be graphs."""

_facts_by_class: WeakKeyDictionary[type, _Fact] = WeakKeyDictionary()


class _Facts(NamedTuple):
    operations: list[_Fact]
    linkage: str = "sym_visibility"


def _fact(operation: Operation) -> _Fact:
    cls = type(operation)
    if isinstance(operation, builtin.UnregisteredOp):
        return None, _SEALED, True
    if (known := _facts_by_class.get(cls)) is not None:
        return known
    stated = [trait for trait in cls.traits if isinstance(trait, traits.MemoryEffect)]
    is_recursive = cls.has_trait(traits.RecursiveMemoryEffect)
    # The core adds the effects of regions itself.
    own = [t.get_effects(operation) for t in stated if type(t) is not traits.RecursiveMemoryEffect]
    effects = None
    # A yield does nothing, but that of `tensor` does not say so.
    if (stated or cls is tensor.YieldOp) and None not in own:
        effects = sum({_EFFECTS[effect.kind] for found in own for effect in found or ()})
    bits = (
        _COMMUTATIVE * Xdsl().traits(cls)[1]
        | _TERMINATOR * cls.has_trait(traits.IsTerminator)
        | _ISOLATED * cls.has_trait(traits.IsolatedFromAbove)
        | _DEFERRED * (not is_recursive)
    )
    # xDSL does not say which regions are graphs, but a function's and a loop's are not.
    fact = effects, bits, not is_recursive and not cls.has_trait(traits.CallableOpInterface)
    if all(type(trait) in _SAME_FOR_A_CLASS for trait in stated):
        _facts_by_class[cls] = fact
    return fact


def _walk(root: Operation) -> list[Operation]:
    """Return the operations as the core numbers them: a region, then the regions inside it."""
    operations, pending = [root], list(reversed(root.regions))
    while pending:
        found = [operation for block in pending.pop().blocks for operation in block.ops]
        operations += found
        pending += reversed([region for operation in found for region in operation.regions])
    return operations


def _is_table(operation: Any) -> bool:
    return bool(operation.has_trait(traits.SymbolTable, value_if_unregistered=False))


def _describe(module: Operation, facts: list[_Fact]) -> Program:
    if not _is_table(module):
        raise TypeError(f"this pass takes a module, not a {module.name}")
    return Program(module, _Facts(facts))


def _erase(operation: Operation) -> None:
    # xDSL's own erasure recurses, so the regions are emptied first.
    for inner in reversed(_walk(operation)[1:]) if operation.regions else ():
        Rewriter.erase_op(inner, safe_erase=False)
    Rewriter.erase_op(operation)


def cse(module: Operation) -> Report:
    operations = _walk(module)
    program = _describe(module, [*map(_fact, operations)])
    steps = program.plan_cse(only_constants=False).steps()
    changes = [Change(operations[duplicate], operations[kept]) for duplicate, kept in steps]
    for duplicate, kept in changes:
        for old, new in zip(duplicate.results, kept.results, strict=True):
            old.replace_all_uses_with(new)
        _erase(duplicate)
    return Report.of(changes)


def dedup_functions(module: Operation, commutative: bool) -> Report:
    operations = _walk(module)
    program = _describe(module, [*map(_fact, operations)])
    functions = {
        index: function
        for index, function in enumerate(operations)
        if type(function) is func.FuncOp
        and function.body.first_block is not None
        and _is_table(function.parent_op())
    }
    references = _references(operations, list(functions.values()))
    candidates = [
        (
            index,
            function.sym_visibility != builtin.StringAttr("private"),
            function not in references,
        )
        for index, function in functions.items()
    ]
    changes = []
    for index, kept, is_removed in program.plan_dedup(candidates, commutative):
        duplicate = functions[index]
        for table, key in references[duplicate]:
            table[key] = builtin.SymbolRefAttr(functions[kept].sym_name)
        if is_removed:
            _erase(duplicate)
        changes.append(Change(duplicate, functions[kept]))
    return Report.of(changes)


def _references(
    operations: list[Operation], functions: list[func.FuncOp]
) -> dict[Operation, list[tuple[dict[str, Attribute], str]]]:
    """Return where each function is referred to, if all those references can be rewritten.

    One can be if it is a whole attribute, and its user's nearest table is the function's. Any other
    mention of a name keeps every function of that name where it is.
    """
    root = operations[0]
    may_be_table = {cls: Xdsl().traits(cls)[2] for cls in set(map(type, operations))}
    named = {(function.parent_op(), function.sym_name.data): function for function in functions}
    references: dict[Operation, list[tuple[dict[str, Attribute], str]]] = {f: [] for f in functions}
    tables: dict[Operation | None, Operation | None] = {root: None}
    others: list[object] = []
    for operation in operations:
        if operation is not root:
            parent = operation.parent_op()
            tables[operation] = parent if may_be_table[cast(Any, type(parent))] else tables[parent]
        table = None if may_be_table[type(operation)] else tables[operation]
        for holder in operation.properties, operation.attributes:
            for key, value in holder.items():
                is_flat = type(value) is builtin.SymbolRefAttr and not value.nested_references.data
                if is_flat and (target := named.get((table, cast(Any, value).root_reference.data))):
                    references[target].append((holder, key))
                else:
                    others.append(value)
        others += operation.result_types
        others += [t for region in operation.regions for b in region.blocks for t in b.arg_types]
    pinned = set(_mentioned_names(others))
    return {f: references[f] for f in functions if f.sym_name.data not in pinned}


def _mentioned_names(pending: list[object]) -> Iterator[str]:
    seen = {}
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        match value:
            case builtin.SymbolRefAttr():
                yield from (name.data for name in (value.root_reference, *value.nested_references))
            case builtin.UnregisteredAttr():
                mentions = re.findall(r'@(?:"([^"]*)"|([\w$.]+))', value.value.data)
                yield from (quoted or bare for quoted, bare in mentions)
            case ParametrizedAttribute():
                pending += value.parameters
            case Data():
                pending.append(value.data)
            case Mapping():
                pending += value.values()
            case tuple() | frozenset():
                pending += value
            case _ if dataclasses.is_dataclass(value):
                pending += [getattr(value, field.name) for field in dataclasses.fields(value)]


def fold_splats(module: Operation) -> Report:
    operations = _walk(module)
    facts = [*map(_fact, operations)]
    indices = {operation: index for index, operation in enumerate(operations)}
    foldables, constants = [], {}
    for index, operation in enumerate(operations):
        name = _opcode(operation)
        if isinstance(operation, arith.ConstantOp):
            constants[index] = _elements(operation.value)
        elif name in _FOLDABLE and (shape := _static_shape(operation)) is not None:
            padding = _padding(name, operation)
            place = padding and (indices[padding[0]], padding[1])
            foldables.append((index, shape, name in (_PAD, *_PACKS), place))
            if name in (*_PACKS, *_UNPACKS):
                facts[index] = ssa.PURE, 0, False  # xDSL does not know them.
    known = {index: array for index, array in constants.items() if array is not None}
    tensors = [(index, Tensor(array, copy=False)) for index, array in known.items()]

    changes = []
    for index, constant in _describe(module, facts).plan_folds(tensors, foldables):
        old = operations[index]
        if new := _splat(known[constant][:1].tobytes(), old.results[0].type):
            new[-1].location = old.location
            Rewriter.replace_op(old, new)
            changes.append(Change(old, new[-1]))
    return Report.of(changes)


def _opcode(operation: Operation) -> str:
    if isinstance(operation, builtin.UnregisteredOp):
        return operation.op_name.data
    return operation.name


def _static_shape(operation: Any) -> Any:
    """Return the shape of the one result, if that is a tensor of the first operand's elements."""
    if len(operation.results) != 1 or not operation.operands or "nofold" in operation.properties:
        return None
    source, result = operation.operands[0].type, operation.results[0].type
    fits = (
        isinstance(source, builtin.TensorType)
        and isinstance(result, builtin.TensorType)
        and source.element_type == result.element_type
        and result.encoding == builtin.NoneAttr()
        and result.has_static_shape()
    )
    if isinstance(operation, tensor.PadOp):
        # A negative amount drops elements, which could hide padding on the other side.
        amounts = (*operation.static_low.get_values(), *operation.static_high.get_values())
        fits = fits and all(size >= 0 or size == builtin.DYNAMIC_INDEX for size in amounts)
    return result.get_shape() if fits else None


def _padding(name: str, operation: Any) -> tuple[Operation, int] | None:
    """Return the operation that has the padding as an operand, and which."""
    user, position = operation, 0
    if name in _PACKS:
        sizes = operation.get_attr_or_prop("operandSegmentSizes")
        if not isinstance(sizes, builtin.DenseArrayBase) or sizes.get_values()[:3] != (1, 1, 1):
            return None
        position = 2
    elif name != _PAD or not isinstance(user := _last_inside(operation), tensor.YieldOp):
        return None
    types = [operand.type for operand in user.operands[position : position + 1]]
    return (user, position) if types == [operation.results[0].type.element_type] else None


def _last_inside(operation: Any) -> Operation | None:
    blocks = [block for region in operation.regions for block in region.blocks]
    return blocks[0].last_op if len(blocks) == 1 else None


def _elements(value: Any) -> Any:
    """Return a flat array of a constant's elements as raw bytes, if it has any that we can read."""
    try:
        if isinstance(value, builtin.DenseIntOrFPElementsAttr):
            size, data = value.get_element_type().compile_time_size, value.data.data
        elif isinstance(value, builtin.IntegerAttr | builtin.FloatAttr):
            data = value.type.pack([cast(Any, value.value.data)])
            size = len(data)
        else:
            return None
    except (NotImplementedError, OverflowError):  # xDSL has no bytes for the type, or the value.
        return None
    return np.frombuffer(data, f"S{size}")


def _splat(element: bytes, its_type: Any) -> list[Operation]:
    """Return operations that make the splat, or none if xDSL cannot spell it."""
    count = math.prod(its_type.get_shape())
    if count * len(element) <= _DENSE_BYTES:
        dense = builtin.DenseIntOrFPElementsAttr(its_type, builtin.BytesAttr(element * count))
        return [arith.ConstantOp(dense)]
    if isinstance(its_type.element_type, builtin.ComplexType):
        return []
    one = builtin.TensorType(its_type.element_type, [1])
    [value] = builtin.DenseIntOrFPElementsAttr(one, builtin.BytesAttr(element)).iter_attrs()
    if _elements(value).tobytes() != element:  # A scalar NaN may lose its bits.
        return []
    scalar = arith.ConstantOp(value)
    return [scalar, tensor.SplatOp(scalar.result, [], its_type)]
