"""A real JupyterLab on loopback, and a real browser to drive it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
import psutil
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
PATIENCE_MS = 60_000

_BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-lcd-text",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_SERVER_FLAGS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--expose-app-in-browser",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    "--ServerApp.jpserver_extensions=jupyterlab=True",
]
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


class JupyterLab:
    def __init__(self, folder, url, token, browser):
        self.folder, self.url, self.token = folder, url, token
        self.browser = browser

    @contextmanager
    def open(self, name, cells=None, *, width=1100, height=1000, theme="light", scale=1):
        """Open a notebook, which is first written from `cells` if they are given."""
        if cells is not None:
            notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
            notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
            nbformat.write(notebook, self.folder / f"{name}.ipynb")
        with self.browser.new_context(
            viewport={"width": width, "height": height},
            color_scheme=theme,
            device_scale_factor=scale,
        ) as context:
            context.set_default_timeout(PATIENCE_MS)
            page = context.new_page()
            page.goto(f"{self.url}doc/tree/{name}.ipynb?token={self.token}")
            page.locator(".jp-Notebook .jp-Cell").first.wait_for()
            page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
            yield Notebook(page)
            page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")


class Notebook:
    def __init__(self, page):
        self.page = page

    def command(self, name):
        self.page.evaluate("name => { jupyterapp.commands.execute(name) }", name)

    def editor(self, number):
        return self.page.locator(".jp-Notebook .jp-InputArea-editor").nth(number)

    def output(self, number):
        return self.page.locator(".jp-Notebook .jp-OutputArea").nth(number)

    def start(self):
        self.page.wait_for_function(
            "jupyterapp.shell.currentWidget.sessionContext.kernelDisplayStatus === 'idle'"
        )
        self.command("notebook:run-all-cells")

    def run_all(self):
        self.start()
        prompt = self.page.locator(".jp-Notebook .jp-CodeCell .jp-InputPrompt")
        expect(prompt.last).to_have_text(f"[{prompt.count()}]:")

    def restart(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self.page.evaluate(
            "[...jupyterapp.shell.currentWidget.model.cells].forEach(x => x.executionCount = null)"
        )

    def execute(self, code):
        """Run code that is in no cell, and give what it prints."""
        return self.page.evaluate(
            """async code => {
                const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
                const future = kernel.requestExecute({ code });
                let printed = "";
                future.onIOPub = message => { printed += message.content.text || "" };
                await future.done;
                return printed;
            }""",
            code,
        )

    def advice(self, number):
        """Give the text that a style sheet puts in the place of a cell's widget."""
        widget = self.output(number).locator(".jupyter-widgets").first
        return widget.evaluate("node => getComputedStyle(node, ':before').content")

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")


@contextmanager
def jupyterlab(folder: Path, **variables):
    """Start a server that keeps all its files, settings included, under `folder`."""
    for name, values in _SETTINGS.items():
        path = folder / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values), encoding="utf-8")
    token, notebooks = secrets.token_hex(16), folder / "notebooks"
    notebooks.mkdir()
    places = {
        "JUPYTER_CONFIG_DIR": folder / "config",
        "JUPYTER_DATA_DIR": folder / "data",
        "JUPYTER_RUNTIME_DIR": folder / "runtime",
        "IPYTHONDIR": folder / "ipython",
        "PYTHONPATH": Path(__file__).parents[2],
    }
    environment = {**os.environ, **variables, "JUPYTER_TOKEN": token}
    environment |= {name: str(place) for name, place in places.items()}
    expect.set_options(timeout=PATIENCE_MS)
    with (folder / "server.log").open("wb") as log, sync_playwright() as playwright:
        command = [sys.executable, "-m", "jupyterlab", *_SERVER_FLAGS]
        server = subprocess.Popen(command, cwd=notebooks, env=environment, stdout=log, stderr=log)
        try:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_BROWSER_FLAGS)
            yield JupyterLab(notebooks, _address(folder, server), token, browser)
        finally:
            if server.poll() is None:
                for child in psutil.Process(server.pid).children(recursive=True):
                    child.kill()
            server.kill()
            server.wait()


def _address(folder, server):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while time.monotonic() < deadline and server.poll() is None:
        for path in folder.glob("runtime/jpserver-*.json"):
            if (content := path.read_text(encoding="utf-8")).endswith("}"):
                return json.loads(content)["url"]
        time.sleep(0.1)
    raise RuntimeError((folder / "server.log").read_text(encoding="utf-8"))
