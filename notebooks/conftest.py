"""`pytest --nbval notebooks` runs each lesson as on a new machine: no model, cache or keys."""

import tempfile
from pathlib import Path

import pytest

CELL_SECONDS = 120


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """nbval starts a lesson's kernel while it sets up the first cell, and uses no fixtures."""
    options = item.config.option
    options.nbval_current_env = not options.nbval_kernel_name
    options.nbval_cell_timeout = min(options.nbval_cell_timeout, CELL_SECONDS)
    if item.cell_num:
        return (yield)
    scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    item.config.add_cleanup(scratch.cleanup)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOOLKIT_REPLAY", "only")
        patch.setenv("TOOLKIT_MODEL", "local")
        patch.setenv("TOOLKIT_LANGUAGE", "zh" if item.path.parent.name == "zh" else "en")
        patch.setenv("PYTHON_DOTENV_DISABLED", "1")
        patch.delenv("TOOLKIT_BASE_URL", raising=False)
        for name in ("TOOLKIT_CACHE", "HF_HOME", "HF_HUB_CACHE", "IPYTHONDIR"):
            folder = Path(scratch.name) / name
            folder.mkdir()
            patch.setenv(name, str(folder))
        return (yield)
