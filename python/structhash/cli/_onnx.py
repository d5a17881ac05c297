"""ONNX files, for the commands."""

import functools
import os
from pathlib import Path

from structhash._core import StructuralKey
from structhash.adapters.onnx import deduplicate, save
from structhash.adapters.onnx._files import load_in_place
from structhash.adapters.onnx._protos import Protos
from structhash.adapters.onnx._roots import Root, translate_model
from structhash.adapters.onnx._terms import Graph
from structhash.adapters.onnx._weights import Weight, weights_in
from structhash.cli._files import Merge, Part
from structhash.cli._terminal import Progress


class OnnxProgram:
    is_slow_to_load = False
    lists_every_tensor = True

    def __init__(self, path: Path) -> None:
        self.model = load_in_place(path)
        # Now, so that a fault is told with the name of its file.
        self._reader, self._term = translate_model(self.model)

    @property
    def root(self) -> object:
        return Root(self._term)

    def files(self) -> set[Path]:
        frontend = self._reader.frontend
        assert isinstance(frontend, Protos) and frontend.folder is not None
        return {Path(os.path.realpath(self.model.path)), *frontend.folder.files}

    def parts(self) -> tuple[object, list[Part]]:
        reader = self._reader
        numbers = {reader.functions[key]: number for number, key in enumerate(reader.sources)}
        parts = []
        for function, source in zip(numbers, reader.sources.values(), strict=True):
            callees = function.body.callees()
            calls = [callee is not None for callee in callees]
            read = functools.partial(StructuralKey, (function, calls), ignore={"name", "function"})
            used = [numbers[callee] for callee in callees if callee]
            parts.append(Part("function", function.label, source.ByteSize(), read, callees=used))
        for inside, key in [(None, None), *enumerate(reader.sources)]:
            weights = [named for graph in reader.bodies[key].graphs for named in _weights(graph)]
            parts += [Part("weight", name, w.nbytes, w.content, inside) for name, w in weights]
        return self.root, parts

    def deduplicate(self) -> list[Merge]:
        return [Merge(old.kind, old.name, new.name) for old, new in deduplicate(self.model).report]

    def save(self, output: Path, progress: Progress) -> set[Path]:
        return set(save(self.model, output, progress))


def _weights(graph: Graph) -> list[tuple[str, Weight]]:
    held: list[tuple[str, object]] = [(each.value.label, each.default) for each in graph.inputs]
    held += [(each.value.label, each.tensor) for each in graph.initializers]
    for node in graph.listed:
        held += [(node.result_label(), value) for value in node.attributes.values()]
    return [(name, weight) for name, value in held for weight in weights_in(value)]
