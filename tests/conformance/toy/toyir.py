"""Someone else's compiler, which knows nothing of structhash.

func NAME [private] PARAMETERS      r = const 3         r = add a b        r = load
    ...                             store a             r = random         r = call NAME a b
end                                 repeat a ... end    return a
"""

import itertools


class Op:
    def __init__(self, kind, operands=(), detail=None, name=None, line=0):
        self.kind, self.operands, self.detail = kind, list(operands), detail
        self.name, self.line, self.body = name, line, []

    def __str__(self):
        words = [self.kind, self.detail, *(operand.name for operand in self.operands)]
        head = " ".join(str(word) for word in words if word is not None)
        lines = [f"{self.name} = {head}" if self.name else head, *map(str, self.body)]
        return "\n".join(lines + ["end"] * (self.kind == "repeat"))


class Function:
    def __init__(self, name, is_private, parameters):
        self.name, self.is_private, self.parameters, self.body = name, is_private, parameters, []

    def __str__(self):
        head = [
            "func",
            self.name,
            *["private"] * self.is_private,
            *(p.name for p in self.parameters),
        ]
        return "\n".join([" ".join(head), *map(str, self.body), "end"])


class Module:
    def __init__(self):
        self.functions = []

    def __str__(self):
        return "\n".join(map(str, self.functions))

    def blocks(self):
        blocks = [function.body for function in self.functions]
        for block in blocks:
            blocks += [op.body for op in block]
        return blocks


def parse(text):
    module, blocks, values = Module(), [], {}
    for line, source in enumerate(text.replace(";", "\n").strip().splitlines(), 1):
        name, _, rest = source.rpartition("=")
        match rest.split():
            case ["func", title, *words]:
                values = {word: Op("parameter", name=word) for word in words if word != "private"}
                module.functions.append(Function(title, "private" in words, [*values.values()]))
                blocks.append(module.functions[-1].body)
            case ["end"]:
                blocks.pop()
            case [kind, *words]:
                detail = words.pop(0) if kind in ("const", "call") else None
                op = Op(kind, [values[word] for word in words], detail, name.strip() or None, line)
                blocks[-1].append(op)
                values[op.name] = op
                if kind == "repeat":
                    blocks.append(op.body)
    return module


def run(module, name, *arguments):
    """Return a function's result, and all that it stored."""
    functions, stored, draws = {f.name: f for f in module.functions}, [0], itertools.count()

    def call(name, *arguments):
        function = functions[name]
        return execute(function.body, dict(zip(function.parameters, arguments, strict=True)))

    def execute(block, values):
        for op in block:
            given = [values[operand] for operand in op.operands]
            match op.kind:
                case "return":
                    return given[0]
                case "repeat":
                    for _ in range(given[0] % 3):
                        execute(op.body, dict(values))
                case "store":
                    stored.append(given[0])
                case "call":
                    values[op] = call(op.detail, *given)
                case "const":
                    values[op] = int(op.detail)
                case "add" | "sub":
                    values[op] = given[0] + given[1] * (1 if op.kind == "add" else -1)
                case "load" | "random":
                    values[op] = stored[-1] if op.kind == "load" else next(draws)

    return call(name, *arguments), stored
