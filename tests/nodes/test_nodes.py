"""Dehaze, Generative Map, Degrade, Score and Load Model, on what users of comparable tools have reported."""

import math
import shutil
import time

import pytest
import torch

from beyondhaze_core import degrade, dehaze, generative_map, load_model, score
from beyondhaze_core.files import read_rgb, write_rgb
from beyondhaze_core.files.models import BUNDLED, save_model
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.quality.clipiqa import WEIGHTS_NAME, find_weights
from comfy_graph import Graph
from comfy_host import GraphError
from start import ROOT

DEHAZE, DEGRADE, SCORE, LOAD = (f"BeyondHaze{name}" for name in ("Dehaze", "Degrade", "Score", "LoadModel"))
EVERY_FILTER = pytest.mark.parametrize("node", [DEHAZE, DEGRADE, "BeyondHazeFog"])


def photo(name="night_fog", size=(72, 96)):
    return resize(read_rgb(ROOT / "samples" / f"beyondhaze_{name}.jpg"), size).movedim(1, -1).contiguous()


FOGGY, CLEAR = photo(), photo("night")


def assert_same(from_node, from_core):
    torch.testing.assert_close(
        from_node.view(from_core.movedim(1, -1).shape), from_core.movedim(1, -1), atol=1e-4, rtol=0
    )


def with_model(host, socket, file, **inputs):
    graph = Graph()
    node = graph.add(DEHAZE, image=FOGGY, **{socket: graph.add(LOAD, file=file)[0]}, **inputs)
    return host.fetch(graph, node[0])[0]


@pytest.mark.parametrize("method", ["difference", "attention"])
def test_dehaze_and_its_map_give_what_the_core_gives(host, method):
    settings = {"generative_level": 1.0, "strength": 0.9, "glow": 0.5, "seed": 2**64 - 1, "sequence": True}
    frames, graph = torch.cat([FOGGY, FOGGY * 0.97]), Graph()
    node = graph.add(DEHAZE, image=frames, **settings)
    level_map = graph.add("BeyondHazeGenerativeMap", result=node[2], method=method)
    image, lost, mask, overlay = host.fetch(graph, node[0], node[1], level_map[0], level_map[1])
    result = dehaze(frames.movedim(-1, 1), **settings)
    assert lost.shape == mask.shape == frames.shape[:3] and overlay.shape == frames.shape
    assert_same(image, result.image)
    assert_same(lost, result.lost)
    assert_same(mask, generative_map(result, method))


def test_level_0_gives_an_empty_map(host):
    graph = Graph()
    level_map = graph.add("BeyondHazeGenerativeMap", result=graph.add(DEHAZE, image=FOGGY, generative_level=0)[2])
    assert host.fetch(graph, level_map[0])[0].max() == 0


def test_degrade_hits_its_severity_or_draws_one(host):
    batch = torch.cat([CLEAR, FOGGY])
    assert host.call(DEGRADE, image=batch)[3] == pytest.approx([0.98, 0.98], abs=0.005)
    image, light, weight, severity = host.call(DEGRADE, image=batch, random_severity=True, seed=5, light_map=FOGGY)
    pair = degrade(batch.movedim(-1, 1), None, 5, light_map=FOGGY.movedim(-1, 1))
    assert severity == pytest.approx(pair.severity.tolist())
    for from_node, from_core in [(image, pair.image), (light, pair.light_map), (weight, pair.weight)]:
        assert_same(from_node, from_core)


@EVERY_FILTER
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_soft_alpha_comes_back_and_the_cached_input_is_untouched(host, node, dtype):
    rgba, graph = torch.cat([FOGGY, CLEAR[..., :1]], dim=-1).to(dtype), Graph()
    source = graph.add("RepeatImageBatch", image=rgba)
    result, afterwards = host.fetch(graph, graph.add(node, image=source[0])[0], source[0])
    assert torch.equal(result[..., 3], rgba[..., 3].float()) and not torch.allclose(result, rgba.float(), atol=0.02)
    assert torch.equal(host.fetch(graph, source[0])[0], rgba) and torch.equal(afterwards, rgba)


@EVERY_FILTER
def test_odd_pictures_come_back_finite_at_their_own_size(host, node):
    flat = torch.cat([torch.full_like(FOGGY, level) for level in (0, 0.5, 1)])
    for image in (flat, FOGGY[..., :1], *(photo(size=size) for size in [(9, 7), (17, 3001), (511, 513)])):
        result = host.call(node, image=image)[0]
        assert result.shape == image.shape and 0 <= result.min() <= result.max() <= 1


