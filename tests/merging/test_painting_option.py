"""``beyondhaze dehaze --painting``."""

import pytest
import torch

from beyondhaze_core import dehaze, generative_map, merge
from beyondhaze_core.cli import main
from beyondhaze_core.files import read_rgb, write_rgb
from merging_scenes import displaced
from scenes import clear_night, hazy_night


@pytest.fixture
def run(tmp_path, monkeypatch):
    """In a folder with two photos, and a painting of each at another brightness."""
    monkeypatch.chdir(tmp_path)
    for number, brightness in enumerate((1, 0.8)):
        write_rgb(f"in/{number}.png", hazy_night())
        write_rgb(f"painted/{number}.png", brightness * displaced(clear_night()))
    return lambda options: main(f"dehaze in out --painting painted --device cpu {options}".split())


def both(folder):
    return torch.cat([read_rgb(f"{folder}/{number}.png") for number in range(2)])


def test_a_sequence_and_its_map_are_what_python_gives_also_when_resumed(run, tmp_path):
    expected = merge(dehaze(both("in"), 0, sequence=True), both("painted"), 0.9)
    assert not run("--level 0.9 --sequence --map maps")
    for folder in ("out", "maps"):
        (tmp_path / folder / "1.png").unlink()
    assert not run("--level 0.9 --sequence --map maps --skip-existing")
    assert (both("out") - expected.image).abs().max() < 0.005
    assert (both("maps") - generative_map(expected)).abs().max() < 0.005


def test_a_wrong_painting_is_named_and_the_rest_go_on(run, tmp_path, capsys):
    write_rgb("painted/0.png", clear_night().flip(2))
    assert run("") == 1 and [path.name for path in (tmp_path / "out").iterdir()] == ["1.png"]
    assert "0.png: The painting cannot be aligned" in capsys.readouterr().err


def test_a_painting_has_no_attention_map(run, capsys):
    assert run("--map maps --map-method attention") == 1 and "attention map" in capsys.readouterr().err
