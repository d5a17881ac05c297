"""The nodes that MLIR is read onto: those of SSA, and a few for its attributes and symbols.

No field here has a name that the equivalence flags select.
"""

from collections.abc import Sequence
from typing import Any

from structhash._nodes import node
from structhash._tensor import Tensor
from structhash.ir.ssa import Block, Label, Operation, Region, Symbol, Value

__all__ = ["Block", "Label", "Operation", "Region", "Symbol", "Value"]


@node(scope=True, name="mlir.Root")
class Root:
    """An operation on its own. Families spell attributes differently, so they never match."""

    family: str
    operation: Operation


@node(kind="var", name="mlir.Outside")
class Outside:
    """A symbol defined outside the root. `linkage` is its name if it has no body."""

    linkage: str | None
    definition: Root


@node(name="mlir.Target")
class Target:
    """What a symbol reference means.

    Attributes:
        symbol: What its first name means in the tables around its user, or that name if it is
            defined nowhere.
        nested: The place of each further name in the table before it, or the name if it has none.
        own: Likewise for all of its names, if its user is itself a table that has the first.
    """

    symbol: Symbol | Outside | str | None
    nested: Sequence[int | str]
    own: Sequence[int | str]


@node(name="mlir.Linked")
class Linked:
    """An attribute or a type in which each symbol reference is an index into `targets`."""

    template: Any
    targets: Sequence[Target]


@node(name="mlir.Placeholder")
class Placeholder:
    index: int


@node(name="mlir.Constant")
class Constant:
    """A dense constant, however it is stored: in full, as a splat or as a resource."""

    type: Any
    elements: Tensor


@node(kind="dag", name="mlir.Distinct")
class Distinct:
    text: str
