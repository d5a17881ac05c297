"""The benchmarks' language as frozen dataclasses, in which a variable is just its name."""

from dataclasses import make_dataclass
from types import SimpleNamespace
from typing import Any

FIELDS: dict[str, list[Any]] = {
    "Var": ["name"],
    "Const": ["value"],
    "Add": ["left", "right"],
    "Mul": ["left", "right"],
    "Lambda": ["params", "body"],
    "Let": ["var", "bound", "body"],
    "Call": ["callee", "args", ("attrs", Any, None)],
}


def dataclass_ir(slots: bool = False) -> Any:
    """New classes each time, so that a case may register them as it likes."""
    return SimpleNamespace(
        **{name: make_dataclass(name, FIELDS[name], frozen=True, slots=slots) for name in FIELDS}
    )
