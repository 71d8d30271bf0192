"""Files that version 0.1.0 wrote still open, run and resume. ``make_format1.py`` says how each was made."""

import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

from beyondhaze_core import add_fog, dehaze, load_model
from beyondhaze_core.files import read_rgb
from beyondhaze_core.generation.stable_diffusion import LoraGenerator
from released.pinned_base import predicted_noise, write_pinned_base
from scenes import decibels

FORMAT1 = Path(__file__).with_name("format1")
LORA = "train_lora pairs --batch 3 --crop 64 --rank 2 --accumulate 1 --lr 0.02 --precision no"


def model(name):
    return load_model(FORMAT1 / f"{name}.safetensors")


def recorded(name):
    return load_file(FORMAT1 / "pictures.safetensors")[name].float()


def dehazed(photo, level=0, prior="prior", **models):
    """With every control that came later at its neutral value."""
    return dehaze(read_rgb(FORMAT1 / photo), level, brightness=0, denoise=0, prior=model(prior), **models).image


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_pinned_base(tmp_path_factory.mktemp("models") / "pinned-base")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a training script in a copy of the released folder."""
    monkeypatch.chdir(shutil.copytree(FORMAT1, tmp_path / "format1"))
    monkeypatch.setattr("lora.stable_diffusion_base._PREVIEW_STEPS", 1)

    def run(command, *more):
        monkeypatch.setattr(sys, "argv", [*command.split(), *map(str, more)])
        import_module(sys.argv[0]).main()

    return run


@pytest.mark.parametrize(
    ("name", "photo"),
    [("prior", "night.png"), ("tiny/gridnet", "photos/hazy/a.png"), ("trained/teacher/model", "photos/hazy/a.png")],
)
def test_a_prior_gives_its_picture(name, photo):
    assert (
        decibels(dehazed(photo, prior=name), recorded(name)) > 40 > decibels(read_rgb(FORMAT1 / photo), recorded(name))
    )


@pytest.mark.parametrize(("name", "photo"), [("generator", "night.png"), ("tiny/generator", "photos/hazy/a.png")])
def test_a_generator_makes_its_change(name, photo):
    change = dehazed(photo, 1, generator=model(name)) - dehazed(photo)
    assert F.cosine_similarity(change.flatten(), recorded(name).flatten(), dim=0) > 0.9


@pytest.mark.parametrize("name", ["fog", "tiny/fog"])
def test_a_fog_model_gives_its_fog_and_its_distances(name):
    photo, fog = read_rgb(FORMAT1 / "day.png"), model(name)
    assert decibels(add_fog(photo, method="gridnet", glow=0, patchiness=0, model=fog).image, recorded(name)) > 40
    assert decibels(torch.cat(fog.distance.estimate(photo)[:2], dim=1), recorded("distance")) > 40


def test_a_lora_predicts_its_noise_and_dehazes(base):
    generator = LoraGenerator.load(base, FORMAT1 / "trained/lora/model.safetensors", steps=1)
    assert torch.allclose(predicted_noise(generator), recorded("lora"), atol=5e-3)
    assert not torch.allclose(dehazed("night.png", 1, generator=generator), dehazed("night.png"), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("lora", LORA),
        ("generator", f"{LORA} --base tiny/generator.safetensors"),
        ("teacher", "train_teacher --clear photos/clear --base tiny/mae --batch 2 --average 0.9"),
        ("fog", "train_fog photos --start tiny/fog.safetensors --fit-steps 1"),
    ],
)
def test_a_run_resumes(run, base, name, command):
    out = Path("trained", name)
    earlier = torch.load(out / "checkpoint.pt", weights_only=True)
    run(command, *(["--base", base] if name == "lora" else []), "--steps", 3, "--out", out)
    later = torch.load(out / "checkpoint.pt", weights_only=True)
    assert later["log"][:2] == earlier["log"] and later["step"] == 3
    assert all(state["step"] == 3 for state in later["optimizer"]["state"].values())
    moves = [float((later["weights"][key] - weight).abs().max()) for key, weight in earlier["weights"].items()]
    assert 0 < max(moves) < 2 * later["optimizer"]["param_groups"][0]["lr"]
    assert (out / "model.safetensors").exists() and (out / "run.json").exists()


def test_a_lora_run_still_refuses_other_sets(run, base):
    with pytest.raises(ValueError, match="was begun with sets"):
        run(f"{LORA} --sets initial --out trained/lora", "--base", base)


def test_a_pair_set_takes_another_photo(run):
    finished = {path: path.read_bytes() for path in Path("pairs").glob("*/*.png")}
    shutil.copy("day.png", "photos/hazy")
    models = "--teacher prior.safetensors --enhancer generator.safetensors"
    run(f"build_pairs --hazy photos/hazy --clear photos/clear --out pairs {models}")
    assert len(json.loads(Path("pairs/pairs.json").read_text())["hazy"]) == 2
    assert len(finished) == 6 and all(path.read_bytes() == content for path, content in finished.items())
