"""`Adapter`: how a compiler shows its objects, explains mismatches and applies edits."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from structhash import _core
from structhash._instances import InstancePlan, Plan
from structhash._mismatch import Mismatch, Surroundings, parts_on_path, path_steps
from structhash._names import give_name, qualified_name
from structhash._registry import BUILT_IN, Roles, require_changeable


class Link(Protocol):
    def __call__[Node](self, node: Node, own: object, /) -> Node:
        """Record that a node of a translation stands for an object of the IR. Returns the node."""


class Merge(NamedTuple):
    """An edit: use the results of `kept` in place of those of `duplicate`, and remove that."""

    duplicate: Any
    kept: Any


class Redirect(NamedTuple):
    """An edit: make each reference to the function `duplicate` refer to `kept`."""

    duplicate: Any
    kept: Any
    is_removed: bool
    """Whether to remove `duplicate` too. One that is exported stays."""


class Adapter:
    """How to read one compiler's objects. Subclass it, and `install` it or give it an entry point.

    structhash makes the one instance, with no arguments. Objects that different adapters read are
    never equal. `class Mine(Adapter, name="mine")` gives fingerprints a name to use in place of the
    class's qualified name.
    """

    classes: ClassVar[Sequence[type]] = ()
    """The classes whose instances it reads as roots."""
    step: ClassVar[str] = "<translation>"
    """The step by which a path enters a translation. Fingerprints cover it."""

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        give_name(cls, name)

    def reads(self, cls: type) -> bool:
        """Return whether it reads a class. A subclass may hold more, so by default none is read."""
        return cls in self.classes

    def translate(self, root: Any, link: Link) -> object:
        """Return a value that structhash can read, and that holds all that `root` means.

        For the passes, that is a `Module`, `Function` or `Region` of `structhash.ir.ssa`, with
        `link` called for each operation and function. Raise `UnreadableError` on anything unknown.
        """
        raise NotImplementedError(f"{qualified_name(type(self))} has no translate method")

    def explain(self, mismatch: Mismatch, around: Surroundings) -> Mismatch:
        """Return a difference between two translations in the compiler's own terms.

        `around` starts with the two roots, and goes on with each pair of objects on the way to the
        difference that are not nodes or built-in collections.
        """
        return mismatch

    def locate(self, mismatch: Mismatch, around: Surroundings) -> Surroundings:
        """For `explain`, return the pairs of linked objects on the way to the difference.

        The roots are first, and the innermost pair is last. It translates both roots again.
        """
        links = Links()
        left, right = (self.translate(root, links) for root in around[0])
        steps = path_steps(mismatch.path)
        pairs = parts_on_path(left, right, steps[steps.index(self.step) + 1 :])
        linked = [pair for pair in pairs if all(node in links for node in pair)]
        return [around[0], *((links[left], links[right]) for left, right in linked)]

    def merge_operations(self, root: Any, merges: list[Merge]) -> Any:
        """For `passes.cse`, apply the edits in order. Return the root, or a new one."""
        raise NotImplementedError

    def merge_functions(self, root: Any, redirects: list[Redirect]) -> Any:
        """For `passes.dedup_functions`, apply the edits in order. Return the root, or a new one."""
        raise NotImplementedError

    # The built-in adapters that translate in native code override these two.

    def _plan(self, cls: type) -> Plan:
        roles = Roles(key=lambda root: self.translate(root, unlinked))
        return "instance", InstancePlan(type(self), roles, step=self.step)

    def _own_passes(self) -> Any:
        """Return a module of passes that change a root in place and return a report, or `None`."""
        return None


def unlinked[Node](node: Node, own: object, /) -> Node:
    return node


class Links:
    """The object behind each linked node. It goes by identity, since two nodes may be equal."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[object, object]] = {}

    def __call__[Node](self, node: Node, own: object, /) -> Node:
        if not isinstance(node, _core.Handle):
            raise TypeError(f"link() takes a node and then your own object, not {node!r} first")
        if self._entries.setdefault(id(node), (node, own))[1] is not own:
            raise ValueError("one node was linked to two objects; make a node for each")
        return node

    def __contains__(self, node: object) -> bool:
        return id(node) in self._entries

    def __getitem__(self, node: object) -> Any:
        return self._entries[id(node)][1]


installed: list[Adapter] = []
_instances: dict[type, Adapter] = {}


def instance_of(adapter: object) -> Adapter:
    if not (isinstance(adapter, type) and issubclass(adapter, Adapter)):
        raise TypeError(f"expected a subclass of structhash.adapter.Adapter, not {adapter!r}")
    if adapter not in _instances:
        listed: object = adapter.classes
        if not isinstance(listed, Sequence) or not all(isinstance(cls, type) for cls in listed):
            raise TypeError(f"{adapter.__qualname__}.classes must list classes, not {listed!r}")
        for cls in listed:
            if cls in BUILT_IN or issubclass(cls, _core.Handle):
                raise TypeError(f"the meaning of {cls.__qualname__} is fixed, so it has no adapter")
        _instances.setdefault(adapter, adapter())
    return _instances[adapter]


def install[A: Adapter](adapter: type[A]) -> type[A]:
    """Read an adapter's classes with it from now on. Returns it, and so works as a decorator.

    Only `register` comes before it. Like that, it must be called before use.
    """
    made = instance_of(adapter)
    if not made.classes:
        raise TypeError(f"{adapter.__qualname__}.classes must list the classes that it reads")
    if made not in installed:
        for cls in made.classes:
            require_changeable(cls)
        installed.append(made)
        for cls in made.classes:
            _core.forget_plans(cls)
    return adapter
