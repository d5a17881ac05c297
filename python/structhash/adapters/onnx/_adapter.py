"""Where ONNX plugs into the top-level functions."""

from google.protobuf.message import Message

from structhash._core import OnnxTerm, OnnxWeight
from structhash._instances import Plan
from structhash._mismatch import Mismatch
from structhash._names import qualified_name
from structhash.adapter import Adapter, Link, Surroundings, UnreadableError
from structhash.adapters.onnx import _mismatch, _roots

_NATIVE = OnnxTerm, OnnxWeight


class Onnx(Adapter, name="onnx.Root"):
    step = "<key>"

    def reads(self, cls: type) -> bool:
        if cls in (_roots.Root, *_NATIVE) or _roots.kind_of(cls) is not None:
            return True
        if issubclass(cls, Message) or qualified_name(cls) in ("onnx_ir.Node", "onnx_ir.Value"):
            raise UnreadableError(
                f"cannot read a {qualified_name(cls)} on its own; pass an ONNX model, graph, "
                "function or tensor"
            )
        return False

    def translate(self, root: object, link: Link) -> object:
        return root.term if isinstance(root, _roots.Root) else _roots.translate(root)

    def explain(self, mismatch: Mismatch, around: Surroundings) -> Mismatch:
        return _mismatch.explain(mismatch, around)

    def _plan(self, cls: type) -> Plan:
        return ("onnx", None) if cls in _NATIVE else super()._plan(cls)
