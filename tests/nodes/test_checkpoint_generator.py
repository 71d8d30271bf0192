"""The Checkpoint Generator node in a real ComfyUI, on random checkpoints and on a small fitted model."""

import json
from copy import deepcopy
from itertools import takewhile

import pytest
import torch
from diffusers import UNet2DConditionModel
from safetensors.torch import load_file, save_file

from beyondhaze_core.generation import prompts
from beyondhaze_core.generation.base import Tile
from beyondhaze_core.generation.stable_diffusion import LoraGenerator
from beyondhaze_core.generation.stable_diffusion.model import StableDiffusion
from beyondhaze_core.progress import silent
from comfy_graph import Graph
from comfy_host import GraphError
from make_workflows import declared_workflows
from random_diffusion import FULL_UNET, tiny
from scenes import hazy_night
from tiny_training import base_with_lora, scene

NODE = "BeyondHazeCheckpointGenerator"
LORA = "beyondhaze.safetensors"
# Each checkpoint's version, input channels and parts; then the widths of the text encoder that stands in for its own.
CHECKPOINTS = {
    "sd2-inpainting": ("sd2", 9, "clip vae", 1024, 1024),
    "sd2-inpainting-light": ("sd2", 9, "taesd", 1024, 1024),
    "sd2": ("sd2", 4, "taesd", 1024, 1024),
    "sd15-inpainting": ("sd15", 9, "clip vae", 768, 768),
    "sdxl": ("sdxl", 4, "taesd", 2048, 1280),
    "flux": ("flux", 16, "taesd", 768, 768),
    "flux-fill": ("flux", 96, "taesd", 768, 768),
    "flux-canny": ("flux", 32, "taesd", 768, 768),
    "instruct": ("sd15", 8, "taesd", 768, 768),
}
TRANSFORMERS = ["ZImage", "Flux2", "QwenImage"]
HAZY, FAITHFUL = 0.4 * scene(0, (48, 64)) + 0.4, scene(0, (48, 64))
LOST = torch.zeros(1, 1, 48, 64).index_fill(3, torch.arange(32, 64), 1)


def psnr(a, b):
    return float(-10 * (a - b).square().mean().log10())


@pytest.fixture(scope="module")
def checkpoints(host):
    paths = {name: host.model_path("checkpoints", f"{name}.ckpt") for name in CHECKPOINTS}
    for name, (version, inputs, parts, *_) in CHECKPOINTS.items():
        host.call("ProbeWriteCheckpoint", path=str(paths[name]), version=version, inputs=inputs, parts=parts)
    return paths


@pytest.fixture(scope="module")
def trainer(host, checkpoints):
    """The trainer's view of the SD 2 inpainting checkpoint, whose LoRA is in ComfyUI's folder."""
    return base_with_lora(checkpoints["sd2-inpainting"], host.model_path("loras", LORA))


def generator_graph(name, fault=None, **settings):
    graph = Graph()
    if name in TRANSFORMERS:
        loader, parts, width, pooled = graph.add("ProbeRandomTransformer", family=name), "", 96, 96
        vae = loader[1]
    else:
        loader = graph.add("CheckpointLoaderSimple", ckpt_name=f"{name}.ckpt")
        (_, _, parts, width, pooled), vae = CHECKPOINTS[name], loader[2]
    clip = loader[1] if "clip" in parts else graph.add("ProbeClip", width=width, pooled=pooled)[0]
    model = graph.add("ProbeFaultyModel", model=loader[0], fault=fault)[0] if fault else loader[0]
    inputs = {"model": model, "clip": clip, "vae": vae, "steps": 3, "resolution": 64}
    return graph, graph.add(NODE, **(inputs | settings))


def generate(host, graph, node, level, hazy=HAZY, faithful=FAITHFUL, lost=LOST):
    probe = graph.add("ProbeGenerate", generator=node[0], hazy=hazy, faithful=faithful, lost=lost, level=level)
    return host.fetch(graph, probe[0], probe[1], probe[2])


