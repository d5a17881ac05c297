"""The qiskit example, against qiskit's own equality of DAGs and its operators."""

import gc
import math
import random
import runpy
from pathlib import Path

import pytest
import structhash as sh
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Gate, Parameter
from qiskit.circuit.classical import expr
from qiskit.circuit.library import CXGate, QFTGate
from qiskit.converters import circuit_to_dag
from qiskit.quantum_info import Operator

example = runpy.run_path(Path(__file__).parent.parent / "examples" / "qiskit_circuits.py")
ANGLE = Parameter("angle")


@pytest.fixture(scope="module", autouse=True)
def leave_no_garbage():
    """A circuit's branches outlast it by one collection, and other tests count garbage."""
    yield
    while gc.collect():
        pass


def random_step(rng, is_unitary):
    (a, b), bit, angle = rng.sample(range(4), 2), rng.randrange(2), rng.choice([0.5, 1.5])

    def branch(circuit):
        with circuit.if_test((circuit.clbits[bit], 1)):
            circuit.rx(angle, a)

    steps = [lambda c: c.h(a), lambda c: c.rz(angle, a), lambda c: c.cx(a, b)]
    others = [lambda c: c.measure(a, bit), lambda c: c.rx(angle * ANGLE, a), branch]
    return rng.choice(steps if is_unitary else steps + others)


def built(*steps):
    circuit = QuantumCircuit(4, 2)
    for step in steps:
        step(circuit)
    return circuit


def test_verdicts_are_those_of_qiskits_dags():
    rng, verdicts = random.Random(1), []
    for _ in range(300):
        is_unitary = rng.random() < 0.3
        steps = [random_step(rng, is_unitary) for _ in range(rng.randint(2, 7))]
        first = built(*steps)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(steps) - 1)
            steps[at], steps[at + 1] = steps[at + 1], steps[at]
        if rng.random() < 0.2:
            steps[at] = random_step(rng, is_unitary)
        second = built(*steps)
        verdicts.append(circuit_to_dag(first) == circuit_to_dag(second))
        assert sh.structural_equal(first, second) == verdicts[-1]
        assert (sh.fingerprint(first) == sh.fingerprint(second)) == verdicts[-1]
        if is_unitary and verdicts[-1]:
            assert Operator(first) == Operator(second)
    assert 75 < sum(verdicts) < 225


def test_every_detail_counts():
    def custom(step):
        inner = QuantumCircuit(1, name="custom")
        step(inner)
        return lambda c: c.append(inner.to_gate(), [0])

    def conditional(condition):
        return lambda c: c.if_test(
            condition(c), built(lambda inner: inner.x(0)), c.qubits, c.clbits
        )

    steps = [
        lambda c: None,
        lambda c: setattr(c, "global_phase", math.pi),
        lambda c: c.cx(0, 1),
        lambda c: c.cx(1, 0),
        lambda c: c.append(CXGate(ctrl_state=0), [0, 1]),
        lambda c: c.rz(0.5, 0),
        lambda c: c.rz(math.nextafter(0.5, 1), 0),
        lambda c: c.rz(ANGLE, 0),
        lambda c: c.rz(Parameter("other"), 0),
        lambda c: c.rz(ANGLE * 0.1, 0),
        lambda c: c.rz(ANGLE * math.nextafter(0.1, 1), 0),
        lambda c: c.rz(-(ANGLE**2), 0),
        lambda c: c.rz((-ANGLE) ** 2, 0),
        lambda c: c.measure(0, 0),
        lambda c: c.measure(0, 1),
        lambda c: c.delay(5, 0, unit="ns"),
        lambda c: c.delay(5, 0, unit="us"),
        lambda c: c.unitary([[0, 1], [1, 0]], 0),
        lambda c: c.unitary([[1, 0], [0, -1]], 0),
        lambda c: c.append(QFTGate(3), [0, 1, 2]),
        custom(lambda inner: inner.x(0)),
        custom(lambda inner: inner.h(0)),
        conditional(lambda c: (c.clbits[0], 1)),
        conditional(lambda c: (c.clbits[1], 1)),
        conditional(lambda c: (c.cregs[0], 1)),
        conditional(lambda c: (c.cregs[0], 2)),
    ]
    assert sh.dedup([built(step) for step in steps * 2]) == [*range(len(steps))] * 2


def test_the_layout_of_a_transpiled_circuit_counts():
    def placed(layout):
        return transpile(QuantumCircuit(2), coupling_map=[[0, 1]], initial_layout=layout)

    assert sh.dedup([placed([0, 1]), placed([1, 0]), placed([0, 1])]) == [0, 1, 0]


@pytest.mark.parametrize(
    "step",
    [
        lambda c: c.append(Gate("x", 1, []), [0]),
        lambda c: c.add_var("flag", True),
        lambda c: c.for_loop(range(2), None, QuantumCircuit(1), [0], []),
        lambda c: c.if_test(expr.logic_not(c.clbits[0]), QuantumCircuit(1), [0], []),
    ],
)
def test_what_is_not_read_is_refused(step):
    with pytest.raises(ValueError, match="cannot compare"):
        sh.fingerprint(built(step))


def test_the_example_finds_the_changed_angle(capsys):
    example["main"]()
    output = capsys.readouterr().out
    assert "Same instruction lists: False\nSame circuits: True" in output
    assert '["gates"].labels[4]["params"][0]: values differ' in output
