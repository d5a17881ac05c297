"""Compares Python code with its parameters and locals renamed.

Equal code does the same for callers that pass arguments by position and inspect no frame or
signature. A name stays as it is, throughout the code, if anything there can see how it is spelled.
"""

import ast
import collections

import structhash as sh

Code = collections.namedtuple("Code", "source")

FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
# The field in which a node binds or mentions a variable.
VARIABLE = {ast.Name: "id", ast.arg: "arg", ast.MatchMapping: "rest"}
VARIABLE |= dict.fromkeys((ast.ExceptHandler, ast.MatchAs, ast.MatchStar), "name")


def scoped(tree: ast.AST):
    """Yield each node with the functions, classes and comprehensions around it, innermost first."""
    pending, moved = [(tree, ())], {}
    while pending:
        node, scopes = pending.pop()
        scopes = moved.get(node, scopes)
        yield node, scopes
        inner = (node, *scopes)
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            moved |= dict.fromkeys([node.body] if type(node) is ast.Lambda else node.body, inner)
        if isinstance(node, FUNCTIONS):  # Defaults and annotations stay outside.
            parameters = [a for a in ast.iter_child_nodes(node.args) if type(a) is ast.arg]
            moved |= dict.fromkeys(parameters, inner) | {a.annotation: scopes for a in parameters}
        elif isinstance(node, COMPREHENSIONS):
            moved[node.generators[0].iter], scopes = scopes, inner
        elif isinstance(node, ast.NamedExpr):
            moved[node.target] = tuple(s for s in scopes if not isinstance(s, COMPREHENSIONS))
        pending += [(child, scopes) for child in ast.iter_child_nodes(node)]


def spelled(node: ast.AST, passes_dict: bool) -> list[str]:
    """The names that must stay because of this node. `f(**table)` may name any parameter."""
    match node:
        case ast.Global(names):
            return names
        case ast.alias(name, alias):
            return [alias or name.partition(".")[0]]
        case ast.arguments(args=positional, kwonlyargs=keywords):
            return [a.arg for a in keywords + (positional if passes_dict else [])]
        case ast.TypeAlias(ast.Name(name)) | ast.AnnAssign(ast.Name(name), simple=0):
            return [name]
        case ast.keyword(name) | ast.stmt(name=name) | ast.type_param(name=name):
            return [name]
    return []


def with_variables(code: Code) -> ast.Module:
    """Parse, and put a variable in place of each name that belongs to a function."""
    nodes = list(scoped(tree := ast.parse(code.source)))
    if {getattr(node, "id", "") for node, _ in nodes} & {"locals", "vars", "dir", "eval", "exec"}:
        return tree
    passes_dict = any(type(node) is ast.keyword and not node.arg for node, _ in nodes)
    kept = {"super", *(name for node, _ in nodes for name in spelled(node, passes_dict))}
    local, mentions = set(), []
    for node, scopes in nodes:
        if scopes and (name := getattr(node, VARIABLE.get(type(node), ""), None)):
            mentions.append((node, name, scopes))
            if type(scopes[0]) is ast.ClassDef or "__" in name:  # An attribute, or a mangled name.
                kept.add(name)
            elif type(getattr(node, "ctx", None)) is not ast.Load:
                local.add((scopes[0], name))
    outer = [(node, scopes) for node, scopes in nodes if type(node) is ast.Nonlocal and scopes]
    local -= {(scopes[0], name) for node, scopes in outer for name in node.names}

    def resolve(name: str, scopes: tuple) -> object:
        owner = next((scope for scope in scopes if (scope, name) in local), None)
        return name if owner is None or name in kept else sh.Name((id(owner), name))

    for node, name, scopes in mentions:
        setattr(node, VARIABLE[type(node)], resolve(name, scopes))
    for node, scopes in outer:
        node.names = [resolve(name, scopes) for name in node.names]
    return tree


# The pattern defines every variable in the tree, and so all of them rename.
sh.register(Code, fields={"tree": with_variables}, defines={"tree": "pattern"}, scope=True)

if __name__ == "__main__":
    first = Code("def total(prices): return sum(p * RATE for p in prices)")
    print(sh.structural_equal(first, Code("def total(xs): return sum(x * RATE for x in xs)")))
    print(sh.first_mismatch(first, Code("def total(xs): return sum(x * TAX for x in xs)")))