def test_comfyui_predicts_the_noise_that_the_trainer_does(host, trainer):
    noisy = torch.randn(1, 4, 6, 8, generator=torch.Generator().manual_seed(0))
    graph = Graph()
    loader = graph.add("CheckpointLoaderSimple", ckpt_name="sd2-inpainting.ckpt")
    tuned = graph.add("LoraLoaderModelOnly", model=loader[0], lora_name=LORA)
    prompt = graph.add("CLIPTextEncode", clip=loader[1], text=prompts.HIGH)
    hazy = graph.add("VAEEncode", vae=loader[2], pixels=HAZY.movedim(1, -1))
    inputs = {"prompt": prompt[0], "hazy": hazy[0], "noisy": noisy, "timestep": 600}
    with_lora, without = host.fetch(
        graph, *(graph.add("ProbePredictNoise", model=m[0], **inputs)[0] for m in (tuned, loader))
    )
    with torch.no_grad():
        trained = trainer.model(noisy, torch.tensor([600]), trainer.embed([prompts.HIGH]), trainer.model.encode(HAZY))
    assert (with_lora - trained).abs().max() < 1e-3
    assert (without - trained).abs().max() > 0.05
    assert "lora key not loaded" not in host.log() and "NOT LOADED" not in host.log()


@pytest.mark.parametrize("name", ["sd2-inpainting", "sd15-inpainting"])
def test_the_node_and_diffusers_paint_the_same_picture(host, checkpoints, name):
    lora, model = host.model_path("loras", f"{name}.safetensors"), StableDiffusion.load(checkpoints[name])
    base_with_lora(StableDiffusion(model.name, deepcopy(model.unet), model.vae, model.text_encoder), lora)
    picture, tapped, layers = generate(host, *generator_graph(name, lora=lora.name), level=0.7)
    seen = []
    expected = LoraGenerator.load(model, lora, steps=3).generate(
        Tile(HAZY, FAITHFUL, LOST, 0, (0, 0), (48, 64)),
        0.7,
        silent,
        lambda q, k, grid: seen.append([*q.shape, *k.shape, *grid]),
    )
    assert psnr(picture, expected) > 60 and psnr(picture, FAITHFUL) < 30
    assert torch.equal(picture, tapped)
    assert sorted(layers) == sorted(seen) != []


@pytest.mark.parametrize("name", ["sd2-inpainting-light", "sd2", "sdxl", "flux", "flux-fill", *TRANSFORMERS])
def test_with_no_lora_every_family_runs_and_shows_its_attention(host, checkpoints, name):
    graph, node = generator_graph(name)
    picture, tapped, layers = generate(host, graph, node, level=1.0)
    low, _, low_layers = generate(host, graph, node, level=0.0)
    assert picture.shape == FAITHFUL.shape and picture.isfinite().all() and not torch.equal(picture, FAITHFUL)
    assert torch.equal(picture, tapped) and torch.equal(low, FAITHFUL)
    assert layers == low_layers != []
    assert all(tokens == keys == height * width for _, tokens, _, _, keys, _, height, width in layers)


def steps_and_queries(host, graph, node, level, faithful=FAITHFUL, lost=LOST):
    probe = graph.add("ProbeSteps", generator=node[0], faithful=faithful, lost=lost, level=level)
    return host.fetch(graph, probe[0], probe[1])


def encoded(graph, node, text):
    return graph.add("CLIPTextEncode", clip=node.inputs["clip"], text=text)[0]


def latent_of(graph, node, picture):
    return graph.add("VAEEncode", vae=node.inputs["vae"], pixels=picture.movedim(1, -1))[0]