@pytest.mark.parametrize(("node", "setting"), [(DEHAZE, "strength"), (DEGRADE, "severity")])
def test_a_setting_of_zero_gives_the_input_bit_for_bit(host, node, setting):
    assert torch.equal(host.call(node, image=FOGGY, **{setting: 0})[0], FOGGY)


def test_each_photo_of_a_batch_is_dehazed_as_if_alone(host):
    together = host.call(DEHAZE, image=torch.cat([CLEAR, FOGGY]))[0]
    assert torch.equal(together[1:], host.call(DEHAZE, image=FOGGY)[0])


def test_masks_are_broadcast_and_resized_and_protect_what_they_cover(host):
    faithful, free = (host.call(DEHAZE, image=FOGGY, generative_level=level)[0] for level in (0, 1))
    assert not torch.equal(faithful[:, :, :40], free[:, :, :40])
    assert torch.equal(host.call(DEHAZE, image=FOGGY, generative_level=1, protect=torch.zeros(1, 64, 64))[0], free)
    left = (torch.arange(32) < 16).float().expand(20, 32)
    for mask in (left, left[None]):
        frames = host.call(DEHAZE, image=FOGGY.repeat(8, 1, 1, 1), generative_level=1, protect=mask)[0]
        assert (frames[:, :, :40] == faithful[:, :, :40]).all() and torch.equal(frames[0], frames[7])
        assert not torch.equal(frames[:1, :, 60:], faithful[:, :, 60:])


@pytest.mark.parametrize("node", [DEHAZE, DEGRADE, "BeyondHazeFog", SCORE])
def test_nan_and_a_wrong_shape_are_named(host, node):
    settings = {"metric": "haze"} if node == SCORE else {}
    with pytest.raises(GraphError, match="image contains NaN"):
        host.call(node, image=FOGGY * math.nan, **settings)
    with pytest.raises(GraphError, match=r"image must have the shape.*\[1, 3, 72, 96\]"):
        host.call(node, image=FOGGY.movedim(-1, 1), **settings)


def test_score_gives_one_value_each_and_says_what_is_undefined(host):
    find_weights([])  # The host is offline, and finds them in the hub's cache.
    scores, table = host.call(SCORE, image=torch.cat([CLEAR, CLEAR * 0]), reference=FOGGY, size=64)
    assert scores[0] == pytest.approx(score(CLEAR.movedim(-1, 1), size=64).item(), abs=1e-4) and math.isnan(scores[1])
    assert table.startswith("clipiqa (higher is better)\nimage") and "before" in table and "undefined" in table


def test_score_compares_before_with_after_against_a_reference(host):
    halfway = (FOGGY + CLEAR) / 2
    assert host.call(SCORE, image=halfway, before=FOGGY, reference=CLEAR, metric="psnr")[1].endswith("+6.02 better")
    table = host.call(SCORE, image=halfway, reference=CLEAR, other_metric=" GMSD")[1]
    assert table.startswith("gmsd (lower is better)")
    with pytest.raises(GraphError, match="ssim needs a reference"):
        host.call(SCORE, image=FOGGY, metric="ssim")


def test_score_names_the_input_of_the_wrong_size(host):
    with pytest.raises(GraphError, match="before is 48x36 and its reference 96x72"):
        host.call(SCORE, image=FOGGY, before=photo(size=(36, 48)), reference=CLEAR, metric="psnr")


def test_a_list_of_photos_gets_one_table_with_thumbnails_and_a_mean(host):
    (folder := host.base / "input" / "several").mkdir()
    for index, picture in enumerate([FOGGY, photo("day", (40, 30)), CLEAR]):
        write_rgb(folder / f"{index}.png", picture.movedim(-1, 1))
    graph = Graph()
    node = graph.add(
        SCORE, image=graph.add("LoadImageDataSetFromFolder", folder="several")[0], before=FOGGY, metric="haze"
    )
    (table,) = host.run(graph)[node.id]["scores"]
    assert [row[0] for row in table["rows"]] == ["image", "1", "2", "3", "mean"]
    assert len(set(table["thumbnails"])) == 3 and len({row[1] for row in table["rows"][1:]}) == 1


