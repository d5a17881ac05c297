"""The passes on an adapter's objects: planned on their translation, and applied by the adapter."""

from typing import Any

from structhash._adapter import Adapter, Links, Merge, Redirect
from structhash._core import Program
from structhash._names import qualified_name
from structhash._plans import adapter_of
from structhash.passes import _ssa
from structhash.passes._report import Change, Report, Result


def adapter_for(root: object) -> Adapter | None:
    return None if isinstance(root, _ssa.ROOTS) else adapter_of(type(root))


def applies(adapter: Adapter, method: str) -> bool:
    return getattr(type(adapter), method) is not getattr(Adapter, method)


class _Translation:
    """A root as a program, to be changed by the adapter's method of this name."""

    def __init__(self, adapter: Adapter, root: object, method: str) -> None:
        self._adapter, self._root, self._method = adapter, root, method
        self._name, self._links = qualified_name(type(adapter)), Links()
        if not applies(adapter, method):
            raise TypeError(
                f"{_ssa.wrong_root(root)}, whose adapter {self._name} has no {method} method"
            )
        nodes = adapter.translate(root, self._links)
        if not isinstance(nodes, _ssa.ROOTS):
            raise TypeError(f"{_ssa.wrong_root(nodes)}, which {self._name}.translate returned")
        self.program = Program(nodes)

    def own(self, index: int) -> Any:
        node = self.program.operation(index)
        if node not in self._links:
            label = getattr(node, "opcode", node.name)
            raise ValueError(
                f"{self._name}.translate must call link() for the {type(node).__name__} {label!r}"
            )
        return self._links[node]

    def apply(self, edits: list[Merge] | list[Redirect]) -> Result[Any]:
        report = Report.of([Change(edit.duplicate, edit.kept) for edit in edits])
        root = getattr(self._adapter, self._method)(self._root, edits) if edits else self._root
        if root is None:
            raise TypeError(f"{self._name}.{self._method} must return the root, or a new one")
        return Result(root, report)


def cse(adapter: Adapter, root: object) -> Result[Any]:
    if own := adapter._own_passes():
        return Result(root, own.cse(root))
    translation = _Translation(adapter, root, "merge_operations")
    steps = translation.program.plan_cse(only_constants=False).steps()
    return translation.apply([Merge(*map(translation.own, step)) for step in steps])


def dedup_functions(adapter: Adapter, root: object, commutative: bool) -> Result[Any]:
    if own := adapter._own_passes():
        return Result(root, own.dedup_functions(root, commutative))
    translation = _Translation(adapter, root, "merge_functions")
    return translation.apply(
        [
            Redirect(translation.own(duplicate), translation.own(kept), is_removed)
            for duplicate, kept, is_removed in _ssa.plan_dedup(translation.program, commutative)
        ]
    )
