"""Compares qiskit's circuits as graphs, so that gates on disjoint wires may come in any order."""

import structhash as sh
from qiskit.circuit import Barrier, Clbit, IfElseOp, ParameterExpression, WhileLoopOp
from qiskit.circuit import QuantumCircuit as Circuit
from qiskit.circuit.library import UnitaryGate, get_standard_gate_name_mapping

# These are known by their names and parameters. Any other operation also needs a definition.
PRIMITIVES = {gate.base_class for gate in get_standard_gate_name_mapping().values()}
PRIMITIVES |= {Barrier, UnitaryGate, IfElseOp, WhileLoopOp}


def parameter(value):
    if isinstance(value, ParameterExpression):
        return {"expression": str(value), "of": {each.name for each in value.parameters}}
    return value  # A number, a matrix, or a branch's circuit.


def describe(circuit, instruction):
    """Return all that counts of an instruction, and the wires that it touches."""
    op, wires = instruction.operation, [*instruction.qubits, *instruction.clbits]
    cls = getattr(op, "base_class", type(op))
    label = {"name": op.name, "class": cls.__name__, "label": getattr(op, "label", None)}
    if cls not in PRIMITIVES:
        label["definition"] = getattr(op, "definition", None)
        if label["definition"] is None:
            raise ValueError(f"cannot compare {op.name}, which has no definition")
    label["params"] = [parameter(value) for value in op.params]
    label["unit"] = getattr(op, "unit", None)
    label["qubits"] = indices(circuit, instruction.qubits)
    label["clbits"] = indices(circuit, instruction.clbits)
    if cls in (IfElseOp, WhileLoopOp):
        if not isinstance(op.condition, tuple):
            raise ValueError("cannot compare a condition that is a classical expression")
        target, value = op.condition
        tested = [target] if isinstance(target, Clbit) else list(target)
        label["condition"] = indices(circuit, tested), int(value)
        wires += [bit for bit in tested if bit not in wires]
    return label, wires


def indices(circuit, bits):
    return [circuit.find_bit(bit).index for bit in bits]


def circuit_key(circuit):
    if circuit.num_identifiers:
        raise ValueError("cannot compare a circuit with classical variables or stretches")
    # A node is an instruction's index, and its operands are those before it on its wires.
    labels, operands, last = [], [], {}
    for index, instruction in enumerate(circuit.data):
        label, wires = describe(circuit, instruction)
        labels.append(label)
        operands.append([last.get(wire) for wire in wires])
        last.update(dict.fromkeys(wires, index))
    layout = circuit.layout
    return {
        "gates": sh.graph(
            range(len(labels)), inputs=operands.__getitem__, label=labels.__getitem__
        ),
        "size": (circuit.num_qubits, circuit.num_clbits),
        "registers": [(register.name, indices(circuit, register)) for register in circuit.cregs],
        "parameters": [each.name for each in circuit.parameters],
        "phase": parameter(circuit.global_phase),
        "layout": layout and (layout.initial_index_layout(), layout.final_index_layout()),
    }


sh.register(Circuit, key=circuit_key, key_covers_subclasses=True)


def bell_pairs(pairs, angle):
    circuit = Circuit(4)
    for control, target in pairs:
        circuit.h(control)
        circuit.cx(control, target)
    circuit.rz(angle, 3)
    circuit.measure_all()
    return circuit


def main() -> None:
    first, reordered = bell_pairs([(0, 1), (2, 3)], 0.5), bell_pairs([(2, 3), (0, 1)], 0.5)
    print("Same instruction lists:", list(first.data) == list(reordered.data))
    print("Same circuits:", sh.structural_equal(first, reordered))
    print("Cache key:", sh.fingerprint(first).hex())
    print(sh.first_mismatch(first, bell_pairs([(2, 3), (0, 1)], 0.25)))


if __name__ == "__main__":
    main()
