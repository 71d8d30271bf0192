"""The imports, commands and scripts that the documentation of version 0.1.0 showed still work."""

import argparse
import inspect
import pkgutil
import runpy
import sys
from pathlib import Path

import pytest

from beyondhaze_core import cli
from beyondhaze_core.files import read_photo, read_rgb, write_rgb

ROOT = Path(__file__).parents[2]
PHOTO = Path(__file__).with_name("format1") / "night.png"

# Those before the star may be given by position.
SIGNATURES = {
    "dehaze": "image generative_level strength glow seed * generator prior protect sequence progress",
    "generative_map": "result method * progress",
    "add_fog": "image density seed * method color glow patchiness ground drift first_frame depth model progress",
    "degrade": "image severity seed * light_map progress",
    "score": "image metric reference * size progress",
    "load_model": "path device *",
    "files.read_photo": "path *",
    "files.write_photo": "path photo *",
    "files.read_rgb": "path *",
    "files.write_rgb": "path *",
    "generation.stable_diffusion.LoraGenerator.load": "base lora * device",
}
COMMANDS = [
    "dehaze samples/night.png runs/clear.png --level 1 --overlay runs/map.png",
    "fog samples runs/foggy --density 0.4",
    "dehaze runs/foggy runs/dehazed --lost runs/lost",
    "degrade samples runs/degraded --severity 0.8",
    "score runs/dehazed --metric psnr,haze --reference samples --before runs/foggy",
    "compare runs/foggy runs/dehazed --metric haze",
]
OPTIONS = [
    "dehaze a b --strength 1 --glow 1 --seed 1 --sequence --map m --map-method attention --protect p --overwrite",
    "dehaze a b --prior p --generator g --format png --bits 16 --skip-existing --device cpu",
    "dehaze a b --lora l --base b --level 1",
    "fog a b --method scene --color #c8d0dc --glow 1 --patchiness 1 --ground 1 --drift 1 --seed 1",
    "fog a b --depth d --model m --transmission t --device cpu",
    "degrade a b --seed 1 --light-map m --light l --weight w",
    "score a --size 512 --format csv --weights w --device cpu",
    "compare a b --metric clipiqa,haze --size 512 --format markdown --reference r --weights w",
]
SCRIPTS = [
    "training/train_prior.py --night a --day b --hazy c --pairs d e --init f --out o --unpaired-weight 0 --minutes 5",
    "training/pretrain_generator.py a b --out o",
    "training/build_pairs.py --hazy a --clear b --out o --enhancer e",
    "training/build_pairs.py --hazy a --clear b --out o --teacher t --upscaler u",
    "training/build_pairs.py --hazy a --clear b --out o --flux f --controlnet c",
    "training/build_pairs.py --hazy a --clear b --out o --targets t",
    "training/train_lora.py p --base b --out o --steps 9 --lr 2e-4 --batch 12 --accumulate 4 --crop 512 --rank 8",
    "training/train_lora.py p --base b --out o --sets initial detail synthesis --precision bf16 --no-checkpointing",
    "training/ablate_generator.py p --base b --out o --test-hazy h --test-pairs t --steps 9 --batch 6 --crop 96",
    "training/train_teacher.py --clear a --out o",
    "training/train_fog.py a --start s --out o",
    "training/train_dehazer.py a --fog scene --out o",
    "training/fog_experiment.py a --test b c --out o --fit-steps 9 --fog-steps 9 --fog-lr 1e-3 --batch 3 --crop 64",
    "training/label_distance.py photos day night rooms --marks m --out o",
    "training/train_distance.py photos labels --day day --night night --room rooms --out o",
    "benchmarks/dehazing.py data",
    "benchmarks/fog.py data",
    "benchmarks/teacher.py data file",
    "benchmarks/speed.py",
    "benchmarks/large_jobs.py",
    "benchmarks/stable_diffusion.py",
    "tools/start.py demo",
    "tools/start.py test",
    "tools/make_workflows.py",
]


class Accepted(Exception):
    """A program has parsed its options, and would now start work."""


@pytest.fixture
def stop_after_parsing(monkeypatch):
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(*arguments):
        parse(*arguments)
        raise Accepted

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_function_keeps_its_arguments(name):
    positional, keywords = (names.split() for names in SIGNATURES[name].split("*"))
    parameters = inspect.signature(pkgutil.resolve_name(f"beyondhaze_core.{name}")).parameters
    by_position = [name for name, item in parameters.items() if item.kind is item.POSITIONAL_OR_KEYWORD]
    assert by_position[: len(positional)] == positional and set(keywords) <= set(parameters)


@pytest.mark.parametrize(
    ("name", "methods"), [("prior.base.Prior", "estimate restore"), ("generation.base.Generator", "share generate")]
)
def test_the_classes_to_implement_are_there(name, methods):
    assert set(methods.split()) <= set(dir(pkgutil.resolve_name(f"beyondhaze_core.{name}")))


def test_the_python_example_runs(tmp_path):
    from beyondhaze_core import add_fog, degrade, dehaze, generative_map, score

    clear = read_rgb(str(PHOTO))
    foggy, transmission = add_fog(clear, density=0.4, seed=0)
    result = dehaze(foggy, generative_level=0.5, strength=1.0, seed=0)
    write_rgb(str(tmp_path / "runs" / "result.png"), result.image)
    assert generative_map(result).shape == result.lost.shape == transmission.shape == (1, 1, 128, 192)
    assert score(foggy, "psnr", clear).shape == (1,)
    assert {"image", "light_map", "weight", "severity"} <= set(dir(degrade(clear, seed=0)))
    assert {"image", "bits", "profile", "exif"} <= set(dir(read_photo(tmp_path / "runs" / "result.png")))


def test_the_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rgb("samples/night.png", read_rgb(PHOTO))
    assert [cli.main(command.split()) for command in COMMANDS] == [0] * len(COMMANDS)
    assert len(list(Path("runs").rglob("*.png"))) == 6


@pytest.mark.parametrize("command", OPTIONS)
def test_a_command_takes_its_options(command, stop_after_parsing):
    with pytest.raises(Accepted):
        cli.main(command.split())


@pytest.mark.parametrize("command", SCRIPTS)
def test_a_script_starts_and_takes_its_options(command, stop_after_parsing, monkeypatch):
    monkeypatch.setattr(sys, "argv", command.split())
    with pytest.raises(Accepted):
        runpy.run_path(str(ROOT / sys.argv[0]), run_name="__main__")


@pytest.mark.parametrize("script", ["dehaze_pictures.py", "fog_pictures.py"])
def test_a_tool_with_no_options_loads(script):
    assert callable(runpy.run_path(str(ROOT / "tools" / script))["main"])
