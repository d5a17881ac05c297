"""Folds what only moves the elements of a splat around."""

import math
from typing import Any, cast

import numpy as np
from xdsl.dialects import arith, builtin, tensor
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from structhash._tensor import Tensor
from structhash.adapters.mlir._passes._program import describe, fact_of, walk
from structhash.ir import ssa
from structhash.passes._report import Change, Report

_PAD = "tensor.pad"
_PACKS = ("linalg.pack", "tensor.pack")
_UNPACKS = ("linalg.unpack", "tensor.unpack")
_RESHAPES = ("tensor.reshape", "tensor.expand_shape", "tensor.collapse_shape")
_FOLDABLE = (_PAD, *_PACKS, *_UNPACKS, *_RESHAPES, "tensor.extract_slice")
_DENSE_BYTES = 1 << 20
"""xDSL stores every element of a dense splat, so a larger one becomes a `tensor.splat`."""


def fold_splats(module: Operation) -> Report:
    operations = walk(module)
    facts = [*map(fact_of, operations)]
    indices = {operation: index for index, operation in enumerate(operations)}
    foldables, constants = [], {}
    for index, operation in enumerate(operations):
        name = _opcode(operation)
        if isinstance(operation, arith.ConstantOp):
            constants[index] = _elements(operation.value)
        elif name in _FOLDABLE and (shape := _static_shape(operation)) is not None:
            padding = _padding(name, operation)
            place = padding and (indices[padding[0]], padding[1])
            foldables.append((index, shape, name in (_PAD, *_PACKS), _may_crop(operation), place))
            if name in (*_PACKS, *_UNPACKS):
                facts[index] = ssa.PURE, 0, False  # xDSL does not know them.
    known = {index: array for index, array in constants.items() if array is not None}
    tensors = [(index, Tensor(array, copy=False)) for index, array in known.items()]

    changes = []
    for index, constant in describe(module, facts).plan_folds(tensors, foldables):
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
    return result.get_shape() if fits else None


def _may_crop(operation: Operation) -> bool:
    """A negative amount drops elements. A dynamic one is stored as negative too."""
    return isinstance(operation, tensor.PadOp) and any(
        size < 0
        for side in (operation.static_low, operation.static_high)
        for size in side.get_values()
    )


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
    except NotImplementedError, OverflowError:  # xDSL has no bytes for the type, or the value.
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
