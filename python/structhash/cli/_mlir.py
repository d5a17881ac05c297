"""What the commands do with an MLIR file, whichever package parses it."""

import abc
import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from structhash._core import StructuralKey, free_vars
from structhash.cli._files import Part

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

        parts: list[Part] = []
        numbers: dict[int, int] = {}
        for operation, function in found:
            if operation is function and (part := self._function(function)):
                numbers[id(function)] = len(parts)
                parts.append(part)
            for weight in filter(None, map(self.weight, self.attributes(operation).values())):
                owner = self.symbol(operation) or (
                    None if function is None else self.symbol(function)
                )
                name = " ".join(filter(None, (owner and f"@{owner}", self.place(operation))))
                key = StructuralKey(weight[0])
                parts.append(_part("weight", name, weight[1], key, numbers.get(id(function))))
        return whole, parts

    def _function(self, function: Any) -> Part | None:
        """Return a function as a part, unless it uses a value from outside itself."""
        used = free_vars(function)
        if not all(hasattr(each, "regions") for each in used):
            return None
        # A callee counts by its body. Anything else, such as a global, is this file's own.
        own = [(str(self.path), self.symbol(each)) for each in used if not self._is_function(each)]
        key = StructuralKey((function, own), map_free_vars=True, ignore={"name"})
        return _part("function", f"@{self.symbol(function)}", self.size(function), key)

    def _is_function(self, operation: Any) -> bool:
        return "function_type" in self.attributes(operation)

    def size(self, function: Any) -> int:
        return len(str(function).encode())


def _part(kind: str, name: str, nbytes: int, key: StructuralKey, inside: int | None = None) -> Part:
    return Part(kind, name, nbytes, functools.partial(StructuralKey, key), inside)
