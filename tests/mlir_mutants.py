"""Compares the command's two parsers on texts that differ in one token.

It is run as a program, since MLIR's parser may crash on a mutant. The arguments are a seed, and how
many samples to take.
"""

import collections
import json
import random
import re
import sys
import warnings

import mlir_corpus
import structhash as sh
from iree.compiler import ir
from structhash.cli._xdsl import XdslProgram

TOKEN = re.compile(
    r'"(?:[^"\\\n]|\\.)*"|[%^@#!]?[A-Za-z_][\w$.]*|[%^]\d+|\d+(?:\.\d*(?:e.\d+)?)?|\S'
)
GROUPS = re.compile(r"\w*<[^<>\n]*>|\w*\([^()\n]*\)|\{[^{}\n]*\}|,? ?\w+ = [^,{}<>\n]+")
INSERTS = ["{x.k = 1}", "attributes {x.k}", "<>", "x.k = 1,", "volatile", "private", "inbounds"]
INSERTS += ["fastmath<nnan>", "overflow<nsw>", "exact", "nneg", "disjoint", "unsigned", '""', "-"]
# What MLIR does not know, it keeps as it is written, and xDSL may rightly print otherwise.
UNKNOWN = re.compile(r'"(?!test\.op")\w+\.[\w.]+"\(|#dlti')
LONGEST, MUTANTS = 900, 40

CONTEXT = ir.Context()
CONTEXT.allow_unregistered_dialects = True
CONTEXT.enable_multithreading(False)


def by_mlir(text):
    try:
        return ir.Module.parse(text, CONTEXT)
    except ir.MLIRError, MemoryError:
        return None


def by_xdsl(text):
    program = XdslProgram.__new__(XdslProgram)
    try:
        program.root = program.parse(text)
    except ValueError:
        return None
    return program


def samples():
    """A short function for each sort of operation in the corpus, in MLIR's own print."""
    found = {}
    for file in mlir_corpus.files():
        module = None if "invalid" in file.name else by_mlir(file.read_text(encoding="utf-8"))
        pending = list(module.body.operations) if module else []
        for view in pending:
            operation = view.operation
            pending += [op for region in operation.regions for block in region for op in block]
            sort = operation.name, *operation.attributes
            if sort not in found and (text := alone(operation)):
                found[sort] = text
    return [text for text in found.values() if not UNKNOWN.search(text)]


def alone(operation):
    """A module of one operation, or None if that is long or needs more than its operands."""
    with CONTEXT, ir.Location.unknown():
        module = ir.Module.create()
        inputs = [value.type for value in operation.operands]
        with ir.InsertionPoint(module.body):
            values = ir.Operation.create("test.op", results=inputs).results
            copy = operation.clone().operation
        for index, value in enumerate(values):
            copy.operands[index] = value
        text = None
        if not len(copy.successors) and not len(copy.regions):
            text = module.operation.get_asm(use_local_scope=True) if is_valid(module) else None
        elif len(copy.regions):
            generic = by_mlir(module.operation.get_asm(print_generic_op_form=True))
            text = generic and generic.operation.get_asm(use_local_scope=True)
    return text if text and len(text) < LONGEST else None


def is_valid(module):
    try:
        return module.operation.verify()
    except ir.MLIRError:
        return False


def mutants(text, dice):
    tokens = list(TOKEN.finditer(text))
    for group in GROUPS.finditer(text):
        yield text[: group.start()] + text[group.end() :]
    for token in tokens:
        before, own, after = text[: token.start()], token[0], text[token.end() :]
        yield before + after
        yield f"{before}{dice.choice(tokens)[0]}{after}"
        if own[0].isdigit():
            yield from (f"{before}{other}{after}" for other in ("0", "1", own + "1"))
        if own in ("true", "false"):
            yield f"{before}{str(own == 'false').lower()}{after}"
        yield from (f"{before}{own} {extra}{after}" for extra in INSERTS)


def are_equal(a, b):
    try:
        return sh.structural_equal(a, b)
    except TypeError:  # A refusal.
        return None


def main(seed, count):
    dice, counts, faults = random.Random(seed), collections.Counter(), []
    texts = samples()
    for text in dice.sample(texts, min(count, len(texts))):
        theirs, ours = by_mlir(text), by_xdsl(text)
        if not theirs or not ours:
            counts["sample refused"] += 1
            continue
        try:
            written = ours._exact_text()
        except ValueError:
            counts["not written"] += 1
        else:
            again = by_mlir(written)
            counts["written"] += 1
            if again is None or are_equal(theirs, again) is False:
                faults.append(["written otherwise", text, written])
        different = (
            mutant
            for mutant in sorted(set(mutants(text, dice)), key=lambda each: (len(each), each))
            if (other := by_mlir(mutant)) and are_equal(theirs, other) is False
        )
        different = list(different)
        for mutant in dice.sample(different, min(MUTANTS, len(different))):
            other = by_xdsl(mutant)
            counts["mutant read" if other else "mutant refused"] += 1
            if other and are_equal(ours.root, other.root):
                faults.append(["called equal", text, mutant])
    print(json.dumps({"counts": counts, "faults": faults}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*map(int, sys.argv[1:]))
