"""The same verdicts as tvm-ffi, on terms that bind each variable once and before its uses."""

import random
from typing import Any

import pytest
import structhash as sh
import tvm_ffi
from tvm_ffi.dataclasses import field, py_class


class Tvm:
    @py_class("structhash_tests.Var", structural_eq="var")
    class Var(tvm_ffi.Object):
        name: str = field(structural_eq="ignore")
        type: Any

    @py_class("structhash_tests.Op", structural_eq="tree")
    class Op(tvm_ffi.Object):
        op: Any
        args: Any

    @py_class("structhash_tests.Lam", structural_eq="tree")
    class Lam(tvm_ffi.Object):
        params: Any = field(structural_eq="def")
        body: Any

    @py_class("structhash_tests.Let", structural_eq="tree")
    class Let(tvm_ffi.Object):
        var: Any = field(structural_eq="def")
        value: Any
        body: Any

    @py_class("structhash_tests.Define", structural_eq="tree")
    class Define(tvm_ffi.Object):
        result: Any = field(structural_eq="def")
        value: Any

    @py_class("structhash_tests.Function", structural_eq="tree")
    class Function(tvm_ffi.Object):
        params: Any = field(structural_eq="def")
        body: Any

    @py_class("structhash_tests.Draw", structural_eq="dag")
    class Draw(tvm_ffi.Object):
        arg: Any

    @py_class("structhash_tests.Symbol", structural_eq="singleton")
    class Symbol(tvm_ffi.Object):
        name: Any


def random_term(ir, leaves, seed, changed_choice=None):
    rng, choices, draws = random.Random(seed), 0, []

    def choose(options):
        nonlocal choices
        choices += 1
        return options[(rng.randrange(720) + (choices == changed_choice)) % len(options)]

    def fresh():
        return ir.Var(f"v{changed_choice}", choose(["int32", "float32"]))

    def term(depth, visible):
        match choose(["op", "lam", "let", "function"] if depth else ["var", "var", "leaf", "draw"]):
            case "var":
                return choose(visible)
            case "leaf":
                return choose([1, 1.0, True, "1", 0.0, -0.0, None, *leaves[2:]])
            case "draw":
                draws.append(ir.Draw(choose([0, 1])))
                return choose(draws)
            case "op":
                return ir.Op(choose("+-"), (term(depth - 1, visible), term(depth - 1, visible)))
            case "lam":
                params = fresh(), fresh()
                return ir.Lam(params, term(depth - 1, [*visible, *params]))
            case "let":
                var = fresh()
                return ir.Let(var, term(depth - 1, visible), term(depth - 1, [*visible, var]))
        param, result = fresh(), fresh()
        statement = ir.Define(result, term(depth - 1, [*visible, param]))
        return ir.Function((param,), (statement, term(depth - 1, [*visible, param, result])))

    return term(seed % 3 + 1, leaves[:2])


@pytest.mark.parametrize("mapped", [False, True])
def test_verdicts_match(ir, mapped):
    def verdicts(language, equal):
        leaves = [language.Var(n, "int32") for n in "xy"] + [language.Symbol("s") for _ in "st"]
        swapped = [leaves[1], leaves[0], *leaves[2:]]
        for seed in range(120):
            term = random_term(language, leaves, seed)
            others = [random_term(language, leaves, seed, change) for change in range(0, 16, 2)]
            for other in [*others, random_term(language, swapped, seed)]:
                yield equal(term, other, map_free_vars=mapped)

    expected = list(verdicts(Tvm, tvm_ffi.structural_equal))
    assert 200 < sum(expected) < len(expected) - 200
    assert list(verdicts(ir, sh.structural_equal)) == expected
