"""What the extension module asks about MLIR's Python bindings.

Where the package exports MLIR's C API, that answers nearly everything. The rest
serves the packages that do not, and works around what their Python API hides or cannot wrap.
"""

import contextlib
import ctypes
import os
import re
import sys
from collections.abc import Iterable
from functools import Placeholder, partial
from typing import Any, NoReturn

from structhash._errors import UnreadableError
from structhash.adapters.mlir import _shapes
from structhash.adapters.mlir._shapes import Elements, Shape

# The Python API does not show the trait.
COMMUTATIVE = frozenset(
    f"arith.{name}"
    for name in (
        *("addi", "addui_extended", "muli", "mulsi_extended", "mului_extended"),
        *("andi", "ori", "xori", "maxsi", "maxui", "minsi", "minui"),
        *("addf", "mulf", "maximumf", "maxnumf", "minimumf", "minnumf"),
    )
)

# MLIR prints a constant's bytes in hexadecimal if it has more elements than this.
_LONGEST_LIST = 100
_SHOWN_ELEMENTS = 8

# It must print as it is written. Older releases pack booleans into bits.
_PROBE = f"""
"builtin.module"() <{{sym_name = "m"}}> ({{
  %0 = "x.y"() <{{p = 1 : i8}}> ({{
  ^bb0(%arg0: i1):
    "x.z"(%arg0)[^bb1] {{a = dense<"0x{_LONGEST_LIST * "01"}00"> : tensor<101xi1>}} : (i1) -> ()
  ^bb1:  // pred: ^bb0
    "x.z"() : () -> ()
  }}, {{
  }}) {{a}} : () -> i8
}}) : () -> ()
"""

_COMPLEX = re.compile(r"dense<([^<>]*)> : ((?:tensor|vector)<((?:\d+x)*)(complex<\w+>)>)")

type _Entries = list[tuple[str, object]]


def _generic(operation: Any, **flags: Any) -> Any:
    return operation.get_asm(print_generic_op_form=True, assume_verified=True, **flags)


def _head_text(operation: Any, **flags: Any) -> str:
    return str(_generic(operation, use_local_scope=True, skip_regions=True, **flags))


def _refuse_shadowed(opcode: str) -> NoReturn:
    """Only a copy shows the properties, and in a copy such an attribute replaces the property."""
    raise UnreadableError(
        f"a {opcode} has a property and an attribute of one name, which MLIR does not keep apart; "
        "rename one"
    )


