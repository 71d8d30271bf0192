"""Stable Diffusion with a LoRA through diffusers, and the arithmetic that it shares with the node."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from beyondhaze_core import dehaze, generative_map
from beyondhaze_core.cli import main
from beyondhaze_core.files import read_rgb, write_rgb
from beyondhaze_core.files.models import BUNDLED
from beyondhaze_core.generation import latent, prompts
from beyondhaze_core.generation.base import Tile
from beyondhaze_core.generation.stable_diffusion import LoraGenerator
from beyondhaze_core.progress import silent
from random_diffusion import tiny
from tiny_training import base_with_lora, diffusers_folder, scene

PHOTO = 0.4 * scene(0, (75, 101)) + 0.4


@pytest.fixture(scope="module")
def lora(tmp_path_factory):
    path = tmp_path_factory.mktemp("lora") / "night.safetensors"
    base_with_lora(tiny(), path)
    return path


@pytest.fixture
def generator(lora):
    return LoraGenerator.load(tiny(), lora, steps=3)


def test_a_seed_repeats_and_global_random_state_is_left_alone(lora, tmp_path):
    folder, state = diffusers_folder(tmp_path), torch.get_rng_state()
    generator = LoraGenerator.load(folder, lora, steps=2)
    first, again, other = (dehaze(PHOTO, 0.5, seed=seed, generator=generator).image for seed in (1, 1, 2))
    assert first.shape == PHOTO.shape and torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_command_gives_what_python_does(generator, lora, tmp_path):
    write_rgb(tmp_path / "in.png", PHOTO)
    options = ["--level", 1, "--steps", 3, "--lora", lora, "--base", diffusers_folder(tmp_path / "base")]
    assert not main([str(word) for word in ("dehaze", tmp_path / "in.png", tmp_path / "out.png", *options)])
    expected = dehaze(read_rgb(tmp_path / "in.png"), 1, generator=generator).image
    assert (read_rgb(tmp_path / "out.png") - expected).abs().max() < 0.005


def test_the_levels_ends_are_the_papers_prompts_on_the_hazy_photo(generator):
    calls, hazy = [], PHOTO[..., :64, :64]
    generator.model.unet.register_forward_pre_hook(lambda _, inputs: calls.append(inputs))
    for level, text in [(0, prompts.LOW), (1, prompts.HIGH)]:
        generator.generate(Tile(hazy, 1 - hazy, hazy[:, :1], 0, (0, 0), (64, 64)), level, silent)
        inputs, _, prompt = calls[-1]
        assert torch.allclose(prompt, tiny().embed([text]), atol=1e-5)
        assert not inputs[:, 4].any() and torch.allclose(inputs[:, 5:], generator.model.encode(hazy), atol=1e-5)
    assert len(calls) == 2 * generator.steps


def test_a_lora_that_reproduces_the_teacher_gives_the_faithful_result_whatever_the_vae_loses(generator):
    generator.sample = lambda start, *_: start
    faithful = dehaze(PHOTO, 0).image
    assert torch.allclose(dehaze(PHOTO, 0, generator=generator).image, faithful, atol=1e-5)


@pytest.mark.parametrize("method", ["difference", "attention"])
def test_the_low_prompts_repainting_is_on_the_difference_map_and_is_the_attention_maps_zero(generator, method):
    low, high = (generative_map(dehaze(PHOTO, level, generator=generator), method) for level in (0, 1))
    assert low.any() == (method == "difference") and high.any() and high.shape == (1, 1, 75, 101)


@pytest.mark.parametrize("part", ["unet", "vae"])
def test_an_overflow_is_an_error(generator, part):
    network = getattr(generator.model, part)
    getattr(network, "decoder", network).conv_out.bias.fill_(torch.inf)
    with pytest.raises(FloatingPointError, match="fp16"):
        dehaze(PHOTO, 1, generator=generator)


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        ({"sd2": False}, r"trained on tiny \(SD 2 inpainting\), but this model is SD 1.5 inpainting"),
        ({"in_channels": 4}, r"but this model is SD 2\."),
        ({"width": 64}, "only partly matches this model: 24 of its 32 layers"),
    ],
)
def test_a_wrong_base_is_named(lora, architecture, message):
    with pytest.raises(ValueError, match=message):
        LoraGenerator.load(tiny(**architecture), lora)


def test_files_that_are_not_a_whole_lora_of_ours_are_named(lora, tmp_path):
    tensors = load_file(lora)
    save_file(tensors, tmp_path / "style.safetensors")
    with safe_open(lora, "pt") as file:
        save_file(dict(list(tensors.items())[1:]), tmp_path / "pruned.safetensors", file.metadata())
    faults = {
        tmp_path / "style.safetensors": "not written by BeyondHaze",
        tmp_path / "pruned.safetensors": "31 complete layers, but was written with 32",
        BUNDLED / "prior.safetensors": "holds a compact-prior",
    }
    for path, message in faults.items():
        with pytest.raises(ValueError, match=message):
            LoraGenerator.load(tiny(), path)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(0, 1), st.integers(1, 40), st.integers(0, 99))
def test_the_most_lost_pixel_runs_every_step_and_the_others_their_share(worst, steps, seed):
    lost = worst * torch.rand(1, 1, 3, 4, generator=torch.Generator().manual_seed(seed))
    strength = latent.denoising_strength(latent.painted_afresh(lost))
    sigmas = torch.linspace(14, 0, steps + 1)
    denoised_for = (sigmas[:-1] <= latent.release_levels(strength, sigmas)[..., None]).sum(-1)
    assert denoised_for.max() == steps and (strength[lost >= 0.5] == 1).all()
    assert ((denoised_for - strength / strength.max() * steps).abs() <= 0.501).all()
