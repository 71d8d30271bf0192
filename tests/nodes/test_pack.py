"""The pack as a whole: registration, help, and the workflows in a browser."""

import json
import os
import re

import pytest

from comfy_browser import open_workflow, page_prompt, press_run
from comfy_host import PACK
from make_workflows import declared_workflows
from start import ROOT

NODE_IDS = [
    f"BeyondHaze{name}"
    for name in ("Dehaze", "Merge", "GenerativeMap", "CheckpointGenerator", "LoadModel", "Degrade", "Fog", "Score")
]
WORKFLOWS = sorted((ROOT / "workflows").glob("*.json"))
RELEASED_WORKFLOWS = sorted((ROOT / "tests" / "released" / "format1" / "workflows").glob("*.json"))
# A saved workflow holds bare lists of values. These are the inputs that they stood for, and _ is the seed's control.
RELEASED_WIDGETS = {
    "BeyondHazeDehaze": "generative_level strength glow seed _ sequence",
    "BeyondHazeGenerativeMap": "method",
    "BeyondHazeCheckpointGenerator": "lora prompt negative steps cfg sampler_name scheduler resolution",
    "BeyondHazeDegrade": "severity random_severity seed _",
    "BeyondHazeFog": "method density color glow patchiness seed _ ground drift",
    "BeyondHazeScore": "metric size other_metric",
}
FIT = """() => {
    const ends = app.graph.nodes.map(({ pos: [x, y], size: [w, h], collapsed }) => [x + w, y + (collapsed ? 0 : h)]);
    app.canvas.ds.fitToBounds([-10, -10, ...[0, 1].map(axis => 20 + Math.max(...ends.map(end => end[axis])))]);
}"""


def test_every_node_registers(host):
    assert {name for name in host.get("/object_info").json() if "BeyondHaze" in name} == set(NODE_IDS)


@pytest.mark.skipif("COMFYUI_PATH" in os.environ, reason="this is about the pinned ComfyUI")
def test_the_pack_asks_for_the_comfyui_that_it_is_tested_on(host):
    required = re.search(r'requires-comfyui = ">=(.*)"', (ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    assert required[1] == host.get("/system_stats").json()["system"]["comfyui_version"]


@pytest.mark.parametrize("node_id", NODE_IDS)
def test_every_socket_has_a_tooltip_and_is_on_the_help_page(host, node_id):
    schema = host.schema(node_id)
    help_page = host.get(f"/extensions/{PACK}/docs/{node_id}/en.md").text
    assert schema["description"] and all(schema["output_tooltips"])
    assert "\n|" not in help_page, "the Info panel is too narrow for a table: use a list"
    for name, (_, settings) in (schema["input"]["required"] | schema["input"].get("optional", {})).items():
        assert settings.get("tooltip"), name
        assert name in help_page


def test_every_declared_workflow_is_a_template_with_a_thumbnail(host):
    assert set(host.get("/workflow_templates").json()[PACK]) == set(declared_workflows())
    for path in WORKFLOWS:
        assert host.get(f"/api/workflow_templates/{PACK}/{path.stem}.jpg").content.startswith(b"\xff\xd8")


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.stem)
def test_no_node_covers_another(path):
    nodes = json.loads(path.read_text(encoding="utf-8"))["nodes"]
    boxes = [
        (*node["pos"], node["size"][0], 0 if node["flags"].get("collapsed") else node["size"][1]) for node in nodes
    ]
    for index, (x, y, width, height) in enumerate(boxes):
        for left, top, across, down in boxes[:index]:
            assert x >= left + across or left >= x + width or y - 30 >= top + down or top - 30 >= y + height


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.stem)
def test_every_model_that_a_workflow_loads_can_be_downloaded_from_the_page(path):
    for node in json.loads(path.read_text(encoding="utf-8"))["nodes"]:
        if "Loader" in node["type"] or node["type"] in ("LoadDA3Model", "LoadBackgroundRemovalModel"):
            (model,) = node["properties"]["models"]
            assert model["name"] == node["widgets_values"][0] and model["url"].startswith("https://huggingface.co/")


