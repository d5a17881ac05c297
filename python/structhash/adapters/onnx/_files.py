"""Loads a model without its external data, and saves one so that no failure can harm a file."""

import contextlib
import itertools
import mmap
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from structhash._atomic import creating, replacing
from structhash._core import map_file
from structhash.adapters.onnx import _wire
from structhash.adapters.onnx._protos import External, Protos
from structhash.adapters.onnx._reader import Reader
from structhash.adapters.onnx._roots import ModelFile, read_model

Progress: TypeAlias = Callable[[int, int], object]

_LFS_POINTER = b"version https://git-lfs"
_IR_VERSION_TAG = b"\x08"
"""What protobuf writes first of a model."""
_LARGEST_MODEL = 1 << 31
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
        stored = memoryview(map_file(os.fspath(path)).data if os.path.isfile(path) else file.read())
    if not stored:
        raise ValueError("the file is empty; export or download the model again")
    if stored[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise ValueError("the file is a Git LFS pointer; fetch the model with `git lfs pull`")
    with contextlib.suppress(DecodeError, ValueError):
        rest, taken = split(stored)
        proto = onnx.ModelProto.FromString(rest)
        if proto.HasField("graph") and proto.ir_version:
            left = [(proto.graph.initializer[position], raw) for position, raw in taken.items()]
            return ModelFile(proto, Path(path).absolute(), {id(each[0]): each for each in left})
    raise ValueError(
        "the file is not an ONNX model, or is cut short; export or download the model again"
    )


def save(
    model: ModelFile, path: str | os.PathLike[str], progress: Progress | None = None
) -> list[Path]:
    """Write a model, and its external data to one new file beside it, all or nothing.

    The data goes to `PATH.data`, or if that is taken, to `PATH.1.data` and so on. Data of such a
    name that only the replaced model used is removed. From then on, `model` means the new files.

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


def external_data(reader: Reader) -> tuple[External, set[Path]]:
    """Return the external tensors of a `ModelFile` that has been read, and their files."""
    frontend = reader.frontend
    assert isinstance(frontend, Protos) and frontend.folder is not None
    return frontend.external, frontend.folder.files


def save_with(
    model: ModelFile,
    external: tuple[External, set[Path]],
    path: str | os.PathLike[str],
    progress: Progress | None,
) -> list[Path]:
    """`save`, for a model whose `external_data` is known."""
    target, (tensors, inputs) = Path(path).absolute(), external
    if Path(os.path.realpath(target)) in inputs:
        raise ValueError(f"{path} holds the model's external data; choose another name")
    is_in_place = os.path.realpath(target) == os.path.realpath(model.path)
    own_data = re.compile(rf"{re.escape(target.name)}(\.\d+)?\.data")
    earlier = [
        file
        for file in (target.parent.iterdir() if target.is_file() else ())
        if own_data.fullmatch(file.name) and _holds(target, _location(file), if_unreadable=False)
        if is_in_place or Path(os.path.realpath(file)) not in inputs
    ]
    with _moved(tensors, target, progress) as data, replacing(target) as output:
        left = (model._left_in_file.get(id(each)) for each in model.proto.graph.initializer)
        taken = [each and each[1] for each in left]
        output.writelines(_wire.put_back(model.proto.SerializeToString(), taken))
    model.path = target
    for file in earlier:
        if not any(_mentions(other, file) for other in target.parent.iterdir()):
            with contextlib.suppress(OSError):
                file.unlink()
    return [target, *data]


@contextlib.contextmanager
def _moved(tensors: External, target: Path, progress: Progress | None) -> Iterator[list[Path]]:
    """Copy the tensors to a new file and point them at it, or if the block fails, undo both."""
    if not tensors:
        yield []
        return
    suffixes = itertools.chain([""], (f".{number}" for number in itertools.count(1)))
    names = (target.with_name(f"{target.name}{suffix}.data") for suffix in suffixes)
    data = next(name for name in names if not os.path.lexists(name) and not _mentions(target, name))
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
        if not _mentions(target, data):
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


def _location(data: Path) -> bytes:
    """Return how a model spells that a tensor lies in this file, beside it."""
    return onnx.StringStringEntryProto(key="location", value=data.name).SerializeToString()


def _mentions(model: Path, data: Path) -> bool:
    """Whether a file of any name may be a model that uses the data."""
    return _holds(model, os.fsencode(data.name), if_unreadable=os.path.lexists(data))


def _holds(model: Path, text: bytes, if_unreadable: bool) -> bool:
    try:
        if not model.is_file() or not 0 < model.stat().st_size <= _LARGEST_MODEL:
            return False
        with (
            open(model, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as stored,
        ):
            is_model = model.suffix.lower() == ".onnx" or stored[:1] == _IR_VERSION_TAG
            return is_model and stored.find(text) >= 0
    except OSError:
        return if_unreadable
