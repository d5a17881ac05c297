"""The passes on xDSL modules, beside MLIR's own `cse` and `canonicalize`."""

import io
import random
from collections import Counter

import pytest
import structhash as sh
from iree.compiler import ir, passmanager
from mlir_frontends import IREE, XDSL
from structhash import passes
from structhash.adapters.mlir._passes import _audit
from structhash.adapters.mlir._passes._program import fact_of
from structhash.ir import ssa
from xdsl import irdl, traits
from xdsl.dialects import arith, builtin, get_all_dialects, scf
from xdsl.ir import Block, Region
from xdsl.printer import Printer

parse = XDSL.parse


def printed(module):
    stream = io.StringIO()
    Printer(stream, print_generic_format=True).print_op(module)
    return stream.getvalue()


def by_mlir(text, pipeline=""):
    """The generic form of a module after MLIR's passes, which also verify it."""
    with ir.Context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse(f"builtin.module({pipeline})").run(module.operation)
        return module.operation.get_asm(print_generic_op_form=True)


def applied(apply, text):
    module = parse(text)
    result, report = apply(module)
    assert result is module
    module.verify()
    assert bool(report) != sh.structural_equal(module, parse(text))
    return module


def counts(module):
    return Counter(operation.name for operation in module.walk())


def random_function(seed):
    """Every value is used, since MLIR's CSE also removes dead code."""
    dice, numbers = random.Random(seed), iter(range(1000))

    def body(values, depth, count):
        lines, own = [], []
        for _ in range(count):
            name, a, b = f"%v{next(numbers)}", *dice.choices((values + own)[:4], k=2)
            kind = dice.choice(
                ["addi", "muli", "subi", "divsi", "constant", "load", "store", "if", "for"]
            )
            if kind == "store":
                lines.append(f"memref.store {a}, %m[] : memref<i32>")
                continue
            if kind == "if" and depth:
                arms = [body(values + own, depth - 1, dice.randrange(2)) for _ in range(2)]
                arms = [f"{{\n{text}\nscf.yield {total} : i32\n}}" for text, total in arms]
                lines.append(f"{name} = scf.if %c -> i32 {' else '.join(arms)}")
            elif kind == "for" and depth:
                text, total = body([f"{name}a", *values, *own], depth - 1, dice.randrange(4))
                head = f"scf.for {name}i = %n to %n step %n iter_args({name}a = {a}) -> i32"
                lines.append(f"{name} = {head} {{\n{text}\nscf.yield {total} : i32\n}}")
            elif kind in ("load", "if", "for"):
                lines.append(f"{name} = memref.load %m[] : memref<i32>")
            else:
                operands = dice.randrange(2) if kind == "constant" else f"{a}, {b}"
                lines.append(f"{name} = arith.{kind} {operands} : i32")
            own.append(name)
        total = values[0]
        for value in own:
            lines.append(f"{value}t = arith.xori {total}, {value} : i32")
            total = f"{value}t"
        return "\n".join(lines), total

    text, total = body(["%x", "%y"], 2, 12)
    head = "func.func @f(%x: i32, %y: i32, %c: i1, %n: index, %m: memref<i32>) -> i32"
    return f"{head} {{\n{text}\nreturn {total} : i32\n}}"


def test_cse_merges_all_that_mlir_merges():
    same = 0
    for seed in range(60):
        text = by_mlir(random_function(seed))
        ours, theirs = applied(passes.cse, text), parse(by_mlir(text, "cse"))
        assert counts(ours) <= counts(theirs), seed
        assert counts(parse(by_mlir(printed(ours), "cse"))) == counts(ours), seed
        if counts(ours) == counts(theirs):
            assert sh.structural_equal(ours, theirs), seed
            same += 1
        else:
            # MLIR merges reads only within one block.
            assert counts(ours)["memref.load"] < counts(theirs)["memref.load"], seed
    assert same > 20


BYTES = "(tensor<1xi8>, tensor<1xi8>, tensor<1xi8>)"
INDEX = "%j = linalg.index 0 : index"
LOOP = """%{0} = linalg.generic
    {{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}}
    outs(%0 : tensor<1xindex>) {{
  ^bb0(%in_{0}: index):
    {1}
    linalg.yield %in_{0} : index
}} -> tensor<1xindex>
"""
BRANCHES = """
func.func private @unknown()
func.func @f(%x: i32, %c: i1, %m: memref<i32>) -> (i32, i32, memref<i32>, memref<i32>) {
  %0 = arith.addi %x, %x : i32
  %l0 = memref.load %m[] : memref<i32>
  func.call @unknown() : () -> ()
  %l1 = memref.load %m[] : memref<i32>
  %a0 = memref.alloc() : memref<i32>
  %a1 = memref.alloc() : memref<i32>
  cf.cond_br %c, ^left, ^join(%l0 : i32)
^left:
  %1 = arith.addi %x, %x : i32
  %2 = arith.muli %1, %l1 : i32
  cf.br ^join(%2 : i32)
^join(%y: i32):
  %3 = arith.muli %0, %l1 : i32
  return %3, %y, %a0, %a1 : i32, i32, memref<i32>, memref<i32>
}
"""


