"""Fingerprints of compilers' own objects are stored too, so no release may change these."""

import pytest
import structhash as sh
import tvm_programs as programs
from mlir_frontends import IREE, JAXLIB, XDSL

MLIR = """
func.func private @leaf(i32) -> i32
func.func @f(%a: i32, %b: i32, %c: i1) -> (i32, tensor<2xf32>, tensor<2xi1>) {
  %0 = arith.addi %b, %a overflow<nsw> {x.k = [@leaf, #x.y<@leaf>]} : i32 loc("m.py":7:3)
  %1 = arith.constant dense<0.5> : tensor<2xf32>
  %2 = arith.constant dense<[true, false]> : tensor<2xi1>
  cf.cond_br %c, ^end(%0 : i32), ^more
^more:
  %3 = llvm.add %0, %a overflow<nuw> : i32
  %4 = func.call @leaf(%3) : (i32) -> i32
  cf.br ^end(%4 : i32)
^end(%r: i32):
  return %r, %1, %2 : i32, tensor<2xf32>, tensor<2xi1>
}
"""
VALUES = {
    "xdsl": lambda: XDSL.parse(MLIR),
    "iree": lambda: IREE.parse(MLIR),
    "jaxlib": lambda: JAXLIB.parse(MLIR),
    "relax": programs.SMALL["Relax with dynamic shapes"],
    "tir": programs.scheduled,
}
OPTIONS = {}, {"ignore": {"name", "attrs"}, "commutative": True}
PINNED = {
    "xdsl": [
        "0137c07205e83ae3d98a46ecf98d447339a8ea86485e3ad71ea5bfaa51d58be4",
        "01b466dc8d39354ee1c211fbbfefa03815bafa820342aee162a838de41269a5e",
    ],
    "iree": [
        "01000c4402382d3d8c9ce6016924517028d989f2449173195bdb5ac99bcef962",
        "01de532b91e5b362526bbe0f8be36d2181084940d3f397fe9d921707b24c03f5",
    ],
    "jaxlib": [
        "01000c4402382d3d8c9ce6016924517028d989f2449173195bdb5ac99bcef962",
        "013f963b6bf450809562346eaf91f0d6a6a361a4c5d9e8d5089a5dc6673141c8",
    ],
    "relax": [
        "01239088c490a516157d9a0ebedfc3270904b4cde6275521c616f1e44f35d861",
        "01575e517f08f691c4ddfbd2aa2e7f4bb5d96f894ef7edd73685be0b14101f97",
    ],
    "tir": [
        "018d3d3394ed833680ed8e2a566775b2c846f5c545ec46525e4ddee5828be504",
        "017f87444eec67daabd86d5bea83cf00b11307401fbaaa8f79523d5f13ae6c80",
    ],
}


@pytest.mark.parametrize("name", VALUES)
def test_fingerprints_stay_as_they_were(name):
    value = VALUES[name]()
    assert [sh.fingerprint(value, **options).hex() for options in OPTIONS] == PINNED[name]
