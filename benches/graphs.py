"""Seeded graphs, built from whichever classes `ir` holds, so that each side gets the same one.

`rewired=True` makes the last use refer to another variable and changes nothing else.
"""

import random
from typing import Any

PARAMETERS = 8
OPERAND_WINDOW = 16


def balanced_tree(ir: Any, nodes: int, rewired: bool = False) -> Any:
    return _tree(ir, nodes, rewired, balanced=True)


def random_tree(ir: Any, nodes: int, rewired: bool = False) -> Any:
    return _tree(ir, nodes, rewired, balanced=False)


def ssa_list(ir: Any, operations: int, rewired: bool = False) -> Any:
    """Each operation uses one recent value, and one from anywhere before it."""
    rng = random.Random(0)
    params = _parameters(ir)
    values, body = list(params), []
    for index in range(operations - 1):
        recent = rng.choice(values[-OPERAND_WINDOW:])
        result = ir.Var(f"v{index}")
        body.append(ir.Operation(result, rng.choice(("add", "mul")), recent, rng.choice(values)))
        values.append(result)
    body.append(ir.Operation(ir.Var("out"), "add", values[-1], params[rewired]))
    return ir.Function(params, tuple(body))


def dense_layers(ir: Any, weights: list[Any]) -> list[Any]:
    inputs = (ir.Var("x") for _ in weights)
    return [ir.Lambda((x,), ir.Dense(x, w)) for x, w in zip(inputs, weights, strict=True)]


def _tree(ir: Any, nodes: int, rewired: bool, balanced: bool) -> Any:
    """Half of the nodes are leaves, and three leaves in four are uses of a parameter."""
    rng = random.Random(0)
    params = _parameters(ir)

    def grow(leaves: int) -> Any:
        if leaves == 1:
            return rng.choice(params) if rng.random() < 0.75 else ir.Const(rng.randrange(1000))
        left = leaves // 2 if balanced else rng.randrange(1, leaves)
        return rng.choice((ir.Add, ir.Mul))(grow(left), grow(leaves - left))

    return ir.Lambda(params, ir.Add(grow(nodes // 2 - 1), params[rewired]))


def _parameters(ir: Any) -> tuple[Any, ...]:
    return tuple(ir.Var(f"p{index}") for index in range(PARAMETERS))