def test_models_load_from_the_model_folder_and_from_extra_model_paths(host):
    shutil.copy(BUNDLED / "prior.safetensors", host.model_path("beyondhaze", "my prior.safetensors"))
    shutil.copy(BUNDLED / "generator.safetensors", host.base / "elsewhere" / "my generator.safetensors")
    listed = host.schema(LOAD)["input"]["required"]["file"][1]["options"]
    assert {"my prior.safetensors", "my generator.safetensors"} <= set(listed)
    for kind in ("prior", "generator"):
        assert torch.equal(with_model(host, kind, f"my {kind}.safetensors"), host.call(DEHAZE, image=FOGGY)[0])
    with pytest.raises(GraphError, match="generator input needs a generator model, but a compact prior"):
        with_model(host, "generator", "my prior.safetensors")
    with pytest.raises(GraphError, match="prior input needs a prior model, but a compact generator"):
        with_model(host, "prior", "my generator.safetensors")


def test_load_model_with_no_files_says_that_the_bundled_models_need_none(host):
    for folder in (host.base / "models" / "beyondhaze", host.base / "elsewhere"):
        for path in folder.glob("*.safetensors"):
            path.unlink()
    (shown,) = host.schema(LOAD)["input"]["required"]["file"][1]["options"]
    assert "bundled models need no loading" in shown
    for file in (shown, None):
        with pytest.raises(GraphError, match=r"bundled models need no loading.*models.beyondhaze"):
            host.call(LOAD, file=file)


def test_missing_and_broken_weights_name_the_file_and_the_folder(host):
    with pytest.raises(GraphError, match=r"no file gone.safetensors in .*models.beyondhaze"):
        host.call(LOAD, file="gone.safetensors")
    host.model_path("beyondhaze", "cut.safetensors").write_bytes((BUNDLED / "prior.safetensors").read_bytes()[:9999])
    with pytest.raises(GraphError, match=r"beyondhaze.cut.safetensors is not a complete"):
        host.call(LOAD, file="cut.safetensors")


def test_clipiqa_looks_under_extra_model_paths_first(host):
    (path := host.base / "elsewhere" / WEIGHTS_NAME).write_text("cut off")
    try:
        with pytest.raises(GraphError, match=f"elsewhere.{WEIGHTS_NAME} is damaged"):
            host.call(SCORE, image=CLEAR, other_metric="ClipIQA")  # Spelled so that it is not the one in memory.
    finally:
        path.unlink()


@pytest.mark.parametrize("kind", ["prior", "generator"])
def test_a_replaced_file_is_reloaded_and_its_nan_is_an_error(host, kind):
    model, path = load_model(BUNDLED / f"{kind}.safetensors"), host.model_path("beyondhaze", f"{kind}.safetensors")
    save_model(model, path)
    assert with_model(host, kind, path.name).isfinite().all()
    for parameter in model.parameters():
        parameter.fill_(math.nan)
    save_model(model, path)
    with pytest.raises(GraphError, match="returned NaN"):
        with_model(host, kind, path.name)


@EVERY_FILTER
def test_cancel_stops_a_long_job_part_way(host, node):
    graph = Graph()
    clip = graph.add("ProbeRepeat", image=photo(size=(360, 640)), count=400)
    graph.add("PreviewAny", source=graph.add(node, image=clip[0])[0])
    with host.progress_events() as events:
        job = host.queue(graph)
        assert 0 < next(share for share in events if share > 0) < 0.5
        host.post("/interrupt")
        with pytest.raises(GraphError, match="cancelled") as stopped:
            host.wait(job)
    assert node in str(stopped.value)


def test_memory_returns_after_20_runs_and_an_unload(host):
    def bytes_after_unloading():
        host.post("/free", {"unload_models": True, "free_memory": True})
        host.call("ProbeMemory", run=time.monotonic_ns())  # ComfyUI frees after its next job, at the latest.
        return host.call("ProbeMemory", run=time.monotonic_ns())[0]

    def run_everything(seed):
        graph = Graph()
        foggy = graph.add("BeyondHazeFog", image=CLEAR, seed=seed)
        node = graph.add(DEHAZE, image=foggy[0], seed=seed)
        level_map = graph.add("BeyondHazeGenerativeMap", result=node[2])
        degraded = graph.add(DEGRADE, image=CLEAR)
        graph.add(SCORE, image=level_map[1], before=degraded[0], metric="clipiqa" if seed else "haze", size=32)
        host.run(graph)

    find_weights([])
    run_everything(0)  # The bundled models stay in main memory.
    at_first = bytes_after_unloading()
    for seed in range(1, 21):
        run_everything(seed)
    assert host.call("ProbeMemory", run=0)[0] > at_first + 100e6
    assert bytes_after_unloading() < at_first + 0.5e6
