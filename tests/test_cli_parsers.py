"""The command reads MLIR text as MLIR does, or refuses it."""

import json
import math
import random
import subprocess
import sys
from decimal import Decimal, localcontext
from pathlib import Path

import mlir_corpus
import mlir_mutants
import pytest
import structhash as sh
from files import write
from mlir_mutants import by_mlir, by_xdsl
from structhash.cli._xdsl_literals import LossyError
from structhash.cli._xdsl_parser import ExactParser
from xdsl.dialects import arith, builtin
from xdsl.parser import Parser

NARROW_FLOATS = [name for name, its in Parser._builtin_float_types.items() if its.bitwidth < 64]


def holding(attribute):
    return f'"x.op"() {{a = {attribute}}} : () -> ()'


def rewritten(command, text):
    """What `dedup` makes of a text, which for MLIR must be the same, or None if it is refused."""
    write(a=text)
    Path("out.mlir").unlink(missing_ok=True)
    status, _, errors = command("dedup a.mlir -o out.mlir")
    if status:
        assert status == 2 and "xDSL would" in errors and not Path("out.mlir").exists(), errors
        return None
    written = Path("out.mlir").read_text()
    sh.assert_structural_equal(by_mlir(text), by_mlir(written))
    return written


@pytest.mark.parametrize(
    ("left", "right", "status"),
    [
        ("dense<0xFF800000> : tensor<1xf32>", "dense<4286578688.0> : tensor<1xf32>", 1),
        ("dense<[0x3F800000]> : tensor<1xf32>", "dense<1.0> : tensor<1xf32>", 0),
        ("0x7F800001 : f32", "0x7FC00001 : f32", 1),
        ("0xFF800000 : f32", "0x7F800000 : f32", 1),
        ('1.0 : f32 loc(#a)\n#a = loc("m.py":1:2)', "1.0 : f32", 0),
        ("1.0000000000000000001 : f128", "1.0 : f128", 2),
    ],
)
def test_what_xdsl_would_misread_is_read_as_mlir_does_or_refused(command, left, right, status):
    write(a=f"%0 = arith.constant {left}", b=f"%0 = arith.constant {right}")
    found, _, errors = command("diff a.mlir b.mlir")
    assert found == status and ("--parser iree" in errors) == (status == 2)
    assert command("diff --parser iree a.mlir b.mlir")[0] == min(status, 1)


def test_the_name_that_xdsl_reserves_is_refused_only_as_an_attribute(command):
    plain = '"a.b"() : () -> ()'
    write(a=plain, b=f"{plain} // op_name__")
    assert command("diff a.mlir b.mlir")[0] == 0
    for name in "op_name__", r'"op_name_\5F"':
        write(b=plain.replace(":", f"{{{name} = 1}} :"))
        status, _, errors = command("diff a.mlir b.mlir")
        assert status == 2 and "dropping `op_name__" in errors


def test_an_attribute_that_xdsl_would_drop_is_refused(command):
    generic = (
        "linalg.generic {bounds = 1, indexing_maps = [], iterator_types = []} { linalg.yield }"
    )
    write(a=generic, b=generic.replace("1", "2"))
    status, _, errors = command("diff a.mlir b.mlir")
    assert status == 2 and "linalg.generic, dropping `bounds" in errors


LAYOUT = "affine_map<(i, j) -> ({})>"


@pytest.mark.parametrize(
    ("left", "right", "status"),
    [
        ("func.func private @g(i8 {llvm.signext})", "func.func private @g(i8 {llvm.zeroext})", 1),
        ("func.func private @g(i8 {x.k}, i8)", "func.func private @g(i8, i8 {x.k})", 1),
        ("func.func private @g(i8 {x.k}, i8)", "func.func private @g(%a: i8 {x.k}, %b: i8)", 0),
        ("func.func private @g(i8) -> (i8 {x.k})", "func.func private @g(i8 {x.k}) -> i8", 1),
        ("llvm.func @g(!llvm.ptr {llvm.byval = i64})", "llvm.func @g(!llvm.ptr)", 1),
        ("llvm.func @g(i8 {llvm.signext}, ...)", "llvm.func @g(i8, ...)", 1),
        *(
            (holding(left), holding(right), status)
            for left, right, status in [
                ("#x.y<>", "#x.y", 2),
                ("!x.y<>", "!x.y", 2),
                ('!llvm.struct<"", (i32)>', "!llvm.struct<(i32)>", 2),
                ("1.0000000596046448 : f32", "1.0 : f32", 1),
                ("array<f32: 1.0000000596046448>", "array<f32: 1.0>", 1),
                ("array<f32: 0x3F800000>", "array<f32: 1.0>", 0),
                ("dense<[0.0, -0.0]> : tensor<2xf32>", "dense<0.0> : tensor<2xf32>", 1),
                ("dense<[1, 2]> : tensor<2xi24>", "dense<1> : tensor<2xi24>", 1),
                ("memref<0xf32, strided<[1], offset: 0>>", "memref<0xf32, strided<[1]>>", 0),
                (LAYOUT.format("(i + 2) * 3"), LAYOUT.format("i * 3 + 6"), 1),
                (LAYOUT.format("i - (j + 1)"), LAYOUT.format("i + (-j - 1)"), 1),
                (LAYOUT.format("-(i + j)"), LAYOUT.format("-i - j"), 1),
                (LAYOUT.format("5 mod -2"), LAYOUT.format("-1"), 1),
                (LAYOUT.format("2 * (i + j) * 3"), LAYOUT.format("(i + j) * 6"), 0),
                ("affine_set<(i) : (0 >= i + 1)>", "affine_set<(i) : (-i - 1 >= 0)>", 1),
            ]
        ),
    ],
)
def test_text_is_told_apart_as_by_mlir_and_written_back_whole(command, left, right, status):
    write(a=left, b=right)
    assert command("diff a.mlir b.mlir")[0] == status
    assert command("diff --parser iree a.mlir b.mlir")[0] == min(status, 1)
    assert (rewritten(command, left) is None) == (status == 2)


