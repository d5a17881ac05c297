"""MLIR files, read and rewritten with xDSL."""

import io
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xdsl.dialects import builtin
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError

from structhash import passes
from structhash._atomic import replacing
from structhash._core import structural_equal
from structhash.adapters.mlir._xdsl import require_known_release
from structhash.cli._files import Merge
from structhash.cli._mlir import MlirProgram, dialect_at, unreadable
from structhash.cli._terminal import Progress
from structhash.cli._xdsl_literals import LossyError
from structhash.cli._xdsl_parser import ExactParser
from structhash.cli._xdsl_printers import ExactPrinter

_CARRIER = builtin.UnregisteredOp.with_name("structhash.weight")


def _line(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


class XdslProgram(MlirProgram):
    def parse(self, text: str) -> Any:
        root, parser = self._read(text)
        self._generic = parser.generic
        lost = parser.lost_location(root)
        self._line_of_lost_location = None if lost is None else _line(text, lost)
        return root

    def _read(self, text: str) -> tuple[Any, ExactParser]:
        require_known_release()
        parser = None
        try:
            return (parser := ExactParser(text)).read(), parser
        except MemoryError, RecursionError:
            raise
        except Exception as error:  # A dialect's parser may raise anything.
            span = error.span if isinstance(error, ParseError) else None
            position = span.start if span else parser.pos if parser else 0
            place = f"line {_line(text, position)}: "
            problem = error.msg if isinstance(error, ParseError) else str(error) or repr(error)
            if isinstance(error, LossyError):
                raise ValueError(
                    f"{place}xDSL would change {problem}; "
                    "install the iree extra and pass --parser iree"
                ) from error
            starts = parser.operation_starts if parser else []
            is_cut_short = not text[span.end if span else position :].strip()
            dialect = dialect_at(text, starts[-1]) if starts and not is_cut_short else None
            if "is not registered" in problem and "custom format" in problem:
                problem = "it does not know this operation"
            raise unreadable("xDSL", place, problem, dialect) from error

    def children(self, operation: Any) -> list[Any]:
        return [op for region in operation.regions for block in region.blocks for op in block.ops]

    def attributes(self, operation: Any) -> Mapping[str, Any]:
        return {**operation.attributes, **operation.properties}

    def symbol(self, operation: Any) -> str | None:
        name = operation.get_attr_or_prop("sym_name")
        return name.data if isinstance(name, builtin.StringAttr) else None

    def forget_visibility(self, function: Any) -> None:
        for table in function.attributes, function.properties:
            table.pop("sym_visibility", None)

    def weight(self, attribute: Any) -> tuple[Any, int] | None:
        if isinstance(attribute, builtin.DenseIntOrFPElementsAttr):
            nbytes = 0 if not len(attribute) or attribute.is_splat() else len(attribute.data.data)
        elif isinstance(attribute, builtin.DenseResourceAttr):
            shaped: Any = attribute.type
            nbytes = math.prod(shaped.get_shape()) * shaped.get_element_type().compile_time_size
        else:
            return None
        return (_CARRIER.create(attributes={"value": attribute}), nbytes) if nbytes else None

    def place(self, operation: Any) -> str:
        hints = (f"%{result.name_hint}" for result in operation.results if result.name_hint)
        is_unregistered = isinstance(operation, builtin.UnregisteredOp)
        return next(hints, str(operation.op_name.data if is_unregistered else operation.name))

    def size(self, function: Any) -> int:
        try:
            return super().size(function)
        except Exception:  # A dialect's printer may rely on what was never verified.
            Printer(stream := io.StringIO(), print_generic_format=True).print_op(function)
            return len(stream.getvalue().encode())

    def deduplicate(self) -> list[Merge]:
        if self._line_of_lost_location:
            raise ValueError(
                f"line {self._line_of_lost_location}: xDSL would drop this location; print the "
                "file with --mlir-print-op-generic, using the tool that made it"
            )
        merges = [Merge("node", *map(self.place, pair)) for pair in passes.cse(self.root).report]
        for old, new in passes.dedup_functions(self.root).report:
            merges.append(Merge("function", f"@{self.symbol(old)}", f"@{self.symbol(new)}"))
        return merges

    def save(self, output: Path, progress: Progress) -> set[Path]:
        text = self._exact_text()
        with replacing(output) as file:
            file.write(text.encode())
        return {output}

    def _exact_text(self) -> str:
        """Print each operation in the form that it was written in, or else all in generic form."""
        operations = list(self.root.walk())
        blocks = [block for op in operations for region in op.regions for block in region.blocks]
        holders = [*operations, *(argument for block in blocks for argument in block.args)]
        has_locations = any(holder.location != builtin.UnknownLoc() for holder in holders)
        for generic in self._generic, set(operations):
            printer = ExactPrinter(stream := io.StringIO(), generic, has_locations)
            try:
                printer.print_op(self.root)
                printer.print_metadata([builtin.Builtin])
                text = f"{stream.getvalue()}\n"
                if structural_equal(self.root, self._read(text)[0], include={"location"}):
                    return text
            except Exception:  # A dialect's printer may raise anything.
                continue
        raise ValueError("xDSL cannot print the result exactly, so nothing was written")