def test_cse_follows_dominance_and_traits_as_mlir_does():
    text = by_mlir(BRANCHES)
    ours = applied(passes.cse, text)
    assert sh.structural_equal(ours, parse(by_mlir(text, "cse")))
    assert counts(parse(text)) - counts(ours) == {"arith.addi": 1}


@pytest.mark.parametrize(
    "text",
    [
        '%0 = "some.op"() : () -> i32\n%1 = "some.op"() : () -> i32',
        '%0 = arith.constant 1 : i32\n"some.op"() ({ %1 = arith.constant 1 : i32 }) : () -> ()',
        "%0 = arith.constant 1 : i32\nbuiltin.module { %1 = arith.constant 1 : i32 }",
        "%0 = arith.constant 0.0 : f32\n%1 = arith.constant -0.0 : f32",
        '%0, %1 = "test.op"() : () -> (!bigint.bigint, !bigint.bigint)\n'
        "%2 = bigint.sub %0, %1 : !bigint.bigint\n%3 = bigint.sub %1, %0 : !bigint.bigint",
        f'%0, %1, %2 = "test.op"() : () -> {BYTES}\n'
        + "\n".join(
            f'%{name} = "tosa.mul"({operands}) : {BYTES} -> tensor<1xi32>'
            for name, operands in (("a", "%0, %1, %2"), ("b", "%0, %2, %1"))
        ),
        "func.func @f(%m: memref<i32>) {\n"
        + 2 * "acc.atomic.update %m : memref<i32> { ^bb0(%x: i32): acc.yield %x : i32 }\n"
        + "return }",
        # xDSL calls these pure: C text, and a collective that other devices wait for.
        "".join(f'%{name} = "emitc.literal"() <{{value = "f()"}}> : () -> i32\n' for name in "ab"),
        '%0 = "test.op"() : () -> tensor<1xi8>\n'
        + "".join(
            f'%{name} = "shard.all_reduce"(%0) : (tensor<1xi8>) -> tensor<1xi8>\n' for name in "ab"
        ),
        # xDSL does not say that this region is isolated.
        '%0 = arith.constant 1 : i32\n"gpu.module"() ({ %1 = arith.constant 1 : i32 }) : () -> ()',
        '%0 = "test.op"() : () -> tensor<1xindex>\n'
        + LOOP.format("outer", "%i = linalg.index 0 : index\n" + LOOP.format("inner", INDEX)),
        '%0 = "test.op"() : () -> tensor<1xindex>\n'
        + "".join(LOOP.format(name, '"x.print"() : () -> ()') for name in "ab"),
        2 * '"riscv.ecall"() : () -> ()\n',
        "%0 = riscv.auipc 1 : () -> !riscv.reg\n%1 = riscv.auipc 1 : () -> !riscv.reg",
        """func.func @f(%c: i1, %m: memref<i32>) {
          %0 = memref.load %m[] : memref<i32>
          scf.if %c { "some.store"(%m) {sym_name = "s"} : (memref<i32>) -> () }
          %1 = memref.load %m[] : memref<i32>
          return
        }""",
    ],
)
def test_cse_leaves_what_it_cannot_be_sure_of(text):
    assert not passes.cse(parse(text)).report


def effects_in_mlir(operation):
    """Its own, as our bits, or None if MLIR does not know them."""
    try:
        found = ir.MemoryEffectsOpInterface(operation, operation.context).get_effects()
    except ValueError:
        return 0 if operation.has_trait(ir.RecursiveMemoryEffectsTrait) else None
    kinds = [ir.MemoryEffect.Read, ir.MemoryEffect.Write, ir.MemoryEffect.Allocate]
    bits = [ssa.READS, ssa.WRITES, ssa.ALLOCATES, ssa.FREES]
    return sum({bits[[*kinds, ir.MemoryEffect.Free].index(each.effect)] for each in found})


def test_what_is_trusted_to_do_nothing_does_nothing_in_mlir():
    classes = [cls for load in get_all_dialects().values() for cls in load().operations]
    # The effects of `linalg` depend on the operands.
    classes = [cls for cls in classes if cls.name in _audit.CHECKED and "linalg" not in cls.name]
    harmless = [cls.name for cls in classes if fact_of(cls.create())[0] == 0]
    with ir.Context(), ir.Location.unknown():
        assert [name for name in harmless if effects_in_mlir(ir.Operation.create(name)) != 0] == []
    assert len(harmless) > 200