def test_a_four_step_model_runs_all_four_and_paints_where_nothing_was_lost(host):
    graph, node = generator_graph("ZImage", steps=4)
    assert [steps_and_queries(host, graph, node, 0.3, lost=lost)[0] for lost in (0 * LOST, LOST)] == [4, 4]
    assert not torch.equal(generate(host, graph, node, 0.3, lost=0 * LOST)[0], FAITHFUL)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_reference_latent_reaches_the_model_and_is_not_taken_for_the_picture(host, name):
    graph, node = generator_graph(name, steps=2)
    plain = generate(host, graph, node, 1.0)[0]
    node.inputs["positive_conditioning"] = text = encoded(graph, node, "a clear, sharp, detailed photograph")
    assert torch.equal(generate(host, graph, node, 1.0)[0], plain)
    queries = steps_and_queries(host, graph, node, 0.0)[1]
    # Each token of the picture has its own noise, so a repeated one would be padding.
    assert torch.pdist(queries.norm(dim=-1).flatten(1).T.unique(dim=0)).numel() == 12 * 11 // 2
    reference = graph.add("ReferenceLatent", conditioning=text, latent=latent_of(graph, node, HAZY[..., :32, :32]))
    node.inputs["positive_conditioning"] = reference[0]
    assert not torch.equal(generate(host, graph, node, 1.0)[0], plain)
    if name != "ZImage":  # There, the picture's tokens have met the reference's before the first layer.
        torch.testing.assert_close(steps_and_queries(host, graph, node, 0.0)[1], queries, atol=1e-3, rtol=0)


def test_guidance_and_a_negative_come_through_conditioning(host, checkpoints):
    graph, node = generator_graph("flux-fill", cfg=2, steps=1)
    plain, text = generate(host, graph, node, 1.0)[0], encoded(graph, node, "a clear, sharp, detailed photograph")
    for guidance, usual in [(3.5, False), (30, True)]:
        node.inputs["positive_conditioning"] = graph.add("FluxGuidance", conditioning=text, guidance=guidance)[0]
        assert torch.equal(generate(host, graph, node, 1.0)[0], plain) == usual
    node.inputs["negative_conditioning"] = encoded(graph, node, "rain")
    assert not torch.equal(generate(host, graph, node, 1.0)[0], plain)


def with_control(graph, node, picture):
    text = encoded(graph, node, "remove the fog")
    inputs = {"positive": text, "negative": text, "vae": node.inputs["vae"], "pixels": picture.movedim(1, -1)}
    control = graph.add("InstructPixToPixConditioning", **inputs)
    node.inputs |= {"positive_conditioning": control[0], "negative_conditioning": control[1]}
    return graph, node


def test_a_control_model_follows_its_picture(host, checkpoints):
    first, second = (generate(host, *with_control(*generator_graph("flux-canny"), x), 1.0)[0] for x in (HAZY, 1 - HAZY))
    assert not torch.equal(first, second)


def test_with_a_lora_conditioning_adds_to_the_high_prompt_only(host, trainer):
    graph, node = generator_graph("sd2-inpainting-light", lora=LORA, steps=1)
    plain = [generate(host, graph, node, level)[0] for level in (0.0, 1.0)]
    node.inputs["positive_conditioning"] = encoded(graph, node, "a bridge")
    low, high = (generate(host, graph, node, level)[0] for level in (0.0, 1.0))
    assert psnr(low, plain[0]) > psnr(high, plain[1]) + 30


@pytest.mark.parametrize(("sampler", "listens"), [("euler_cfg_pp", True), ("euler", False)])
def test_at_cfg_1_a_sampler_that_needs_the_negative_prompt_gets_it(host, checkpoints, sampler, listens):
    first, second = (
        generate(host, *generator_graph("sd2", cfg=1, sampler_name=sampler, negative=negative), level=1.0)[0]
        for negative in ("fog", "rain")
    )
    assert torch.equal(first, second) != listens


