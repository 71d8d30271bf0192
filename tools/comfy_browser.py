"""ComfyUI's own page in a headless Chromium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

from comfy_host import GraphError, Host

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome", "chrome"))), None)
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]
_WATCH = """() => {
    window.outcome = null;
    for (const type of ["execution_success", "execution_error", "execution_interrupted"])
        app.api.addEventListener(type, event => { window.outcome = {type, ...event.detail}; });
}"""


@contextmanager
def open_page(host: Host) -> Iterator[Page]:
    if CHROMIUM is None:
        raise FileNotFoundError("Install Chromium or Chrome, and put it on the PATH")
    settings = {"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False, "LiteGraph.Canvas.MaximumFps": 4}
    host.post("/api/settings", settings)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith(host.url), lambda route: route.abort())
        page.goto(host.url)
        wait_until_ready(page)
        yield page
        browser.close()


def wait_until_ready(page: Page) -> None:
    page.wait_for_function("window.LiteGraph?.registered_node_types.BeyondHazeScore && window.app?.graph")
    page.get_by_test_id("queue-button").wait_for()


def use_nodes_2(page: Page, on: bool) -> None:
    """Choose between ComfyUI's two renderers: nodes as HTML, or drawn on a canvas."""
    page.evaluate("on => app.extensionManager.setting.set('Comfy.VueNodes.Enabled', on)", on)


def open_workflow(page: Page, path: Path) -> None:
    """As a user does by dropping the file on the page."""
    page.evaluate("delete app.graph.extra.beyondhaze")
    page.set_input_files("#comfy-file-input", path)
    page.wait_for_function("name => app.graph.extra.beyondhaze === name", arg=path.stem)


def page_prompt(page: Page) -> dict[str, Any]:
    """What Run would send: each node's type, and its inputs by name."""
    return page.evaluate("async () => (await app.graphToPrompt()).output")


def press_run(page: Page) -> None:
    page.evaluate(_WATCH)
    page.get_by_test_id("queue-button").click()
    outcome = page.wait_for_function("window.outcome").json_value()
    if outcome["type"] != "execution_success":
        raise GraphError(outcome.get("exception_message", outcome["type"]))
