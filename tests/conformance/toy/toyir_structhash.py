"""The adapter for `toyir`, as its authors would write it: with public names only."""

import dataclasses

import toyir
from structhash.adapter import Adapter, UnreadableError
from structhash.ir import ssa

EFFECTS = dict.fromkeys(("const", "add", "sub", "call", "repeat", "return"), ssa.PURE)
EFFECTS |= {"load": ssa.READS, "store": ssa.WRITES, "random": ssa.RANDOM}


class Toy(Adapter, name="toyir"):
    classes = (toyir.Module,)

    def translate(self, root, link):
        symbols = {function.name: ssa.Symbol() for function in root.functions}

        def write(builder, block, values):
            for op in block:
                if op.kind not in EFFECTS:
                    raise UnreadableError(f"line {op.line} has the unknown operation {op.kind}")
                is_call = op.kind == "call"
                properties = {"callee": symbols[op.detail]} if is_call else {"value": op.detail}
                inner = [write(ssa.Builder(), op.body, values).region()] if op.body else []
                values[op] = ssa.Value("int")
                node = ssa.Operation(
                    op.kind,
                    [values[operand] for operand in op.operands],
                    [values[op]] if op.name else [],
                    properties=properties,
                    regions=inner,
                    effects=EFFECTS[op.kind],
                    commutative=op.kind == "add",
                    terminator=op.kind == "return",
                )
                builder.append(link(node, op))
            return builder

        def function(own):
            builder = ssa.Builder(*["int"] * len(own.parameters))
            write(builder, own.body, dict(zip(own.parameters, builder.arguments, strict=True)))
            fields = {"symbol": symbols[own.name], "exported": not own.is_private}
            return link(builder.function(own.name, **fields), own)

        return ssa.Module.of(*map(function, root.functions))

    def explain(self, mismatch, around):
        left, right = self.locate(mismatch, around)[-1]
        if not isinstance(left, toyir.Op):
            return mismatch
        reason = f"`{left}` on line {left.line} is not `{right}` on line {right.line}"
        return dataclasses.replace(mismatch, left=left, right=right, reason=reason)

    def merge_operations(self, root, merges):
        kept = dict(merges)
        for block in root.blocks():
            block[:] = [op for op in block if op not in kept]
            for op in block:
                op.operands = [kept.get(operand, operand) for operand in op.operands]
        return root

    def merge_functions(self, root, redirects):
        names = {edit.duplicate.name: edit.kept.name for edit in redirects}
        for call in (op for block in root.blocks() for op in block if op.kind == "call"):
            call.detail = names.get(call.detail, call.detail)
        removed = {edit.duplicate for edit in redirects if edit.is_removed}
        root.functions = [function for function in root.functions if function not in removed]
        return root