@pytest.mark.parametrize("cache", ["EasyCache", "LazyCache"])
def test_a_step_cache_still_skips_steps_but_not_those_of_the_attention_map(host, checkpoints, cache):
    graph, node = generator_graph("flux", steps=8)
    uncached, _, expected = generate(host, graph, node, level=1.0)
    eager = {"reuse_threshold": 3.0, "start_percent": 0.0, "end_percent": 1.0}
    node.inputs["model"] = graph.add(cache, model=node.inputs["model"], **eager)[0]
    picture, tapped, layers = generate(host, graph, node, level=1.0)
    assert layers == expected
    assert torch.equal(picture, tapped) and not torch.equal(picture, uncached)


def test_a_grid_of_77_tokens_is_not_mistaken_for_the_prompt(host, checkpoints):
    wide = scene(0, (56, 88))
    counts = [
        len(generate(host, *generator_graph("sd2"), 1.0, photo, photo, torch.ones_like(photo[:, :1]))[2])
        for photo in (wide, FAITHFUL)
    ]
    assert counts[0] == counts[1]


def stripes(count):
    """Scenes of broad stripes, each with its own phase and tint."""
    draws = torch.rand(count, 4, 1, 1, generator=torch.Generator().manual_seed(0))
    waves = torch.sin(torch.arange(16) * torch.pi / 3 + 2 * torch.pi * draws[:, :1]).expand(-1, -1, 16, -1)
    return torch.nn.functional.interpolate(0.35 + 0.2 * draws[:, 1:] + 0.25 * waves, scale_factor=8)


def test_a_fitted_model_fills_what_was_lost_and_only_touches_up_the_rest(host, checkpoints):
    truth, examples = stripes(201).split([1, 200])
    truth = truth + 0.02 * torch.randn(truth.shape, generator=torch.Generator().manual_seed(1))
    lost = torch.zeros(1, 1, 128, 128)
    lost[..., 40:88, 40:88] = 1
    faithful, gone = truth.lerp(torch.tensor(0.6), lost), lost.expand_as(truth).bool()
    graph, node = generator_graph("sd2", steps=20)
    fitted = graph.add("ProbeFittedModel", model=node.inputs["model"], examples=examples.movedim(1, -1))
    node.inputs |= {"model": fitted[0], "vae": fitted[1]}
    picture = generate(host, graph, node, 0.75, faithful, faithful, lost)[0]
    assert psnr(picture[~gone], faithful[~gone]) >= 35
    assert psnr(picture[gone], truth[gone]) > psnr(faithful[gone], truth[gone]) + 10


def test_every_key_applies_to_the_full_size_unet(host, tmp_path):
    model = tiny()
    with torch.device("meta"):
        model.unet = UNet2DConditionModel(**FULL_UNET)
    size = sum(parameter.numel() for parameter in model.unet.parameters())
    # Untouched, this memory is never really taken.
    model.unet.to_empty(device="cpu")
    base_with_lora(model, tmp_path / LORA)
    (report,) = host.call("ProbeFullSizeLora", path=str(tmp_path / LORA))
    assert json.loads(report) == {"fitting": 128, "unused": [], "parameters": size}
    assert size == 865_925_124


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("sd2", {"lora": LORA}, r"sd2-inpainting.ckpt \(SD 2 inpainting\), but this model is SD 2\."),
        ("sd2", {"lora": "style.safetensors"}, "style.safetensors was not written by BeyondHaze"),
        ("sd2", {"fault": "nan"}, "The checkpoint returned NaN"),
        ("sd2", {"fault": "cancel"}, "cancelled"),
        ("flux", {"lora": LORA}, r"\(SD 2 inpainting\), but this model is Flux\."),
        ("flux-canny", {}, "This Flux model needs a control picture"),
        ("instruct", {}, "This SD 1.5 model needs a control picture"),
    ],
)
def test_bad_input_is_named(host, trainer, name, settings, message):
    save_file(load_file(host.model_path("loras", LORA)), host.model_path("loras", "style.safetensors"))
    with pytest.raises(GraphError, match=message):
        generate(host, *generator_graph(name, **settings), level=1.0)


