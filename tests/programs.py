"""Random SSA modules with effects, views, regions, branches and calls, and many near repeats."""

import random

import numpy as np
from structhash.ir import ssa

VECTOR, SQUARE, LONG, SCALAR = (ssa.TensorType("int32", s) for s in [(4,), (2, 2), (6,), ()])
ARGUMENTS = np.int32([1]), np.int32([3, -1, 4, 1]), np.int32([5, 9, -2, 6])
"""For each function: how deep it may call, a vector and a buffer."""
FUEL = ssa.TensorType("int32", (1,))

STEPS = {
    "constant": 4,
    "arithmetic": 8,
    "repeat_earlier": 9,
    "move": 3,
    "select": 1,
    "load": 5,
    "store": 2,
    "other_effect": 2,
    "div": 1,
    "in_place": 2,
    "read_global": 1,
    "branch": 2,
    "loop": 1,
    "isolate": 1,
    "call": 2,
}
OPTIONAL = ["store", "other_effect", "in_place", "div", "call"]


def walk(node):
    """Every operation in a module, function or region."""
    pending = [node]
    while pending:
        match pending.pop():
            case ssa.Module(definitions):
                pending += reversed(definitions)
            case ssa.Function(body=body) if body is not None:
                pending.append(body)
            case ssa.Region(blocks):
                pending += reversed([op for block in blocks for op in block.operations])
            case ssa.Operation(regions=regions) as operation:
                yield operation
                pending += reversed(regions)


def opcodes(node):
    return [operation.opcode for operation in walk(node)]


def dominators(successors):
    """For each block that the entry reaches, those without which it cannot."""

    def reached(without):
        seen, pending = set(), [0]
        while pending:
            if (block := pending.pop()) != without and block not in seen:
                seen.add(block)
                pending += successors[block]
        return seen

    every = reached(None)
    cut_off = {other: every - reached(other) for other in every}
    return {block: {other for other in every if block in cut_off[other]} for block in every}


