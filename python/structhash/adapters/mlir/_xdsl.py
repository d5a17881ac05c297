"""What the extension module asks about xDSL: once a class, or for the rarer attributes."""

import dataclasses
import enum
import functools
import io
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import xdsl
from xdsl.dialects import builtin
from xdsl.ir import (
    Attribute,
    BlockArgument,
    Data,
    ErasedSSAValue,
    Operation,
    OpResult,
    ParametrizedAttribute,
)
from xdsl.printer import Printer
from xdsl.traits import Commutative, SymbolTable

from structhash._errors import UnreadableError
from structhash._names import qualified_name
from structhash.adapters.mlir import _shapes, _xdsl_resources
from structhash.adapters.mlir._shapes import Elements, Shape

_RELEASE = "0.82"

# xDSL gives it the trait, wrongly.
_NOT_COMMUTATIVE = {"bigint.sub"}

_SHOWN_ELEMENTS = 8

_WRAPPERS = (
    builtin.StringAttr,
    builtin.FloatData,
    builtin.BytesAttr,
    builtin.ArrayAttr,
    builtin.DictionaryAttr,
)
_READINGS: dict[type, tuple[str, list[str]]] = {
    **{cls: ("scalar", []) for cls in (type(None), bool, int, float, str, bytes)},
    tuple: ("tuple", []),
    frozenset: ("frozenset", []),
    builtin.IntAttr: ("integer", ["data"]),
    builtin.DenseIntOrFPElementsAttr: ("dense", ["type", "data"]),
    **{cls: ("wrapper", ["data"]) for cls in _WRAPPERS},
}
_DESCRIBED = (
    Shape,
    Mapping,
    builtin.SymbolRefAttr,
    builtin.DenseResourceAttr,
    builtin.UnregisteredAttr,
)


@functools.cache
def require_known_release() -> None:
    """The reader takes operations' private fields, and any release may add one that counts."""
    if (installed := str(xdsl.__version__)).split(".")[:2] != _RELEASE.split("."):
        raise UnreadableError(
            f"structhash reads the private fields of xDSL {_RELEASE}, and {installed} is "
            f"installed; run pip install 'xdsl~={_RELEASE}.0'"
        )


class _HeadPrinter(Printer):
    """Leaves out regions and large constants."""

    def print_region(self, *args: Any, **options: Any) -> None:
        self.print_string("{...}")

    def print_attribute(self, attribute: Attribute) -> None:
        dense: Any = attribute
        if type(attribute) is builtin.DenseIntOrFPElementsAttr and len(dense) > _SHOWN_ELEMENTS:
            self.print_string(f"dense<...> : {dense.type}")
        else:
            super().print_attribute(attribute)


class Xdsl:
    family = "xdsl"
    string_class = builtin.StringAttr
    encoded = staticmethod(_shapes.encoded)

    def __init__(self) -> None:
        require_known_release()

    def traits(self, cls: type[Operation]) -> tuple[str | None, bool, bool]:
        """Return the opcode, whether it commutes, and whether it may be a symbol table."""
        if issubclass(cls, builtin.UnregisteredOp):
            return None, False, True
        commutes = cls.has_trait(Commutative) and cls.name not in _NOT_COMMUTATIVE
        return cls.name, commutes, cls.has_trait(SymbolTable)

    def unregistered(self, operation: builtin.UnregisteredOp) -> tuple[str, dict[str, Attribute]]:
        """Return its name, and the attributes other than the one that holds that."""
        attributes = dict(operation.attributes)
        attributes.pop("op_name__", None)
        return operation.op_name.data, attributes

    def require_live(self, value: object) -> None:
        if isinstance(value, ErasedSSAValue):
            raise UnreadableError("an operand was erased; replace its uses before erasing it")

    def is_argument(self, value: object) -> bool:
        return isinstance(value, BlockArgument)

    def owner(self, value: Any) -> Operation | None:
        return value.owner.parent_op() if self.is_argument(value) else value.owner  # type: ignore[no-any-return]

    def reading(self, cls: type) -> tuple[str, str, list[str]]:
        """Return how to read a class found in an attribute, and a record's kind and fields."""
        if cls in _READINGS:
            return _READINGS[cls][0], "", _READINGS[cls][1]
        if issubclass(cls, enum.Enum):
            return "member", "", []
        if issubclass(cls, _DESCRIBED):
            return "described", "", []
        _xdsl_resources.require_no_key_in_class(cls)
        if issubclass(cls, ParametrizedAttribute):
            fields = [name for name, _ in cls.get_irdl_definition().parameters]
        elif issubclass(cls, Data):
            fields = [field.name for field in dataclasses.fields(cls) if field.name != "name"]
        elif dataclasses.is_dataclass(cls) and cls.__dataclass_params__.eq:  # type: ignore[attr-defined]
            fields = [field.name for field in dataclasses.fields(cls)]
        else:
            raise UnreadableError(
                f"cannot read the {qualified_name(cls)} in an xDSL attribute; hold a tuple, a "
                "dataclass or an enum there instead"
            )
        # Neither name is enough: classes share `name`, and those made at run time share their own.
        spelled = f" {getattr(cls, 'name', '')}" if issubclass(cls, Attribute) else ""
        return "fields", qualified_name(cls) + spelled, fields

    def shape(self, value: Any) -> Shape:
        match value:
            case Shape():
                return value
            case enum.Enum():
                member = value.value if isinstance(value, enum.Flag) else value.name
                return Shape("record", qualified_name(type(value)), [member])
            case builtin.SymbolRefAttr():
                names = (value.root_reference, *value.nested_references)
                return Shape("reference", [_shapes.encoded(name.data) for name in names])
            case builtin.DenseResourceAttr():
                data = _xdsl_resources.dense_data(value.resource_handle.data)
                return Shape("constant", _elements(value.type, data, None), [value.type])
            case builtin.UnregisteredAttr():
                _xdsl_resources.require_no_key_in_text(value)
                # Each context has classes of its own for these.
                body = _shapes.printed(value.value.data)
                parts = [value.attr_name, value.is_type, value.is_opaque, body]
                return Shape("record", value.name, parts)
        if isinstance(value, OrderedDict) or any(type(key) is not str for key in value):
            raise UnreadableError(
                "cannot read a mapping in an xDSL attribute if its order counts or a key is no "
                "str; hold a tuple of pairs instead"
            )
        return _shapes.dictionary(dict(value))

    def lay_out(self, dense: Any) -> Elements:
        return _elements(dense.type, dense.data.data, dense.type.element_type.compile_time_size)

    def text(self, operation: Any) -> str:
        stream = io.StringIO()
        _HeadPrinter(stream, print_generic_format=True).print_op(operation)
        return stream.getvalue()

    def is_alive(self, operation: Any, root: Any) -> bool:
        """An erased operation of xDSL can still be shown."""
        return True

    def source(self, value: Any) -> str | None:
        # A print of one operation numbers its operands afresh, so it does not show this.
        if isinstance(value, BlockArgument):
            return f"argument {value.index} of a block"
        return (
            f"result {value.index} of {self.text(value.op)}"
            if isinstance(value, OpResult)
            else None
        )

    def place(self, operation: Any) -> str | None:
        return (
            None if isinstance(operation.location, builtin.UnknownLoc) else str(operation.location)
        )


def _elements(shaped: Any, data: bytes, size: int | None) -> Elements:
    if isinstance(shaped, builtin.ShapedType) and isinstance(shaped, builtin.ContainerType):
        stored = _shapes.element(str(shaped.get_element_type()), size)
        return _shapes.elements(stored, shaped.get_shape(), data)
    return _shapes.elements(None, (), data)
