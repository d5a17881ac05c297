"""Merges and folds, applied to `structhash.ir.ssa`."""

from collections.abc import Collection, Iterator
from typing import Any

from structhash._core import Program, dedup, replace, structural_equal
from structhash._maps import DedupMap
from structhash._tensor import Tensor
from structhash.ir import ssa
from structhash.passes._report import Change, Report, Result

ROOTS = ssa.Module, ssa.Function, ssa.Region


def wrong_root(given: object) -> str:
    return (
        "this pass takes a Module, Function or Region of structhash.ir.ssa, "
        f"not {type(given).__qualname__}"
    )


def describe(module: object) -> Program:
    if not isinstance(module, ROOTS):
        raise TypeError(wrong_root(module))
    return Program(module)


def opcodes(given: Collection[str]) -> list[str]:
    if isinstance(given, str):
        raise TypeError(f"expected a list of opcodes: write [{given!r}]")
    return list(given)


def _changes(program: Program, steps: Collection[tuple[int, ...]]) -> Iterator[Change]:
    return (Change(program.operation(step[0]), program.operation(step[1])) for step in steps)


def _report(program: Program, steps: Collection[tuple[int, ...]]) -> Report:
    return Report(len(steps), lambda: _changes(program, steps))


def cse[Root](module: Root) -> Result[Root]:
    program = describe(module)
    merges = program.plan_cse(only_constants=False)
    report = Report(len(merges), lambda: _changes(program, merges.steps()))
    return Result(program.rewrite(merges=merges) if merges else module, report)


def _definitions(program: Program) -> Iterator[tuple[int, Any]]:
    return ((index, program.operation(index)) for index in program.definitions())


def plan_dedup(
    program: Program, commutative: bool, among: Collection[int] | None = None
) -> list[tuple[int, int, bool]]:
    """`among` holds the `id` of each symbol whose function may merge."""
    candidates = [
        (index, bool(function.exported), False)
        for index, function in _definitions(program)
        if isinstance(function, ssa.Function)
        and function.body is not None
        and function.body.blocks
        and (among is None or id(function.symbol) in among)
    ]
    return program.plan_dedup(candidates, commutative)


def dedup_functions[Root](
    module: Root, commutative: bool, among: Collection[int] | None = None
) -> Result[Root]:
    program = describe(module)
    redirects = plan_dedup(program, commutative, among)
    return Result(program.rewrite(redirects=redirects), _report(program, redirects))


def _constants(program: Program) -> Iterator[tuple[int, ssa.Operation, Any]]:
    for index in program.find([ssa.CONSTANT]):
        operation = program.operation(index)
        if len(operation.results) == 1 and not operation.operands and not operation.regions:
            yield index, operation, operation.properties.get("value")


def dedup_constants[Root](module: Root) -> Result[Root]:
    program = describe(module)
    candidates = [
        (index, bool(data.exported), False)
        for index, data in _definitions(program)
        if isinstance(data, ssa.Global) and data.value is not None and not data.mutable
    ]
    redirects = program.plan_dedup(candidates, commutative=False)
    merges = program.plan_cse(only_constants=True)
    merged = program.rewrite(merges=merges, redirects=redirects)
    changes = list(_changes(program, [*redirects, *merges.steps()]))

    # What is left stands apart, in other functions or branches, but can still share its memory.
    program = Program(merged)
    holders: list[tuple[int, Any, Any]] = [*_constants(program)]
    holders += [(at, d, d.value) for at, d in _definitions(program) if isinstance(d, ssa.Global)]
    holders = [holder for holder in holders if isinstance(holder[2], Tensor)]
    splices: dict[int, list[Any]] = {}
    for (index, node, own), first in zip(holders, dedup([h[2] for h in holders]), strict=True):
        _, keeper, tensor = holders[first]
        if tensor is not own:
            splices[index] = [_with_value(node, tensor)]
            changes.append(Change(node, keeper))
    return Result(program.rewrite(splices=splices), Report.of(changes))


def _with_value(holder: ssa.Global | ssa.Operation, value: Tensor) -> object:
    if isinstance(holder, ssa.Global):
        return replace(holder, value=value)
    return replace(holder, properties={**holder.properties, "value": value})


def fold_splats[Root](
    module: Root, rearranges: Collection[str], pads: Collection[str]
) -> Result[Root]:
    program = describe(module)
    foldables = []
    for index in program.find(opcodes(rearranges) + opcodes(pads)):
        operation = program.operation(index)
        if (shape := _static_shape(operation)) is not None:
            # An amount may be negative, and then crops what it pads on the other side.
            has_amounts = operation.properties or operation.attributes or operation.operands[2:]
            may_crop = bool(has_amounts) and operation.opcode != "pack"
            foldables.append((index, shape, operation.opcode in pads, may_crop, (index, 1)))
    tensors = _constant_tensors(program) if foldables else {}

    splices: dict[int, list[Any]] = {}
    changes = []
    for index, constant in program.plan_folds(list(tensors.items()), foldables):
        old = program.operation(index)
        element = tensors[constant].numpy().flat[:1]
        value = ssa.splat(element, old.results[0].type.shape)
        new = ssa.Operation(
            ssa.CONSTANT,
            results=old.results,
            properties={"value": value},
            effects=ssa.PURE,
            location=old.location,
        )
        splices[index] = [new]
        changes.append(Change(old, new))
    return Result(program.rewrite(splices=splices), Report.of(changes))


def _static_shape(operation: ssa.Operation) -> Any:
    """Return the shape of the one result, if that is a tensor of the first operand's elements."""
    if len(operation.results) != 1 or not operation.operands or operation.regions:
        return None
    source, result = operation.operands[0].type, operation.results[0].type
    fits = (
        isinstance(source, ssa.TensorType)
        and isinstance(result, ssa.TensorType)
        and structural_equal(source.element, result.element)
        and isinstance(result.shape, tuple)
        and all(type(size) is int and size >= 0 for size in result.shape)
    )
    return result.shape if fits else None


def _constant_tensors(program: Program) -> dict[int, Tensor]:
    """A scalar has the bits that it would have in a tensor of its type."""
    import numpy as np

    tensors, scalars = {}, []
    dtypes: DedupMap[Any, Any] = DedupMap()
    for index, operation, value in _constants(program):
        its_type = operation.results[0].type
        if isinstance(value, Tensor):
            tensors[index] = value
            if isinstance(its_type, ssa.TensorType):
                dtypes.setdefault(its_type.element, value.dtype)
        elif isinstance(value, int | float | complex | np.generic):
            scalars.append((index, its_type, value))
    for index, its_type, value in scalars:
        dtype = dtypes.get(its_type)
        if dtype is None or (dtype.kind in "biu" and isinstance(value, float | complex)):
            continue
        try:
            with np.errstate(all="raise"):
                element = value if isinstance(value, np.generic) else np.array(value, dtype)
                tensors[index] = Tensor(element)
        except ArithmeticError, TypeError, ValueError:
            continue  # It does not fit its type, so its bits are not known.
    return tensors