def test_parts_of_other_checkpoints_are_refused(host, trainer):
    graph, node = generator_graph("sd2")
    own = dict(node.inputs)
    strangers = {
        "CLIP does not belong": {"clip": graph.add("ProbeClip", width=768, pooled=768)[0]},
        "VAE does not belong": {"vae": graph.add("CheckpointLoaderSimple", ckpt_name="flux.ckpt")[2]},
        "choose it in this node": {"model": graph.add("LoraLoaderModelOnly", model=own["model"], lora_name=LORA)[0]},
    }
    for message, inputs in strangers.items():
        node.inputs = own | inputs
        with pytest.raises(GraphError, match=message):
            generate(host, graph, node, level=1.0)


@pytest.mark.parametrize(("name", "other"), [("ZImage", "QwenImage"), ("QwenImage", "Flux2")])
def test_a_transformer_refuses_the_vae_and_the_clip_of_another(host, name, other):
    graph, node = generator_graph(name)
    own = dict(node.inputs)
    for part, stranger in [
        ("vae", graph.add("ProbeRandomTransformer", family=other)[1]),
        ("clip", graph.add("ProbeClip", width=64, pooled=64)[0]),
    ]:
        node.inputs = own | {part: stranger}
        with pytest.raises(GraphError, match=f"This {part.upper()} does not belong"):
            generate(host, graph, node, level=1.0)


def dehazed(host, graph, generator, photo, **settings):
    node = graph.add("BeyondHazeDehaze", image=photo.movedim(1, -1), generator=generator[0], **settings)
    level_map = graph.add("BeyondHazeGenerativeMap", result=node[2], method="attention")
    return host.fetch(graph, node[0], level_map[0])


