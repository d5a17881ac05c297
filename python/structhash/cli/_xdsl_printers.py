"""xDSL's printer, for the output of `dedup` and for checking what its parser has kept."""

import io
from collections.abc import Container
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation
from xdsl.printer import Printer


class ExactPrinter(Printer):
    """Prints constants so that MLIR reads their bits, and each operation in a chosen form."""

    def __init__(self, stream: io.StringIO, generic: Container[Operation], locations: bool) -> None:
        super().__init__(stream, print_debuginfo=locations)
        self._generic = generic

    def print_op(self, op: Operation) -> None:
        outer, self.print_generic_format = self.print_generic_format, op in self._generic
        super().print_op(op)
        self.print_generic_format = outer

    def print_attribute(self, attribute: Attribute) -> None:
        dense: Any = attribute
        if not isinstance(attribute, builtin.DenseIntOrFPElementsAttr) or not len(dense):
            return super().print_attribute(attribute)
        element, data = dense.get_element_type(), dense.data.data
        scalar = element.element_type if isinstance(element, builtin.ComplexType) else element
        first = data[: element.compile_time_size]
        is_splat = data == first * len(dense)
        if isinstance(scalar, builtin.IntegerType | builtin.AnyFloat) and (
            scalar.compile_time_size != -(-scalar.bitwidth // 8)
        ):
            # MLIR stores these in fewer bytes, so it cannot read xDSL's.
            with self.delimited("dense<", ">"):
                if is_splat:
                    dense._print_one_elem(next(dense.iter_values()), self)
                else:
                    dense._print_dense_list(dense.get_values(), dense.get_shape(), self)
        elif isinstance(scalar, builtin.AnyFloat) and (
            dense.is_splat() != is_splat or scalar.pack([*scalar.iter_unpack(data)]) != data
        ):
            # xDSL's print would lose a zero's sign, or a NaN's bits.
            self.print_string(f'dense<"0x{(first if is_splat else data).hex().upper()}">')
        else:
            dense.print_without_type(self)
        self.print_string(" : ")
        self.print_attribute(dense.type)


class _HeadPrinter(Printer):
    """Leaves out regions, and the elements of constants."""

    def print_region(self, *arguments: Any, **options: Any) -> None:
        self.print_string("{}")

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, builtin.DenseIntOrFPElementsAttr):
            self.print_string("dense : ")
            attribute = attribute.type
        super().print_attribute(attribute)

    def _print_results(self, op: Operation) -> None:
        pass


def head(value: Operation | Attribute, is_generic: bool = False) -> str:
    """Return the text of an attribute, or that of an operation less its results and regions."""
    printer = _HeadPrinter(stream := io.StringIO(), print_generic_format=is_generic)
    if isinstance(value, Operation):
        printer.print_op(value)
    else:
        printer.print_attribute(value)
    return stream.getvalue()
