"""Grouping the operations of `structhash.ir.ssa`, and outlining the groups."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from structhash._core import Program, replace
from structhash.ir import ssa
from structhash.passes._report import Change, Report, Result
from structhash.passes._ssa import dedup_functions, describe, opcodes

Predicate = Callable[[ssa.Operation], object]


def _fusible(program: Program, predicate: Predicate) -> list[bool]:
    nodes = map(program.operation, range(len(program)))
    return [isinstance(node, ssa.Operation) and bool(predicate(node)) for node in nodes]


def partition_blocks(
    module: ssa.Module | ssa.Function | ssa.Region, fusible: Predicate
) -> list[tuple[ssa.Block, list[list[int]]]]:
    """Return each block with the `partition` of its operations, by their positions in it.

    An operation follows what it uses, in its regions too. Reads stay between the writes around
    them, all other effects keep their order, and a terminator stays last and alone. A graph region
    in which a use precedes its definition has no order, and is left out.
    """
    program = describe(module)
    plans = program.plan_partition(_fusible(program, fusible))
    blocks = ((program.block(index), groups) for index, groups in plans)
    return [(block, groups) for block, groups in blocks if isinstance(block, ssa.Block)]


def fuse(
    module: ssa.Module,
    fusible: Predicate | None = None,
    *,
    patterns: Iterable[Sequence[str]] | None = None,
    bind_constants: bool = True,
) -> Result[ssa.Module]:
    """Outline groups of operations as private functions, of which equal ones are merged.

    Each change is a tuple of operations and the function that is now called for them.

    Args:
        module: The module.
        fusible: Whether an operation may be in a group. The groups are the connected parts of
            those of `partition_blocks`.
        patterns: Instead, chains of opcodes such as `("conv", "bias", "relu")`, in which each
            operation is the only user of the one before. Where matches overlap, the earlier wins.
        bind_constants: Whether constants go inside the functions, rather than being passed.
    """
    if not isinstance(module, ssa.Module):
        raise TypeError(f"fuse adds functions to an ssa.Module, not {type(module).__qualname__}")
    if (fusible is None) == (patterns is None):
        raise TypeError("fuse takes either a predicate or patterns=")
    chains = [opcodes(pattern) for pattern in patterns or ()]
    if not all(chains):
        raise ValueError("a pattern needs at least one opcode")
    program = Program(module)
    flags = None if fusible is None else _fusible(program, fusible)
    groups, schedules, unused = program.plan_fusion(flags, chains, bind_constants)

    # By operation: what stands for it, if not itself.
    replacements: dict[int, list[Any]] = {index: [] for index in unused}
    added: dict[int, list[Any]] = {}
    names, changes = _unused_names(program), []
    for members, inputs, outputs, neighbour in groups:
        outline = _Outline(program, members, inputs, parameter_per_use=fusible is None)
        function, call = outline.finish(next(names), [*map(program.value, outputs)])
        replacements |= {member: [] for member in members} | {members[-1]: [call]}
        added.setdefault(neighbour, [neighbour]).append(function)
        changes.append(Change(tuple(map(program.operation, members)), function))

    splices: dict[int, list[Any]] = {}
    for order in schedules:
        splices |= {index: [] for index in order}
        splices[order[0]] = [item for index in order for item in replacements.get(index, [index])]
    for index in unused:
        splices.setdefault(index, [])
    symbols = [change.new.symbol for change in changes]
    outlined = program.rewrite(splices=splices | added)
    fused, merged = dedup_functions(outlined, commutative=True, among=set(map(id, symbols)))
    kept = {duplicate.name: function for duplicate, function in merged}
    report = Report.of([Change(old, kept.get(new.name, new)) for old, new in changes])
    return Result(fused, report)


def _unused_names(program: Program) -> Iterator[str]:
    taken = {program.operation(index).name for index in program.definitions()}
    return (name for number in count() if (name := f"fused_{number}") not in taken)


class _Outline:
    """The body of one group's function. Values are local to a region, so it reuses the caller's.

    With a parameter for each use, a match that happens to use one value twice still equals the
    others. Only a member's own operands can be told apart so, and not if it changes one.
    """

    def __init__(
        self,
        program: Program,
        members: list[int],
        inputs: list[tuple[int, int, int | None]],
        parameter_per_use: bool,
    ) -> None:
        self._members = {index: program.operation(index) for index in members}
        self._constants: list[ssa.Operation] = []
        self._arguments: list[ssa.Value] = []
        self._parameters: list[ssa.Value] = []
        seen = set()
        for index, user, constant in inputs:
            outer = inner = program.value(index)
            member = self._members.get(user)
            if parameter_per_use and member is not None and not member.in_place:
                inner = replace(outer)
                operands = list(member.operands)
                operands[[*map(id, operands)].index(id(outer))] = inner
                self._members[user] = replace(member, operands=operands)
            elif index in seen:
                continue
            else:
                seen.add(index)
            if constant is None:
                self._arguments.append(outer)
                self._parameters.append(inner)
            else:
                self._constants.append(replace(program.operation(constant), results=[inner]))

    def finish(self, name: str, outputs: list[ssa.Value]) -> tuple[ssa.Function, ssa.Operation]:
        """Return the function, and the call that defines `outputs` in the group's place."""
        end = ssa.Operation(ssa.RETURN, outputs, effects=ssa.PURE, terminator=True)
        block = ssa.Block(self._parameters, [*self._constants, *self._members.values(), end])
        signature = ssa.FunctionType(
            [value.type for value in self._parameters], [value.type for value in outputs]
        )
        function = ssa.Function(name, signature, ssa.Region([block]), exported=False)
        properties = {"callee": function.symbol}
        call = ssa.Operation(
            ssa.CALL, self._arguments, outputs, properties=properties, effects=ssa.PURE
        )
        return function, call
