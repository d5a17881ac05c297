"""Removes repeated operations and functions."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any, cast

from xdsl.dialects import builtin, func
from xdsl.ir import Attribute, Data, Operation, ParametrizedAttribute
from xdsl.rewriter import Rewriter

from structhash.adapters.mlir._passes._program import describe, fact_of, is_table, walk
from structhash.adapters.mlir._shapes import unescaped
from structhash.adapters.mlir._xdsl import Xdsl
from structhash.passes._report import Change, Report


def _erase(operation: Operation) -> None:
    # xDSL's own erasure recurses, so the regions are emptied first.
    for inner in reversed(walk(operation)[1:]) if operation.regions else ():
        Rewriter.erase_op(inner, safe_erase=False)
    Rewriter.erase_op(operation)


def cse(module: Operation) -> Report:
    operations = walk(module)
    program = describe(module, [*map(fact_of, operations)])
    steps = program.plan_cse(only_constants=False).steps()
    changes = [Change(operations[duplicate], operations[kept]) for duplicate, kept in steps]
    for duplicate, kept in changes:
        for old, new in zip(duplicate.results, kept.results, strict=True):
            old.replace_all_uses_with(new)
        _erase(duplicate)
    return Report.of(changes)


def dedup_functions(module: Operation, commutative: bool) -> Report:
    operations = walk(module)
    program = describe(module, [*map(fact_of, operations)])
    functions = {
        index: function
        for index, function in enumerate(operations)
        if type(function) is func.FuncOp
        and function.body.first_block is not None
        and is_table(function.parent_op())
    }
    references = _references(operations, list(functions.values()))
    candidates = [
        (
            index,
            function.sym_visibility != builtin.StringAttr("private"),
            function not in references,
        )
        for index, function in functions.items()
    ]
    changes = []
    for index, kept, is_removed in program.plan_dedup(candidates, commutative):
        duplicate = functions[index]
        for table, key in references[duplicate]:
            table[key] = builtin.SymbolRefAttr(functions[kept].sym_name)
        if is_removed:
            _erase(duplicate)
        changes.append(Change(duplicate, functions[kept]))
    return Report.of(changes)


def _references(
    operations: list[Operation], functions: list[func.FuncOp]
) -> dict[Operation, list[tuple[dict[str, Attribute], str]]]:
    """Return where each function is referred to, if all those references can be rewritten.

    One can be if it is a whole attribute, and its user's nearest table is the function's. Any other
    mention of a name keeps every function of that name where it is.
    """
    root = operations[0]
    may_be_table = {cls: Xdsl().traits(cls)[2] for cls in set(map(type, operations))}
    named = {(function.parent_op(), function.sym_name.data): function for function in functions}
    references: dict[Operation, list[tuple[dict[str, Attribute], str]]] = {f: [] for f in functions}
    tables: dict[Operation | None, Operation | None] = {root: None}
    others: list[object] = []
    for operation in operations:
        if operation is not root:
            parent = operation.parent_op()
            tables[operation] = parent if may_be_table[cast(Any, type(parent))] else tables[parent]
        table = None if may_be_table[type(operation)] else tables[operation]
        for holder in operation.properties, operation.attributes:
            for key, value in holder.items():
                is_flat = type(value) is builtin.SymbolRefAttr and not value.nested_references.data
                if is_flat and (target := named.get((table, cast(Any, value).root_reference.data))):
                    references[target].append((holder, key))
                else:
                    others.append(value)
        others += operation.result_types
        others += [t for region in operation.regions for b in region.blocks for t in b.arg_types]
    pinned = set(_mentioned_names(others))
    return {f: references[f] for f in functions if f.sym_name.data not in pinned}


def _mentioned_names(pending: list[object]) -> Iterator[str]:
    seen = {}
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        match value:
            case builtin.SymbolRefAttr():
                yield from (name.data for name in (value.root_reference, *value.nested_references))
            case builtin.UnregisteredAttr():
                mentions = re.findall(r'@(?:"((?:[^"\\]|\\.)*)"|([\w$.]+))', value.value.data)
                yield from (unescaped(quoted) or bare for quoted, bare in mentions)
            case ParametrizedAttribute():
                pending += value.parameters
            case Data():
                pending.append(value.data)
            case Mapping():
                pending += value.values()
            case tuple() | frozenset():
                pending += value
            case _ if dataclasses.is_dataclass(value):
                pending += [getattr(value, field.name) for field in dataclasses.fields(value)]