def assert_readable(page):
    """Text is drawn and every node is in view, as a dropped file opens and as a template does, which is fitted."""
    seen = """() => {
        const { scale, offset: [x, y] } = app.canvas.ds;
        const boxes = app.graph.nodes.map(node => [...node.pos, ...(node.flags.collapsed ? [0, 0] : node.size)]);
        const inside = ([left, top, width, height]) => (left + x) * scale > 56 && (top + y) * scale > 80
            && (left + width + x) * scale < innerWidth && (top + height + y) * scale < innerHeight - 40;
        return { scale, inside: boxes.every(inside) };
    }"""
    dropped = page.evaluate(seen)
    page.evaluate(FIT)
    for view in (dropped, page.evaluate(seen)):
        assert view["inside"] and view["scale"] > 0.6, view


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.stem)
def test_every_workflow_opens_as_declared_and_readable_and_runs_if_it_needs_no_download(host, page, path):
    open_workflow(page, path)
    assert_readable(page)
    prompt = page_prompt(page)
    declared = declared_workflows()[path.stem]().nodes
    assert [node["class_type"] for node in prompt.values()] == [node.type for node in declared]
    for saved, node in zip(prompt.values(), declared, strict=True):
        values = {name: value for name, value in node.inputs.items() if isinstance(value, str | int | float)}
        linked = node.inputs.keys() - values.keys()
        expected = {name: value for name, value in host.defaults(node.type).items() if name not in linked} | values
        assert {name: saved["inputs"][name] for name in expected} == expected, "run tools/make_workflows.py"
    if not declared_workflows()[path.stem]().downloads:
        assert any("images" in shown for shown in host.wait(host.queue_prompt(prompt)).values())


def test_the_degrade_workflow_saves_16_bits(host):
    graph = declared_workflows()["degrade-and-score"]()
    saver = next(node for node in graph.nodes if node.title == "Degraded")
    (file,) = host.wait(host.queue(graph, [saver]))[saver.id]["images"]
    header = (host.base / file["type"] / file["filename"]).read_bytes()[:26]
    assert file["type"] == "output" and header.startswith(b"\x89PNG") and header[24] == 16


def released_inputs(host, node, links):
    """What a node of a released workflow must send: its links and values, and the default of each input added since."""
    sockets = host.schema(node["type"])["input"]
    inputs = {slot["name"]: links[slot["link"]] for slot in node.get("inputs", []) if slot["link"] is not None}
    if node["type"] not in RELEASED_WIDGETS:
        return inputs
    declared = sockets["required"] | sockets.get("optional", {})
    defaults = {name: settings["default"] for name, (_, settings) in declared.items() if "default" in settings}
    saved = zip(RELEASED_WIDGETS[node["type"]].split(), node["widgets_values"], strict=True)
    return defaults | {name: value for name, value in saved if name != "_"} | inputs


@pytest.mark.parametrize("path", RELEASED_WORKFLOWS, ids=lambda path: path.stem)
def test_every_released_workflow_keeps_its_values_and_runs_if_it_needs_no_checkpoint(host, page, path):
    saved = json.loads(path.read_text(encoding="utf-8"))
    nodes = {str(node["id"]): node for node in saved["nodes"] if node["type"] != "MarkdownNote"}
    links = {link: [str(source), slot] for link, source, slot, *_ in saved["links"]}
    open_workflow(page, path)
    prompt = page_prompt(page)
    assert prompt.keys() == nodes.keys()
    for key, node in nodes.items():
        expected = released_inputs(host, node, links)
        assert prompt[key]["class_type"] == node["type"]
        assert {name: prompt[key]["inputs"].get(name) for name in expected} == expected
    if not any(node["type"] == "CheckpointLoaderSimple" for node in nodes.values()):
        press_run(page)
