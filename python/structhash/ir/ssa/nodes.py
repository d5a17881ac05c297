"""Operations, regions, functions and modules. Declarations only.

An absent list is `()` and an absent table is `{}`, never `None`, so a program has one spelling.
Only symbols have a compared `name`, so `ignore={"name"}` leaves out nothing else.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Final

from structhash._nodes import field, node

# Effects are plain integers, joined with `|`, which cost nothing to store or compare.
PURE: Final = 0
READS: Final = 1
WRITES: Final = 2
ALLOCATES: Final = 4
FREES: Final = 8
RANDOM: Final = 16
MAY_TRAP: Final = 32

CONSTANT: Final = "constant"
"""The opcode whose one result is `properties["value"]`: a `Tensor`, dense or splat, or a scalar."""
CALL: Final = "call"
"""The opcode that calls the `Symbol` or `SymbolPath` in `properties["callee"]`."""
RETURN: Final = "return"
"""The terminator whose operands are its function's results."""


@node(name="ssa.TensorType")
class TensorType:
    """An element type and a shape, in which `None` is a size known only at run time."""

    element: Any
    shape: Sequence[int | None]


@node(name="ssa.FunctionType")
class FunctionType:
    inputs: Sequence[Any] = ()
    results: Sequence[Any] = ()


@node(kind="var", name="ssa.Value")
class Value:
    """A result or a block argument. It is local to the region that defines it, throughout it.

    A type is any value that can be compared. A string, such as `"i32"`, is the cheapest.
    """

    type: Any
    hint: str | None = field(ignore=True, default=None)
    location: Any = field(ignore=True, default=None)


@node(kind="var", name="ssa.Label")
class Label:
    """What a branch names its target by. It is local to the region that holds its block."""

    hint: str | None = field(ignore=True, default=None)


@node(kind="var", name="ssa.Symbol")
class Symbol:
    """A reference to a definition, at any depth of an operation's properties or attributes.

    It stands for the definition, never for a name. If that lies outside the value being compared,
    the symbol is a free variable and matches only itself.
    """

    hint: str | None = field(ignore=True, default=None)


@node(name="ssa.SymbolPath")
class SymbolPath:
    """A reference into a nested symbol table, `@root::@a::@b`, by the names inside it."""

    root: Symbol
    path: Sequence[str]


@node(name="ssa.Operation")
class Operation:
    """One operation. Alone, its results are free variables; in a `Region` they rename.

    Attributes:
        opcode: What it does, such as `"arith.addi"`.
        operands: The values it uses, those that it passes to its successors among them.
        results: The values it defines.
        properties: Constants that are part of its meaning.
        attributes: Constants that a pass may discard.
        regions: The regions it holds. They may use the values around it, unless it is `isolated`.
        successors: The blocks that it may branch to.
        effects: Its own effects, or `None` if they are unknown. Those of its regions, and of the
            function in `properties["callee"]`, count besides.
        in_place: The operands that it changes. They are values, not positions, so they stay right
            when operands commute.
        commutative: Whether its operands match in any order under `commutative=True`.
        terminator: Whether it ends its block.
        isolated: Whether its regions are closed to the values around it.
        symbol: The symbol it defines, if any, throughout the region that holds it.
        name: That symbol's name.
        location: Where it came from. Compared only under `include={"location"}`.
    """

    opcode: str
    operands: Sequence[Value] = field(commutative="commutative", default=())
    results: Sequence[Value] = field(defines=True, default=())
    properties: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    attributes: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    regions: Sequence[Region] = field(default=(), kw_only=True)
    successors: Sequence[Label] = field(default=(), kw_only=True)
    effects: int | None = field(default=None, kw_only=True)
    in_place: Sequence[Value] = field(default=(), kw_only=True)
    commutative: bool = field(default=False, kw_only=True)
    terminator: bool = field(default=False, kw_only=True)
    isolated: bool = field(default=False, kw_only=True)
    symbol: Symbol | None = field(defines=True, default=None, kw_only=True)
    name: str | None = field(default=None, kw_only=True)
    location: Any = field(ignore=True, default=None, kw_only=True)


@node(name="ssa.Block")
class Block:
    """Operations that run in order. Every block has a label, whether or not a branch names it."""

    arguments: Sequence[Value] = field(defines=True, default=())
    operations: Sequence[Operation] = ()
    label: Label = field(defines=True, default_factory=Label)


@node(scope=True, name="ssa.Region")
class Region:
    """Blocks, the first being the entry, and the scope of all that they define.

    In a `graph` region a definition need not dominate its uses.
    """

    blocks: Sequence[Block] = ()
    graph: bool = False


@node(name="ssa.Function")
class Function:
    """A function, whose parameters are its entry block's arguments. It is isolated from above.

    Attributes:
        name: Its name. `ignore={"name"}` finds the functions that are equal but for it.
        type: The types of its parameters and results.
        body: `None` if it is defined elsewhere.
        symbol: What calls refer to it by. It is bound here, so recursive twins are equal.
        exported: Whether code outside its module may refer to it by name.
        effects: If it has no body, the effects of calling it, or `None` if they are unknown.
    """

    name: str
    type: FunctionType
    body: Region | None = None
    symbol: Symbol = field(
        binds=("body", "properties", "attributes"), default_factory=Symbol, kw_only=True
    )
    exported: bool = field(default=True, kw_only=True)
    effects: int | None = field(default=None, kw_only=True)
    properties: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    attributes: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    location: Any = field(ignore=True, default=None, kw_only=True)


@node(name="ssa.Global")
class Global:
    """Named data, with the `value` it starts with, or `None` if it is defined elsewhere."""

    name: str
    type: Any
    value: Any = None
    symbol: Symbol = field(binds=("value", "attributes"), default_factory=Symbol, kw_only=True)
    exported: bool = field(default=True, kw_only=True)
    mutable: bool = field(default=False, kw_only=True)
    attributes: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    location: Any = field(ignore=True, default=None, kw_only=True)


@node(name="ssa.Module")
class Module:
    """A symbol table. Make one with `Module.of`.

    Attributes:
        definitions: Its functions, globals and nested modules. Their order counts.
        symbols: The `symbol` of each definition, in the same order, bound in all of them.
        symbol: What a `SymbolPath` in the module around it refers to it by.
    """

    definitions: Sequence[Definition] = ()
    symbols: Sequence[Symbol] = field(binds=("definitions", "attributes"), default=())
    name: str | None = field(default=None, kw_only=True)
    symbol: Symbol = field(
        binds=("definitions", "attributes"), default_factory=Symbol, kw_only=True
    )
    attributes: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    location: Any = field(ignore=True, default=None, kw_only=True)

    @classmethod
    def of(cls, *definitions: Definition, **fields: Any) -> Module:
        """Return a module of these definitions. Keywords give its other fields."""
        return cls(definitions, [definition.symbol for definition in definitions], **fields)

    def __post_init__(self) -> None:
        listed = list(self.symbols)
        defined = [definition.symbol for definition in self.definitions]
        if list(map(id, listed)) != list(map(id, defined)):
            raise ValueError("a module's symbols must be its definitions'; use Module.of")
        if len(set(map(id, listed))) != len(listed):
            raise ValueError("two definitions of a module have the same symbol")

    def __getitem__(self, name: str) -> Definition:
        """Return the first definition of this name."""
        for definition in self.definitions:
            if definition.name == name:
                return definition
        raise KeyError(name)


type Definition = Function | Global | Module