def whited_out(size):
    """A hazy photo whose middle is lost in a glow."""
    photo = hazy_night(size)
    photo[..., size[0] // 4 : -size[0] // 4, size[1] // 4 : -size[1] // 4] = 0.85
    return photo


def test_a_white_out_is_a_hole_to_an_inpainting_model(host):
    lost = host.call("BeyondHazeDehaze", image=whited_out((150, 203)).movedim(1, -1), generative_level=0)[1]
    assert (lost[:, 45:105, 60:143] > 0.5).float().mean() > 0.7


@pytest.mark.parametrize("name", ["sd2", "Flux2", "QwenImage"])
def test_through_dehaze_level_0_is_faithful_and_level_1_spares_what_is_protected(host, checkpoints, name):
    photo = whited_out((150, 203))
    (faithful, *_) = host.call("BeyondHazeDehaze", image=photo.movedim(1, -1), generative_level=0)
    low, empty = dehazed(host, *generator_graph(name), photo, generative_level=0)
    top_half = torch.zeros(150, 203).index_fill(0, torch.arange(75), 1)
    high, made_up = dehazed(host, *generator_graph(name), photo, generative_level=1, protect=top_half)
    slight = dehazed(host, *generator_graph(name), photo, generative_level=0.2, protect=top_half)[0]
    assert 0 < (slight - faithful).abs().mean() < 0.5 * (high - faithful).abs().mean()
    assert torch.equal(low, faithful) and not empty.any() and made_up.any()
    assert torch.equal(high[:, :75], faithful[:, :75]) and not torch.equal(high, faithful)


def test_the_users_model_is_unchanged(host, trainer):
    graph, node = generator_graph("sd2-inpainting-light", lora=LORA)
    empty = graph.add("EmptyLatentImage", width=64, height=64)
    text = graph.add("CLIPTextEncode", clip=node.inputs["clip"], text="a street")

    def stock_sample():
        inputs = {"positive": text[0], "negative": text[0], "latent_image": empty[0], "steps": 1}
        model = graph.add("ProbeSame", value=node.inputs["model"], run=len(graph.nodes))
        return host.fetch(graph, graph.add("KSampler", model=model[0], **inputs)[0])[0]["samples"]

    before = stock_sample()
    dehazed(host, graph, node, HAZY, generative_level=1)
    assert torch.equal(stock_sample(), before)


def test_running_out_of_memory_retries_with_smaller_tiles(host, checkpoints):
    photo = whited_out((256, 256))
    graph, generator = generator_graph("sd2", fault="memory", resolution=256)
    levels = [
        graph.add("BeyondHazeDehaze", image=photo.movedim(1, -1), generator=generator[0], generative_level=level)[0]
        for level in (0, 1)
    ]
    low, high = host.fetch(graph, *levels)
    assert high.isfinite().all() and not torch.equal(low, high)


def test_a_control_picture_is_never_stretched_over_a_tile(host, checkpoints):
    photo = whited_out((256, 256))
    graph, generator = with_control(*generator_graph("flux-canny", fault="memory", resolution=256), photo)
    with pytest.raises(GraphError, match="cannot be cut into tiles"):
        dehazed(host, graph, generator, photo)


def test_sampling_moves_the_nodes_one_progress_bar_forwards(host):
    graph, generator = generator_graph("ZImage", steps=4)
    node = graph.add("BeyondHazeDehaze", image=whited_out((64, 64)).movedim(1, -1), generator=generator[0])
    with host.progress_events() as events:
        host.fetch(graph, node[0], graph.add("BeyondHazeDegrade", image=node[0])[0])
        shares = list(takewhile(lambda share: share < 1, events))
        # What follows the first full bar belongs to Degrade, which is done in one go.
        assert next(events) == 1
    assert shares == sorted(shares) != []


def test_a_prior_that_the_checkpoint_evicts_is_back_for_the_next_frame(host, checkpoints):
    frames = whited_out((150, 203)).repeat(2, 1, 1, 1).movedim(1, -1)
    graph, generator = generator_graph("sd2", fault="evict", steps=1, cfg=1)
    levels = [
        graph.add("BeyondHazeDehaze", image=frames, generator=generator[0], generative_level=n)[0] for n in (0, 1)
    ]
    low, high = host.fetch(graph, *levels)
    assert not torch.equal(low[0], high[0]) and torch.equal(high[0], high[1])


@pytest.mark.parametrize(
    "name", [n for n, build in declared_workflows().items() if build().downloads and "fog-" not in n]
)
def test_each_dehazing_workflow_with_a_download_runs_on_a_small_model_of_its_kind(host, trainer, name):
    graph = declared_workflows()[name]()
    small = {
        "CheckpointLoaderSimple": {"ckpt_name": "sd2-inpainting.ckpt"},
        NODE: {"steps": 2, "resolution": 64},
        "ImageScaleToTotalPixels": {"megapixels": 0.01},
        "KSampler": {"steps": 1},
    }
    declared, stand_ins = list(graph.nodes), {}
    for node in declared:
        if node.type in ("UNETLoader", "VAELoader"):
            family = "Flux2" if "flux" in str(node.inputs) else "ZImage"
            stand_ins[node[0]] = graph.add("ProbeRandomTransformer", family=family)[int(node.type == "VAELoader")]
        elif node.type == "CLIPLoader":
            stand_ins[node[0]] = graph.add("ProbeClip", width=96, pooled=96)[0]
        elif node.type == "LoadImage":
            stand_ins[node[0]] = graph.add("ImageScale", image=node[0], width=192, height=128)[0]
        node.inputs = {key: stand_ins.get(x, x) for key, x in node.inputs.items()} | small.get(node.type, {})
    merges = [node for node in declared if node.type == "BeyondHazeMerge"]
    if not merges:
        assert sum(len(shown["images"]) for shown in host.run(graph).values()) == 2
    # Random weights paint another scene, which Merge refuses. The picture that they were given stands in for it.
    for merge in merges:
        given = next(node for node in declared if node.type == "ImageScaleToTotalPixels")[0]
        painting, expected = host.fetch(graph, merge.inputs["painting"], given)
        assert painting.shape == expected.shape and painting.isfinite().all()
        merge.inputs["painting"] = given
        assert sum(len(shown["images"]) for shown in host.run(graph).values()) == 2