class Bindings:
    family = "mlir"

    def __init__(self, module: str) -> None:
        self._ir: Any = sys.modules[module]
        self._extension = sys.modules[module.removesuffix(".ir")].__file__
        self._inherent: dict[tuple[str, str], bool] = {}
        self.wrappers = self._wrappers()
        self._require_known_behaviour(module.partition(".")[0])

    def _require_known_behaviour(self, package: str) -> None:
        """MLIR has no version to ask for, so try what the readers take for granted."""
        ir = self._ir
        try:
            context = ir.Context()
            context.allow_unregistered_dialects = True
            module = ir.Module.parse(_PROBE, context)
            printed = _generic(module.operation, use_local_scope=True)
            flags = getattr(ir, "OperationEquivalenceFlags", None)
            is_known = _PROBE.split() == printed.split()
            is_known = is_known and (
                flags is None or (flags.IGNORE_LOCATIONS, flags.IGNORE_COMMUTATIVITY) == (1, 8)
            )
        except AttributeError, TypeError, ir.MLIRError:
            is_known = False
        if not is_known:
            raise UnreadableError(
                f"the MLIR in {package} prints or stores operations in a way that structhash does "
                "not know; use a release that is built on LLVM 24, such as iree-base-compiler 3.14 "
                "or jaxlib 0.12"
            )

    def _wrappers(self) -> dict[str, tuple[object, bytes]]:
        """Return, by class, the function that wraps a capsule, and the name that that must have."""
        get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
            ("PyCapsule_GetName", ctypes.pythonapi)
        )
        prefix = get_name(self._ir.Context()._CAPIPtr).removesuffix(b"Context._CAPIPtr")
        return {
            name: (getattr(self._ir, name)._CAPICreate, prefix + f"{name}._CAPIPtr".encode())
            for name in ("Attribute", "Operation", "Type", "Value")
        }

    def function_address(self, name: str) -> int | None:
        """Find a function of the C API through the extension module, which is linked to it."""
        try:
            library = ctypes.CDLL(self._extension, mode=os.RTLD_NOLOAD)
            return ctypes.cast(library[name], ctypes.c_void_p).value
        except AttributeError, OSError:
            return None

    element = staticmethod(_shapes.element)
    refuse_shadowed = staticmethod(_refuse_shadowed)

    def resource(self, attribute: Any) -> Elements:
        digits = re.search(r'\{-#.*: "(0x\w*)"', _generic(self._holder(attribute)), re.DOTALL)
        remedy = "parse the text with its resources, and do not elide them"
        data = _shapes.blob(str(attribute), digits and digits[1], remedy)
        shaped = self._ir.ShapedType(attribute.type)
        return _shapes.elements(_shapes.element(str(shaped.element_type)), shaped.shape, data)

    def require_no_resource(self, part: Any, text: bytes) -> None:
        """`text` is the print of an attribute, a type, a location or an operation's properties."""
        ir = self._ir
        if isinstance(part, Shape):
            return
        if isinstance(part, ir.Operation):
            holder = self._without(part, list(part.attributes))
        elif isinstance(part, ir.Type):
            holder = self._holder(ir.TypeAttr.get(part, part.context))
        else:
            holder = self._holder(part.attr if isinstance(part, ir.Location) else part)
        whole = _generic(holder, skip_regions=True, large_elements_limit=_SHOWN_ELEMENTS)
        if whole.rstrip().endswith("#-}"):
            raise _shapes.private_resource(text.decode(errors="replace"))

    def _without(self, operation: Any, names: Iterable[str]) -> Any:
        """Return a detached copy that lacks these attributes."""
        copy = operation.clone(ip=False).operation
        if len(copy.regions) > 1:
            # MLIR frees regions one by one, and crashes if one uses another's value.
            holder = self._create("builtin.module", {}, copy.context, 1)
            for block in [block for region in copy.regions for block in region.blocks]:
                block.append_to(holder.regions[0])
        if len(copy.attributes) < len(operation.attributes):
            _refuse_shadowed(operation.name)
        for name in names:
            del copy.attributes[name]
        return copy

    def _holder(self, attribute: Any) -> Any:
        """Only the print of a whole operation ends with the data of the resources in it."""
        return self._create("builtin.module", {"structhash.held": attribute}, attribute.context, 1)

    def _create(self, name: str, attributes: dict[str, Any], context: Any, regions: int = 0) -> Any:
        with context, self._ir.Location.unknown():
            return self._ir.Operation.create(name, attributes=attributes, regions=regions, ip=False)

    def text(self, operation: Any) -> str:
        text = _head_text(operation, large_elements_limit=_SHOWN_ELEMENTS)
        return text.replace("dense_resource<__elided__>", "dense<...>")

    def is_alive(self, operation: Any, root: Any) -> bool:
        """Look for it around the root that it was read from, since its own handle may dangle."""
        with contextlib.suppress(RuntimeError):  # The root itself was erased.
            around = root.operation
            while around is not None:
                if any(other == operation for other in self._walk(around)):
                    return True
                around = self.parent(around)
        return False

    def _walk(self, root: Any) -> list[Any]:
        """Return an operation and all that it holds, in preorder."""
        # The bindings turn a callback's KeyboardInterrupt into a RuntimeError, so this runs no
        # bytecode, where one could be raised.
        seen: dict[Any, Any] = {}
        visit = partial(seen.setdefault, Placeholder, self._ir.WalkResult.ADVANCE)
        root.walk(visit, self._ir.WalkOrder.PRE_ORDER)
        return list(seen)

    def source(self, value: Any) -> str | None:
        """The text of its user already names a value."""
        return None

    def place(self, operation: Any) -> str | None:
        text = str(operation.location)
        return None if text == "loc(unknown)" else text

    def is_argument(self, value: Any) -> bool:
        return isinstance(value.owner, self._ir.Block)

    def owner(self, value: Any) -> Any:
        return (value.owner.owner if self.is_argument(value) else value.owner).operation

    def parent(self, operation: Any) -> Any:
        try:
            parent = operation.parent
        except ValueError:  # It is detached.
            return None
        return None if parent is None else parent.operation

    def may_be_symbol_table(self, operation: Any) -> bool:
        if not operation.context.is_registered_operation(operation.name):
            return True
        try:
            self._ir.SymbolTable(operation)
        except TypeError:
            return False
        return True

    def symbol_name(self, operation: Any) -> bytes | None:
        if "sym_name" not in operation.attributes:
            return None
        name = operation.attributes["sym_name"]
        is_plain = isinstance(name, self._ir.StringAttr) and isinstance(
            name.type, self._ir.NoneType
        )
        return name.value_bytes if is_plain else None

    def has_own_name(self, operation: Any) -> bool:
        """An unregistered operation's name may be among the properties that are read as text."""
        is_registered = operation.context.is_registered_operation(operation.name)
        return is_registered and self.symbol_name(operation) is not None

    def is_commutative(self, operation: Any) -> bool:
        return operation.name in COMMUTATIVE

    def printed(self, root: Any) -> tuple[bytes, list[Any]] | None:
        """Return the generic print of a function or module, and the operations in its order."""
        # The print of any other would number all of the function around it.
        if not len(root.regions) or ("sym_name" not in root.attributes and self.parent(root)):
            return None
        flags = {"binary": True, "use_local_scope": True, "large_elements_limit": _LONGEST_LIST}
        return _generic(root, **flags), self._walk(root)

    def head(
        self, operation: Any, few: int, markers: list[str]
    ) -> tuple[str, _Entries, _Entries, bytes]:
        """Return its name, properties and attributes, and its print without those.

        More than a few attributes are left in the print, between the markers.
        """
        opcode, names = operation.name, list(operation.attributes)
        is_registered = operation.context.is_registered_operation(opcode)
        properties: _Entries = []
        attributes: _Entries = []
        for name in names:
            is_property = is_registered and self._is_inherent(opcode, name, operation.context)
            try:
                value = operation.attributes[name]
            except TypeError:
                value = self._unwrapped(operation, name, names)
            (properties if is_property else attributes).append((name, value))
        is_marked = len(attributes) > few
        copy = self._without(operation, (name for name, _ in properties) if is_marked else names)
        for marker in markers if is_marked else ():
            copy.attributes[marker] = self._ir.UnitAttr.get(operation.context)
        return opcode, properties, attributes, _shapes.encoded(_head_text(copy))

    def _is_inherent(self, opcode: str, name: str, context: Any) -> bool:
        """Tell by whether a new operation prints it among the attributes, just before its type."""
        if (opcode, name) not in self._inherent:
            probe = self._create(opcode, {name: self._ir.UnitAttr.get(context)}, context)
            self._inherent[opcode, name] = not _head_text(probe).rstrip().endswith("} : () -> ()")
        return self._inherent[opcode, name]

    def _unwrapped(self, operation: Any, name: str, names: list[str]) -> Shape:
        """Read, from the operation's print, an attribute that the bindings have no class for."""
        text = _head_text(self._without(operation, (other for other in names if other != name)))
        alone = re.search(rf"\{{{re.escape(name)} = ([^{{}}]*)\}}", text)
        if not alone or text.count(f"{name} = ") != 1:
            return _shapes.printed(text)
        if dense := _COMPLEX.fullmatch(alone[1]):
            literal, shaped, sizes, spelled = dense.groups()
            shape = [int(size) for size in sizes.split("x")[:-1]]
            if elements := self._printed_elements(literal, spelled, shape, operation.context):
                return Shape("constant", elements, [_shapes.printed(shaped)])
        return _shapes.printed(alone[1] if alone[1].startswith("array<") else text)

    def shape(self, value: Any) -> Shape:
        ir = self._ir
        if isinstance(value, Shape):
            return value
        # The bindings raise on an item that they have no class for. Then the text is read.
        with contextlib.suppress(TypeError):
            if isinstance(value, ir.ArrayAttr):
                return Shape("array", parts=[value[index] for index in range(len(value))])
            if isinstance(value, ir.DictAttr):
                names = [value[index].name for index in range(len(value))]
                return _shapes.dictionary({name: value[name] for name in names})
        if isinstance(value, ir.DenseElementsAttr) and (elements := self._elements(value)):
            return Shape("constant", elements, [value.type])
        text = str(value)
        if text.startswith("dense_resource<"):
            return Shape("constant", self.resource(value), [value.type])
        return _shapes.printed(text)

    def _elements(self, dense: Any) -> Elements | None:
        spelled, shape = str(dense.type.element_type), dense.type.shape
        if (stored := _shapes.element(spelled)) is None:
            return None
        with contextlib.suppress(BufferError):
            if 0 not in shape and not dense.is_splat:
                return _shapes.elements(stored, shape, memoryview(dense).tobytes())
            if 0 not in shape and not spelled.startswith("complex"):
                data = memoryview(self._one_element(dense)).tobytes()
                if len(data) == len(stored.masks):
                    return Elements(stored, shape, True, data)
        literal = str(dense).removeprefix("dense<").partition(">")[0]
        return self._printed_elements(literal, spelled, shape, dense.context)

    def _one_element(self, splat: Any) -> Any:
        nowhere = self._ir.Location.unknown(splat.context)
        one = self._ir.RankedTensorType.get([1], splat.type.element_type, loc=nowhere)
        return self._ir.DenseElementsAttr.get_splat(one, splat.get_splat_value())

    def _printed_elements(
        self, literal: str, spelled: str, shape: list[int], context: Any
    ) -> Elements | None:
        """Return the bytes behind a printed constant, or `None` if only the text has them all."""
        if (stored := _shapes.element(spelled)) is None:
            return None
        if 0 in shape:
            return Elements(stored, shape, False, b"")
        if literal.startswith('"'):
            return _shapes.elements(stored, shape, bytes.fromhex(literal[3:-1]))
        # MLIR prints any float without loss, but parses it through a double.
        if "f80" in spelled or "f128" in spelled:
            return None
        # Have MLIR parse the list again, made long enough and no splat, to print its bytes.
        listed = re.findall(r"\([^)]*\)|[^][, ]+", literal)
        fillers = ("1.0", "2.0") if "f" in spelled else ("0", "1" if "u" in spelled else "-1")
        if spelled.startswith("complex"):
            fillers = (f"({fillers[0]}, {fillers[0]})", f"({fillers[1]}, {fillers[1]})")
        padded = [*listed, *fillers * _LONGEST_LIST]
        constant = f"dense<[{', '.join(padded)}]> : tensor<{len(padded)}x{spelled}>"
        holder = self._ir.Module.parse(
            f"module attributes {{structhash.held = {constant}}} {{}}", context
        )
        digits = _generic(holder.operation).partition('dense<"0x')[2].partition('"')[0]
        data, size = bytes.fromhex(digits), len(stored.masks)
        if len(data) != len(padded) * size:
            return None
        return Elements(stored, shape, not literal.startswith("["), data[: len(listed) * size])
