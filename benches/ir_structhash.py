"""The benchmarks' language as structhash nodes. `ir_tvm_ffi` has the same names."""

import structhash as sh

structural_hash = sh.structural_hash
structural_equal = sh.structural_equal
first_mismatch = sh.first_mismatch
dedup = sh.dedup


@sh.node(kind="var")
class Var:
    name: str = sh.field(ignore=True)
    dtype: str = "int32"


@sh.node
class Const:
    value: int


@sh.node
class Add:
    left: object
    right: object


@sh.node
class Mul:
    left: object
    right: object


@sh.node
class Dense:
    input: object
    weight: object


@sh.node
class Lambda:
    params: tuple[Var, ...] = sh.field(binds="body")
    body: object


@sh.node
class Let:
    var: Var = sh.field(binds="body")
    bound: object
    body: object


@sh.node
class Call:
    callee: str
    args: tuple[object, ...] = sh.field(commutative=True)
    attrs: dict[str, object] | None = None


@sh.node
class Operation:
    result: Var = sh.field(defines=True)
    opcode: str
    left: Var
    right: Var


@sh.node(scope=True)
class Function:
    params: tuple[Var, ...] = sh.field(defines=True)
    body: tuple[Operation, ...]


@sh.node
class Module:
    main: object
