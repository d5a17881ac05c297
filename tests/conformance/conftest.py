import sys

import pytest
from packages import install_toy


@pytest.fixture(scope="session")
def toyir(tmp_path_factory):
    """The toy compiler, installed with its entry point. Nothing has imported its adapter."""
    site = tmp_path_factory.mktemp("site")
    install_toy(site)
    sys.path.append(str(site))
    import toyir

    yield toyir
    sys.path.remove(str(site))
