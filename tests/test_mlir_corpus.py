"""Every MLIR file of xDSL's tests, under single mutations and against MLIR's own equivalence."""

import collections
import contextlib
import random
import re
import warnings

import mlir_corpus
import pytest
import structhash as sh
from mlir_frontends import IREE, JAXLIB, MODULES, XDSL
from xdsl.dialects import builtin

# Our options, by the flags that make MLIR ask the same question.
LOCATIONS, ATTRIBUTES, PROPERTIES, COMMUTATIVITY = 1, 2, 4, 8
OPTIONS = {
    LOCATIONS | COMMUTATIVITY: {},
    COMMUTATIVITY: {"include": {"location"}},
    LOCATIONS: {"commutative": True},
    LOCATIONS | COMMUTATIVITY | ATTRIBUTES: {"ignore": {"attributes"}},
    LOCATIONS | COMMUTATIVITY | PROPERTIES: {"ignore": {"properties"}},
    ATTRIBUTES | PROPERTIES: {
        "ignore": {"attributes", "properties"},
        "include": {"location"},
        "commutative": True,
    },
}


def renamed(text):
    """The same program with other names for its values and blocks."""
    token = r'//[^\n]*|"(?:[^"\\\n]|\\.)*"|([%^])([\w$.-]+)'
    return re.sub(
        token, lambda found: f"{found[1]}renamed_{found[2]}_" if found[1] else found[0], text
    )


def parsable(mlir, files):
    for file in files:
        text = file.read_text(encoding="utf-8")
        try:
            module = mlir.parse(text)
        except Exception:  # The corpus tests error messages too.
            continue
        yield file, text, module


def is_refused(module):
    try:
        sh.structural_hash(module)
    except TypeError as error:
        if not re.search(
            "dense_resource<.*> is missing|an attribute of one name|an alias", str(error)
        ):
            raise
        return True
    return False


def report(title, counts):
    print(f"\nCOUNTS {title}: {dict(counts)}")


@contextlib.contextmanager
def assigned(container, key, value):
    old = container[key]
    container[key] = value
    yield
    container[key] = old