def test_a_word_is_missed_whichever_parser_skips_it(command, monkeypatch):
    def parse(parser, parse=arith.AddiOp.parse):
        parser.parse_optional_keyword("saturating")
        return parse(parser)

    monkeypatch.setattr(arith.AddiOp, "parse", parse)
    text = "%0 = arith.constant 1 : i8\n%1 = arith.addi %0, %0 : i8"
    write(a=text, b=text.replace("addi", "addi saturating"))
    status, _, errors = command("diff a.mlir b.mlir")
    assert status == 2 and "line 2: xDSL would change arith.addi, dropping `saturating`" in errors


def forms(literal, name):
    """Each way to write a float. MLIR has no array or complex number of some types."""
    written = [
        f"{literal} : {name}",
        f"dense<{literal}> : tensor<200x{name}>",
        f"dense<[{literal}, 1.0]> : tensor<2x{name}>",
        f"dense<[{150 * '1.0, '}{literal}]> : tensor<151x{name}>",
        f"dense<({literal}, {literal})> : tensor<1xcomplex<{name}>>",
        f"array<{name}: {literal}>",
    ]
    return [text for text in map(holding, written) if by_mlir(text)]


def decimals(name, dice):
    """Some at and around the ties between a type's numbers, and some beyond its range."""
    its_type = Parser._builtin_float_types[name]
    with localcontext(prec=1000):
        for _ in range(4):
            bits = dice.randrange(1 << its_type.bitwidth - 1)
            stored = (
                each.to_bytes(its_type.compile_time_size, "little") for each in (bits, bits + 1)
            )
            low, high = its_type.iter_unpack(b"".join(stored))
            if math.isfinite(low + high):
                tie = (Decimal(low) + Decimal(high)) / 2
                yield from (f"{tie * (1 + side * Decimal('1e-30')):.200e}" for side in (-1, 0, 1))
    yield from ("1.0e300", "1.0e-300", "0.0")


@pytest.mark.parametrize("name", NARROW_FLOATS)
def test_a_decimal_is_rounded_once_as_by_mlir(name):
    texts = [text for each in decimals(name, random.Random(0)) for text in forms(each, name)]
    for text in texts:
        sh.assert_structural_equal(by_mlir(text), by_mlir(by_xdsl(text)._exact_text()))
    assert len(texts) > 20


@pytest.mark.parametrize(
    ("name", "nans"),
    [
        ("f64", ["7FF0000000000001", "7FF8000000000001", "FFF8000000000000"]),
        ("f32", ["7F800001", "7FC00001", "FFC00000"]),
        ("f16", ["7C01", "7E01", "FE00"]),
        ("bf16", ["7F81", "7FC1", "FFC0"]),
        ("tf32", ["03FC01", "03FE00", "07FE00"]),
        ("f8E5M2", ["7D", "7E", "FE"]),
        ("f8E4M3FN", ["7F", "FF"]),
    ],
)
def test_the_bits_of_a_nan_are_kept_or_it_is_refused(command, name, nans):
    kept = []
    for nan in nans:
        stored = bytes.fromhex(nan)[::-1].hex()
        packed = [f'dense<"0x{count * stored}"> : tensor<2x{name}>' for count in (1, 2)]
        for text in *forms(f"0x{nan}", name), *map(holding, packed):
            kept += [text] if rewritten(command, text) else []
            assert text in kept or name not in ("f64", "f32", "f16")
    assert sh.dedup([by_xdsl(text).root for text in kept]) == sh.dedup([*map(by_mlir, kept)])


def test_dedup_keeps_the_locations_of_arguments_or_refuses(command, monkeypatch):
    text = 'func.func @f(%a: i8 loc("m":1:2)) { return }'
    assert 'loc("m":1:2)' in rewritten(command, text)
    monkeypatch.setattr(builtin.ModuleOp, "parse", skipping_a_location(builtin.ModuleOp.parse))
    write(a='module loc("m":1:2) {}')
    status, _, errors = command("dedup a.mlir -o a.mlir")
    assert status == 2 and "line 1: xDSL would drop this location" in errors


def skipping_a_location(parse):
    return lambda parser: (parser.parse_optional_location(), parse(parser))[1]


def test_mutants_that_mlir_tells_apart_are_not_called_equal():
    ran = subprocess.run(
        [sys.executable, mlir_mutants.__file__, "0", "120"], stdout=subprocess.PIPE, check=True
    )
    found = json.loads(ran.stdout)
    assert found["faults"] == []
    assert found["counts"]["written"] > 100 and found["counts"]["mutant read"] > 500


@pytest.mark.filterwarnings("ignore")
def test_only_text_that_loses_something_is_refused():
    refused, read = set(), 0
    for file in mlir_corpus.files():
        is_long = file.stat().st_size > 10_000
        if is_long or "invalid" in file.name or "filecheck/dialects/" not in file.as_posix():
            continue
        try:
            ExactParser(file.read_text(encoding="utf-8")).read()
            read += 1
        except LossyError as error:
            refused.add(error.msg.partition(",")[0])
        except Exception:  # The corpus tests error messages too.
            continue
    assert read > 100
    assert refused <= {"air.herd", "a number of type f80", "a number of type f128"}
