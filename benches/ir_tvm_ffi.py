"""The benchmarks' language as tvm-ffi objects. `ir_structhash` has the same names."""

from typing import Any

import tvm_ffi
from harness import firsts
from tvm_ffi import Object
from tvm_ffi.dataclasses import field, py_class

structural_hash = tvm_ffi.structural_hash
structural_equal = tvm_ffi.structural_equal
first_mismatch = tvm_ffi.get_first_structural_mismatch


@py_class("bench.Var", structural_eq="var")
class Var(Object):
    name: str = field(structural_eq="ignore")
    dtype: str = "int32"


@py_class("bench.Const")
class Const(Object):
    value: int


@py_class("bench.Add")
class Add(Object):
    left: Object
    right: Object


@py_class("bench.Mul")
class Mul(Object):
    left: Object
    right: Object


@py_class("bench.Dense")
class Dense(Object):
    input: Object
    weight: tvm_ffi.Tensor


@py_class("bench.Lambda")
class Lambda(Object):
    params: tuple[Var, ...] = field(structural_eq="def")
    body: Object


@py_class("bench.Let")
class Let(Object):
    var: Var = field(structural_eq="def")
    bound: Object
    body: Object


@py_class("bench.Call")
class Call(Object):
    callee: str
    args: tuple[Object, ...]
    attrs: dict[str, Any] | None = None


@py_class("bench.Operation")
class Operation(Object):
    result: Var = field(structural_eq="def")
    opcode: str
    left: Var
    right: Var


@py_class("bench.Function")
class Function(Object):
    params: tuple[Var, ...] = field(structural_eq="def")
    body: tuple[Operation, ...]


@py_class("bench.Module")
class Module(Object):
    main: Object


def dedup(values: list[object]) -> list[int]:
    # The class's type stub asks for an argument that its constructor does not take.
    return firsts(map(tvm_ffi.StructuralKey, values))  # type: ignore[arg-type]
