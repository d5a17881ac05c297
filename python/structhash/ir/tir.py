"""Loop nests: scalar and vector expressions, and the statements around them. Declarations only.

A type is a string of a code, bits and lanes, such as `"int32"` or `"float16x8"`; see `dtype`.
A node stores one only where its operands do not decide it. An absent part is `None`.
"""

from collections.abc import Sequence
from typing import Any, Literal

from structhash._core import free_vars
from structhash._nodes import field, node

type TypeCode = Literal["int", "uint", "float", "bfloat", "handle"]
type ForKind = Literal["serial", "parallel", "vectorized", "unrolled"]
type CallKind = Literal[
    "extern", "extern_cpp", "pure_extern", "halide", "intrinsic", "pure_intrinsic"
]


def dtype(code: TypeCode, bits: int, lanes: int = 1) -> str:
    """Return the one spelling of a type."""
    if bits < 1 or lanes < 1:
        raise ValueError(f"bits and lanes must be positive, not {bits} and {lanes}")
    return f"{code}{bits}" if lanes == 1 else f"{code}{bits}x{lanes}"


@node(kind="singleton", name="tir.FunctionRef")
class FunctionRef:
    """A stage of a pipeline. It equals only itself, whatever its name."""

    name: str


@node(name="tir.Expr")
class Expr:
    """The base of all expressions."""


@node(name="tir.Stmt")
class Stmt:
    """The base of all statements."""


@node(name="tir.Range")
class Range:
    min: Expr
    extent: Expr


@node(kind="var", name="tir.Var")
class Var(Expr):
    """A variable. One that points to a buffer has the type `"handle64"`."""

    name: str = field(ignore=True)
    dtype: str = "int32"


@node(name="tir.IntImm")
class IntImm(Expr):
    value: int
    dtype: str = "int32"


@node(name="tir.UIntImm")
class UIntImm(Expr):
    value: int
    dtype: str = "uint32"


@node(name="tir.FloatImm")
class FloatImm(Expr):
    value: float
    dtype: str = "float32"


@node(name="tir.StringImm")
class StringImm(Expr):
    value: str


@node(name="tir.Cast")
class Cast(Expr):
    dtype: str
    value: Expr


@node(name="tir.BinaryOp")
class BinaryOp(Expr):
    """The base of arithmetic, comparisons and logic."""

    a: Expr
    b: Expr


@node(name="tir.Add")
class Add(BinaryOp):
    """`a + b`"""


@node(name="tir.Sub")
class Sub(BinaryOp):
    """`a - b`"""


@node(name="tir.Mul")
class Mul(BinaryOp):
    """`a * b`"""


@node(name="tir.Div")
class Div(BinaryOp):
    """`a / b`"""


@node(name="tir.Mod")
class Mod(BinaryOp):
    """`a % b`"""


@node(name="tir.Min")
class Min(BinaryOp):
    """`min(a, b)`"""


@node(name="tir.Max")
class Max(BinaryOp):
    """`max(a, b)`"""


@node(name="tir.EQ")
class EQ(BinaryOp):
    """`a == b`"""


@node(name="tir.NE")
class NE(BinaryOp):
    """`a != b`"""


@node(name="tir.LT")
class LT(BinaryOp):
    """`a < b`"""


@node(name="tir.LE")
class LE(BinaryOp):
    """`a <= b`"""


@node(name="tir.GT")
class GT(BinaryOp):
    """`a > b`"""


@node(name="tir.GE")
class GE(BinaryOp):
    """`a >= b`"""


@node(name="tir.And")
class And(BinaryOp):
    """`a and b`"""


@node(name="tir.Or")
class Or(BinaryOp):
    """`a or b`"""


@node(name="tir.Not")
class Not(Expr):
    a: Expr


@node(name="tir.Select")
class Select(Expr):
    condition: Expr
    true_value: Expr
    false_value: Expr


@node(name="tir.Load")
class Load(Expr):
    dtype: str
    buffer_var: Var
    index: Expr
    predicate: Expr | None = None


@node(name="tir.Ramp")
class Ramp(Expr):
    """The vector `base, base + stride, ...`."""

    base: Expr
    stride: Expr
    lanes: int


@node(name="tir.Broadcast")
class Broadcast(Expr):
    value: Expr
    lanes: int


@node(name="tir.Shuffle")
class Shuffle(Expr):
    """The lanes at `indices` of the vectors laid end to end."""

    vectors: Sequence[Expr]
    indices: Sequence[Expr]


