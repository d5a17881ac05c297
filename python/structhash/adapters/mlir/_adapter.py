"""Where MLIR plugs into the top-level functions and the passes."""

from types import ModuleType

from structhash._instances import Plan
from structhash.adapter import Adapter
from structhash.adapters.mlir._packages import package_of


class MlirOperations(Adapter):
    def reads(self, cls: type) -> bool:
        return package_of(cls) is not None

    def _plan(self, cls: type) -> Plan:
        return "mlir", package_of(cls)


class XdslOperations(MlirOperations):
    def _own_passes(self) -> ModuleType:
        from structhash.adapters.mlir import _passes

        return _passes
