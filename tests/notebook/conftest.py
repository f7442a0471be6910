import atexit
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from tests.notebook.cells import CLOCK, READER, WEATHER
from toolkit import ScriptedModel
from toolkit.models.specs import set_default_model


class Shell:
    """Runs cells as a user types them, input transforms included, and raises their errors."""

    def __init__(self, ipython):
        self.ipython, self.variables = ipython, ipython.user_ns

    def run(self, cell):
        with capture_output() as self.captured:
            result = self.ipython.run_cell(cell, store_history=True)
        result.raise_error()
        return result.result

    def value(self, line):
        self.run(f"value = {line}")
        return self.variables["value"]

    def shown(self, kind="text/plain"):
        return [output.data[kind] for output in self.captured.outputs if kind in output.data]


@pytest.fixture
def shell(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)  # The lab writes beside the notebook.
    # A shell takes over __main__, which is put back after the test.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    InteractiveShell.clear_instance()
    ipython = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    atexit.unregister(ipython.atexit_operations)
    ipython.run_line_magic("load_ext", "toolkit")
    yield Shell(ipython)
    set_default_model(None)
    InteractiveShell.clear_instance()


@pytest.fixture
def echo(shell):
    """Makes the default model one that repeats the question."""
    model = ScriptedModel(lambda request: request.messages[-1].content)
    set_default_model(model)
    return model


@pytest.fixture
def result(shell):
    for cell in (WEATHER, CLOCK, READER):
        shell.run(cell)
    return shell.value("%lab cases")
