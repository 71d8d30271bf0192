"""The pack as a whole: registration, help, workflows, and the page in a browser."""

import json

import pytest

from comfy_browser import CHROMIUM, open_page, open_workflow, press_run
from comfy_host import PACK
from make_workflows import declared_workflows
from start import ROOT

NODE_IDS = [
    f"BeyondHaze{name}"
    for name in ("Dehaze", "GenerativeMap", "CheckpointGenerator", "LoadModel", "Degrade", "Fog", "Score")
]
WORKFLOWS = sorted((ROOT / "workflows").glob("*.json"))
needs_browser = pytest.mark.skipif(CHROMIUM is None, reason="no Chromium or Chrome on the PATH")


@pytest.fixture(scope="module")
def page(host):
    with open_page(host) as page:
        yield page


def test_every_node_registers(host):
    assert {name for name in host.get("/object_info").json() if "BeyondHaze" in name} == set(NODE_IDS)


@pytest.mark.parametrize("node_id", NODE_IDS)
def test_every_socket_has_a_tooltip_and_is_on_the_help_page(host, node_id):
    schema = host.schema(node_id)
    help_page = host.get(f"/extensions/{PACK}/docs/{node_id}/en.md").text
    assert schema["description"] and all(schema["output_tooltips"])
    for name, (_, settings) in (schema["input"]["required"] | schema["input"].get("optional", {})).items():
        assert settings.get("tooltip"), name
        assert name in help_page


def test_every_declared_workflow_is_a_template_with_a_thumbnail(host):
    assert set(host.get("/workflow_templates").json()[PACK]) == set(declared_workflows())
    for path in WORKFLOWS:
        assert host.get(f"/api/workflow_templates/{PACK}/{path.stem}.jpg").content.startswith(b"\xff\xd8")


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.stem)
def test_no_node_covers_another(path):
    boxes = [(*node["pos"], *node["size"]) for node in json.loads(path.read_text(encoding="utf-8"))["nodes"]]
    for index, (x, y, width, height) in enumerate(boxes):
        for left, top, across, down in boxes[:index]:
            assert x >= left + across or left >= x + width or y - 30 >= top + down or top - 30 >= y + height


@needs_browser
def test_a_user_opens_the_main_workflow_and_presses_run(host, page):
    open_workflow(page, ROOT / "workflows" / "dehaze-and-compare.json")
    press_run(page)
    page.locator(".beyondhaze-scores", has_text="haze (lower is better)").wait_for()
    assert page.locator(".beyondhaze-scores").inner_text().endswith("better")
    assert list((host.base / "output").glob("BeyondHaze_*.png"))


@needs_browser
@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.stem)
def test_every_workflow_opens_as_declared_and_runs_if_it_needs_no_checkpoint(host, page, path):
    open_workflow(page, path)
    prompt = page.evaluate("async () => (await app.graphToPrompt()).output")
    declared = declared_workflows()[path.stem]().nodes
    assert [node["class_type"] for node in prompt.values()] == [node.type for node in declared]
    for saved, node in zip(prompt.values(), declared, strict=True):
        values = {name: value for name, value in node.inputs.items() if isinstance(value, str | int | float)}
        expected = host.defaults(node.type) | values
        assert {name: saved["inputs"][name] for name in expected} == expected, "run tools/make_workflows.py"
    if not any(node.type == "CheckpointLoaderSimple" for node in declared):
        assert any("images" in shown for shown in host.wait(host.queue_prompt(prompt)).values())
