"""xDSL's parser, made to read what it would silently change, or else to refuse it."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from xdsl.backend.register_type import RegisterType
from xdsl.context import Context
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects import builtin, get_all_dialects
from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.parser import Parser, ParserState, UnresolvedOperand
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRTokenKind

from structhash.cli._xdsl_literals import ExactAffineParser, LossyError, read_float
from structhash.cli._xdsl_printers import head
from structhash.cli._xdsl_words import lost, words

_NUMBER = re.compile(r"//.*|-|[\w.]+(?:(?<=[eE])[-+]\d+)?|[,:)]")
_LOCATION_ALIAS = re.compile(r"^#[\w$.-]+ *= *loc\(", re.MULTILINE)
_ALIAS = re.compile(r"[#!][\w$-]++(?!\s*[.<])")
_VALUE_NAME = re.compile(r'("(?:[^"\\\n]++|\\.)*+")|%[\w$.-]+')
# These numbers are not from the text, and could pass for one that was lost.
_SEGMENT_SIZES = re.compile(r"SegmentSizes = array<[^>]*>")
_FUNCTIONS = ("func.func", "llvm.func")
_SHOWN_WORDS = 8

# Their parsers have been read whole, and what those get wrong is mended here.
_LITERALS = (
    builtin.IntegerAttr,
    builtin.FloatAttr,
    builtin.DenseArrayBase,
    builtin.DenseResourceAttr,
    RegisterType,
)


class _Part(NamedTuple):
    """A stretch of the text that is checked apart from what is around it."""

    start: int
    end: int
    stand_in: str
    """What the print of the whole must show for it."""
    value: Any


class _Lexer(MLIRLexer):
    # Possessive, since xDSL's takes exponential time to find that a string is never closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')


def _literals(text: str) -> list[str]:
    """Return the number that a text starts with, or both parts of a complex one."""
    tokens = [token for token in _NUMBER.findall(text) if not token.startswith("//")]
    return re.split("[:)]", "".join(tokens))[0].split(",")


class ExactParser(Parser):
    class _TensorLiteralElement(Parser._TensorLiteralElement):
        def to_type(self, parser: Any, type: Any) -> Any:
            is_complex = isinstance(type, builtin.ComplexType)
            scalar = type.element_type if is_complex else type
            parts = self.value if isinstance(self.value, tuple) else (self.value,)
            if len(parts) != 1 + is_complex:
                raise ParseError(self.span, f"{self.span.text} is no {type}")
            if not isinstance(scalar, builtin.AnyFloat):
                if isinstance(parts[0], float):
                    raise ParseError(self.span, f"{self.span.text} is no {type}")
                return super().to_type(parser, type)
            values = [read_float(each, scalar, self.span) for each in _literals(self.span.text)]
            return tuple(values) if is_complex else values[0]

    def __init__(self, text: str) -> None:
        context = Context(allow_unregistered=True)
        for name, dialect in get_all_dialects().items():
            context.register_dialect(name, dialect)
        super().__init__(context, "")
        self._parser_state = ParserState(_Lexer(Input(text, "<unknown>")))
        self._text = text
        self._keys: dict[tuple[str, str], str] = {}
        self._hoisted: set[int] = set()
        # Those found so far in what is being parsed.
        self._parts: list[_Part] = []
        # The print of each attribute and type that has been checked, by its text.
        self._prints: dict[str, str] = {}
        # The operations with each text, of which one is checked, and where each starts.
        self._alike: dict[str, list[tuple[Operation, int]]] = {}
        self._locations: dict[int, Attribute | None] = {}
        self._is_in_array = False
        self.operation_starts: list[int] = []
        """Where each operation that is being parsed starts, the innermost last."""
        self.generic: set[Operation] = set()
        """The operations that were in generic form, or that only it shows whole."""

    def read(self) -> Operation:
        # MLIR prints the aliases of locations last, where xDSL does not look for them.
        for found in _LOCATION_ALIAS.finditer(self._text):
            self._resume_from(found.start())
            self._parse_alias_def()
            self._hoisted.add(found.start())
        self._resume_from(0)
        root = self.parse_module()
        # An operation's printer may look at its parent and at its operands, so this comes last.
        kept = set(root.walk())
        for text, alike in self._alike.items():
            for operation, start in alike:
                if operation not in kept:
                    raise LossyError(self._at(start), f"a region, dropping its {operation.name}")
            if self._needs_generic_form(text, *alike[0]):
                self.generic.update(operation for operation, _ in alike)
        return root

    def lost_location(self, root: Operation) -> int | None:
        """Return where the text has a location that no operation or argument was given."""
        operations = list(root.walk())
        blocks = [block for op in operations for region in op.regions for block in region.blocks]
        holders = [*operations, *(argument for block in blocks for argument in block.args)]
        kept = Counter(id(holder.location) for holder in holders)
        for start, location in self._locations.items():
            kept[id(location)] -= 1
            if kept[id(location)] < 0 and not isinstance(location, builtin.UnknownLoc):
                return start
        return None

    def _at(self, position: int) -> Span[str]:
        return Span(position, position, self.lexer.input)

    def _refuse(self, what: str, start: int, missing: Counter[str]) -> LossyError:
        shown = " ".join([*missing][:_SHOWN_WORDS])[:200]
        return LossyError(self._at(start), f"{what}, dropping `{shown}`")

    def _needs_generic_form(self, text: str, operation: Operation, start: int) -> bool:
        """Refuse an operation unless its own form or the generic one shows all of its text."""
        is_generic = text.startswith('"')
        # The name of the dialect may be left out, and xDSL has found the operation by the rest.
        written = words(text if is_generic else re.sub(r"^[\w$.]+", "", text))
        try:
            missing = lost(written, operation, head(operation, is_generic))
        except Exception:  # A dialect's printer may rely on what was never verified.
            missing = written
        if missing and not is_generic:
            generic = _SEGMENT_SIZES.sub("", head(operation, is_generic=True))
            missing &= lost(written, operation, generic)
            is_generic = True
        if missing:
            raise self._refuse(operation.name, start, missing)
        return is_generic

    def _own_text(self, start: int, parts: list[_Part]) -> str:
        """Return the text from `start` to here, with a stand-in for each part."""
        pieces: list[str] = []
        for part in parts:
            if part.end <= self.pos:
                before = self._text[start : part.start]
                # A space would split the shape and the element type of a `tensor<0xf32>`.
                pieces += before, "" if before.endswith("x") else " ", part.stand_in, " "
                start = part.end
        return "".join(pieces) + self._text[start : self.pos]

    def _part[T](self, parse: Callable[[], T], show: Callable[[T, int, list[_Part]], str]) -> T:
        """Parse something that has a check of its own. `show` does that, and gives its stand-in."""
        start, outer, self._parts = self.pos, self._parts, []
        try:
            value = parse()
        finally:
            inner, self._parts = self._parts, outer
        if self.pos > start:
            while outer and outer[-1].end > start:  # The parser has gone back.
                outer.pop()
            stand_in = self._text[start : self.pos] if value is None else show(value, start, inner)
            outer.append(_Part(start, self.pos, stand_in, value))
        return value

    def _checked_print(self, attribute: Any, start: int, parts: list[_Part]) -> str:
        if len(parts) == 1 and parts[0].value is attribute and parts[0].start == start:
            return parts[0].stand_in
        text = self._own_text(start, parts)
        if text not in self._prints:
            printed = head(attribute)
            is_exempt = isinstance(attribute, _LITERALS) or _ALIAS.match(text)
            if not is_exempt and (missing := lost(words(text), attribute, printed)):
                raise self._refuse(printed[:200], start, missing)
            # A number that was written with no type may be printed with none.
            is_bare = isinstance(attribute, _LITERALS) and not parts
            self._prints[text] = printed.partition(" : ")[0] if is_bare else printed
        return self._prints[text]

    def parse_optional_attribute(self) -> Any:
        return self._part(super().parse_optional_attribute, self._checked_print)

    def parse_optional_type(self) -> Any:
        return self._part(super().parse_optional_type, self._checked_print)

    def parse_optional_region(self, arguments: Any = None) -> Any:
        parse = super().parse_optional_region
        return self._part(lambda: parse(arguments), lambda *_: "")

    def parse_optional_location(self) -> Any:
        start = self.pos
        if self._current_token.text != "loc":
            return None
        location = self._part(super().parse_optional_location, lambda *_: "")
        self._locations[start] = location
        return location

    def _parse_optional_builtin_attr(self) -> Attribute | None:
        # A location that is an attribute's value counts like any other.
        if self._current_token.text == "loc":
            return self._part(super().parse_optional_location, lambda value, *_: head(value))
        return super()._parse_optional_builtin_attr()

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> Any:
        # The elements are read whole, so only the type is left to look for.
        parse = super().parse_dense_int_or_fp_elements_attr
        return self._part(
            lambda: parse(type), lambda _, __, parts: " ".join(part.stand_in for part in parts)
        )

    def parse_affine_map(self) -> Any:
        parse = ExactAffineParser(self._parser_state).parse_affine_map
        return self._part(parse, lambda value, *_: str(value))

    def parse_affine_set(self) -> Any:
        parse = ExactAffineParser(self._parser_state).parse_affine_set
        return self._part(parse, lambda value, *_: str(value))

    def parse_affine_map_of_ssa_ids(self) -> Any:
        parse = ExactAffineParser(self._parser_state).parse_affine_map_of_ssa_ids
        its_map, spans = self._part(parse, lambda found, *_: "[" + " %v" * len(found[1]))
        operands = [UnresolvedOperand(span, 0) for span in spans]
        return its_map, [self.resolve_operand(each, builtin.IndexType()) for each in operands]

    def parse_optional_builtin_int_or_float_attr(self) -> Any:
        span, number = self._current_token.span, super().parse_optional_builtin_int_or_float_attr()
        if not isinstance(number, builtin.FloatAttr):
            return number
        [literal] = _literals(self._text[span.start : self.pos])
        return builtin.FloatAttr(read_float(literal, number.type, span), number.type)

    def parse_float(self, *, allow_negative: bool = True) -> float:
        span = self._current_token.span
        # In an `array<f32: ...>`, the type is the first part.
        if self._is_in_array:
            self.parse_number()
            [literal] = _literals(self._text[span.start : self.pos])
            return read_float(literal, self._parts[0].value, span)
        if self._current_token.kind == MLIRTokenKind.INTEGER_LIT and "x" in span.text.lower():
            raise LossyError(span, "a float in hexadecimal")
        return super().parse_float(allow_negative=allow_negative)

    def _parse_builtin_densearray_attr(self) -> Any:
        self._is_in_array = True
        try:
            return super()._parse_builtin_densearray_attr()
        finally:
            self._is_in_array = False

    def _parse_alias_def(self) -> None:
        if self.pos in self._hoisted:
            del self.attribute_aliases[self._current_token.text]
        super()._parse_alias_def()  # type: ignore[no-untyped-call]
        self._parts.clear()

    def _parse_dialect_resource_handle(self, dialect: str, interface: OpAsmDialectInterface) -> str:
        # Keys are shared by the whole process, and xDSL forgets that it has renamed one.
        key = dialect, self.parse_identifier(context_msg=" for resource handle")
        if key not in self._keys:
            self._keys[key] = interface.declare_resource(key[1])
        return self._keys[key]

    def parse_optional_dictionary_attr_dict(self) -> dict[str, Attribute]:
        if self._current_token.kind != MLIRTokenKind.L_BRACE:
            return {}
        parse = super().parse_optional_dictionary_attr_dict
        return self._part(parse, lambda _, start, parts: self._own_text(start, parts))

    def _parse_op_result_list(self) -> Any:
        results = super()._parse_op_result_list()
        self._parts.append(_Part(self.operation_starts[-1], self.pos, "", None))
        return results

    def parse_operation(self) -> Operation:
        self.operation_starts.append(start := self.pos)
        outer, self._parts = self._parts, []
        operation = super().parse_operation()
        parts, self._parts = self._parts, outer
        text = _VALUE_NAME.sub(lambda found: found[1] or "%v", self._own_text(start, parts)).strip()
        if operation.name in _FUNCTIONS and not text.startswith('"'):
            _complete_declaration(operation, parts)
            if not operation.regions[0].blocks:
                # With no body, there are no arguments to have locations.
                for part in parts:
                    if part.end < self.pos:
                        self._locations.pop(part.start, None)
        self._alike.setdefault(text, []).append((operation, start))
        self.operation_starts.pop()
        return operation


def _complete_declaration(function: Any, parts: list[_Part]) -> None:
    """Give a function the attributes of arguments that have no names, which xDSL skips."""
    if "arg_attrs" in function.properties:
        return
    tables = {part.start: part.value for part in parts if isinstance(part.value, dict)}
    types = [part for part in parts if isinstance(part.value, TypeAttribute)]
    found = [tables.get(part.end, {}) for part in types[: len(function.function_type.inputs)]]
    if any(found):
        function.properties["arg_attrs"] = builtin.ArrayAttr(map(builtin.DictionaryAttr, found))
