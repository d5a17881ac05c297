"""xDSL's parser, made to read what it would silently change, or else to refuse it."""

import re
from typing import Any

from xdsl.context import Context
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects import builtin, get_all_dialects
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser, ParserState
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRLexer

_HEXADECIMAL = re.compile("0[xX]")
_LOCATION_ALIAS = re.compile(r"^#[\w$.-]+ *= *loc\(", re.MULTILINE)


class LossyError(ParseError):
    """The text is sound, but xDSL cannot hold all of it."""


def _float_from_bits(span: Span[Any], its_type: Any) -> float:
    bits = int(span.text, 16)
    if not 0 <= bits < 1 << its_type.bitwidth:
        raise ParseError(span, f"{span.text} is no {its_type}")
    [value] = its_type.iter_unpack(bits.to_bytes(its_type.compile_time_size, "little"))
    _require_bits(span, its_type, value)
    return float(value)


def _require_bits(span: Span[Any], its_type: Any, value: float) -> None:
    if int.from_bytes(its_type.pack([value]), "little") != int(span.text, 16):
        raise LossyError(span, f"the bits of the {its_type} {span.text}")


class _Lexer(MLIRLexer):
    # Possessive, since xDSL's takes exponential time to find that a string is never closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')


class ExactParser(Parser):
    class _TensorLiteralElement(Parser._TensorLiteralElement):
        def to_type(self, parser: Any, type: Any) -> Any:
            # xDSL would take the bits of a float, as of -inf, for a whole number.
            if _HEXADECIMAL.search(self.span.text):
                if isinstance(type, builtin.AnyFloat):
                    return _float_from_bits(self.span, type)
                if isinstance(type, builtin.ComplexType):
                    raise LossyError(self.span, "a complex number in hexadecimal")
            return super().to_type(parser, type)

    def __init__(self, text: str) -> None:
        context = Context(allow_unregistered=True)
        for name, dialect in get_all_dialects().items():
            context.register_dialect(name, dialect)
        super().__init__(context, "")
        self._parser_state = ParserState(_Lexer(Input(text, "<unknown>")))
        self._text = text
        self._keys: dict[tuple[str, str], str] = {}
        self._hoisted: set[int] = set()
        self._attributes: dict[str, Span[Any]] = {}
        self.operation_starts: list[int] = []
        """Where each operation that is being parsed starts, the innermost last."""

    def read(self) -> Operation:
        # MLIR prints the aliases of locations last, where xDSL does not look for them.
        for found in _LOCATION_ALIAS.finditer(self._text):
            self._resume_from(found.start())
            self._parse_alias_def()
            self._hoisted.add(found.start())
        self._resume_from(0)
        return self.parse_module()

    def _parse_attribute_entry(self) -> tuple[str, Attribute]:
        span, entry = self._current_token.span, super()._parse_attribute_entry()
        # xDSL overwrites this one with the name of an unregistered operation.
        if entry[0] == "op_name__":
            raise LossyError(span, "the name op_name__")
        return entry

    def _parse_alias_def(self) -> None:
        if self.pos in self._hoisted:
            del self.attribute_aliases[self._current_token.text]
        super()._parse_alias_def()  # type: ignore[no-untyped-call]

    def _parse_dialect_resource_handle(self, dialect: str, interface: OpAsmDialectInterface) -> str:
        # Keys are shared by the whole process, and xDSL forgets that it has renamed one.
        key = dialect, self.parse_identifier(context_msg=" for resource handle")
        if key not in self._keys:
            self._keys[key] = interface.declare_resource(key[1])
        return self._keys[key]

    def parse_optional_builtin_int_or_float_attr(self) -> Any:
        span, number = self._current_token.span, super().parse_optional_builtin_int_or_float_attr()
        if isinstance(number, builtin.FloatAttr):
            if number.type.bitwidth > 64:
                raise LossyError(span, f"a number of type {number.type}")
            if _HEXADECIMAL.match(span.text):
                _require_bits(span, number.type, number.value.data)
        return number

    def parse_float(self, *arguments: Any, **options: Any) -> float:
        if _HEXADECIMAL.match(self._current_token.text):
            raise LossyError(self._current_token.span, "a float in hexadecimal")
        return super().parse_float(*arguments, **options)

    def parse_operation(self) -> Operation:
        self.operation_starts.append(self.pos)
        outer, self._attributes = self._attributes, {}
        operation = super().parse_operation()
        # Some operations parse their attributes and then drop them.
        for name, span in self._attributes.items():
            if name not in operation.attributes and name not in operation.properties:
                raise LossyError(span, f"{operation.name}, dropping its attribute {name}")
        self._attributes = outer
        self.operation_starts.pop()
        return operation

    def parse_optional_attr_dict(self) -> dict[str, Attribute]:
        span, found = self._current_token.span, super().parse_optional_attr_dict()
        self._attributes.update(dict.fromkeys(found, span))
        return found

    def parse_optional_attr_dict_with_reserved_attr_names(
        self, *reserved: Any, **named: Any
    ) -> Any:
        span = self._current_token.span
        found = super().parse_optional_attr_dict_with_reserved_attr_names(*reserved, **named)
        self._attributes.update(dict.fromkeys(found.data if found else (), span))
        return found
