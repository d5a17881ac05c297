"""Files for the command to read."""

from pathlib import Path


def write(**texts):
    for name, text in texts.items():
        Path(f"{name}.mlir").write_bytes(text.encode())
