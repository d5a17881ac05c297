"""Teaches structhash sympy's expressions, so that the variables of `Lambda` and `Sum` rename.

sympy sorts the terms of a sum by their variables' names, so pass `commutative=True`. Other binders,
such as `Integral`, are compared with their variables' names. What holds state that structhash
cannot read, as a `Poly` does, is refused.
"""

import dataclasses

import structhash as sh
import sympy


def beyond_args(expression: sympy.Basic) -> tuple | None:
    """What else sympy's `==` compares, such as a `Float`'s digits and precision."""
    content = expression._hashable_content()  # The method by which each class tells sympy that.
    return None if content is expression.args else content


sh.register(sympy.Basic, fields={"args": "args", "rest": beyond_args}, key_covers_subclasses=True)

# A symbol is its class, name and assumptions, and a `Dummy` also its index. Where it is bound, only
# its class and assumptions count.
sh.register(
    sympy.Symbol,
    kind="var",
    fields={"key": lambda s: (type(s), s._hashable_content()), "assumptions": "assumptions0"},
    identity="key",
    key_covers_subclasses=True,
)

for operation in sympy.Add, sympy.Mul:
    sh.register(
        operation,
        fields={"args": "args", "rest": beyond_args, "commutes": "is_commutative"},
        commutative={"args": "commutes"},
        key_covers_subclasses=True,
    )


def renamable(variables: tuple) -> tuple:
    """A variable may be a compound such as `A[i]`, and then none of its binder's is renamed."""
    return variables if all(type(v) in (sympy.Symbol, sympy.Dummy) for v in variables) else ()


sh.register(
    sympy.Lambda,
    fields={"bound": lambda f: renamable(f.variables), "signature": "signature", "expr": "expr"},
    binds={"bound": ("signature", "expr")},
)


@dataclasses.dataclass
class Loop:
    """One limit of a `Sum`. Its index is bound in the limits before it, but not in its own ends."""

    bound: tuple = sh.field(binds=("index", "body"))
    index: sympy.Basic
    ends: tuple
    body: object


def loops(total: sympy.Sum | sympy.Product) -> Loop:
    body = total.function
    for index, *ends in total.limits:
        body = Loop(renamable((index,)), index, tuple(ends), body)
    return body


for binder in sympy.Sum, sympy.Product:
    sh.register(binder, fields={"loop": loops})


def main() -> None:
    x, y, i, j, n = sympy.symbols("x y i j n")
    terms = [
        sympy.Lambda((x, y), x - 2 * y),
        sympy.Lambda((y, x), y - 2 * x),
        sympy.Lambda((x, y), y - 2 * x),
        sympy.Sum(x**i / i, (i, 1, n)),
        sympy.Sum(x**j / j, (j, 1, n)),
        sympy.Sum(y**j / j, (j, 1, n)),
    ]
    for term, first in zip(terms, sh.dedup(terms, commutative=True), strict=True):
        print(term if term is terms[first] else f"{term} is {terms[first]}")
    print(sh.first_mismatch(terms[3], terms[5], commutative=True))


if __name__ == "__main__":
    main()
