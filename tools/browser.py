"""Drive JupyterLab in Chromium, for the browser test and the screenshots. Nothing here leaves this computer."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import nbformat
from jupyter_server.serverapp import list_running_servers
from playwright.sync_api import Locator, Page, sync_playwright

from dglab.course.start import jupyter_command

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SERVER_FLAGS = [
    "--no-browser",
    "--ServerApp.port=0",
    "--LabApp.expose_app_in_browser=True",  # as `jupyterapp`, whose commands are the menus' entries
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},  # cells off the screen stay in the page
}
FOLDERS = (
    "IPYTHONDIR",
    "JUPYTER_CONFIG_DIR",
    "JUPYTER_DATA_DIR",
    "JUPYTER_RUNTIME_DIR",
    "JUPYTERLAB_SETTINGS_DIR",
    "JUPYTERLAB_WORKSPACES_DIR",
)
PATIENCE = 120  # seconds; only a failure waits this long


@contextmanager
def chromium() -> Iterator[Page]:
    """A page as wide as a laptop's screen."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1280, "height": 1000})
        page.set_default_timeout(1000 * PATIENCE)
        yield page


@contextmanager
def jupyter_lab(folder: Path) -> Iterator[dict[str, str]]:
    """Serve `folder` as `dglab start` does, apart from the user's own settings. Yields its `url` and `token`."""
    folders = {name: folder / ".jupyter" / name for name in FOLDERS}
    for plugin, settings in SETTINGS.items():
        path = folders["JUPYTERLAB_SETTINGS_DIR"] / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(settings), encoding="utf-8")
    environment = os.environ | {name: str(path) for name, path in folders.items()}
    with subprocess.Popen([*jupyter_command(folder), *SERVER_FLAGS, "--log-level=WARN"], env=environment) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            while not (running := list(list_running_servers(str(folders["JUPYTER_RUNTIME_DIR"])))):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("JupyterLab did not start; its message is above.")
                time.sleep(0.2)
            yield running[0]
        finally:
            server.terminate()  # which stops its kernels
            with suppress(subprocess.TimeoutExpired):
                server.wait(10)
            server.kill()  # stopped in the middle of a request, it would wait for that thread for ever


@contextmanager
def run_in_browser(notebook: nbformat.NotebookNode, folder: Path) -> Iterator[Page]:
    """Open `notebook` from `folder`, and run all its cells."""
    nbformat.write(notebook, folder / "lesson.ipynb")
    with jupyter_lab(folder) as server, chromium() as page:
        page.goto(f"{server['url']}lab/tree/lesson.ipynb?token={server['token']}")
        page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'")
        command(page, "notebook:run-all-cells")
        if errors := page.locator(".jp-OutputArea-output", has_text="Traceback").all_inner_texts():
            raise RuntimeError(errors[0])
        yield page


def command(page: Page, name: str, **arguments: str) -> None:
    """Carry out one of JupyterLab's commands, and wait for its end."""
    script = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => true)"
    page.wait_for_function(script, arg=[name, arguments], timeout=10 * 1000 * PATIENCE)  # a lesson takes minutes


def explorer_in(cell: Locator) -> Locator:
    return cell.locator(".jp-OutputArea-output:has(img.widget-image)")