ON_MEMORY = """
func.func @f(%m: memref<2x2xf32>, %t: tensor<2x2xf32>, %x: f32, %i: index) {
  %0 = memref.alloc() : memref<2x2xf32>
  %1 = memref.alloca() : memref<2x2xf32>
  %2 = memref.load %m[%i, %i] : memref<2x2xf32>
  memref.store %x, %m[%i, %i] : memref<2x2xf32>
  memref.copy %m, %0 : memref<2x2xf32> to memref<2x2xf32>
  linalg.fill ins(%x : f32) outs(%m : memref<2x2xf32>)
  linalg.copy ins(%m : memref<2x2xf32>) outs(%1 : memref<2x2xf32>)
  linalg.matmul ins(%m, %0 : memref<2x2xf32>, memref<2x2xf32>) outs(%1 : memref<2x2xf32>)
  %3 = linalg.copy ins(%t : tensor<2x2xf32>) outs(%t : tensor<2x2xf32>) -> tensor<2x2xf32>
  memref.dealloc %0 : memref<2x2xf32>
  return
}
"""


def test_the_trusted_effects_on_memory_cover_mlirs():
    theirs = IREE.parse(ON_MEMORY).regions[0].blocks[0].operations[0].regions[0].blocks[0]
    *ours, _ = parse(by_mlir(ON_MEMORY)).body.block.first_op.body.block.ops
    for operation, twin in zip(ours, theirs, strict=False):
        assert not effects_in_mlir(twin.operation) & ~fact_of(operation)[0], twin
    assert len(ours) == 10


def test_only_checked_operations_and_the_users_own_are_trusted():
    @irdl.irdl_op_definition
    class Own(irdl.IRDLOperation):
        name = "own.constant"
        result = irdl.result_def()
        traits = irdl.traits_def(traits.Pure())

    twice = [Own.create(result_types=[builtin.i8]) for _ in range(2)]
    assert len(passes.cse(builtin.ModuleOp(twice)).report) == 1
    classes = [cls for load in get_all_dialects().values() for cls in load().operations]
    assert {cls.name for cls in classes if _audit.is_trusted(cls)} == _audit.CHECKED


def test_cse_erases_regions_of_any_depth():
    condition = arith.ConstantOp.from_int_and_width(1, 1)

    def nest():
        inner = []
        for _ in range(3000):
            inner = [scf.IfOp(condition, [], Region(Block([*inner, scf.YieldOp()])))]
        return inner

    module = builtin.ModuleOp([condition, *nest(), *nest()])
    assert len(passes.cse(module).report) == 1
    assert len(module.ops) == 2
    assert condition.result.uses.get_length() == 3000


@pytest.mark.parametrize("apply", [passes.cse, passes.dedup_functions, passes.fold_splats])
def test_a_malformed_module_is_refused_and_left_as_it_was(apply):
    text = """func.func @f() {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 0 : i32
      %0 = arith.addi %1, %c0 : i32
      %1 = arith.addi %0, %c1 : i32
      return
    }"""
    module = parse(text)
    with pytest.raises(ValueError, match=r"'arith.addi' uses a value before its definition"):
        apply(module)
    assert printed(module) == printed(parse(text))
    with pytest.raises(TypeError, match=r"takes a module, not a func.func"):
        apply(module.body.block.first_op)


def function(name, *callees, visibility="private", value=0):
    calls = "".join(f"func.call @{callee}() : () -> ()\n" for callee in callees)
    body = f"%0 = arith.constant {value} : i32\n{calls}return"
    return f"func.func {visibility} @{name}() {{\n{body}\n}}\n"


def test_functions_merge_with_their_callers_and_recursive_twins():
    kept = function("f") + function("ff", "f") + function("r", "r") + function("one", value=1)
    twins = function("g") + function("gg", "g") + function("even", "odd") + function("odd", "even")
    twins += function("r2", "r2")
    ours = applied(
        passes.dedup_functions, kept + twins + function("main", "gg", "odd", "r2", visibility="")
    )
    assert sh.structural_equal(ours, parse(kept + function("main", "ff", "r", "r", visibility="")))
    by_mlir(printed(ours))


def test_public_functions_and_declarations_stay():
    public = function("a", visibility="") + function("b", visibility="public")
    public += "func.func private @sin()\nfunc.func private @cos()\n"
    ours = applied(passes.dedup_functions, function("p") + public + function("main", "p", "b"))
    assert sh.structural_equal(ours, parse(public + function("main", "a", "a")))


