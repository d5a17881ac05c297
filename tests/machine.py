"""Runs SSA programs on NumPy arrays. Values are references, so views and changes in place show."""

from collections import ChainMap

import numpy as np

BRANCHES = 10  # A call gives up after this many, so that every random loop ends.


class TrapError(Exception):
    pass


def run(module, name, *arguments):
    """The bits of the results, or "trap", and the effects in the order in which they happened."""
    machine = Machine(module)
    try:
        results = machine.call(module[name], [np.array(argument) for argument in arguments])
    except TrapError:
        return "trap", machine.trace
    return [bits(result) for result in results], machine.trace


def bits(array):
    return array.dtype.name, array.shape, array.tobytes()


class Machine:
    def __init__(self, module):
        self.symbols = module.symbols  # Keeps their ids in use.
        self.definitions = dict(zip(map(id, self.symbols), module.definitions, strict=True))
        self.globals = {}
        self.held = []
        self.trace = []
        self.dice = np.random.default_rng(0)

    def call(self, function, arguments):
        return self.region(function.body, arguments, ChainMap())

    def region(self, region, arguments, outer):
        values, blocks = outer.new_child(), region.blocks
        block = blocks[0]
        for _ in range(BRANCHES):
            self.define(values, block.arguments, arguments)
            for operation in block.operations:
                operands = [values[id(operand)] for operand in operation.operands]
                if not operation.terminator:
                    self.define(values, operation.results, self.step(operation, operands, values))
            if not operation.successors:
                return operands
            target = operation.successors[int(operands[0].sum()) % len(operation.successors)]
            block, arguments = next(b for b in blocks if b.label is target), operands[1:]
        return arguments

    def define(self, values, variables, arrays):
        self.held.append(variables)
        values.update(zip(map(id, variables), arrays, strict=True))

    def effect(self, operation, *arrays):
        self.trace.append((operation.opcode, *map(bits, arrays)))

    def step(self, operation, operands, values):
        regions, results = operation.regions, operation.results
        shape = results[0].type.shape if results and results[0].type != "buffer" else None
        match operation.opcode, *operands:
            case ("constant",):
                return [np.array(operation.properties["value"])]
            case "add", a, b:
                return [a + b]
            case "mul", a, b:
                return [a * b]
            case "sub", a, b:
                return [a - b]
            case "relu", a:
                return [np.maximum(a, 0)]
            case "decrement", a:
                return [a - 1]
            case "div", a, b:
                if b.sum() % 5 == 4:
                    raise TrapError
                return [a // (abs(b) % 5 + 1)]
            case "select", condition, a, b:
                return [a if condition.sum() % 2 else b]
            case "reshape", a:
                return [a.reshape(shape)]
            case "slice", a:
                return [a.reshape(-1)[: np.prod(shape)].reshape(shape)]
            case "pad", a, padding:
                padded = np.full(shape, padding)
                padded.flat[: a.size] = a.flat
                return [padded]
            case "add_", a, b:
                self.effect(operation, a, b)
                a += b
                return [a]
            case ("alloc",):
                self.effect(operation)
                return [np.zeros(4, np.int32)]
            case "load", buffer:
                return [buffer.copy()]
            case "store" | "free", buffer, a:
                self.effect(operation, a)
                buffer[:] = a
                return []
            case "mystery", buffer, a:
                self.effect(operation, buffer, a)
                buffer += 1
                return [a + buffer]
            case ("random",):
                self.effect(operation)
                return [self.dice.integers(100, size=shape, dtype=np.int32)]
            case ("address",):
                data = self.definitions[id(operation.properties["of"])]
                return [self.globals.setdefault(data.name, np.array(data.value))]
            case "call", *arguments:
                return self.call(self.definitions[id(operation.properties["callee"])], arguments)
            case "if", condition:
                return self.region(regions[int(condition.sum() <= 0)], [], values)
            case "repeat", a:
                return self.region(regions[0], self.region(regions[0], [a], values), values)
            case "isolate", *arguments:
                return self.region(regions[0], arguments, ChainMap())
        raise AssertionError(f"no such operation: {operation.opcode} of {len(operands)} operands")
