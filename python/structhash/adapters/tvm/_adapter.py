"""Where TVM plugs into the top-level functions."""

import tvm_ffi
from tvm_ffi import core

from structhash._instances import Plan
from structhash.adapter import Adapter

_STRINGS: dict[type, Plan] = {
    core.String: ("translated", str.__str__),
    core.Bytes: ("translated", bytes.__bytes__),
}


class Tvm(Adapter):
    def reads(self, cls: type) -> bool:
        objects = core.CObject, tvm_ffi.Shape, tvm_ffi.dtype, tvm_ffi.Device
        return cls in _STRINGS or issubclass(cls, objects)

    def _plan(self, cls: type) -> Plan:
        return _STRINGS.get(cls, ("tvm", None))
