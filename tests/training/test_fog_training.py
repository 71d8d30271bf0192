import json
import sys

import pytest
import torch

import fog_experiment
import label_distance
import train_dehazer
import train_distance
import train_fog
import train_setting
from beyondhaze_core import add_fog, dehaze, load_model
from beyondhaze_core.files import read_rgb, write_rgb
from beyondhaze_core.files.models import BUNDLED, save_model
from beyondhaze_core.fog.generator import FogGenerator
from beyondhaze_core.fog.render import foggy
from beyondhaze_core.fog.settings import FogSettings
from beyondhaze_core.fog.view import View
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.networks.gridnet import GridNet
from beyondhaze_core.prior.gridnet import GridNetPrior
from data.distance_marks import Regression, label, read_marks
from data.paired_folders import find_pairs, read_pairs
from start import ROOT

BUNDLED_FOG = BUNDLED / "fog.safetensors"


def scene(seed, size=(32, 48)):
    return resize(torch.rand(1, 3, 4, 6, generator=torch.Generator().manual_seed(seed)), size)


def write_pairs(root, count=2, hazy="hazy/{}.png", clear="clear/{}.png"):
    for index in range(count):
        write_rgb(root / hazy.format(f"{index:02d}"), 0.4 * scene(index) + 0.4)
        write_rgb(root / clear.format(f"{index:02d}"), scene(index))
    return root


def run(script, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["script", *map(str, arguments)])
    script.main()


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.fixture(autouse=True)
def small_views(monkeypatch):
    for name in ("beyondhaze_core.fog.view.SIDE", "train_fog.SIDE", "beyondhaze_core.fog.distance.DistanceNet.side"):
        monkeypatch.setattr(name, 64)


@pytest.fixture
def start(tmp_path):
    torch.manual_seed(0)
    save_model(FogGenerator(channels=4, growth=4), tmp_path / "start.safetensors")
    return tmp_path / "start.safetensors"


def test_the_networks_have_the_published_sizes():
    assert count(GridNet()) == 958_051 - 1_632  # the original holds 1,632 mixing weights that it never uses
    assert count(FogGenerator().methods["gridnet"].transmission) == 5_665


def test_every_gridnet_weight_is_used_at_any_size():
    torch.manual_seed(0)
    net = GridNet(8, 4)
    output = net(scene(0, (23, 30)))
    output.sum().backward()
    assert output.shape == (1, 3, 23, 30) and all(parameter.grad is not None for parameter in net.parameters())


def test_the_generator_computes_equations_1_and_2():
    torch.manual_seed(0)
    model = FogGenerator(4, 4).eval()
    generator, clear = model.methods["gridnet"], scene(0, (64, 64))
    torch.nn.init.normal_(generator.backbone.output.weight, std=0.05)
    t = generator.transmission(clear).sigmoid() * (1 - 0.4 * torch.linspace(1, 0, 64)[:, None])
    airlight = torch.tensor([0.8, 0.8, 0.9]).view(3, 1, 1)
    features = resize(generator.backbone(2 * resize(clear, (16, 16)) - 1), (64, 64))
    expected = clear * t + airlight * (1 - t) + 0.1 * features
    assert torch.allclose(foggy(clear, View(clear, model.distance), FogSettings("gridnet"), model), expected, atol=1e-5)


def test_the_loss_is_equation_3():
    real = torch.tensor([0.2, 0.5, 0.9]).view(1, 3, 1, 1)
    losses = train_fog.generator_losses(real + torch.tensor([0.1, 0, -0.2]).view(3, 1, 1), real, lambda x: [10 * x])
    expected = {"l1": 0.1, "perceptual": 0.04 * 5 / 3, "dark": 0.1 * 0.01}
    assert {name: float(loss) for name, loss in losses.items()} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("hazy", "clear"),
    [
        ("hazy/ночь {}.JPG", "clear/ночь {}.png"),
        ("# O-HAZY NTIRE 2018/hazy/{}_outdoor_hazy.JPG", "# O-HAZY NTIRE 2018/GT/{}_outdoor_GT.jpg"),
        ("hazy/{}_indoor_hazy.jpg", "GT/{}_indoor_GT.jpg"),
        ("NH-HAZE/{}_hazy.png", "NH-HAZE/{}_GT.png"),
    ],
)
def test_sets_are_read_as_distributed(tmp_path, hazy, clear):
    write_pairs(tmp_path, 2, hazy, clear)
    (tmp_path / "__MACOSX").mkdir()
    (tmp_path / hazy).with_name("Thumbs.db").write_bytes(b"x")
    assert find_pairs([tmp_path]) == [(tmp_path / hazy.format(n), tmp_path / clear.format(n)) for n in ("00", "01")]
    assert read_pairs([tmp_path]).scenes[0].shape == (6, 32, 48)


