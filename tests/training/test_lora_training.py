"""The recipe and the trainer, on a tiny Stable Diffusion."""

import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from diffusers import UNet2DConditionModel
from diffusers.loaders import StableDiffusionLoraLoaderMixin
from safetensors.torch import load_file

from beyondhaze_core.files.models import BUNDLED, load_model
from beyondhaze_core.generation import prompts
from beyondhaze_core.generation.lora_file import Lora
from build_pairs import build_pairs
from data.pair_set import read_pair_set
from engine.schedule import Schedule
from lora import stable_diffusion_base
from lora.recipe import SETS, Recipe, TunableModel, weighted_error
from lora.stable_diffusion_base import StableDiffusionBase
from random_diffusion import tiny
from tiny_training import base_with_lora, diffusers_folder, photo_folders
from train_lora import train_lora

SCHEDULE = Schedule(steps=3, lr=1e-2, accumulate=2, decay="constant", save_every=2)
SMALL = {"batch": 3, "crop": 64}


@pytest.fixture(autouse=True)
def short_previews(monkeypatch):
    monkeypatch.setattr(stable_diffusion_base, "_PREVIEW_STEPS", 1)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    hazy, clear = photo_folders(root)
    return build_pairs([hazy], [clear], root / "pairs")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return diffusers_folder(tmp_path_factory.mktemp("models") / "tiny-sd2")


def recipe_of(base, pairs, sets=SETS):
    return Recipe(base, read_pair_set(pairs, torch.device("cpu")), 2, sets)


class Numbered(TunableModel):
    """Gives each sample its own number as its loss."""

    default_crop = 32

    def losses(self, batch):
        return {"fit": torch.arange(len(batch.hazy)).float(), "extra": torch.ones(len(batch.hazy))}


def test_a_batch_has_equal_shares_and_the_first_two_show_the_same_photos(pairs):
    batch = recipe_of(Numbered(None), pairs).batch(2)
    texts = [prompts.INITIAL_DEHAZING, prompts.DETAIL_ENHANCEMENT, prompts.BACKGROUND_SYNTHESIS]
    assert batch.prompts == [text for text in texts for _ in range(2)]
    assert torch.equal(batch.hazy[:2], batch.hazy[2:4]) and torch.equal(batch.confidence[:2], batch.confidence[2:4])
    assert torch.equal(batch.target[:2], batch.restored[2:, :3]) and (batch.confidence[4:] == 1).all()
    assert (batch.hazy[4:] - batch.target[4:]).abs().mean() > 0.1


def test_the_loss_is_the_sum_of_each_chosen_sets_mean(pairs):
    assert recipe_of(Numbered(None), pairs)() == {"initial": 0.5, "detail": 2.5, "synthesis": 4.5, "extra": 3}
    assert recipe_of(Numbered(None), pairs, ["synthesis"])() == {"synthesis": 0.5, "extra": 1}


def test_confidence_weighs_as_its_square():
    assert weighted_error(torch.ones(1, 4, 2, 2), torch.zeros(1, 4, 2, 2), torch.full((1, 1, 2, 2), 0.5)) == 0.25


def test_the_defaults_are_the_papers():
    schedule = StableDiffusionBase.schedule
    assert (schedule.steps, schedule.lr, schedule.accumulate) == (10_000, 2e-4, 4)
    assert (StableDiffusionBase.default_batch, StableDiffusionBase.default_crop) == (12, 512)


def test_cached_latents_are_the_encoders_and_only_degraded_photos_are_encoded_again(pairs):
    base = StableDiffusionBase(tiny(), crop=64)
    recipe, encoded = recipe_of(base, pairs), []
    for _ in range(10):
        batch = recipe.batch(2)
        for images, keys in [(batch.hazy, batch.hazy_keys), (batch.target, batch.target_keys)]:
            assert torch.allclose(base.encode(images, keys), base.model.encode(images), atol=1e-5)
    base.model.vae.encoder.register_forward_pre_hook(lambda _, inputs: encoded.append(len(inputs[0])))
    base.losses(batch)
    assert encoded == [2]


@pytest.mark.parametrize("precision", ["no", "bf16"])
def test_only_the_lora_learns_with_or_without_checkpointing(pairs, precision):
    gradients = []
    for checkpointing in (False, True):
        recipe = recipe_of(StableDiffusionBase(tiny(), crop=64), pairs)
        recipe.base.economize(precision, checkpointing)
        with torch.autocast("cpu", enabled=precision == "bf16"):
            loss = sum(recipe().values())
        loss.backward()
        gradients.append({name: p.grad for name, p in recipe.named_parameters() if p.grad is not None})
    assert all("lora_" in name and gradient.dtype == torch.float32 for name, gradient in gradients[0].items())
    assert all(gradient.any() for name, gradient in gradients[0].items() if "lora_B" in name)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, FloatingPointError])
