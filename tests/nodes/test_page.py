"""What the pack adds to ComfyUI's page, in a browser: search, templates, Fog's picker and Score's table."""

import json

import pytest
from playwright.sync_api import expect

from comfy_browser import open_workflow, page_prompt, press_run, use_nodes_2, wait_until_ready
from comfy_host import PACK, GraphError
from make_workflows import declared_workflows
from start import ROOT

MAIN = ROOT / "workflows" / "dehaze-and-compare.json"
PATIENCE = 30_000
SET = """([type, name, value]) => {
    const widget = app.graph.findNodesByType(type)[0].widgets.find(widget => widget.name === name);
    widget.value = value;
    widget.callback?.(value);
}"""
FORTY_FRAMES = """() => {
    const [photo, score] = ["LoadImage", "BeyondHazeScore"].map(type => app.graph.findNodesByType(type)[0]);
    for (const node of [...app.graph.nodes]) if (node !== photo && node !== score) app.graph.remove(node);
    const frames = LiteGraph.createNode("EmptyImage");
    app.graph.add(frames);
    Object.entries({ width: 16, height: 16, batch_size: 40 }).forEach(([name, value]) => {
        frames.widgets.find(widget => widget.name === name).value = value;
    });
    frames.connect(0, score, "image");
    app.extensionManager.workflow.activeWorkflow.changeTracker.checkState();
}"""


@pytest.fixture(params=[False, True], ids=["canvas", "nodes-2"])
def either_renderer(page, request):
    use_nodes_2(page, request.param)
    yield page
    use_nodes_2(page, False)


def command(page, name):
    page.evaluate("name => app.extensionManager.command.execute(name)", name)


def test_search_offers_dehaze_for_the_words_that_people_use(page):
    command(page, "Comfy.NewBlankWorkflow")
    command(page, "Workspace.SearchBox.Toggle")
    box, results = page.get_by_placeholder("Add a node..."), page.get_by_test_id("result-item")
    try:
        for word in ("fog", "defog", "remove fog", "mist", "smog", "glow"):
            box.fill("KSampler")
            expect(results.first).to_contain_text("KSampler", timeout=PATIENCE)
            box.fill(word)
            expect(results.filter(has_text="BeyondHaze Dehaze")).to_be_in_viewport(timeout=PATIENCE)
    finally:
        page.keyboard.press("Escape")


def test_templates_that_need_no_download_come_first(page):
    declared, listed = declared_workflows(), page.evaluate("app.api.getWorkflowTemplates()")[PACK]
    needs = [bool(declared[name]().downloads) for name in listed]
    assert listed[0] == MAIN.stem and needs == sorted(needs)


def test_fogs_picker_writes_the_colour_and_is_not_saved(page):
    open_workflow(page, ROOT / "workflows" / "night-fog.json")

    def sent():
        return next(node for node in page_prompt(page).values() if node["class_type"] == "BeyondHazeFog")["inputs"]

    before = sent()
    page.evaluate(SET, ["BeyondHazeFog", "pick a color", "#223344ff"])
    assert before["color"] == "auto" and sent() == before | {"color": "#223344"} and "pick a color" not in before
    assert page.evaluate("""() => {
        const picker = LiteGraph.createNode("ColorToRGBInt");
        app.graph.add(picker);
        return !!picker.connect(1, app.graph.findNodesByType("BeyondHazeFog")[0], "color");
    }""")


def test_scores_stay_with_their_own_run(host, either_renderer, tmp_path):
    page, table = either_renderer, either_renderer.locator(".beyondhaze-scores")

    def shows(text):
        expect(table).to_contain_text(text, timeout=PATIENCE)

    def open_copy(name):
        saved = json.loads(MAIN.read_text(encoding="utf-8"))
        saved["extra"]["beyondhaze"] = name = f"{name} {tmp_path.name}"
        (tmp_path / f"{name}.json").write_text(json.dumps(saved), encoding="utf-8")
        open_workflow(page, tmp_path / f"{name}.json")
        return page.locator(".workflow-tab", has_text=name)

    first = open_copy("first")
    press_run(page)
    shows("haze (lower is better)")
    assert table.locator("td").last.inner_text().endswith("better") and list((host.base / "output").glob("Beyond*"))

    open_copy("second")
    shows("Run to see")
    first.click()
    shows("haze (lower is better)")

    height = table.bounding_box()["height"]
    page.evaluate(FORTY_FRAMES)
    press_run(page)
    shows("mean")
    assert 100 < table.bounding_box()["height"] < height + 5
    assert table.locator("> div").evaluate("content => content.scrollHeight > 3 * content.clientHeight")
    page.evaluate("document.addEventListener('copy', event => { window.copied = event.target.value; }, true)")
    table.get_by_role("button", name="Copy").click()
    assert page.evaluate("window.copied").splitlines()[0] == "image\tbefore\tafter\tchange"

    node = page.evaluate_handle("app.graph.findNodesByType('BeyondHazeScore')[0]")
    command(page, "Comfy.Undo")
    assert page.evaluate("node => app.graph.findNodesByType('BeyondHazeScore')[0] !== node", node), "undo rebuilds it"
    shows("mean")
    page.reload()
    wait_until_ready(page)
    shows("mean")

    page.evaluate(SET, ["BeyondHazeScore", "metric", "psnr"])
    with pytest.raises(GraphError, match="needs a reference"):
        press_run(page)
    shows("The last run stopped")
