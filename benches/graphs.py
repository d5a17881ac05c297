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


def wide_node(ir: Any, items: int, rewired: bool = False) -> Any:
    params = _parameters(ir)
    args = [ir.Const(at) if at % 2 else params[at // 2 % PARAMETERS] for at in range(items - 1)]
    return ir.Lambda(params, ir.Call("concat", (*args, params[rewired])))


def live_lets(ir: Any, lets: int, rewired: bool = False) -> Any:
    """Nested lets, whose innermost body uses every variable."""
    params, variables = _parameters(ir), [ir.Var(f"v{at}") for at in range(lets)]
    body = ir.Call("tuple", (*variables, params[rewired]))
    for at in reversed(range(lets)):
        body = ir.Let(
            variables[at], ir.Add(variables[at - 1] if at else params[0], params[1]), body
        )
    return ir.Lambda(params, body)


def left_deep_chain(ir: Any, links: int, rewired: bool = False) -> Any:
    params = _parameters(ir)
    total = params[0]
    for at in range(links - 1):
        total = ir.Add(total, params[at % PARAMETERS])
    return ir.Lambda(params, ir.Add(total, params[rewired]))


def string_calls(ir: Any, calls: int, rewired: bool = False) -> Any:
    """Each call has a name of its own, of 20 to 300 characters."""
    params = _parameters(ir)
    names = (f"{'model.layers.' * (1 + at % 22)}{at:07}" for at in range(calls))
    body = [ir.Call(name, (params[0], params[1])) for name in names]
    return ir.Lambda(params, ir.Call("tuple", (*body, params[rewired])))


def dict_calls(ir: Any, calls: int, rewired: bool = False) -> Any:
    """Each call has six attributes, one of them a dict too."""
    params = _parameters(ir)

    def attrs(at: int) -> dict[str, object]:
        tiling = {"rows": at % 7, "columns": at % 5, "order": "row major"}
        return dict(stride=at % 3, pad=at, layout="NCHW", groups=1, scale=at / 8, tiling=tiling)

    body = [ir.Call("conv", (params[0], params[1]), attrs(at)) for at in range(calls)]
    return ir.Lambda(params, ir.Call("tuple", (*body, params[rewired])))


def one_dict(ir: Any, entries: int, rewired: bool = False) -> Any:
    params = _parameters(ir)
    attrs = {f"layer.{at * 7919 % entries}.weight": ir.Const(at) for at in range(entries)}
    return ir.Lambda(params, ir.Call("module", (params[rewired],), attrs))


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
