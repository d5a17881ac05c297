"""Writing a file whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def creating(path: Path, like: Path) -> Iterator[BinaryIO]:
    """Open a new file, with the permissions of `like` if that exists.

    It is on disk when the block ends, and removed if the block fails.
    """
    with open(path, "xb") as file:
        try:
            if like.exists():
                shutil.copymode(like, path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        except BaseException:
            # Closing writes what is buffered, which fails again on a full disk.
            with contextlib.suppress(OSError):
                file.close()
            path.unlink()
            raise


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` in one step, if the block succeeds."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file; name a file to write")
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    file = None
    try:
        with creating(draft, like=path) as file:
            yield file
        os.replace(draft, path)
    except BaseException:
        if file is not None:  # Otherwise a file of that name is not ours.
            draft.unlink(missing_ok=True)
        raise
    # The new name must be on disk before anyone removes what only the old file used. Not every
    # system can open or sync a folder.
    with contextlib.suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
