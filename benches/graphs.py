"""Seeded graphs, built from whichever classes `ir` holds, so that each side gets the same one.

`rewired=True` makes the last use refer to another variable and changes nothing else.
"""

import random
from collections.abc import Iterable
from functools import cache
from typing import Any

PARAMETERS = 8
OPERAND_WINDOW = 16

type Plan = tuple[str, Any, Any]


def tree(ir: Any, nodes: int, rewired: bool = False, lets: float = 0.0) -> Any:
    """A random expression. `lets` is the share of its inner nodes that bind a variable."""

    def grow(plan: Plan) -> Any:
        kind, first, second = plan
        if kind == "use":
            return scope[first]
        if kind == "constant":
            return ir.Const(first)
        if kind != "let":
            return (ir.Add if kind == "add" else ir.Mul)(grow(first), grow(second))
        bound = grow(first)
        scope.append(ir.Var(f"v{len(scope)}"))
        body = grow(second)
        return ir.Let(scope.pop(), bound, body)

    params = _parameters(ir)
    scope = list(params)
    return ir.Lambda(params, ir.Add(grow(tree_plan(nodes, lets)), params[rewired]))


@cache
def tree_plan(nodes: int, lets: float) -> Plan:
    """Half of the nodes are leaves, and three leaves in four are uses of a variable.

    The dice are thrown here and once, so that timing `tree` times little but the constructors.
    """
    rng = random.Random(0)

    def plan(leaves: int, variables: int) -> Plan:
        if leaves == 1 and rng.random() < 0.75:
            return "use", rng.randrange(variables), None
        if leaves == 1:
            return "constant", rng.randrange(1000), None
        kind = "let" if rng.random() < lets else rng.choice(("add", "mul"))
        left = rng.randrange(1, leaves)
        return kind, plan(left, variables), plan(leaves - left, variables + (kind == "let"))

    return plan(nodes // 2 - 1, PARAMETERS)


def ssa_list(ir: Any, operations: int, rewired: bool = False) -> Any:
    params = _parameters(ir)
    values = list(params)
    body: list[Any] = []
    for opcode, left, right in _ssa_plan(operations - 1):
        values.append(ir.Var(f"v{len(body)}"))
        body.append(ir.Operation(values[-1], opcode, values[left], values[right]))
    body.append(ir.Operation(ir.Var("out"), "add", values[-1], params[rewired]))
    return ir.Function(params, tuple(body))


@cache
def _ssa_plan(operations: int) -> list[Plan]:
    """Each operation uses one recent value, and one from anywhere before it."""
    rng = random.Random(0)
    return [
        (rng.choice(("add", "mul")), rng.choice(range(end)[-OPERAND_WINDOW:]), rng.randrange(end))
        for end in range(PARAMETERS, PARAMETERS + operations)
    ]


def small_functions(ir: Any, numbers: Iterable[int]) -> list[Any]:
    """`x => x * x + number`, each with a variable of its own."""
    pairs = ((ir.Var("x"), ir.Const(number)) for number in numbers)
    return [ir.Lambda((x,), ir.Add(ir.Mul(x, x), constant)) for x, constant in pairs]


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


def dense_layers(ir: Any, weights: Iterable[Any]) -> list[Any]:
    pairs = ((ir.Var("x"), weight) for weight in weights)
    return [ir.Lambda((x,), ir.Dense(x, weight)) for x, weight in pairs]


def _parameters(ir: Any) -> tuple[Any, ...]:
    return tuple(ir.Var(f"p{index}") for index in range(PARAMETERS))