def test_functions_of_different_tables_stay_apart():
    def tables(*names):
        inner = "".join(map(function, names)) + function("main", names[-1])
        return function("f") + function("main", "f") + f"builtin.module @inner {{\n{inner}}}"

    ours = applied(passes.dedup_functions, tables("g", "f"))
    assert sh.structural_equal(ours, parse(tables("g")))
    by_mlir(printed(ours))


@pytest.mark.parametrize(
    "mention", ["[@g]", "{k = @g}", "#some.attr<@g>", '#some.attr<@"\\67">', "@m::@g"]
)
def test_a_mention_that_cannot_be_rewritten_keeps_the_function(mention):
    user = f'"some.op"() {{to = {mention}}} : () -> ()'
    ours = applied(
        passes.dedup_functions, f"builtin.module @m {{{function('f')}{function('g')}{user}}}"
    )
    assert sh.structural_equal(ours, parse(f"builtin.module @m {{{function('g')}{user}}}"))


def on_splat(operation, source, result, element="0.1", padding="0.1"):
    source, result = f"tensor<{source}xf32>", f"tensor<{result}xf32>"
    constant = "" if padding is None else f"%pad = arith.constant {padding} : f32"
    argument = "%pad" if padding is None else "%unused"
    return f"""func.func @f(%dest: {result}, {argument}: f32) -> {result} {{
      {constant}
      %source = arith.constant dense<{element}> : {source}
      %0 = {operation.format(source=source, result=result)}
      return %0 : {result}
    }}"""


TILES = "outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [8, 32] into %dest"
PACK = f"linalg.pack %source {TILES} : {{source}} -> {{result}}"
PADDED_PACK = PACK.replace("%source", "%source padding_value(%pad : f32)")
PAD = """tensor.pad %source low[0, 1] high[1, 0] {{
  ^bb0(%i: index, %j: index):
    tensor.yield %pad : f32
}} : {source} to {result}"""
GROUPS = "%source [[0, 1]]"


@pytest.mark.parametrize(
    ("text", "folds"),
    [
        (on_splat(PACK, "64x128", "4x8x8x32"), True),
        (on_splat(PACK.replace("pack", "unpack"), "4x8x8x32", "64x128"), True),
        (on_splat(PADDED_PACK, "63x127", "4x8x8x32"), True),
        (on_splat(PADDED_PACK, "64x128", "4x8x8x32", padding="0.0"), True),
        (on_splat(PADDED_PACK, "63x127", "4x8x8x32", padding="0.0"), False),
        (on_splat(PADDED_PACK, "63x127", "4x8x8x32", "0.0", "-0.0"), False),
        (on_splat(PAD, "3x3", "4x4", "0.0", "-0.0"), False),
        (on_splat(PAD, "3x3", "4x4", padding=None), False),
        (on_splat(PAD.replace("%source", "%source nofold"), "3x3", "4x4"), False),
        (
            on_splat(f"tensor.collapse_shape {GROUPS} : {{source}} into {{result}}", "2x3", "6"),
            True,
        ),
        (
            on_splat(
                f"tensor.expand_shape {GROUPS} output_shape [2, 3] : {{source}} into {{result}}",
                "6",
                "2x3",
            ),
            True,
        ),
        (
            on_splat("tensor.extract_slice %source[1] [2] [2] : {source} to {result}", "6", "2"),
            True,
        ),
    ],
)
def test_splats_fold_as_mlir_folds_them(text, folds):
    ours = applied(passes.fold_splats, by_mlir(text))
    assert (returned(ours).name == "arith.constant") == folds
    assert by_mlir(printed(ours), "canonicalize") == by_mlir(text, "canonicalize")


def returned(module):
    return module.body.block.first_op.body.block.last_op.operands[0].owner


def test_padding_known_only_at_run_time_does_not_fold():
    text = by_mlir(on_splat(PADDED_PACK, "63x127", "4x8x8x32", padding=None))
    assert not passes.fold_splats(parse(text)).report


@pytest.mark.parametrize(("size", "opcode"), [(4, "arith.constant"), (10**6, "tensor.splat")])
def test_a_pad_folds_and_a_large_one_is_not_expanded(size, opcode):
    pad, shape = PAD.replace("high[1, 0]", f"high[{size - 3}, {size - 4}]"), f"{size}x{size}"
    ours = applied(passes.fold_splats, by_mlir(on_splat(pad, "3x3", shape)))
    assert returned(ours).name == opcode
    expected = on_splat("arith.constant dense<0.1> : {result}", "3x3", shape)
    assert by_mlir(printed(ours), "canonicalize") == by_mlir(expected, "canonicalize")
