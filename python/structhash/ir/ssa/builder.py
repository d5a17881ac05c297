"""Writes a region one operation at a time."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from structhash._core import free_vars
from structhash._tensor import Tensor
from structhash.ir.ssa.nodes import (
    CALL,
    CONSTANT,
    PURE,
    RETURN,
    Block,
    Function,
    FunctionType,
    Label,
    Operation,
    Region,
    Symbol,
    SymbolPath,
    TensorType,
    Value,
)

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def splat(element: object, shape: Sequence[int], dtype: DTypeLike | None = None) -> Tensor:
    """Return a constant of this shape that stores its one element once."""
    import numpy as np

    return Tensor(np.broadcast_to(np.asarray(element, dtype).reshape(()), shape))


def _values(types: Iterable[Any]) -> tuple[Value, ...]:
    if isinstance(types, str):
        raise TypeError(f"expected a list of types: write [{types!r}]")
    return tuple(given if isinstance(given, Value) else Value(given) for given in types)


class OpenBlock:
    """A block that is still being written."""

    def __init__(self, arguments: tuple[Value, ...], hint: str | None) -> None:
        self.label = Label(hint)
        self.arguments = arguments
        self.operations: list[Operation] = []


class Builder:
    """Writes one region. A nested region has a builder of its own, and may use this one's values.

    Wherever the type of a new value is asked for, a `Value` may be given, and is then the one
    defined. That names a value, or lets a use come before its definition.

    Args:
        arguments: The types of the entry block's arguments.

    Attributes:
        arguments: The entry block's arguments.
        symbol: The symbol that `function` will define, for calls that are written before then.
    """

    def __init__(self, *arguments: Any) -> None:
        self._blocks: dict[OpenBlock, None] = {}  # An ordered set.
        self._current = self.block(*arguments)
        self.arguments = self._current.arguments
        self.symbol = Symbol()

    def block(self, *arguments: Any, hint: str | None = None) -> OpenBlock:
        """Add a block with arguments of these types. Call `switch_to` to write in it."""
        block = OpenBlock(_values(arguments), hint)
        self._blocks[block] = None
        return block

    def switch_to(self, block: OpenBlock) -> tuple[Value, ...]:
        """Write at the end of `block` from now on, and return its arguments."""
        if block not in self._blocks:
            raise ValueError("the block belongs to another builder")
        self._current = block
        return block.arguments

    def append(self, operation: Operation) -> None:
        """Add an operation that is made already."""
        written = self._current.operations
        if written and written[-1].terminator:
            raise ValueError(f"{operation.opcode} cannot follow a terminator, {written[-1].opcode}")
        written.append(operation)

    def op(
        self, opcode: str, *operands: Value, results: Iterable[Any] = (), **fields: Any
    ) -> tuple[Value, ...]:
        """Add an operation with results of these types, and return them.

        Other keywords are fields of `Operation`.
        """
        for operand in operands:
            if not isinstance(operand, Value):
                raise TypeError(f"an operand of {opcode} must be a Value, not {operand!r}")
        defined = _values(results)
        self.append(Operation(opcode, operands, defined, **fields))
        return defined

    def value(self, opcode: str, *operands: Value, type: Any = None, **fields: Any) -> Value:
        """Add an operation with one result, by default of its first operand's type."""
        if type is None:
            if not operands or not isinstance(operands[0], Value):
                raise TypeError(f"{opcode} has no Value to take its result's type from; pass type=")
            type = operands[0].type
        return self.op(opcode, *operands, results=[type], **fields)[0]

    def constant(self, value: object, type: Any = None, **fields: Any) -> Value:
        """Add a constant. The type of an array is by default a `TensorType` of its dtype's name."""
        if type is None:
            if isinstance(value, int | float | complex | str):
                raise TypeError(f"the constant {value!r} needs a type")
            value = tensor = Tensor(value)
            type = TensorType(tensor.dtype.name, tensor.shape)
        return self.value(CONSTANT, type=type, properties={"value": value}, effects=PURE, **fields)

    def call(
        self,
        callee: Function | Symbol | SymbolPath,
        *operands: Value,
        results: Iterable[Any] | None = None,
        **fields: Any,
    ) -> tuple[Value, ...]:
        """Add a call, which has its callee's effects. A `Function` gives the result types."""
        if isinstance(callee, Function):
            results = callee.type.results if results is None else results
            callee = callee.symbol
        elif results is None:
            raise TypeError("a call of a symbol needs results=, the types of its results")
        properties = {"callee": callee}
        return self.op(
            CALL, *operands, results=results, properties=properties, effects=PURE, **fields
        )

    def end(
        self, opcode: str, *operands: Value, to: Iterable[OpenBlock] = (), **fields: Any
    ) -> None:
        """End the block with a terminator, which may branch `to` blocks. By default it is pure."""
        fields.setdefault("effects", PURE)
        successors = [block.label for block in to]
        self.op(opcode, *operands, successors=successors, terminator=True, **fields)

    def ret(self, *operands: Value, **fields: Any) -> None:
        """End the block by returning from the function."""
        self.end(RETURN, *operands, **fields)

    def region(self, graph: bool = False) -> Region:
        """Return what has been written."""
        blocks = [Block(block.arguments, block.operations, block.label) for block in self._blocks]
        return Region(blocks, graph)

    def function(self, name: str, results: Sequence[Any] | None = None, **fields: Any) -> Function:
        """Return what has been written as a function. Other keywords are fields of `Function`.

        The result types are by default those of the first `ret`. Raises `ValueError` if it uses a
        value or a block that it does not define.
        """
        body = self.region()
        for free in free_vars(body):
            if isinstance(free, Value | Label):
                raise ValueError(f"{name} uses {free!r}, which is not defined where it is used")
        if results is None:
            ends = (block.operations[-1] for block in self._blocks if block.operations)
            returned = next((end.operands for end in ends if end.opcode == RETURN), ())
            results = [value.type for value in returned]
        signature = FunctionType([argument.type for argument in self.arguments], results)
        fields.setdefault("symbol", self.symbol)
        return Function(name, signature, body, **fields)
