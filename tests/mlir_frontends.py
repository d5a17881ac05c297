"""One way to parse MLIR and find operations in it, for each implementation."""

import itertools
import re

from iree.compiler import ir as iree_ir
from jaxlib.mlir import ir as jax_ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.parser import Parser

# The bindings' operations do not keep their modules alive.
MODULES = []
_PARSES = itertools.count()


class Xdsl:
    name = "xdsl"

    def parse(self, text):
        # xDSL keeps resources for the whole process, and loses the data of a key it has seen.
        suffix = f"_parse{next(_PARSES)}"
        for key in set(re.findall(r"dense_resource<(\w+)>", text)):
            text = re.sub(rf'(?<=dense_resource<){key}(?=>)|\b{key}(?=: "0x)', key + suffix, text)
        context = Context(allow_unregistered=True)
        for name, dialect in get_all_dialects().items():
            context.register_dialect(name, dialect)
        return Parser(context, text).parse_module()

    def walk(self, operation):
        return list(operation.walk())

    def find(self, text, opcode):
        """The operations of this name in a new parse."""
        return [op for op in self.walk(self.parse(text)) if self.opcode(op) == opcode]

    def opcode(self, operation):
        return (
            operation.op_name.data if operation.name == "builtin.unregistered" else operation.name
        )


class Iree(Xdsl):
    name = "iree"
    ir = iree_ir

    def context(self):
        context = self.ir.Context()
        context.allow_unregistered_dialects = True
        return context

    def parse(self, text, context=None):
        MODULES.append(self.ir.Module.parse(text, context or self.context()))
        return MODULES[-1].operation

    def walk(self, operation):
        found = []

        def visit(inner):
            found.append(inner.operation)
            return self.ir.WalkResult.ADVANCE

        operation.walk(visit, self.ir.WalkOrder.PRE_ORDER)
        return found

    def opcode(self, operation):
        return operation.name


class Jaxlib(Iree):
    name = "jaxlib"
    ir = jax_ir

    def context(self):
        context, registry = super().context(), self.ir.DialectRegistry()
        _jax_mlir_ext.register_dialects(registry)
        context.append_dialect_registry(registry)
        return context


XDSL, IREE, JAXLIB = Xdsl(), Iree(), Jaxlib()


def each(*frontends):
    """Arguments for `pytest.mark.parametrize`."""
    return {"argnames": "mlir", "argvalues": frontends, "ids": [one.name for one in frontends]}
