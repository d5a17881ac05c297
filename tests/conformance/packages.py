"""Installs packages as pip would: their modules, and a dist-info folder with their entry points."""

import importlib.util
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).parent


def install(site, name, entry_points, **modules):
    info = site / f"{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[structhash.adapters]\n{entry_points}\n")
    for module, source in modules.items():
        (site / f"{module}.py").write_text(source)


def install_toy(site):
    install(site, "toyir", "toyir = toyir_structhash:Toy")
    shutil.copytree(HERE / "toy", site, dirs_exist_ok=True)


def example(name):
    """Import an example, once."""
    if name not in sys.modules:
        path = HERE.parent.parent / "examples" / f"{name}.py"
        spec = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
