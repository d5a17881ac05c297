"""Finds and maps the files that hold external tensors."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from structhash._core import OnnxWeight, map_file
from structhash._errors import UnreadableError
from structhash.adapters.onnx._frontend import Fetched


def require_unchanged(mapped: Any) -> None:
    """Raise `OSError` if the file of what `map_file` returned has been written to since."""
    mapped.base.require_unchanged()


class Folder:
    """A model's folder.

    Args:
        path: What locations are relative to.
        others: Other folders that a link may lead to.
    """

    def __init__(self, path: Path, others: Iterable[Path] = ()) -> None:
        self._path = path
        self._bounds = [os.path.realpath(bound) for bound in (path, *others)]
        self._mapped: dict[str, NDArray[np.uint8]] = {}
        self.files: set[Path] = set()

    def weight(
        self,
        label: str,
        data_type: int,
        shape: Sequence[int],
        location: str,
        offset: int | None,
        length: int | None,
        segment: tuple[int, int] | None = None,
    ) -> tuple[OnnxWeight, NDArray[np.uint8]]:
        """Return a tensor over its file, and its bytes, having checked that all are there."""
        stored = np.empty(0, np.uint8)
        weight = OnnxWeight(label, data_type, shape, lambda: Fetched(stored), segment)
        if location not in self._mapped:
            self._mapped[location] = self._map(location, label)
        file, start = self._mapped[location], offset or 0
        if length and length != weight.nbytes:
            padding = file[start + weight.nbytes : start + length]
            if padding.size != length - weight.nbytes or padding.any():
                weight.require_bytes(length)
        if start < 0 or start + weight.nbytes > file.size:
            raise UnreadableError(
                f"{self._path / location} has {file.size} bytes, but the tensor {label!r} lies at "
                f"{start} to {start + weight.nbytes}; copy or download that file again"
            )
        stored = file[start : start + weight.nbytes]
        return weight, stored

    def require_unchanged(self) -> None:
        for mapped in self._mapped.values():
            require_unchanged(mapped)

    def _map(self, location: str, label: str) -> NDArray[np.uint8]:
        path = self._path / location
        # Read as on Windows, a path is split at both kinds of slash.
        is_plain = isinstance(location, str) and "\0" not in location
        is_inside = is_plain and not PureWindowsPath(location).anchor
        real = Path(os.path.realpath(path)) if is_inside else path
        if not is_inside or not any(map(real.is_relative_to, self._bounds)):
            raise UnreadableError(
                f"the data of the tensor {label!r} is at {location!r}, which leads out of the "
                f"model's folder {self._path}; put the file itself in that folder"
            )
        if not real.is_file():
            raise UnreadableError(
                f"the external data of the tensor {label!r} is missing; put it at {path}"
            )
        self.files.add(real)
        try:
            return map_file(str(real))
        except OSError as error:
            raise UnreadableError(f"cannot read the external data {path}: {error}") from error
