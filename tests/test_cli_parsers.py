"""The command reads MLIR text as MLIR does, or refuses it."""

import pytest
from files import write


@pytest.mark.parametrize(
    ("left", "right", "status"),
    [
        ("dense<0xFF800000> : tensor<1xf32>", "dense<4286578688.0> : tensor<1xf32>", 1),
        ("dense<[0x3F800000]> : tensor<1xf32>", "dense<1.0> : tensor<1xf32>", 0),
        ("0x7F800001 : f32", "0x7FC00001 : f32", 2),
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
        assert status == 2 and "the name op_name__" in errors


def test_an_attribute_that_xdsl_would_drop_is_refused(command):
    generic = (
        "linalg.generic {bounds = 1, indexing_maps = [], iterator_types = []} { linalg.yield }"
    )
    write(a=generic, b=generic.replace("1", "2"))
    status, _, errors = command("diff a.mlir b.mlir")
    assert status == 2 and "dropping its attribute bounds" in errors