def random_module(seed):
    """Its exported function `main` calls copies of two others, which may call each other."""
    dice = random.Random(seed)
    steps = {step: n for step, n in STEPS.items() if step not in OPTIONAL or dice.random() < 0.6}
    data = [
        ssa.Global(f"g{i}", VECTOR, np.int32([1, 2, 3, i // 3]), exported=False, mutable=i == 0)
        for i in range(4)
    ]
    families = [[ssa.Symbol() for _ in range(dice.randint(1, 3))] for _ in range(2)]

    def function(name, plot, **fields):
        writer = Writer(random.Random(f"{seed} {plot}"), dice, steps, families, data)
        return writer.function(name, **fields)

    functions = [
        function(f"f{plot}_{i}", plot, symbol=symbol, exported=dice.random() < 0.2)
        for plot, family in enumerate(families)
        for i, symbol in enumerate(family)
    ]
    return ssa.Module.of(*data, *functions, function("main", "main", size=12))


class Writer:
    """Two with the same `dice` write the same function, but for what `variation` picks."""

    def __init__(self, dice, variation, steps, families, data):
        self.dice, self.variation, self.steps = dice, variation, steps
        self.families, self.data = families, data
        self.depth = 0

    def function(self, name, size=4, **fields):
        dice, builder = self.dice, ssa.Builder(FUEL, VECTOR, "buffer")
        count = dice.choice([1, 1, 3, 5])
        successors = [[b + 1, dice.randint(1, count - 1)] for b in range(count - 1)] + [[]]
        blocks = [None] + [builder.block(VECTOR) for _ in range(count - 1)]
        above, scopes = dominators(successors), {}
        for index, block in enumerate(blocks):
            arguments = builder.switch_to(block) if block else builder.arguments
            parent = max(above[index] - {index}, default=None)
            scope = scopes[index] = [*scopes.get(parent, []), *arguments]
            self.fill(builder, scope, 1 + size // count)
            if successors[index]:
                targets = [blocks[to] for to in successors[index]]
                builder.end("branch", self.pick(scope), self.pick(scope), to=targets)
            else:
                builder.ret(self.summary(builder, scope))
        return builder.function(name, **fields)

    def summary(self, builder, scope):
        """A vector that depends on many, as they are at the end."""
        total = self.pick(scope)
        for value in self.of_type(scope, VECTOR)[-5:]:
            total = builder.value("sub", value, total, effects=ssa.PURE)
        return total

    @staticmethod
    def of_type(scope, wanted):
        return [item for item in scope if isinstance(item, ssa.Value) and item.type == wanted]

    def pick(self, scope, wanted=VECTOR):
        return self.dice.choice(self.of_type(scope, wanted)[-4:])

    def fill(self, builder, scope, count):
        """A scope holds the visible values, and the seeds of the steps that made them."""
        for step in self.dice.choices(list(self.steps), list(self.steps.values()), k=count):
            seed, seen = self.dice.random(), list(scope)
            earlier = [item for item in scope if isinstance(item, tuple)]
            if step == "repeat_earlier" and earlier:
                step, seed, seen = self.dice.choice(earlier[-5:])
            if step == "repeat_earlier" or (
                self.depth > 1 and step in ("branch", "loop", "isolate")
            ):
                step = "arithmetic"
            dice, self.dice = self.dice, random.Random(seed)
            scope += [*getattr(self, step)(builder, seen), (step, seed, seen)]
            self.dice = dice

    def constant(self, builder, _scope):
        element = self.dice.randrange(2) + (self.variation.random() < 0.05)
        splat = ssa.splat(element, (4,), "int32")
        return [builder.constant(self.dice.choice([splat, np.int32([element, 1, 1, 1])]))]

    def arithmetic(self, builder, scope):
        opcode, operands = self.dice.choice(["add", "mul", "sub"]), [self.pick(scope) for _ in "ab"]
        if self.variation.random() < 0.05:
            operands.reverse()
        value = builder.value(opcode, *operands, effects=ssa.PURE, commutative=opcode != "sub")
        return [builder.value("relu", value, effects=ssa.PURE) if opcode == "add" else value]

    def move(self, builder, scope):
        source = self.constant(builder, scope)[0] if self.dice.random() < 0.6 else self.pick(scope)
        value = builder.value("reshape", source, type=SQUARE, effects=ssa.PURE)
        if self.dice.random() < 0.5:
            return [source, builder.value("reshape", value, type=VECTOR, effects=ssa.PURE)]
        padding = builder.constant(np.int32(self.dice.randrange(2)), SCALAR)
        short = builder.value("slice", value, type=FUEL, effects=ssa.PURE)
        value = builder.value("pad", short, padding, type=LONG, effects=ssa.PURE)
        return [source, builder.value("slice", value, type=VECTOR, effects=ssa.PURE)]

    def select(self, builder, scope):
        return [builder.value("select", *(self.pick(scope) for _ in "cab"), effects=ssa.PURE)]

    def load(self, builder, scope):
        return [builder.value("load", self.pick(scope, "buffer"), type=VECTOR, effects=ssa.READS)]

    def store(self, builder, scope):
        opcode, effects = self.dice.choice([("store", ssa.WRITES), ("free", ssa.FREES)])
        return builder.op(opcode, self.pick(scope, "buffer"), self.pick(scope), effects=effects)

    def other_effect(self, builder, scope):
        match self.dice.randrange(3):
            case 0:
                return [builder.value("random", type=VECTOR, effects=ssa.RANDOM)]
            case 1:
                return [builder.value("alloc", type="buffer", effects=ssa.ALLOCATES)]
        return [builder.value("mystery", self.pick(scope, "buffer"), self.pick(scope), type=VECTOR)]

    def div(self, builder, scope):
        return [builder.value("div", self.pick(scope), self.pick(scope), effects=ssa.MAY_TRAP)]

    def in_place(self, builder, scope):
        a, b = self.pick(scope), self.pick(scope)
        return [builder.value("add_", a, b, effects=ssa.PURE, in_place=[a])]

    def read_global(self, builder, _scope):
        data = self.dice.choice(self.data)
        properties = {"of": data.symbol}
        buffer = builder.value("address", type="buffer", properties=properties, effects=ssa.PURE)
        value = builder.value("load", buffer, type=VECTOR, effects=ssa.READS)
        return [value, buffer] if data.mutable else [value]

    def body(self, scope, *types):
        builder = ssa.Builder(*types)
        scope = [*scope, *builder.arguments]
        self.depth += 1
        self.fill(builder, scope, self.dice.randrange(4))
        self.depth -= 1
        builder.end("yield", self.pick(scope))
        return builder.region()

    def branch(self, builder, scope):
        regions = [self.body(scope), self.body(scope)]
        return [builder.value("if", self.pick(scope), regions=regions, effects=ssa.PURE)]

    def loop(self, builder, scope):
        regions = [self.body(scope, VECTOR)]
        return [builder.value("repeat", self.pick(scope), regions=regions, effects=ssa.PURE)]

    def isolate(self, builder, scope):
        types = FUEL, VECTOR, "buffer"
        operands = [self.pick(scope, wanted) for wanted in types]
        fields = {"regions": [self.body([], *types)], "effects": ssa.PURE, "isolated": True}
        return [builder.value("isolate", *operands, type=VECTOR, **fields)]

    def call(self, builder, scope):
        callee = self.variation.choice(self.dice.choice(self.families))
        fuel, value = self.of_type(scope, FUEL)[0], self.pick(scope)
        then, otherwise = ssa.Builder(), ssa.Builder()
        less = then.value("decrement", fuel, effects=ssa.PURE)
        results = then.call(callee, less, value, self.pick(scope, "buffer"), results=[VECTOR])
        then.end("yield", *results)
        otherwise.end("yield", value)
        regions = [then.region(), otherwise.region()]
        return [builder.value("if", fuel, type=VECTOR, regions=regions, effects=ssa.PURE)]
