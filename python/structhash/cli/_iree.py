"""MLIR files, read with MLIR's own parser as IREE ships it."""

import faulthandler
import math
import os
import re
import warnings
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from structhash.cli._mlir import MlirProgram, dialect_at, unreadable

ir: Any = import_module("iree.compiler.ir")

_LINE = re.compile(r'"-":(\d+):')


def _context() -> Any:
    context = ir.Context()
    context.allow_unregistered_dialects = True
    return context


def _crashes(text: str) -> bool:
    """Try the parser in a copy of this process, since some malformed text crashes it."""
    if not hasattr(os, "fork"):
        return False
    # The copy needs none of the threads that Python warns about.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            faulthandler.disable()
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            context = _context()
            context.enable_multithreading(False)
            ir.Module.parse(text, context)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


class IreeProgram(MlirProgram):
    def parse(self, text: str) -> Any:
        if _crashes(text):
            raise unreadable("IREE", "", "its parser crashes", None)
        self._context = _context()
        try:
            return ir.Module.parse(text, self._context)
        except ir.MLIRError as error:
            [first, *_] = error.error_diagnostics
            place, dialect = "", None
            if found := _LINE.search(str(first.location)):
                place = f"line {found[1]}: "
                if "custom op" in first.message:
                    dialect = dialect_at(text.split("\n")[int(found[1]) - 1], 0)
            raise unreadable("IREE", place, first.message, dialect) from error

    def children(self, operation: Any) -> list[Any]:
        regions = operation.operation.regions
        return [op for region in regions for block in region for op in block]

    def attributes(self, operation: Any) -> Mapping[str, Any]:
        table = operation.operation.attributes
        return {table[index].name: table[index].attr for index in range(len(table))}

    def symbol(self, operation: Any) -> str | None:
        name = self.attributes(operation).get("sym_name")
        return str(name.value) if isinstance(name, ir.StringAttr) else None

    def forget_visibility(self, function: Any) -> None:
        if "sym_visibility" in function.attributes:
            del function.attributes["sym_visibility"]

    def weight(self, attribute: Any) -> tuple[Any, int] | None:
        is_dense = isinstance(attribute, ir.DenseElementsAttr) and not attribute.is_splat
        if not is_dense and not isinstance(attribute, ir.DenseResourceElementsAttr):
            return None
        nbytes = math.prod(attribute.type.shape) * _element_bytes(attribute.type.element_type)
        with self._context, ir.Location.unknown():
            carrier = ir.Operation.create("structhash.weight", attributes={"value": attribute})
        return (carrier, nbytes) if nbytes else None

    def place(self, operation: Any) -> str:
        found = _LINE.search(str(operation.location))
        return f"line {found[1]}" if found else str(operation.operation.name)


def _element_bytes(element: Any) -> int:
    if isinstance(element, ir.ComplexType):
        return 2 * _element_bytes(element.element_type)
    return (int(getattr(element, "width", 64)) + 7) // 8
