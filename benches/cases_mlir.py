"""MLIR's own objects, reading included, against what xDSL, MLIR's bindings and JAX offer."""

import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import structhash as sh
from harness import Call, Case, Row, check, check_hash, firsts, hardest, race
from mlir_programs import near_miss, operations, parse, program, programs, ssa_function, text

EQUIVALENCE = "`is_structurally_equivalent`"


def iree_flags() -> Any:
    """Those that ask MLIR what `structural_equal` answers by default."""
    from iree.compiler.ir import OperationEquivalenceFlags as Flags

    return Flags.IGNORE_LOCATIONS | Flags.IGNORE_COMMUTATIVITY


def ssa_nodes(size: int) -> Iterator[Row]:
    steps, flags = program(size), iree_flags()
    a, b, miss = map(ssa_function, (steps, steps, near_miss(steps)))
    module = parse("IREE", text(steps, steps, near_miss(steps)))
    x, y, z = nameless(module)
    equal = x.is_structurally_equivalent
    check(not sh.structural_equal(a, miss) and not equal(z, flags), "a near miss is equal")
    ours, theirs = Call(partial(sh.structural_equal, a, b)), Call(partial(equal, y, flags))
    yield race("equality", ours, f"MLIR's {EQUIVALENCE}", theirs, expect=True, target=2)


def xdsl_modules(size: int) -> Iterator[Row]:
    steps = program(size)
    a, b, miss = (parse("xDSL", text(one)) for one in (steps, steps, near_miss(steps)))
    equals = partial(sh.structural_equal, a), a.is_structurally_equivalent
    check(not any(equal(miss) for equal in equals), "a near miss is equal")
    ours, theirs = (Call(partial(equal, b)) for equal in equals)
    headline = "Equality of xDSL modules"
    yield race("equality", ours, "xDSL", theirs, expect=True, target=3, headline=headline)


def nameless(module: Any) -> list[Any]:
    """The peers cannot leave out a name, so all names are made the same for them, off the clock."""
    functions = operations(module)
    for function in functions:
        function.attributes["sym_name"] = functions[0].attributes["sym_name"]
    return functions


def by_text(functions: list[Any]) -> list[int]:
    # Without these flags each print verifies and numbers the whole module.
    return firsts(one.get_asm(use_local_scope=True, assume_verified=True) for one in functions)


def pairwise(functions: list[Any]) -> list[int]:
    kept: dict[int, Any] = {}
    found, flags = [], iree_flags()
    for index, one in enumerate(functions):
        equal = (at for at, other in kept.items() if one.is_structurally_equivalent(other, flags))
        found.append(next(equal, index))
        kept.setdefault(found[-1], one)
    return found


def functions(package: str, target: float, count: int) -> Iterator[Row]:
    listed = programs(count, 30)
    modules = [parse(package, text(*listed)) for _ in range(2)]
    ours = Call(partial(sh.dedup, operations(modules[0]), ignore={"name"}))
    peers = {"printing and hashing": by_text}
    if package == "IREE":
        peers[f"pairwise {EQUIVALENCE}"] = pairwise
    options: dict[str, Any] = {"expect": firsts(map(tuple, listed)), "target": target}
    options["headline"], theirs = f"Dedup of {package}'s functions", nameless(modules[1])
    yield hardest(
        race("dedup", ours, peer, Call(partial(run, theirs)), **options)
        for peer, run in peers.items()
    )


def jax_module(layers: int) -> Iterator[Row]:
    from jax._src import cache_key, compiler, xla_bridge
    from jaxlib import xla_client

    jax = importlib.import_module("jax")  # Parts of it have no types.
    jax.config.update("jax_platforms", "cpu")

    def lowered(scale: float) -> Any:
        def transformer(weights: Any, x: Any) -> Any:
            for query, key, value, up, down in weights:
                normal = jax.nn.standardize(x)
                x += jax.nn.softmax(normal @ query @ (normal @ key).T * scale) @ (normal @ value)
                x += jax.nn.gelu(jax.nn.standardize(x) @ up) @ down
            return x

        matrix = jax.ShapeDtypeStruct((64, 64), "float32")
        return jax.jit(transformer).lower([[matrix] * 5] * layers, matrix).compiler_ir()

    their_key = partial(
        cache_key.get,
        devices=xla_client.DeviceList(tuple(jax.devices())),
        compile_options=compiler.get_compile_options(num_replicas=1, num_partitions=1),
        backend=xla_bridge.get_backend(),
    )
    modules = [lowered(scale) for scale in (0.125, 0.125, 0.25)]
    for key_of in sh.fingerprint, their_key:
        check_hash(key_of, *modules)
    ours, theirs = (Call(partial(key_of, modules[0])) for key_of in (sh.fingerprint, their_key))
    yield race("fingerprint", ours, "JAX's cache key", theirs, target=1)


CASES = [
    Case("MLIR as `ir.ssa` nodes, {:,} operations", ssa_nodes, 10_000),
    Case("MLIR in xDSL, {:,} operations", xdsl_modules, 5_000),
    Case("MLIR in IREE, {:,} functions", partial(functions, "IREE", 2), 1_000),
    Case("MLIR in jaxlib, {:,} functions", partial(functions, "jaxlib", 1), 1_000),
    Case("MLIR from JAX, a transformer of {} layers", jax_module, 24),
]
