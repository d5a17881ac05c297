"""Loads a model without its external data, and saves one so that no failure can harm a file."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from structhash._atomic import creating, replacing
from structhash._core import map_file
from structhash.adapters.onnx import _wire
from structhash.adapters.onnx._external import Folder, require_unchanged
from structhash.adapters.onnx._protos import External, Protos
from structhash.adapters.onnx._reader import Reader
from structhash.adapters.onnx._roots import ModelFile, read_model

type Progress = Callable[[int, int], object]

_LFS_POINTER = b"version https://git-lfs"
_LOCATION = re.compile(rb"\n\x08location\x12(?=[\x80-\xff]?[\x00-\x7f])")
"""What protobuf writes before the length and the name of a tensor's file."""
_CHUNK = 1 << 24
# A runtime can map a tensor that starts on a page. Small ones are only aligned for SIMD.
_PAGE, _LINE, _PAGED_FROM = 4096, 64, 1 << 20


def load(path: str | os.PathLike[str]) -> ModelFile:
    """Read a model's file. Its external data stays on disk, and is mapped when it is used.

    Raises `ValueError` if the file is not a whole ONNX model.
    """
    return _load(path, lambda stored: (stored, {}))


def load_in_place(path: Path) -> ModelFile:
    """Like `load`, but large initializers stay in the file, so `proto` is not for other code."""
    # Windows cannot replace a file that is mapped.
    return load(path) if os.name == "nt" else _load(path, _wire.take_out)


def _load(
    path: str | os.PathLike[str], split: Callable[[memoryview], tuple[Any, dict[int, memoryview]]]
) -> ModelFile:
    with open(path, "rb") as file:
        mapped = map_file(os.fspath(path)) if os.path.isfile(path) else None
        stored = memoryview(file.read() if mapped is None else mapped.data)
    if not stored:
        raise ValueError("the file is empty; export or download the model again")
    if stored[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise ValueError("the file is a Git LFS pointer; fetch the model with `git lfs pull`")
    with contextlib.suppress(DecodeError, ValueError):
        rest, taken = split(stored)
        proto = onnx.ModelProto.FromString(rest)
        if mapped is not None:
            require_unchanged(mapped)
        if proto.HasField("graph") and proto.ir_version:
            left = [(proto.graph.initializer[position], raw) for position, raw in taken.items()]
            by_id = {id(each[0]): each for each in left}
            return ModelFile(proto, Path(path).absolute(), by_id, mapped if left else None)
    raise ValueError(
        "the file is not an ONNX model, or is cut short; export or download the model again"
    )


def save(
    model: ModelFile, path: str | os.PathLike[str], progress: Progress | None = None
) -> list[Path]:
    """Write a model, and its external data to one new file beside it, all or nothing.

    The data goes to `PATH.data`, or if that is taken, to `PATH.1.data` and so on. No file but
    `path` is changed or removed, since other models may use the data of the one that is replaced.
    From then on, `model` means the new files.

    Args:
        model: What `load` returned.
        path: Where to write it. It may be where it came from.
        progress: Called with the bytes of external data written so far, and their total.

    Returns:
        The files that were written.
    """
    if not isinstance(model, ModelFile):
        raise TypeError("save takes a ModelFile; use onnx.save or onnx_ir.save for their models")
    return save_with(model, external_data(read_model(model)[0]), path, progress)


def external_data(reader: Reader) -> tuple[External, Folder]:
    """Return the external tensors of a `ModelFile` that has been read, and where they lie."""
    frontend = reader.frontend
    assert isinstance(frontend, Protos) and frontend.folder is not None
    return frontend.external, frontend.folder


def save_with(
    model: ModelFile,
    external: tuple[External, Folder],
    path: str | os.PathLike[str],
    progress: Progress | None,
) -> list[Path]:
    """`save`, for a model whose `external_data` is known."""
    target, (tensors, folder) = Path(path).absolute(), external
    if Path(os.path.realpath(target)) in folder.files:
        raise ValueError(f"{path} holds the model's external data; choose another name")
    with _moved(tensors, target, progress) as data, replacing(target) as output:
        left = (model._left_in_file.get(id(each)) for each in model.proto.graph.initializer)
        taken = [each and each[1] for each in left]
        output.writelines(_wire.put_back(model.proto.SerializeToString(), taken))
        folder.require_unchanged()
        if model._mapped is not None:
            require_unchanged(model._mapped)
    model.path = target
    return [target, *data]


def data_files(path: Path) -> set[Path]:
    """Return the files that a model names for its tensors, however little else of it is valid."""
    if not path.is_file():
        return set()
    try:
        rest, _ = _wire.take_out(map_file(os.fspath(path)).data)
    except PermissionError, ValueError:
        return set()
    files = set()
    for found in _LOCATION.finditer(rest):
        length, start = _wire.varint(memoryview(rest), found.end())
        files.add(path.parent / os.fsdecode(rest[start : start + length]))
    return files


@contextlib.contextmanager
def _moved(tensors: External, target: Path, progress: Progress | None) -> Iterator[list[Path]]:
    """Copy the tensors to a new file and point them at it, or if the block fails, undo both."""
    if not tensors:
        yield []
        return
    try:
        target.name.encode()
    except UnicodeEncodeError:
        raise ValueError(
            "a model cannot name data whose name is not UTF-8; choose another"
        ) from None
    suffixes = itertools.chain([""], (f".{number}" for number in itertools.count(1)))
    names = (target.with_name(f"{target.name}{suffix}.data") for suffix in suffixes)
    # Until it is replaced, a model that has lost its data must not find other data there.
    named = data_files(target)
    data = next(name for name in names if not os.path.lexists(name) and name not in named)
    before = [[(entry.key, entry.value) for entry in each.external_data] for each, _ in tensors]
    with creating(data, like=target) as file:
        offsets = _write([stored for _, stored in tensors], file, progress)
    try:
        for (tensor, stored), offset in zip(tensors, offsets, strict=True):
            place = {"location": data.name, "offset": offset, "length": stored.size}
            _point(tensor, [(key, str(value)) for key, value in place.items()])
        yield [data]
    except BaseException:
        # An interrupt may come just after the new model is in place.
        if data not in data_files(target):
            data.unlink()
        for (tensor, _), entries in zip(tensors, before, strict=True):
            _point(tensor, entries)
        raise


def _point(tensor: onnx.TensorProto, entries: list[tuple[str, str]]) -> None:
    del tensor.external_data[:]
    for key, value in entries:
        tensor.external_data.add(key=key, value=value)


def _write(stored: list[NDArray[np.uint8]], file: BinaryIO, progress: Progress | None) -> list[int]:
    """Return where each tensor was written. Those that shared their bytes still do."""
    places = [(array.ctypes.data, array.size) for array in stored]
    distinct = dict(zip(places, stored, strict=True))
    offsets, done, total = {}, 0, sum(size for _, size in distinct)
    for place, array in distinct.items():
        file.write(bytes(-file.tell() % (_PAGE if array.size >= _PAGED_FROM else _LINE)))
        offsets[place] = file.tell()
        for start in range(0, array.size, _CHUNK):
            done += file.write(array[start : start + _CHUNK].data)
            if progress:
                progress(done, total)
    return [offsets[place] for place in places]