def test_a_stopped_run_keeps_its_checkpoint_and_resumes_to_the_same_file(pairs, base, tmp_path, monkeypatch, fault):
    whole = train_lora(pairs, base, tmp_path / "whole", SCHEDULE, **SMALL)
    calls, forward = [], Recipe.forward

    def failing(recipe):
        calls.append(None)
        if len(calls) > 4 and fault is KeyboardInterrupt:
            raise KeyboardInterrupt
        return {name: loss * (torch.nan if len(calls) > 4 else 1) for name, loss in forward(recipe).items()}

    with monkeypatch.context() as patch, pytest.raises(fault):
        patch.setattr(Recipe, "forward", failing)
        train_lora(pairs, base, tmp_path / "stopped", SCHEDULE, **SMALL)
    assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / "stopped" / "model.safetensors").values())
    resumed = train_lora(pairs, base, tmp_path / "stopped", SCHEDULE, **SMALL)
    torch.testing.assert_close(load_file(resumed), load_file(whole), rtol=0, atol=0)
    assert len(list((tmp_path / "stopped" / "previews").iterdir())) == 2
    with pytest.raises(ValueError, match="was begun with sets"):
        train_lora(pairs, base, tmp_path / "stopped", SCHEDULE, sets=["initial"], **SMALL)


def test_a_base_is_known_by_its_contents_and_not_by_its_name(pairs, base, tmp_path):
    schedule = replace(SCHEDULE, steps=1, accumulate=1)
    written = train_lora(pairs, base, tmp_path / "run", schedule, **SMALL).read_bytes()
    namesake = shutil.copytree(base, tmp_path / base.name)
    unet = UNet2DConditionModel.from_pretrained(base / "unet")
    unet.conv_in.bias.data = unet.conv_in.bias.data + 1
    unet.save_pretrained(namesake / "unet")
    with pytest.raises(ValueError, match="was begun with base"):
        train_lora(pairs, namesake, tmp_path / "run", schedule, **SMALL)
    assert (tmp_path / "run" / "model.safetensors").read_bytes() == written


def test_two_processes_train_one_lora(pairs, base, tmp_path):
    script = Path(stable_diffusion_base.__file__).parents[1] / "train_lora.py"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # The launcher for several GPUs, told to put its processes on the CPU.
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", port]
    options = ["--base", base, "--out", tmp_path, "--batch", 6, "--crop", 64, "--steps", 2, "--precision", "no"]
    command = map(str, [sys.executable, *launch, script, pairs, *options])
    environment = os.environ | {"ACCELERATE_USE_CPU": "1"}
    printed = subprocess.run([*command], env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "Processes: 2. Samples from each set, in each: 1." in printed
    lora = Lora(tmp_path / "model.safetensors")
    assert all(lora.change(layer).any() for layer in lora.layers)
    assert (lora.info.base, lora.info.family, lora.info.high_prompt) == ("tiny-sd2", "SD 2 inpainting", prompts.HIGH)
    assert [json.loads(line)["step"] for line in (tmp_path / "losses.jsonl").read_text().splitlines()] == [1, 2]


def test_a_compact_generator_is_tuned_into_a_compact_generator(pairs, tmp_path):
    original = load_model(BUNDLED / "generator.safetensors")
    schedule = Schedule(steps=1, lr=1e-2, decay="constant")
    tuned = load_model(train_lora(pairs, BUNDLED / "generator.safetensors", tmp_path, schedule, **SMALL))
    changed = [not torch.equal(a, b) for a, b in zip(original.parameters(), tuned.parameters(), strict=True)]
    assert tuned.kind == original.kind and any(changed) and not all(changed)


def test_diffusers_loads_the_whole_file(base, tmp_path):
    trainer, unet = (
        base_with_lora(base, tmp_path / "lora.safetensors"),
        UNet2DConditionModel.from_pretrained(base / "unet"),
    )
    inputs = (torch.randn(1, 9, 8, 8), 500, torch.randn(1, 77, 16))
    plain = unet(*inputs).sample
    weights, alphas = StableDiffusionLoraLoaderMixin.lora_state_dict(tmp_path, weight_name="lora.safetensors")
    StableDiffusionLoraLoaderMixin.load_lora_into_unet(weights, alphas, unet)
    assert torch.allclose(unet(*inputs).sample, trainer.model.unet(*inputs).sample, atol=1e-5)
    assert not torch.allclose(unet(*inputs).sample, plain, atol=1e-2)


def test_bases_and_settings_that_cannot_work_are_named(pairs, base, tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(b"\x10\x00")
    faults = [
        (diffusers_folder(tmp_path / "plain", in_channels=4), SMALL, "plain is a plain SD 2 model"),
        (BUNDLED / "prior.safetensors", SMALL, "holds a compact-prior"),
        (tmp_path / "cut.safetensors", SMALL, "cut.safetensors is damaged"),
        ("models/missing.safetensors", SMALL, "no file or folder missing.safetensors"),
        (base, {"batch": 4}, "multiple of 3"),
        (base, {"crop": 100}, "multiple of 64"),
    ]
    for model, choices, message in faults:
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            train_lora(pairs, model, tmp_path / "run", SCHEDULE, **choices)
    assert not (tmp_path / "run").exists()
