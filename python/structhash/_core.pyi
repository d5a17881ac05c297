from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from structhash._mismatch import Mismatch
from structhash._options import Fields
from structhash._roles import SchemaSpec

__all__ = [
    "FieldReader",
    "Handle",
    "Merges",
    "Program",
    "StructuralKey",
    "Table",
    "TvmKey",
    "__version__",
    "compare",
    "dedup",
    "define_node",
    "fingerprint",
    "first_mismatch",
    "flatten",
    "forget_plans",
    "free_vars",
    "make_tensor",
    "map_file",
    "partition",
    "replace",
    "share",
    "structural_equal",
    "structural_hash",
    "tensor_elements",
    "tensor_type",
    "tvm_equal",
    "tvm_extent",
    "tvm_hash",
    "tvm_trail",
    "unflatten",
    "usage",
]

_T = TypeVar("_T")

__version__: str

def structural_hash(
    x: object,
    map_free_vars: bool | None = False,
    skip_tensor_content: bool = True,
    *,
    ignore: Fields | None = None,
    include: Fields | None = None,
    commutative: bool | None = False,
) -> int: ...
def structural_equal(
    a: object,
    b: object,
    map_free_vars: bool | None = False,
    skip_tensor_content: bool | None = False,
    *,
    ignore: Fields | None = None,
    include: Fields | None = None,
    commutative: bool | None = False,
) -> bool: ...
def compare(
    a: object,
    b: object,
    map_free_vars: bool | None = False,
    skip_tensor_content: bool | None = False,
    *,
    ignore: Fields | None = None,
    include: Fields | None = None,
    commutative: bool | None = False,
) -> int: ...
def first_mismatch(
    a: object,
    b: object,
    map_free_vars: bool | None = False,
    skip_tensor_content: bool | None = False,
    *,
    ignore: Fields | None = None,
    include: Fields | None = None,
    commutative: bool | None = False,
) -> Mismatch | None: ...
def fingerprint(
    x: object,
    map_free_vars: bool | None = False,
    *,
    ignore: Fields | None = None,
    include: Fields | None = None,
    commutative: bool | None = False,
) -> bytes: ...
def free_vars(
    x: object,
    *,
    ignore: Fields | None = None,
    include: Fields | None = None,
    commutative: bool | None = False,
) -> list[Any]: ...
def dedup(
    items: Iterable[object],
    map_free_vars: bool | None = False,
    skip_tensor_content: bool | None = False,
    *,
    ignore: Fields | None = None,
    include: Fields | None = None,
    commutative: bool | None = False,
) -> list[int]: ...
def replace(node: _T, /, **changes: object) -> _T: ...

@final
class StructuralKey:
    def __new__(
        cls,
        x: object,
        map_free_vars: bool | None = False,
        skip_tensor_content: bool | None = False,
        *,
        ignore: Fields | None = None,
        include: Fields | None = None,
        commutative: bool | None = False,
    ) -> Self: ...
    @property
    def value(self) -> Any: ...
    def __hash__(self) -> int: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __lt__(self, other: StructuralKey, /) -> bool: ...
    def __le__(self, other: StructuralKey, /) -> bool: ...
    def __gt__(self, other: StructuralKey, /) -> bool: ...
    def __ge__(self, other: StructuralKey, /) -> bool: ...
    def __copy__(self) -> Self: ...
    def __deepcopy__(self, _memo: object) -> Self: ...

@disjoint_base
class Handle:
    def __hash__(self) -> int: ...
    def __eq__(self, other: object, /) -> bool: ...

