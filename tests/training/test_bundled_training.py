"""The scripts behind the bundled prior and generator, for a step or two."""

import io
import json
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from simulation.synthetic_haze import day_haze, night_haze

import pretrain_generator
import train_prior
from beyondhaze_core import dehaze, load_model
from beyondhaze_core.files.models import BUNDLED
from scenes import clear_night, decibels, hazy_night
from simulation.camera import jpeg
from tiny_training import photo_folders


def run(script, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["script", *map(str, arguments)])
    script.main()


def test_the_prior_trains_and_its_file_dehazes(tmp_path, monkeypatch):
    hazy, clear = photo_folders(tmp_path)
    for side in ("hazy", "clear"):
        folder = tmp_path / "pairs" / side
        folder.mkdir(parents=True)
        (folder / "a.png").write_bytes((hazy / "a.png").read_bytes())
    folders = ["--night", clear, "--day", clear, "--hazy", hazy, "--pairs", tmp_path / "pairs"]
    start = ["--init", BUNDLED / "prior.safetensors"]
    run(train_prior, monkeypatch, *folders, *start, "--steps", 1, "--out", tmp_path / "run")
    tuned = dehaze(hazy_night(), 0, prior=load_model(tmp_path / "run" / "model.safetensors")).image
    assert 20 < decibels(tuned, dehaze(hazy_night(), 0).image) < 100
    assert json.loads((tmp_path / "run" / "losses.jsonl").read_text())["paired"] > 0


def test_the_generator_pretrains_and_its_file_generates(tmp_path, monkeypatch):
    clear = photo_folders(tmp_path)[1]
    run(pretrain_generator, monkeypatch, clear, "--steps", 2, "--batch", 2, "--crop", 64, "--out", tmp_path / "run")
    picture = dehaze(hazy_night(), 1, generator=load_model(tmp_path / "run" / "model.safetensors")).image
    assert 20 < decibels(picture, dehaze(hazy_night(), 0).image) < 100
    assert (tmp_path / "run" / "previews" / "000002.jpg").exists()


def test_empty_folders_and_unreadable_photos_are_named(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="has no photos"):
        run(pretrain_generator, monkeypatch, tmp_path, "--out", tmp_path / "run")
    for name in ("one.jpg", "two.png"):
        (tmp_path / name).write_text("not a photo")
    with pytest.raises(ValueError, match=r"(?s)one\.jpg.*two\.png"):
        run(pretrain_generator, monkeypatch, tmp_path, "--out", tmp_path / "run")


@pytest.mark.parametrize("seed", range(3))
def test_synthetic_haze_lowers_the_contrast_of_its_target(seed):
    torch.manual_seed(seed)
    clear = clear_night((128, 128)).repeat(8, 1, 1, 1)
    for pairs in (night_haze(clear, clear.flip(2), clear), day_haze(clear)):
        assert all(x.min() >= 0 and x.max() <= 1 + 1e-6 for x in pairs)
        assert pairs.hazy.diff().abs().mean() < 0.85 * pairs.clear.diff().abs().mean()


def test_simulated_jpeg_does_about_the_damage_of_a_real_one():
    photo, file = clear_night(), io.BytesIO()
    Image.fromarray((photo[0].permute(1, 2, 0) * 255).round().byte().numpy()).save(file, "JPEG", quality=60)
    real = torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1) / 255
    assert decibels(jpeg(photo, torch.full((1, 1, 1, 1), 60.0)), photo) == pytest.approx(decibels(real, photo), abs=1)
