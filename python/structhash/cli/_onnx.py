"""ONNX files, for the commands."""

import functools
import os
from pathlib import Path

from structhash._core import OnnxTerm, StructuralKey
from structhash.adapters.onnx._deduplicate import merge_repeats
from structhash.adapters.onnx._files import external_data, load_in_place, save, save_with
from structhash.adapters.onnx._roots import Root, read_model
from structhash.cli._files import Merge, Part
from structhash.cli._terminal import Progress


class OnnxProgram:
    is_slow_to_load = False
    lists_every_tensor = True

    def __init__(self, path: Path) -> None:
        self.model = load_in_place(path)
        # Now, so that a fault is told with the name of its file.
        self._reader, self._term = read_model(self.model)

    @functools.cached_property
    def root(self) -> object:
        self._reader.put_in_order()
        return Root(self._term)

    def files(self) -> set[Path]:
        _, folder = external_data(self._reader)
        return {Path(os.path.realpath(self.model.path)), *folder.files}

    def parts(self) -> tuple[object, list[Part]]:
        root, reader, graphs, parts = self.root, self._reader, self._reader.graphs, []
        for number, source in enumerate(reader.functions):
            callees = graphs.callees(number)
            calls = [callee is not None for callee in callees]
            value = OnnxTerm(graphs, number, is_anonymous=True), calls
            read = functools.partial(StructuralKey, value)
            used = [callee for callee in callees if callee is not None]
            parts.append(
                Part("function", reader.label(number), source.ByteSize(), read, None, used)
            )
        for body in reader.main, *range(len(reader.functions)):
            inside = None if body == reader.main else body
            parts += [
                Part("weight", n, w.nbytes, w.content, inside) for n, w in graphs.weights(body)
            ]
        return root, parts

    def deduplicate(self) -> list[Merge]:
        report = merge_repeats(self.model, self._reader)
        return [Merge(old.kind, old.name, new.name) for old, new in report]

    def save(self, output: Path, progress: Progress) -> set[Path]:
        tensors, _ = external = external_data(self._reader)
        if tensors:  # Only reading it again tells which of them are left.
            return set(save(self.model, output, progress))
        return set(save_with(self.model, external, output, progress))