@disjoint_base
class Table:
    def __new__(
        cls,
        *_args: Any,
        map_free_vars: bool | None = None,
        skip_tensor_content: bool | None = None,
        ignore: Fields | None = None,
        include: Fields | None = None,
        commutative: bool | None = None,
        **_kwargs: Any,
    ) -> Self: ...
    def __len__(self) -> int: ...
    def __contains__(self, key: object, /) -> bool: ...
    def __iter__(self) -> Iterator[Any]: ...
    def clear(self) -> None: ...
    def _options(self) -> dict[str, Any]: ...
    def _get(self, key: object, default: object) -> Any: ...
    def _set(self, key: object, value: object) -> None: ...
    def _setdefault(self, key: object, default: object) -> Any: ...
    def _pop(self, key: object, default: object) -> Any: ...
    def _intern(self, key: _T) -> _T: ...
    def _add_all(self, keys: Iterable[object]) -> None: ...
    def _last_key(self) -> Any: ...
    def _merge(self, other: Table) -> None: ...
    def _iterate(self, keys: bool, values: bool) -> Iterator[Any]: ...

@final
class FieldReader:
    def __new__(cls, owner: type, name: str) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any: ...
    def __set__(self, instance: object, value: object, /) -> None: ...

@final
class Merges:
    def __len__(self) -> int: ...
    def steps(self) -> list[tuple[int, int]]: ...

@final
class Program:
    def __new__(cls, root: object, facts: object = None) -> Self: ...
    def __len__(self) -> int: ...
    def operation(self, index: int) -> Any: ...
    def value(self, index: int) -> Any: ...
    def block(self, index: int) -> Any: ...
    def find(self, opcodes: Sequence[str]) -> list[int]: ...
    def definitions(self) -> list[int]: ...
    def plan_cse(self, only_constants: bool) -> Merges: ...
    def plan_dedup(
        self, candidates: Sequence[tuple[int, bool, bool]], commutative: bool
    ) -> list[tuple[int, int, bool]]: ...
    def plan_folds(
        self,
        constants: Sequence[tuple[int, Handle]],
        foldables: Sequence[tuple[int, Sequence[int], bool, tuple[int, int] | None]],
    ) -> list[tuple[int, int]]: ...
    def plan_partition(self, fusible: Sequence[bool]) -> list[tuple[int, list[list[int]]]]: ...
    def plan_fusion(
        self, fusible: Sequence[bool] | None, chains: Sequence[Sequence[str]], bind_constants: bool
    ) -> tuple[
        list[tuple[list[int], list[tuple[int, int, int | None]], list[int], int]],
        list[list[int]],
        list[int],
    ]: ...
    def rewrite(
        self,
        *,
        merges: Merges | None = None,
        redirects: Sequence[tuple[int, int, bool]] = ...,
        splices: dict[int, list[Any]] | None = None,
    ) -> Any: ...

def share(x: _T) -> _T: ...
def partition(
    inputs: Iterable[Iterable[int]], fusible: Iterable[object], effects: Iterable[object]
) -> list[list[int]]: ...
def define_node(owner: type, spec: SchemaSpec, parameters: Sequence[object]) -> None: ...
def forget_plans(owner: type) -> None: ...
def make_tensor(owner: type[_T], array: object, copy: bool) -> _T: ...
def tensor_type(tensor: Handle) -> tuple[str, list[int]]: ...
def tensor_elements(tensor: Handle) -> tuple[list[int], Any]: ...
def flatten(node: object) -> tuple[bytes, list[type], list[object], list[object]]: ...
def unflatten(
    program: bytes, classes: Sequence[type], leaves: Sequence[object], identities: Sequence[object]
) -> object: ...
def map_file(path: str) -> NDArray[np.uint8]: ...
def usage() -> dict[str, int]: ...
def tvm_equal(
    lhs: object, rhs: object, map_free_vars: bool = False, skip_tensor_content: bool = False
) -> bool: ...
def tvm_extent(value: object) -> tuple[int, int]: ...
def tvm_hash(
    value: object, map_free_vars: bool = False, skip_tensor_content: bool = False
) -> int: ...
def tvm_trail(
    lhs: object, rhs: object, map_free_vars: bool, skip_tensor_content: bool
) -> list[tuple[str | int | None, Any, Any]] | None: ...

@disjoint_base
class TvmKey:
    def __new__(cls, key: object) -> Self: ...
    @property
    def key(self) -> Any: ...
    @property
    def hash_i64(self) -> int: ...
    def __hash__(self) -> int: ...
    def __eq__(self, other: object, /) -> bool: ...