def test_unpaired_and_doubled_files_are_all_named(tmp_path):
    write_pairs(tmp_path)
    for name in ("hazy/lonely.png", "clear/orphan.png", "clear/00.jpg"):
        write_rgb(tmp_path / name, scene(0))
    with pytest.raises(ValueError, match=r"(?s)00\.jpg and .*lonely\.png has no clear.*orphan\.png has no hazy"):
        find_pairs([tmp_path])


def test_a_mismatched_pair_is_named_before_training(tmp_path, monkeypatch):
    write_rgb(write_pairs(tmp_path / "set") / "clear" / "01.png", scene(0, (20, 20)))
    with pytest.raises(ValueError, match=r"sizes differ.*01\.png is 20x20"):
        run(train_fog, monkeypatch, tmp_path / "set", "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_test_split_is_never_picked_up_by_accident(tmp_path):
    for part in ("train", "test"):
        write_pairs(tmp_path / part)
    with pytest.raises(ValueError, match="Name one of its folders: test, train"):
        find_pairs([tmp_path])


def test_45_pairs_split_as_in_the_paper(tmp_path):
    training, tests = fog_experiment.split(write_pairs(tmp_path, 45), [])
    assert (len(training), len(tests["held out"])) == (36, 9) and not set(training) & set(tests["held out"])


def test_training_brings_each_method_closer_to_the_pairs(tmp_path, start, monkeypatch):
    pairs, out = write_pairs(tmp_path / "set"), tmp_path / "run"
    options = ["--start", start, "--steps", 12, "--lr", 5e-3, "--fit-steps", 15, "--synthetic", 0]
    run(train_fog, monkeypatch, pairs, "--out", out, *options)
    hazy, clear = read_pairs([pairs]).scenes[0][None].float().chunk(2, dim=1)
    for method in ("gridnet", "simple", "dark-channel"):
        before, after = (
            (add_fog(clear, method=method, patchiness=0, model=load_model(path)).image - hazy).abs().mean()
            for path in (start, out / "model.safetensors")
        )
        assert after < before, method
    with pytest.raises(ValueError, match="was begun with pairs"):
        run(train_fog, monkeypatch, write_pairs(pairs, 3), "--out", out, *options)


def test_no_steps_stand_for_the_papers_epochs(tmp_path, start, monkeypatch):
    monkeypatch.setattr(train_fog, "PAPER_EPOCHS", 1)
    options = ["--start", start, "--steps", 0, "--fit-steps", 1, "--out", tmp_path / "run"]
    run(train_fog, monkeypatch, write_pairs(tmp_path / "set"), *options)
    assert len((tmp_path / "run" / "losses.jsonl").read_text().splitlines()) == 2


def test_a_trained_dehazer_serves_as_a_prior(tmp_path, monkeypatch):
    clear = write_pairs(tmp_path / "set") / "clear"
    run(train_dehazer, monkeypatch, clear, "--fog", "simple", "--out", tmp_path / "run", "--steps", 3, "--crop", 16)
    prior = load_model(tmp_path / "run" / "model.safetensors")
    assert isinstance(prior, GridNetPrior)
    result = dehaze(scene(5, (37, 50)), generative_level=0, prior=prior).image
    assert result.shape == (1, 3, 37, 50) and not torch.allclose(result, scene(5, (37, 50)), atol=1e-4)


def test_the_experiment_reports_every_row(tmp_path, start, monkeypatch):
    budget = ["--steps", 1, "--fog-steps", 1, "--fit-steps", 1, "--crop", 16, "--batch", 1]
    run(
        fog_experiment,
        monkeypatch,
        write_pairs(tmp_path / "set", 5),
        "--out",
        tmp_path / "run",
        "--start",
        start,
        *budget,
    )
    header, _, *rows = (tmp_path / "run" / "table.md").read_text().splitlines()
    psnrs = [float(row.split("|")[2].split("/")[0]) for row in rows]
    assert "held out (1)" in header and len(rows) == 8 and psnrs[1] > psnrs[0]
    assert all((tmp_path / "run" / name).stat().st_size > 1000 for name in ("losses.png", "photos.png", "sheet.jpg"))


def test_distance_is_learned_from_labels(tmp_path, start, monkeypatch):
    ramp = torch.linspace(8, 0, 8)[:, None].expand(1, 1, 8, 8)
    for seed, setting in enumerate(("day", "night", "room")):
        write_rgb(tmp_path / "photos" / setting / "a.jpg", scene(seed))
        write_rgb(tmp_path / "labels" / setting / "a.jpg.png", label(scene(seed), ramp, (ramp > 6).float()))
    folders = ["--day", "day", "--night", "night", "--room", "room"]
    options = ["--start", start, "--steps", 20, "--batch", 3, "--lr", 0.01, "--out", tmp_path / "run"]
    run(train_distance, monkeypatch, tmp_path / "photos", tmp_path / "labels", *folders, *options)
    log = [json.loads(line) for line in (tmp_path / "run" / "losses.jsonl").read_text().splitlines()]
    level = load_model(tmp_path / "run" / "model.safetensors").distance.estimate(scene(0, (64, 64))).level
    assert log[-1]["sky"] < log[0]["sky"] and level[..., 16:24, :].mean() > level[..., -8:, :].mean()


def test_the_setting_is_learned_and_the_distance_stays(tmp_path, monkeypatch):
    photos = {"day": scene(0) ** 0.3, "night": scene(1) ** 8, "room": scene(2).round()}
    for name, photo in photos.items():
        write_rgb(tmp_path / name / "a.png", photo)
    folders = [part for name in photos for part in (f"--{name}", tmp_path / name)]
    run(train_setting, monkeypatch, *folders, "--steps", 40, "--out", tmp_path / "run")
    views = torch.cat([resize(photo, (64, 64)) for photo in photos.values()])
    before, after = (load_model(x).distance.estimate(views) for x in (BUNDLED_FOG, tmp_path / "run/model.safetensors"))
    assert after.setting.flatten(1).argmax(1).tolist() == [0, 1, 2] and torch.equal(after.level, before.level)


def test_a_model_can_label_photos_with_its_own_estimate(tmp_path, monkeypatch):
    write_rgb(tmp_path / "day" / "a.png", read_rgb(ROOT / "samples" / "beyondhaze_day.jpg"))
    run(label_distance, monkeypatch, tmp_path, "day", "--own", BUNDLED_FOG, "--out", tmp_path / "labels")
    sky = read_rgb(tmp_path / "labels" / "day" / "a.png.png")[0, 1]
    assert sky[:4].mean() > sky[-4:].mean() + 0.5


def test_marks_teach_the_regression_and_bad_ones_are_named(tmp_path):
    path = tmp_path / "marks.csv"
    path.write_text("photo,marks\na.jpg,99-99 66666 33333 00000\n")
    marks = read_marks(path)["a.jpg"]
    features = torch.linspace(4, -4, 4).repeat_interleave(5)[:, None]
    known = marks.isfinite()
    predicted = Regression(features[known], marks[known])(features.view(1, 1, 4, 5))
    assert torch.allclose(predicted[0, 0, :, 2], torch.tensor([9.0, 6, 3, 0]), atol=0.1)
    path.write_text("photo,marks\na.jpg,999\n")
    with pytest.raises(ValueError, match=r"a\.jpg needs four rows"):
        read_marks(path)


def test_marks_survive_a_spreadsheet_and_none_is_taken_for_the_header(tmp_path):
    path = tmp_path / "marks.csv"
    path.write_text("\ufeffPhoto,Marks,\r\n,,\r\n a.jpg ,99999 66666 33333 00000,\r\n\r\n", encoding="utf-8")
    assert read_marks(path)["a.jpg"].sum() == 90
    path.write_text("a.jpg,99999 66666 33333 00000\nb.jpg,99999 66666 33333 00000\n")
    with pytest.raises(ValueError, match="header"):
        read_marks(path)
