"""The meaning of `lang.Foreign` terms, by naive recursion over the unfolded tree.

Two terms are equal exactly when their canonical forms are. Nothing here uses structhash.
"""

from itertools import count


def kind(value):
    return type(value).__name__


def flatten(site):
    if isinstance(site, tuple):
        return [var for item in site for var in flatten(item)]
    return [] if site is None else [site]


def definitions(value):
    """The variables that `value` defines in the scope around it."""
    match kind(value):
        case "tuple":
            return [var for item in value for var in definitions(item)]
        case "Define":
            return flatten(value.result) + definitions(value.value)
        case "Named":
            return flatten(value.name)
        case "Op":
            return definitions(value.args)
        case "Lam" | "Pi":
            return definitions(value.body)
        case "Let":
            return definitions((value.value, value.body))
        case "Draw":
            return definitions(value.arg)
    return []


class Reader:
    def __init__(self, map_free_vars):
        self.map_free_vars = map_free_vars
        self.labels = count()
        self.free = {}
        self.draws = {}

    def bind(self, variables):
        return {var: next(self.labels) for var in variables}

    def site(self, site, visible, scope, targets):
        if isinstance(site, tuple):
            return tuple(self.site(item, visible, scope, targets) for item in site)
        if site is None:
            return None
        if targets is None:
            return (self.free_name(site), self.read(site.type, visible, scope))
        return ("site", targets.get(site), self.read(site.type, visible, scope))

    def free_name(self, var):
        number = self.free.setdefault(var, len(self.free))
        return ("free", number if self.map_free_vars else id(var))

    def read(self, value, visible, scope):
        def read(child, inner=visible):
            return self.read(child, inner, scope)

        match name := kind(value):
            case "tuple":
                return (name, *map(read, value))
            case "Var" if value in visible:
                return ("bound", visible[value])
            case "Var":
                is_first = value not in self.free
                return (self.free_name(value), read(value.type) if is_first else None)
            case "Symbol":
                return (name, id(value))
            case "Draw":
                return (name, self.draws.setdefault(value, len(self.draws)), read(value.arg))
            case "Op":
                return (name, read(value.op), read(value.args))
            case "Lam" | "Pi":
                inner = visible | self.bind(flatten(value.params))
                seen_by_types = inner if name == "Pi" else visible
                sites = self.site(value.params, seen_by_types, scope, {})
                return (name, sites, read(value.body, inner))
            case "Let":
                inner = visible | self.bind(flatten(value.var))
                sites = self.site(value.var, visible, scope, {})
                return (name, sites, read(value.value), read(value.body, inner))
            case "Define":
                return (name, self.site(value.result, visible, scope, scope), read(value.value))
            case "Function" | "Named":
                outer = self.site(getattr(value, "name", None), visible, scope, scope)
                own = self.bind(dict.fromkeys(flatten(value.params) + definitions(value.body)))
                inner = visible | own
                sites = self.site(value.params, inner, own, own)
                return (name, outer, sites, self.read(value.body, inner, own))
        return (name, value)


def canonical(term, map_free_vars=False):
    return Reader(map_free_vars).read(term, {}, None)


def free_vars(term):
    reader = Reader(map_free_vars=True)
    reader.read(term, {}, None)
    return list(reader.free)
