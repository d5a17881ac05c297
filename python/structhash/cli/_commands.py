"""`diff`, `hash` and `dedup`."""

import argparse
import collections
import os
import sys
from pathlib import Path
from typing import Any

from structhash._core import fingerprint, first_mismatch, structural_hash
from structhash._mismatch import Mismatch
from structhash._printable import printable
from structhash.cli._files import (
    CommandError,
    Rewritable,
    blaming,
    collect_last_file,
    load,
    suffix_of,
    total_size,
    tracked,
)
from structhash.cli._terminal import (
    BOLD,
    GREEN,
    RED,
    counted,
    paint,
    print_json,
    progress_bar,
    size_text,
)


def diff(options: argparse.Namespace) -> int:
    names = options.left, options.right
    if suffix_of(options.left) != suffix_of(options.right):
        raise CommandError("one file is ONNX and the other MLIR; give two of one kind")
    with progress_bar("Comparing") as progress:
        left, right = (load(name, options.parser) for name in tracked(names, progress))
        skip = options.skip_tensor_content
        try:
            mismatch = first_mismatch(left.root, right.root, skip_tensor_content=skip)
        except TypeError, ValueError:
            for name, program in zip(names, (left, right), strict=True):
                with blaming(name):
                    structural_hash(program.root, skip_tensor_content=skip)
            raise
    if options.json:
        print_json({"equal": mismatch is None, "mismatch": mismatch and _described(mismatch)})
    elif mismatch is not None:
        headline, *lines = map(printable, _text(mismatch).split("\n"))
        print(paint(f"{printable(names[0])} and {printable(names[1])} differ {headline}", BOLD))
        colour = RED
        for line in lines:
            colour = GREEN if line.startswith("  right:") else colour
            print(paint(line, colour))
    return int(mismatch is not None)


def _text(mismatch: Mismatch) -> str:
    text = str(mismatch)
    if hasattr(mismatch, "operations"):
        # The operations are shown, and the path to them is in the library's terms.
        return f"in an operation: {printable(mismatch.reason)}\n{text.partition('\n')[2]}"
    return text


def _described(mismatch: Any) -> dict[str, object]:
    extras = ("place", "node", "attribute", "weight")
    shown = getattr(mismatch, "shown", None) or mismatch.elements or (None, None)
    return {
        "reason": mismatch.reason,
        **{name: getattr(mismatch, name, None) for name in extras},
        "index": mismatch.index,
        **{
            side: None if value is None else str(value)
            for side, value in zip(("left", "right"), shown, strict=True)
        },
        "text": _text(mismatch),
    }


def fingerprints(options: argparse.Namespace) -> int:
    found = []
    for name in options.files:
        try:
            with progress_bar(printable(name)):
                digest = _fingerprint(name, options.parser)
        except CommandError as error:
            options.errors.tell(str(error))
            continue
        found.append({"file": name, "fingerprint": digest})
        if not options.json:
            _print_as_sha256sum(digest, name)
    if options.json:
        print_json({"files": found, "errors": options.errors.told})
    return 0


def _fingerprint(name: str, parser: str) -> str:
    collect_last_file()
    program = load(name, parser)
    with blaming(name):
        return fingerprint(program.root).hex()


def _print_as_sha256sum(digest: str, name: str) -> None:
    escaped = printable(name.replace("\\", "\\\\"))
    line = f"{'\\' * (escaped != name)}{digest}  {escaped}\n"
    sys.stdout.buffer.write(os.fsencode(line))
    sys.stdout.buffer.flush()


def dedup(options: argparse.Namespace) -> int:
    output = Path(options.output)
    if suffix_of(options.input) != suffix_of(options.output):
        raise CommandError(f"{output}: dedup does not convert; give OUT the suffix of IN")
    if not output.parent.is_dir():
        raise CommandError(f"{output}: there is no folder {output.parent}; make it first")
    with progress_bar("Merging") as progress:
        program = load(options.input, options.parser)
        assert isinstance(program, Rewritable)
        before = total_size(program.files())
        with blaming(options.input):
            merges = program.deduplicate()
        with blaming(options.output):
            earlier = _data_files(output)
            files = program.save(output, progress)
    after = total_size(files)
    written = [str(output.with_name(file.name)) for file in sorted(files)]
    unused = sorted(str(file) for file in earlier if os.path.isfile(file))
    if options.json:
        sizes = {"bytes_before": before, "bytes_after": after}
        changes = [merge._asdict() for merge in merges]
        print_json({"files": written, "unused_files": unused, **sizes, "merges": changes})
        return 0
    counts = collections.Counter(merge.kind for merge in merges)
    merged = ", ".join(counted(counts[kind], kind) for kind in ("weight", "node", "function"))
    print(f"Merged {merged}.")
    print(
        f"Wrote {printable(' and '.join(written))}: {size_text(after)}, from {size_text(before)}."
    )
    for file in unused:
        print(printable(f"{output} no longer uses {file}. Delete it if no other model does."))
    return 0


def _data_files(output: Path) -> set[Path]:
    """Return what holds the tensors of the file that is about to be replaced."""
    if output.suffix.lower() != ".onnx":
        return set()
    from structhash.adapters.onnx._files import data_files

    return data_files(output)