@node(name="tir.Call")
class Call(Expr):
    """A call of `name`, or a read of output `value_index` of the stage `func`."""

    dtype: str
    name: str
    args: Sequence[Expr] = ()
    kind: CallKind = "extern"
    func: FunctionRef | None = None
    value_index: int = 0


@node(name="tir.Let")
class Let(Expr):
    var: Var = field(binds="body")
    value: Expr
    body: Expr


@node(name="tir.CommReducer")
class CommReducer:
    """How two tuples of values, `lhs` and `rhs`, combine, and the tuple that changes nothing."""

    lhs: Sequence[Var] = field(binds="result")
    rhs: Sequence[Var] = field(binds="result")
    result: Sequence[Expr]
    identity: Sequence[Expr]


@node(name="tir.Reduce")
class Reduce(Expr):
    """Item `value_index` of `source`, combined over the points where `condition` holds.

    Each of `axes` runs over the range at its position in `bounds`, which may use earlier axes.
    """

    combiner: CommReducer
    source: Sequence[Expr]
    axes: Sequence[Var] = field(binds=("source", "bounds", "condition"))
    bounds: Sequence[Range]
    condition: Expr | None = None
    value_index: int = 0

    def __post_init__(self) -> None:
        axes, bounds = list(self.axes), self.bounds
        if len(axes) != len(bounds):
            raise ValueError(f"a reduction has {len(axes)} axes but {len(bounds)} bounds")
        # All axes bind in all bounds, so such a use would be read as the axis, not as an outer one.
        last_position = {id(axis): position for position, axis in enumerate(axes)}
        for position, bound in enumerate(bounds):
            for variable in free_vars(bound):
                if last_position.get(id(variable), -1) >= position:
                    raise ValueError(
                        f"the bounds of axis {position} use {variable!r}, which is that axis or a "
                        "later one; give the axis a variable of its own"
                    )


@node(name="tir.LetStmt")
class LetStmt(Stmt):
    var: Var = field(binds="body")
    value: Expr
    body: Stmt


@node(name="tir.AttrStmt")
class AttrStmt(Stmt):
    """Says that, in `body`, the attribute `key` of `node` is `value`. It binds nothing."""

    node: Any
    key: str
    value: Expr
    body: Stmt


@node(name="tir.IfThenElse")
class IfThenElse(Stmt):
    condition: Expr
    then_case: Stmt
    else_case: Stmt | None = None


@node(name="tir.For")
class For(Stmt):
    loop_var: Var = field(binds="body")
    min: Expr
    extent: Expr
    body: Stmt
    kind: ForKind = "serial"
    device_api: str | None = None


@node(name="tir.Allocate")
class Allocate(Stmt):
    """A buffer that lives for `body`. `new_expr` and `free_function` replace the allocator."""

    buffer_var: Var = field(binds="body")
    dtype: str
    extents: Sequence[Expr]
    body: Stmt
    condition: Expr | None = None
    new_expr: Expr | None = None
    free_function: str | None = None


@node(name="tir.Store")
class Store(Stmt):
    buffer_var: Var
    value: Expr
    index: Expr
    predicate: Expr | None = None


@node(name="tir.Free")
class Free(Stmt):
    buffer_var: Var


@node(name="tir.AssertStmt")
class AssertStmt(Stmt):
    condition: Expr
    message: Expr
    body: Stmt | None = None


@node(name="tir.ProducerConsumer")
class ProducerConsumer(Stmt):
    """Marks `body` as what computes the stage `func`, or as what uses it."""

    func: FunctionRef
    is_producer: bool
    body: Stmt


@node(name="tir.Provide")
class Provide(Stmt):
    """Stores `value` at `args` in output `value_index` of the stage `func`."""

    func: FunctionRef
    value_index: int
    value: Expr
    args: Sequence[Expr]


@node(name="tir.Realize")
class Realize(Stmt):
    """Gives `bounds` of an output of the stage `func` memory for `body`."""

    func: FunctionRef
    value_index: int
    dtype: str
    bounds: Sequence[Range]
    body: Stmt
    condition: Expr | None = None


@node(name="tir.Prefetch")
class Prefetch(Stmt):
    func: FunctionRef
    value_index: int
    dtype: str
    bounds: Sequence[Range]


@node(name="tir.Block")
class Block(Stmt):
    """One statement and then another."""

    first: Stmt
    rest: Stmt | None = None

    @classmethod
    def of(cls, first: Stmt, *others: Stmt) -> Stmt:
        """Return these statements in sequence, nested to the right. One alone stays as it is."""
        *earlier, sequence = first, *others
        for statement in reversed(earlier):
            sequence = cls(statement, sequence)
        return sequence


@node(name="tir.Evaluate")
class Evaluate(Stmt):
    value: Expr
