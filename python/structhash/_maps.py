"""`DedupMap` and `DedupSet`."""

from collections.abc import (
    ItemsView,
    Iterable,
    Iterator,
    Mapping,
    MutableMapping,
    MutableSet,
    Set,
    ValuesView,
)
from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any, Self

from structhash import _core
from structhash._options import Fields
from structhash._pickling import load_with_options
from structhash._repr import bounded_repr

_DICT_ITEMS: type = type({}.items())


class _Collection(_core.Table):
    __slots__ = ()

    def copy(self) -> Self:
        """Return a shallow copy, with the same options and the same snapshots."""
        copied = type(self)(**self._options())
        copied._merge(self)
        return copied

    __copy__ = copy


class DedupMap[K, V](_core.MapTable[K, V], _Collection, MutableMapping[K, V]):
    """A mapping whose keys are compared by `structural_equal`, in insertion order.

    Each key is looked up by a snapshot, so changing it afterwards changes no answer. Iteration
    gives the objects that were inserted, or the snapshot of one that has changed.
    The options are those of `structural_equal`.
    """

    def __init__(
        self,
        items: Mapping[K, V] | Iterable[tuple[K, V]] = (),
        /,
        *,
        map_free_vars: bool = False,
        skip_tensor_content: bool = False,
        ignore: Fields | None = None,
        include: Fields | None = None,
        commutative: bool = False,
    ) -> None:
        self._update(items.items() if isinstance(items, Mapping) else items)

    def _update(self, entries: Iterable[tuple[K, V]]) -> None:
        # An iterator may change a key after giving it, and a subclass may want to see each.
        is_settled = type(entries) in (list, tuple, _DICT_ITEMS)
        if is_settled and type(self).__setitem__ is DedupMap.__setitem__:
            self._set_all([(key, value) for key, value in entries])
        else:
            for key, value in entries:
                self[key] = value

    if not TYPE_CHECKING:  # The inherited overloads say more.

        def update(self, other: Any = (), /, **named: V) -> None:
            if type(other) in (list, tuple, dict):
                self._update(other.items() if isinstance(other, dict) else other)
                other = ()
            super().update(other, **named)

    def items(self) -> ItemsView[K, V]:
        return _Items(self)

    def values(self) -> ValuesView[V]:
        return _Values(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        # Equal sizes are not enough: two of the other's keys may be one key here.
        theirs: DedupMap[Any, Any] = DedupMap(other, **self._options())
        return len(self) == len(other) == len(theirs) and all(
            item in self.items() for item in other.items()
        )

    @recursive_repr()
    def __repr__(self) -> str:
        return f"{type(self).__name__}({bounded_repr(list(self.items()))})"

    def __reduce__(self) -> tuple[Any, ...]:
        return load_with_options, (type(self), (), self._options()), None, None, iter(self.items())


class _Items[K, V](ItemsView[K, V]):
    _mapping: DedupMap[K, V]

    def __iter__(self) -> Iterator[tuple[K, V]]:
        return self._mapping._iterate(keys=True, values=True)


class _Values[V](ValuesView[V]):
    _mapping: DedupMap[Any, V]

    def __iter__(self) -> Iterator[V]:
        return self._mapping._iterate(keys=False, values=True)

    def __contains__(self, value: object) -> bool:
        return any(own is value or own == value for own in self)


class DedupSet[K](_core.SetTable[K], _Collection, MutableSet[K]):
    """A set whose members are compared by `structural_equal`, in insertion order.

    Each member is looked up by a snapshot, so changing it afterwards changes no answer. Iteration
    gives the objects that were added, or the snapshot of one that has changed.
    The options are those of `structural_equal`.
    """

    def __init__(
        self,
        items: Iterable[K] = (),
        /,
        *,
        map_free_vars: bool = False,
        skip_tensor_content: bool = False,
        ignore: Fields | None = None,
        include: Fields | None = None,
        commutative: bool = False,
    ) -> None:
        self._add_all(items)

    def _structural(self, other: Any) -> Any:
        """Return another set as one of ours, since the mixins would ask it under its own `==`."""
        if isinstance(other, DedupSet):
            if other._options() != self._options():
                raise ValueError("DedupSets made with different options cannot be mixed")
            return other
        return self._from_iterable(other) if isinstance(other, Set) else other

    def __eq__(self, other: object) -> bool:
        return Set.__eq__(self, self._structural(other))

    def __le__(self, other: Set[Any]) -> bool:
        return super().__le__(self._structural(other))

    def __lt__(self, other: Set[Any]) -> bool:
        return super().__lt__(self._structural(other))

    def __sub__(self, other: Set[Any]) -> Set[K]:
        return super().__sub__(self._structural(other))

    def _from_iterable(self, items: Iterable[Any]) -> Self:  # type: ignore[override]
        return type(self)(items, **self._options())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({bounded_repr(list(self))})"

    def __reduce__(self) -> tuple[Any, ...]:
        return load_with_options, (type(self), list(self), self._options())
