import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from toolkit.util import secrets

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell starts a background job with interrupts ignored, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path_factory):
    """No test sees the developer's keys, default model or recordings, or another test's secrets."""
    for name in list(os.environ):
        if name.endswith(
            (
                "_API_KEY",
                "_BASE_URL",
                "_API_BASE",
                "TOOLKIT_MODEL",
                "TOOLKIT_REPLAY",
                "TOOLKIT_LANGUAGE",
            )
        ):
            monkeypatch.delenv(name)
    monkeypatch.setattr(secrets, "_known", set())
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)  # for the tests that start pytest
    monkeypatch.setenv("PYTHON_DOTENV_DISABLED", "1")
    monkeypatch.setenv("TOOLKIT_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def public_data():
    """The folder with the BFCL, MetaTool and MCP files, which are not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("TOOLKIT_PUBLIC_DATA", default))
    if not folder.is_dir():
        pytest.skip("no public benchmark data: set TOOLKIT_PUBLIC_DATA to its folder")
    return folder
