"""The scripts behind the bundled prior and generator, for a step or two."""

import json
import sys
from pathlib import Path

import pytest
import torch

import pretrain_generator
import train_denoiser
import train_prior
from beyondhaze_core import dehaze, load_model
from beyondhaze_core.files import write_rgb
from beyondhaze_core.files.models import BUNDLED
from beyondhaze_core.prior.denoiser import noise_floor
from data.scenes import Scenes, without_distance_haze
from scenes import clear_night, decibels, hazy_night, noise
from simulation.weather import day_fog, distance_haze, night_fog, smoke
from tiny_training import photo_folders

FORMAT1 = Path(__file__).parents[1] / "released" / "format1"


def run(script, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["script", *map(str, arguments)])
    script.main()


def prior_options(root):
    hazy, clear = photo_folders(root)
    for side in ("hazy", "clear"):
        write_rgb(root / "pairs" / side / "a.png", hazy_night((64, 96)))
    return "--night", clear, "--day", clear, "--hazy", hazy, "--pairs", root / "pairs", "--out", root / "run"


def test_the_prior_trains_and_its_file_dehazes(tmp_path, monkeypatch):
    run(train_prior, monkeypatch, *prior_options(tmp_path), "--init", BUNDLED / "prior.safetensors", "--steps", 1)
    tuned = dehaze(hazy_night(), 0, prior=load_model(tmp_path / "run" / "model.safetensors")).image
    assert 20 < decibels(tuned, dehaze(hazy_night(), 0).image) < 100
    assert json.loads((tmp_path / "run" / "losses.jsonl").read_text())["paired"] > 0


def test_the_generator_pretrains_and_its_file_generates(tmp_path, monkeypatch):
    clear = photo_folders(tmp_path)[1]
    run(pretrain_generator, monkeypatch, clear, "--steps", 2, "--crop", 64, "--out", tmp_path / "run")
    picture = dehaze(hazy_night(), 1, generator=load_model(tmp_path / "run" / "model.safetensors")).image
    assert 20 < decibels(picture, dehaze(hazy_night(), 0).image) < 100
    assert (tmp_path / "run" / "previews" / "000002.jpg").exists()


def test_the_denoiser_learns(tmp_path, monkeypatch):
    write_rgb(tmp_path / "sharp" / "a.png", clear_night())
    write_rgb(tmp_path / "originals" / "a.png", 0.5 + 0.02 * noise(1, 3, 200, 200))
    options = "--originals", tmp_path / "originals", "--steps", 25, "--batch", 4, "--out", tmp_path / "run"
    run(train_denoiser, monkeypatch, tmp_path / "sharp", *options)
    grain = 0.01 * noise(1, 3, 64, 64, seed=1)
    found = load_model(tmp_path / "run" / "model.safetensors")(0.4 + grain, noise_floor(0.4 + grain))
    assert (found - grain).std() < 0.9 * grain.std()


@pytest.mark.parametrize("script", [train_prior, pretrain_generator])
def test_a_run_on_a_network_of_format_1_resumes_with_that_network(tmp_path, monkeypatch, script):
    """Real checkpoints of those runs are too large to keep, so one step makes a checkpoint of the same layout."""
    if script is train_prior:
        options, start = prior_options(tmp_path), FORMAT1 / "prior.safetensors"
    else:
        options = photo_folders(tmp_path)[1], "--crop", 32, "--out", tmp_path / "run"
        start = FORMAT1 / "tiny" / "generator.safetensors"
    run(script, monkeypatch, *options, "--init", start, "--steps", 1)
    (tmp_path / "run" / "run.json").unlink()
    earlier = torch.load(tmp_path / "run" / "checkpoint.pt", weights_only=True)
    if script is pretrain_generator:
        critic = {"params": [10_000], "lr": 2e-4}
        earlier["weights"]["loss.critic.heads.0.0.weight"] = torch.zeros(1)
        earlier["optimizer"]["param_groups"].append(critic)
        torch.save(earlier, tmp_path / "run" / "checkpoint.pt")
    run(script, monkeypatch, *options, "--steps", 2)
    later = torch.load(tmp_path / "run" / "checkpoint.pt", weights_only=True)
    assert later["step"] == 2 and later["log"][:1] == earlier["log"]
    assert type(load_model(tmp_path / "run" / "model.safetensors")) is type(load_model(start))


def test_empty_folders_and_unreadable_photos_are_named(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="has no photos"):
        run(pretrain_generator, monkeypatch, tmp_path, "--out", tmp_path / "run")
    for name in ("one.jpg", "two.png"):
        (tmp_path / name).write_text("not a photo")
    with pytest.raises(ValueError, match=r"(?s)one\.jpg.*two\.png"):
        run(pretrain_generator, monkeypatch, tmp_path, "--out", tmp_path / "run")


def receding_scenes(count=8):
    photo = clear_night((96, 96)).repeat(count, 1, 1, 1)
    return Scenes(photo, photo, torch.linspace(0, 1, 96)[:, None].expand(count, 1, 96, 96), 0 * photo[:, :1])


@pytest.mark.parametrize("seed", range(3))
def test_simulated_haze_lifts_the_shadows_of_its_target_and_follows_depth(seed):
    torch.manual_seed(seed)
    scenes = receding_scenes()
    by_depth = night_fog(scenes, 0 * scenes.sky[..., :1, :1], scenes.photo), day_fog(scenes, scenes.photo)
    for shot in (*by_depth, distance_haze(scenes), smoke(scenes.clear, True), smoke(scenes.clear, False)):
        pictures = shot.hazy, shot.clear(), shot.revealed(), shot.without_glow(), shot.without_veil(), shot.lost()
        assert all(x.min() >= 0 and x.max() <= 1 for x in pictures)
        assert shot.hazy.amin(1).mean() > 1.15 * shot.clear().amin(1).mean()
    assert all(shot.transmission()[..., :20, :].mean() < shot.transmission()[..., -20:, :].mean() for shot in by_depth)


def test_a_targets_own_distance_haze_is_taken_out():
    _, clear, nearness, sky = receding_scenes(1)
    hazy = torch.lerp(clear, torch.tensor(0.8), 0.4 * (1 - nearness))
    assert decibels(without_distance_haze(hazy, nearness, sky), clear) > decibels(hazy, clear) + 5
