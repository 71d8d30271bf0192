"""What every training script gets from the engine, on a script that fits one number."""

import argparse
import json
import shutil
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from torch import nn

from engine.loop import Task, train
from engine.schedule import Schedule


class Fit(Task):
    def __init__(self, target=1.0):
        super().__init__()
        self.target, self.value = target, nn.Parameter(torch.zeros(1))

    def forward(self):
        return {"error": (self.value - self.target).square().sum()}

    def preview(self):
        return [[torch.zeros(3, 8, 8)]]

    def export(self, path):
        path.write_text(str(self.value.item()))


def script(command=""):
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path, nargs="+", default=[Path("data")])
    parser.add_argument("--target", type=float, default=1.0)
    parser.add_argument("--quiet", action="store_true")
    Schedule(steps=2, lr=0.1, decay="constant").add_options(parser)
    options = parser.parse_args(["--out", "run", *command.split()])
    return train(Fit(options.target), Schedule.from_options(options, ignoring=["quiet"]), options.out)


def steps_taken(out="run"):
    return [json.loads(line)["step"] for line in Path(out, "losses.jsonl").read_text().splitlines()]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*.*") if path.name != ".lock"}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, text in (("data", "one"), ("other/data", "two")):
        Path(folder, "hazy").mkdir(parents=True)
        Path(folder, "hazy", "a.png").write_text(text)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("--data other/data", r"begun with data \['1-file folder \w+'\], not \['1-file folder"),
        ("--data data data", "begun with data"),
        ("--target 2", "begun with target 1.0, not 2.0"),
        ("--lr 0.2 --seed 3 --steps 9", "begun with lr 0.1, not 0.2; seed 0, not 3"),
        ("--steps 1", "at step 2, past --steps 1"),
    ],
)
def test_another_job_is_refused_and_the_folder_is_untouched(command, message):
    script()
    before = contents("run")
    with pytest.raises(ValueError, match=message):
        script(command)
    assert contents("run") == before


def test_a_run_goes_on_with_more_steps_and_its_data_moved():
    script("--out data/runs/first")
    shutil.move("data", "moved")
    for clutter in (".DS_Store", "Thumbs.db"):
        Path("moved", clutter).write_text("x")
    resumed = script("--out moved/runs/first --data moved --steps 4 --minutes 5 --save-every 3 --quiet")
    assert steps_taken(resumed.parent) == [1, 2, 3, 4]
    assert resumed.read_text() == script("--data moved --steps 4").read_text()


def test_a_run_that_saved_nothing_leaves_its_folder_free():
    with pytest.raises(FloatingPointError):
        script("--target nan")
    assert float(script().read_text()) > 0


def test_a_finished_run_says_so_and_completes_a_save_that_was_cut_off(capsys):
    expected = script().read_text()
    Path("run/model.safetensors").write_text("from an earlier checkpoint")
    assert script().read_text() == expected and "already finished, at step 2" in capsys.readouterr().out


def test_without_its_record_a_run_keeps_its_model_or_goes_on_with_new_settings():
    script().write_text("exported with its own base")
    Path("run/run.json").unlink()
    assert script("--lr 0.01").read_text() == "exported with its own base"
    script("--lr 0.01 --steps 3")
    assert steps_taken() == [1, 2, 3] and json.loads(Path("run/run.json").read_text())["lr"] == 0.01


def test_a_folder_takes_one_run_at_a_time():
    Path("run").mkdir()
    with FileLock("run/.lock"), pytest.raises(FileExistsError, match="Another run is training"):
        script()
    assert script().exists()


@pytest.mark.parametrize("name", ["checkpoint.pt", "run.json"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.98])
def test_a_file_that_is_cut_short_is_named(name, share):
    path = script().with_name(name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"{name} is .*damaged"):
        script()


@pytest.mark.parametrize("steps", ["0", "-1"])
def test_no_steps_are_refused(steps, capsys):
    with pytest.raises(SystemExit):
        script(f"--steps {steps}")
    assert f"--steps: must be at least 1, not {steps}" in capsys.readouterr().err
    with pytest.raises(ValueError, match="--steps must be at least 1"):
        train(Fit(), Schedule(steps=int(steps)), Path("run"))


@pytest.mark.parametrize(
    "option",
    ["--save-every 0", "--accumulate 0", "--minutes 0", "--minutes nan", "--lr -1", "--average 1", "--precision fp4"],
)
def test_a_schedule_that_cannot_work_is_named(option):
    with pytest.raises(ValueError, match=f"{option.split()[0]} must be"):
        script(option)
    assert not Path("run").exists()


def test_the_exported_weights_are_the_moving_average():
    first, second = (float(script(f"--steps {steps}").read_text()) for steps in (1, 2))
    # Early on the decay is (1 + step) / (10 + step), here capped by --average at the second step.
    expected = 0.2 * (9 / 11 * first) + 0.8 * second
    assert float(script("--average 0.2 --out averaged").read_text()) == pytest.approx(expected)