def flipped(attribute, choose):
    """A constant with one of the bits that count changed."""
    data = bytearray(attribute.data.data)
    size = attribute.type.element_type.compile_time_size
    position = size * choose(range(len(data) // size))
    is_boolean = str(attribute.type.element_type) in ("i1", "complex<i1>")
    data[position] = not data[position] if is_boolean else data[position] ^ 1
    return attribute.new([attribute.type, builtin.BytesAttr(bytes(data))])


def xdsl_mutations(module, choose):
    """For each kind of mutation that the module has a place for, a context that makes one."""
    operations = list(module.walk())
    other = builtin.StringAttr("mutated")
    values = [value for operation in operations for value in operation.results]
    values += [v for op in operations for r in op.regions for b in r.blocks for v in b.args]
    places = collections.defaultdict(list)
    places["type"] = [(vars(value), "_type", builtin.IntegerType(77)) for value in values]
    for operation in operations:
        for index, operand in enumerate(operation.operands):
            if (value := choose(values)) is not operand:
                places["operand"].append((operation.operands, index, value))
        for index, successor in enumerate(operation.successors):
            others = [block for block in successor.parent.blocks if block is not successor]
            places["successor"] += [(operation.successors, index, block) for block in others]
        for kind, table in ("attribute", operation.attributes), ("property", operation.properties):
            for key, value in table.items():
                places[kind].append((table, key, other))
                if isinstance(value, builtin.DenseIntOrFPElementsAttr) and value.data.data:
                    places["constant bit"].append((table, key, flipped(value, choose)))
    for kind, found in places.items():
        for _ in range(3 if found else 0):
            yield kind, assigned(*choose(found))


def test_xdsl_corpus():
    counts, choose = collections.Counter(), random.Random(0).choice
    with warnings.catch_warnings(action="ignore"):
        for file, text, module in parsable(XDSL, mlir_corpus.files()):
            counts["parsed"] += 1
            if is_refused(module):
                counts["refused"] += 1
                continue
            second, other = XDSL.parse(text), XDSL.parse(renamed(text))
            # Some dialects' syntax takes the names of ports from the names of values.
            if any("renamed_" in repr(op.properties | op.attributes) for op in other.walk()):
                counts["names are attributes"] += 1
                other = module.clone()
            for copy in (second, other):
                assert sh.first_mismatch(module, copy) is None, file
                assert sh.fingerprint(module) == sh.fingerprint(copy), file
            key = sh.StructuralKey(module)
            for kind, mutation in xdsl_mutations(second, choose):
                with mutation:
                    assert not sh.structural_equal(key, second), (file, kind)
                    assert not sh.structural_equal(module, second), (file, kind)
                counts[kind] += 1
            assert sh.structural_equal(key, second), file
            assert sh.dedup([module, second, other]) == [0, 0, 0], file
    report("xDSL", counts)
    assert counts["parsed"] > 500
    assert counts["refused"] + counts["names are attributes"] < 20
    assert all(counts[kind] > 20 for kind in ("operand", "type", "attribute", "property"))
    assert all(counts[kind] > 20 for kind in ("successor", "constant bit"))


def mutate(mlir, module, kind, choose):
    """Change one thing in a module of the bindings. Returns whether there was a place for it."""
    ir, operations = mlir.ir, mlir.walk(module)

    def some(holds):
        found = [operation for operation in operations if holds(operation)]
        return found and [choose(found)]

    def inherent(operation):
        changeable = ("predicate", "value", "sym_name", "overflowFlags")
        is_ours = operation.name.startswith(("arith.", "func.func"))
        return [name for name in changeable if is_ours and name in operation.attributes]

    with module.context:
        if kind == "location":
            for operation in (changed := some(lambda op: True)):
                operation.location = ir.Location.file("mutated", 1, 1)
        elif kind == "attribute":
            for operation in (changed := some(lambda op: True)):
                operation.attributes["x.mutated"] = ir.UnitAttr.get()
        elif kind == "property":
            for operation in (changed := some(inherent)):
                name = choose(inherent(operation))
                changed_to = {"sym_name": '"mutated"', "overflowFlags": "#arith.overflow<nuw>"}
                operation.attributes[name] = ir.Attribute.parse(changed_to.get(name, "77 : i64"))
        elif kind == "type":
            for operation in (changed := some(lambda op: len(op.results))):
                operation.results[0].set_type(ir.IntegerType.get_signless(77))
        elif kind == "successor":
            for operation in (changed := some(lambda op: len(op.successors))):
                operation.successors[0] = operation.block.region.blocks[0]
        else:
            for operation in (
                changed := some(lambda op: len(set(op.operands)) == len(op.operands) == 2)
            ):
                a, b = operation.operands
                operation.operands[0], operation.operands[1] = (b, a) if kind == "swap" else (a, a)
    return bool(changed)


KINDS = ("location", "attribute", "property", "type", "successor", "operand", "swap")


@pytest.fixture
def mlir_files():
    # One of the files that are meant to be invalid crashes MLIR's parser.
    yield [file for file in mlir_corpus.files() if "invalid" not in file.name]
    MODULES.clear()


def test_verdicts_agree_with_mlir(mlir_files):
    counts, choose = collections.Counter(), random.Random(0).choice
    for file, text, module in parsable(IREE, mlir_files):
        counts["parsed"] += 1
        if is_refused(module):
            counts["refused"] += 1
            continue
        before = module.get_asm(print_generic_op_form=True)
        assert sh.first_mismatch(module, IREE.parse(renamed(text))) is None, file
        assert sh.fingerprint(module) == sh.fingerprint(IREE.parse(text)), file
        if not module.is_structurally_equivalent(module.clone(ip=False)):
            assert has_forward_reference(module), file
            counts["MLIR calls it unequal to its clone"] += 1
            continue
        for kind in ("nothing", *KINDS):
            copy = module.clone(ip=False).operation
            if kind != "nothing" and not mutate(IREE, copy, kind, choose):
                continue
            for flags, options in OPTIONS.items():
                verdict = module.is_structurally_equivalent(
                    copy, IREE.ir.OperationEquivalenceFlags(flags)
                )
                assert sh.structural_equal(module, copy, **options) is verdict, (file, kind, flags)
                counts["equal" if verdict else "unequal"] += 1
        assert module.get_asm(print_generic_op_form=True) == before, file
    report("IREE", counts)
    assert counts["parsed"] > 200
    assert counts["refused"] < 10
    assert min(counts["equal"], counts["unequal"]) > 2000


def has_forward_reference(module):
    seen = set()
    for operation in IREE.walk(module):
        uses = [value for value in operation.operands if isinstance(value, IREE.ir.OpResult)]
        arguments = [v for v in operation.operands if isinstance(v, IREE.ir.BlockArgument)]
        if not seen.issuperset(uses) or not seen.issuperset(
            value.owner for value in arguments if value.owner != operation.block
        ):
            return True
        seen.update(operation.results, [] if operation == module else [operation.block])
    return False


def test_the_python_api_reads_what_the_c_api_reads(mlir_files):
    counts, choose = collections.Counter(), random.Random(0).choice
    for file, text, module in parsable(JAXLIB, mlir_files):
        if is_refused(module):
            continue
        counts["parsed"] += 1
        key = sh.StructuralKey(module)
        assert sh.structural_equal(key, JAXLIB.parse(renamed(text))), file
        copy = module.clone(ip=False).operation
        if any(mutate(JAXLIB, copy, choose(KINDS[1:]), choose) for _ in range(2)):
            assert not sh.structural_equal(key, copy), file
            counts["mutated"] += 1
        # The packages differ in version and dialects. What they print alike, they must read alike.
        for _, _, twin in parsable(IREE, [file]):
            prints = [one.get_asm(print_generic_op_form=True) for one in (module, twin)]
            dialects = [
                [op.context.is_registered_operation(op.name) for op in mlir.walk(one)]
                for mlir, one in ((JAXLIB, module), (IREE, twin))
            ]
            if prints[0] == prints[1] and dialects[0] == dialects[1]:
                assert sh.first_mismatch(key, twin) is None, file
                counts["equal in both packages"] += 1
    report("jaxlib", counts)
    assert min(counts.values()) > 100
