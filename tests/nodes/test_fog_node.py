from pathlib import Path

import pytest
import torch

from beyondhaze_core import add_fog
from beyondhaze_core.files import read_rgb
from beyondhaze_core.files.models import load_model, save_model
from beyondhaze_core.fog.generator import FogGenerator
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.prior.gridnet import GridNetPrior
from comfy_graph import Graph
from comfy_host import GraphError
from make_workflows import declared_workflows

PHOTO = resize(read_rgb(Path(__file__).parents[2] / "samples" / "beyondhaze_night.jpg"), (61, 83))
IMAGE = PHOTO.movedim(1, -1)


def test_every_setting_reaches_the_core(host):
    look = {"density": 0.7, "color": "#789", "glow": 2.0, "patchiness": 0.8, "ground": 0.4, "drift": 1.0, "seed": 5}
    look |= {"start": 0.2, "shafts": 0.6, "depth_type": "distance", "holdout": torch.eye(9)[None], "sequence": False}
    frames, depth = PHOTO.repeat(2, 1, 1, 1), torch.linspace(0, 1, 20).expand(1, 3, 16, 20)
    image, mask = host.call("BeyondHazeFog", image=frames.movedim(1, -1), depth=depth.movedim(1, -1), **look)
    expected = add_fog(frames, depth=depth, **look)
    assert torch.allclose(image.movedim(-1, 1), expected.image, atol=1e-4)
    assert torch.allclose(mask, expected.transmission[:, 0], atol=1e-4)


def test_defaults_match_the_core_and_alpha_survives(host):
    rgba = torch.cat([IMAGE, IMAGE[..., :1]], dim=-1)
    image, _ = host.call("BeyondHazeFog", image=rgba)
    assert torch.allclose(image[..., :3].movedim(-1, 1), add_fog(PHOTO).image, atol=1e-3)
    assert torch.equal(image[..., 3], rgba[..., 3])
    assert torch.equal(host.call("BeyondHazeFog", image=rgba, density=0.0)[0], rgba)


def test_a_colour_may_be_a_name_three_numbers_or_the_color_pickers_output(host):
    expected = host.call("BeyondHazeFog", image=IMAGE, color="#ff0000")[0]
    for color in ("Red", "1, 0, 0", "(1.0 0.0 0.0)", "255, 0, 0", "rgb(255, 0, 0)", "#ff000080", "f00"):
        assert torch.equal(host.call("BeyondHazeFog", image=IMAGE, color=color)[0], expected), color
    graph = Graph()
    fog = graph.add("BeyondHazeFog", image=IMAGE, color=graph.add("ColorToRGBInt", color="#ff0000")[1])
    assert torch.equal(host.fetch(graph, fog[0])[0], expected)


def test_a_bad_colour_is_named(host):
    with pytest.raises(GraphError, match="color must be auto, scene"):
        host.call("BeyondHazeFog", image=IMAGE, color="misty")


def test_trained_files_load_into_their_own_inputs(host):
    path = host.model_path("beyondhaze", "own fog.safetensors")
    save_model(FogGenerator(4, 4), path)
    save_model(GridNetPrior(4, 4), host.model_path("beyondhaze", "gridnet.safetensors"))
    graph = Graph()
    fog = graph.add("BeyondHazeLoadModel", file=path.name)
    prior = graph.add("BeyondHazeLoadModel", file="gridnet.safetensors")
    foggy = graph.add("BeyondHazeFog", image=IMAGE, method="gridnet", model=fog[0])
    dehazed = graph.add("BeyondHazeDehaze", image=IMAGE, prior=prior[0], generative_level=0.0, denoise=0.0)
    made, untouched = host.fetch(graph, foggy[0], dehazed[0])
    assert torch.allclose(
        made.movedim(-1, 1), add_fog(PHOTO, method="gridnet", model=load_model(path)).image, atol=1e-3
    )
    assert torch.allclose(untouched, IMAGE, atol=1e-3)
    with pytest.raises(GraphError, match="needs a fog model, but a gridnet prior"):
        host.fetch(graph, graph.add("BeyondHazeFog", image=IMAGE, model=prior[0])[0])


def test_the_subject_template_runs_with_stand_ins_for_its_two_models(host):
    graph = declared_workflows()["fog-behind-a-subject"]()
    fog = next(node for node in graph.nodes if node.type == "BeyondHazeFog")
    subject = torch.zeros(1, 8, 8)
    subject[:, 2:, 3:6] = 1
    fog.inputs |= {"depth": graph.add("LoadImage", image="beyondhaze_day_depth.png")[0], "holdout": subject}
    (through,) = host.fetch(graph, fog[1])
    assert through[0, through.shape[1] // 2, through.shape[2] // 2] == 1 and through[0, 0].max() < 0.1
