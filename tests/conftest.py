import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("checks")

settings.register_profile(
    "seeded",
    derandomize=True,
    # Shrinking a term takes minutes, and the same seed finds it again.
    phases=["explicit", "generate"],
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=["nodes", "foreign"])
def ir(request):
    """The test language, as node classes and as registered classes."""
    import lang

    return lang.LANGUAGES[request.param]


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a command line in an empty folder, and gives its status, output and errors."""
    from structhash.cli import main

    monkeypatch.chdir(tmp_path)
    return lambda line: (main(line.split(" ")), *capfd.readouterr())
