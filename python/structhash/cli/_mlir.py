"""What the commands do with an MLIR file, whichever package parses it."""

import abc
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from structhash._core import StructuralKey, free_vars, replace, translated_fields
from structhash.cli._files import Part
from structhash.ir import ssa

_OPERATION = re.compile(r"\s*(?:%[^=]*=\s*)?([A-Za-z_]\w*)\.\w")
# The dialects that IREE reads, of those that xDSL lacks or knows only in part.
_IREE_DIALECTS = frozenset(
    "affine amdgpu arith arm_neon arm_sme arm_sve bufferization builtin cf check chlo complex "  # noqa: SIM905
    "emitc flow func gpu hal index iree_codegen iree_cpu iree_encoding iree_gpu iree_linalg_ext "
    "iree_tensor_ext iree_vector_ext linalg llvm math memref ml_program nvgpu nvvm pdl pdl_interp "
    "quant rocdl scf shape spirv stablehlo stream tensor tm_tensor torch torch_c tosa transform "
    "ub util vector vhlo vm vmvx".split()
)


def unreadable(parser: str, place: str, problem: str, dialect: str | None) -> ValueError:
    """Return the error for text that a parser refused, in an operation of `dialect` if known."""
    problem = " ".join(problem.split()).rstrip(".")[:300]
    if dialect is None:
        remedy = "check that the file is whole MLIR text"
        return ValueError(f"{place}{parser} cannot parse it ({problem}); {remedy}")
    remedy = "print it with --mlir-print-op-generic, using the tool that made it"
    if parser == "xDSL" and dialect in _IREE_DIALECTS:
        remedy = f"install the iree extra and pass --parser iree, or {remedy}"
    return ValueError(
        f"{place}{parser} cannot parse an operation of the dialect {dialect!r} ({problem}); "
        f"if the text is right, {remedy}"
    )


def dialect_at(text: str, start: int) -> str | None:
    """Return the dialect of the operation that starts here, if it is in its own syntax."""
    found = _OPERATION.match(text, start)
    return found[1] if found else None


class MlirProgram(abc.ABC):
    is_slow_to_load = True
    lists_every_tensor = False

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            text = path.read_text("utf-8-sig")
        except UnicodeDecodeError as error:
            raise ValueError(
                f"byte {error.start} is not UTF-8; save the file as MLIR text in UTF-8"
            ) from None
        if not re.search(r"^[ \t]*(?!//)\S", text, re.MULTILINE):
            raise ValueError("the file is empty but for any comments; write the program again")
        self.root = self.parse(text)

    @abc.abstractmethod
    def parse(self, text: str) -> Any: ...
    @abc.abstractmethod
    def children(self, operation: Any) -> list[Any]: ...
    @abc.abstractmethod
    def attributes(self, operation: Any) -> Mapping[str, Any]: ...
    @abc.abstractmethod
    def symbol(self, operation: Any) -> str | None: ...
    @abc.abstractmethod
    def forget_visibility(self, function: Any) -> None: ...
    @abc.abstractmethod
    def weight(self, attribute: Any) -> tuple[Any, int] | None:
        """For a constant that is no splat, return an operation of just that, and its bytes."""

    @abc.abstractmethod
    def place(self, operation: Any) -> str: ...

    def files(self) -> set[Path]:
        return {Path(os.path.realpath(self.path))}

    def parts(self) -> tuple[object, list[Part]]:
        whole = StructuralKey(self.root)
        found: list[tuple[Any, Any]] = []
        pending = [(self.root, None)]
        while pending:
            operation, function = pending.pop()
            if self._is_function(operation) and self.children(operation):
                self.forget_visibility(function := operation)
            found.append((operation, function))
            pending += [(child, function) for child in reversed(self.children(operation))]

        functions = self._functions(found)
        parts, numbers = [*functions.values()], {key: at for at, key in enumerate(functions)}
        for operation, function in found:
            for weight in filter(None, map(self.weight, self.attributes(operation).values())):
                owner = self.symbol(operation) or (
                    None if function is None else self.symbol(function)
                )
                name = " ".join(filter(None, (owner and f"@{owner}", self.place(operation))))
                read = _reader(StructuralKey(weight[0]))
                parts.append(Part("weight", name, weight[1], read, numbers.get(id(function))))
        return whole, parts

    def _functions(self, found: list[tuple[Any, Any]]) -> dict[int, Part]:
        """Return, by their `id`s, the functions that use no value from outside themselves."""
        # Taken from a reading of the whole module, a function does not bring its callees along.
        _, module = translated_fields(self.root)
        nodes = _preorder(module)
        symbols = [node.symbol for node in nodes]
        places = {id(symbol): place for place, symbol in enumerate(symbols) if symbol is not None}
        closed, declared = {}, set()
        for place, ((operation, function), node) in enumerate(zip(found, nodes, strict=True)):
            if self._is_function(operation):
                free = free_vars(_alone(node))
                if operation is function and all(id(each) in places for each in free):
                    closed[place] = [places[id(each)] for each in free]
                elif not free:
                    declared.add(place)
        numbers = {place: number for number, place in enumerate(closed)}

        def meaning(place: int) -> object:
            # Anything but a function, such as a global, is this file's own.
            if place in declared:
                return _alone(nodes[place])
            return None if place in closed else (str(self.path), place)

        parts = {}
        for place, used in closed.items():
            function, nameless = found[place][0], _alone(replace(nodes[place], name=None))
            key = StructuralKey((nameless, [*map(meaning, used)]), map_free_vars=True)
            callees = [numbers[each] for each in used if each in numbers]
            name, nbytes = f"@{self.symbol(function)}", self.size(function)
            parts[id(function)] = Part("function", name, nbytes, _reader(key), callees=callees)
        return parts

    def _is_function(self, operation: Any) -> bool:
        return "function_type" in self.attributes(operation)

    def size(self, function: Any) -> int:
        return len(str(function).encode())


def _preorder(root: ssa.Operation) -> list[ssa.Operation]:
    found, pending = [], [root]
    while pending:
        found.append(pending.pop())
        blocks = [block for region in found[-1].regions for block in region.blocks]
        pending += reversed([operation for block in blocks for operation in block.operations])
    return found


def _alone(operation: ssa.Operation) -> ssa.Region:
    """Return an operation in a scope of its own, where all that it defines is bound."""
    return ssa.Region([ssa.Block((), [operation])])


def _reader(key: StructuralKey) -> Callable[[], object]:
    return lambda: key
