"""Floats and affine expressions as MLIR reads them, where xDSL would read something else."""

import math
from decimal import Decimal
from typing import Any

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineConstraintExpr,
    AffineConstraintKind,
    AffineExpr,
)
from xdsl.parser import AffineParser
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span

# A tie between two floats that are narrower than a double has at most this many bits.
_TIE_BITS = 25


class LossyError(ParseError):
    """The text is sound, but xDSL cannot hold all of it."""


def read_float(literal: str, its_type: Any, span: Span[Any]) -> float:
    """Return the value of a decimal or hexadecimal literal in a type."""
    if its_type.bitwidth > 64:
        raise LossyError(span, f"a number of type {its_type}")
    if "x" not in literal.lower():
        return float(
            its_type.round(_off_tie(literal) if its_type.bitwidth < 64 else float(literal))
        )
    if not 0 <= (bits := int(literal, 16)) < 1 << its_type.bitwidth:
        raise ParseError(span, f"{literal} is no {its_type}")
    stored = bits.to_bytes(its_type.compile_time_size, "little")
    [value] = its_type.iter_unpack(stored)
    # xDSL holds each float as a double, which has only one NaN for some types.
    if its_type.pack([value]) != stored:
        raise LossyError(span, f"the bits of the {its_type} {literal}")
    return float(value)


def _off_tie(decimal: str) -> float:
    """Return a double that rounds to any narrower type as the decimal itself does.

    The nearest one does, unless it is a tie that the decimal is not. Then its neighbour does.
    """
    value = float(decimal)
    if not math.ldexp(math.frexp(value)[0], _TIE_BITS).is_integer():
        return value
    side = Decimal(decimal).compare(Decimal(value))
    return math.nextafter(value, math.copysign(math.inf, side)) if side else value


def _product(left: AffineExpr, right: AffineExpr | int) -> AffineExpr:
    """xDSL's own multiplies a sum out, and MLIR's does not."""
    factor = AffineExpr.constant(right) if isinstance(right, int) else right
    if isinstance(left, AffineConstantExpr):
        left, factor = factor, left
    if not isinstance(left, AffineBinaryOpExpr) or not isinstance(factor, AffineConstantExpr):
        return left * factor
    if left.kind == AffineBinaryOpKind.Mul:
        return _product(left.lhs, left.rhs * factor)
    return left if factor.value == 1 else AffineBinaryOpExpr(AffineBinaryOpKind.Mul, left, factor)


class ExactAffineParser(AffineParser):
    """Simplifies only what MLIR's parser simplifies too."""

    def _parse_primary(self, parse_optional_bare_id: Any) -> AffineExpr:
        if self.parse_optional_punctuation("-"):
            return _product(self._parse_primary(parse_optional_bare_id), -1)
        return super()._parse_primary(parse_optional_bare_id)

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: Any) -> AffineExpr:
        match binop.text, rhs:
            case "*", _:
                return _product(lhs, rhs)
            case "-", _:
                return lhs + _product(rhs, -1)
            case "mod", AffineConstantExpr(value=divisor) if divisor < 1:
                return AffineBinaryOpExpr(AffineBinaryOpKind.Mod, lhs, rhs)
        return super()._create_binop_expr(lhs, rhs, binop)

    def _parse_affine_constraint(self, parse_optional_bare_id: Any) -> AffineConstraintExpr:
        left = self._parse_affine_expr(parse_optional_bare_id)
        kind = AffineConstraintKind(self._consume_token().text + self._consume_token().text)
        right = self._parse_affine_expr(parse_optional_bare_id)
        return AffineConstraintExpr(kind, left + _product(right, -1), AffineExpr.constant(0))
