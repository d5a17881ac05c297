"""The layering of the Rust crates, where Cargo alone does not enforce it."""

import graphlib
import re
import tomllib
from pathlib import Path

import pytest

RUST = Path(__file__).parent.parent / "rust"
ADAPTERS = sorted(manifest.parent for manifest in RUST.glob("adapters/*/Cargo.toml"))
LIST_OF_ADAPTERS = RUST / "python/src/adapters.rs"
COMPILERS = re.compile(
    "|".join(["xdsl", "torch", "jax", *(crate.name for crate in ADAPTERS)]), re.IGNORECASE
)


def files_with(pattern, files):
    return [file for file in files if re.search(pattern, file.read_text("utf-8"))]


def test_only_the_list_of_adapters_names_a_compiler():
    assert files_with(COMPILERS, RUST.glob("*/src/**/*.rs")) == [LIST_OF_ADAPTERS]


@pytest.mark.parametrize("crate", ADAPTERS, ids=lambda crate: crate.name)
def test_an_adapter_sees_only_the_seam(crate):
    workspace = tomllib.loads((RUST.parent / "Cargo.toml").read_text("utf-8"))["workspace"]
    manifest = tomllib.loads((crate / "Cargo.toml").read_text("utf-8"))
    own = set()
    for name, source in manifest["dependencies"].items():
        base = crate
        if isinstance(source, dict) and source.get("workspace"):
            base, source = RUST.parent, workspace["dependencies"][name]
        if isinstance(source, dict) and "path" in source:
            own.add((base / source["path"]).resolve().name)
    assert {"core", "host"} <= own <= {"core", "graph", "host"}
    assert files_with(r"\binternal::|host::internal\b", crate.glob("src/**/*.rs")) == []


@pytest.mark.parametrize("crate", ["host", "python"])
def test_modules_do_not_import_each_other_in_a_circle(crate):
    source, imports = RUST / crate / "src", {}
    for file in source.rglob("*.rs"):
        module = file.relative_to(source).parts[0].removesuffix(".rs")
        code = re.sub(r"//.*", "", file.read_text("utf-8"))
        paths = " ".join(re.findall(r"\bcrate::(\w+|\{[^;]*)", code))
        imports.setdefault(module, set()).update(set(re.findall(r"\w+", paths)) - {module})
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert len(order) > 10 and any(imports.values())
