"""One small IR with every role, declared twice: as node classes and as registered classes."""

from dataclasses import dataclass, fields

import structhash as sh


class Nodes:
    @sh.node(kind="var")
    class Var:
        name: str = sh.field(ignore=True)
        type: object = "int32"

    @sh.node
    class Op:
        op: object
        args: tuple = ()

    @sh.node
    class Lam:
        params: object = sh.field(binds="body")
        body: object

    @sh.node
    class Pi:
        params: object = sh.field(binds=("params", "body"))
        body: object

    @sh.node
    class Let:
        var: object = sh.field(binds="body")
        value: object
        body: object

    @sh.node
    class Define:
        result: object = sh.field(defines=True)
        value: object

    @sh.node(scope=True)
    class Function:
        params: object = sh.field(defines=True)
        body: object

    @sh.node(scope=True)
    class Named:
        name: object = sh.field(defines="outer")
        params: object = sh.field(defines=True)
        body: object

    @sh.node(kind="dag")
    class Draw:
        arg: object = None

    @sh.node(kind="singleton")
    class Symbol:
        name: object


class Foreign:
    @dataclass(eq=False)
    class Var:
        name: str
        type: object = "int32"

    @dataclass(eq=False)
    class Op:
        op: object
        args: tuple = ()

    @dataclass(eq=False, slots=True)
    class Lam:
        params: object
        body: object

    @dataclass(eq=False)
    class Pi:
        params: object
        body: object

    @dataclass(eq=False)
    class Let:
        var: object
        value: object
        body: object

    @dataclass(eq=False, slots=True)
    class Define:
        result: object
        value: object

    @dataclass(eq=False)
    class Function:
        params: object
        body: object

    @dataclass(eq=False)
    class Named:
        name: object
        params: object
        body: object

    @dataclass(eq=False)
    class Draw:
        arg: object = None

    @dataclass(eq=False)
    class Symbol:
        name: object


sh.register(Foreign.Var, kind="var", ignore=("name",))
sh.register(Foreign.Op)
sh.register(Foreign.Lam, binds={"params": "body"})
sh.register(Foreign.Pi, binds={"params": ("params", "body")})
sh.register(Foreign.Let, binds={"var": "body"})
sh.register(Foreign.Define, defines=("result",))
sh.register(Foreign.Function, defines=("params",), scope=True)
sh.register(Foreign.Named, defines={"params": True, "name": "outer"}, scope=True)
sh.register(Foreign.Draw, kind="dag")
sh.register(Foreign.Symbol, kind="singleton")


class Mixed:
    """Registered binders over node variables, with nodes in between."""

    Var, Draw, Symbol = Nodes.Var, Nodes.Draw, Nodes.Symbol
    Op, Define, Pi, Named = Nodes.Op, Nodes.Define, Nodes.Pi, Nodes.Named
    Lam, Let, Function = Foreign.Lam, Foreign.Let, Foreign.Function


LANGUAGES = {"nodes": Nodes, "foreign": Foreign, "mixed": Mixed}


def variables(ir, names):
    return [ir.Var(name) for name in names]


def translate(value, ir, memo, emptied=None):
    """Rebuild a `Foreign` term in `ir`, with the same sharing, and None in the field `emptied`."""
    if value is None or isinstance(value, int | str):
        return value
    if id(value) not in memo:
        if isinstance(value, tuple):
            copy = tuple(translate(item, ir, memo, emptied) for item in value)
        else:
            parts = [None if f.name == emptied else getattr(value, f.name) for f in fields(value)]
            copy = getattr(ir, type(value).__name__)(*translate(tuple(parts), ir, memo, emptied))
        memo[id(value)] = (value, copy)
    return memo[id(value)][1]
