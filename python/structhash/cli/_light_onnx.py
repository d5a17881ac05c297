"""Imports the `onnx` package only as far as it is used.

All of it takes a second, most of that in ml_dtypes. A command needs the messages and the schemas.
"""

import importlib
import importlib.util
import sys


def import_onnx_lightly() -> None:
    """Make `onnx` a package whose own code runs when a name other than a message's is needed."""
    if "onnx" in sys.modules or (spec := importlib.util.find_spec("onnx")) is None:
        return
    package = sys.modules["onnx"] = importlib.util.module_from_spec(spec)

    def import_the_rest(name: str) -> object:
        del vars(package)["__getattr__"]
        assert spec.loader is not None
        spec.loader.exec_module(package)
        return getattr(package, name)

    messages = vars(importlib.import_module("onnx.onnx_ml_pb2"))
    public = {name: value for name, value in messages.items() if not name.startswith("_")}
    vars(package).update(public, __getattr__=import_the_rest)
