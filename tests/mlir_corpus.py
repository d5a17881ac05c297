"""The `.mlir` files of xDSL's own tests, which only its source distribution has."""

import functools
import os
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

CACHE = Path(__file__).parents[1] / "target" / "corpora"


@functools.cache
def files():
    """Return those of the installed release, which pip fetches the first time."""
    release = version("xdsl")
    folder = CACHE / f"xdsl-{release}"
    if not folder.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            download = ["download", "--quiet", "--no-deps", "--no-binary=xdsl", "--dest", scratch]
            subprocess.run([sys.executable, "-m", "pip", *download, f"xdsl=={release}"], check=True)
            [archive] = Path(scratch).iterdir()
            with tarfile.open(archive) as source:
                members = [member for member in source if member.name.endswith(".mlir")]
                source.extractall(scratch, members, filter="data")
            # An interrupted run leaves no folder, and of two at once the first wins.
            if not folder.is_dir():
                os.rename(Path(scratch, folder.name), folder)
    return sorted(folder.rglob("*.mlir"))
