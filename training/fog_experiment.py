"""The fog paper's Table 1: train the same dehazer on each method's fog, and test it on real haze.

Given one set and no --test, the last fifth of it is held out: 36 and 9 pairs of O-HAZE. Each stage has its own folder
in --out and resumes, so the stages can be run side by side with --only before one run without it writes the report.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

import train_fog
from beyondhaze_core.files.models import BUNDLED, load_as
from beyondhaze_core.fog.generator import FogGenerator
from beyondhaze_core.fog_options import METHODS
from beyondhaze_core.prior.gridnet import GridNetPrior
from beyondhaze_core.quality.measures import psnr
from data.paired_folders import Pair, find_pairs
from data.photos import Photos, training_device
from engine.fog_report import Dehazer, write_report
from engine.loop import run_script, train
from engine.schedule import Schedule, positive
from train_dehazer import LONG_SIDE, DehazerTask, add_dehazer_options, fogged_pairs

SOURCES = {**{method: f"trained on {method} fog" for method in reversed(METHODS)}, "real": "trained on the real pairs"}


def split(folder: Path, tests: list[Path]) -> tuple[list[Pair], dict[str, list[Pair]]]:
    """The training pairs, and the test sets by name."""
    pairs = find_pairs([folder])
    if tests:
        return pairs, {"/".join(test.resolve().parts[-2:]): find_pairs([test]) for test in tests}
    if len(pairs) < 5:
        raise ValueError(f"{folder} has {len(pairs)} pairs, too few to hold out a fifth: give --test")
    held_out = len(pairs) // 5
    return pairs[:-held_out], {"held out": pairs[-held_out:]}


def best_darkening(pairs: Photos) -> float:
    """The constant whose subtraction serves the training pairs best."""
    halves = [scene[None].float().chunk(2, dim=1) for scene in pairs.scenes]

    def total(offset: float) -> float:
        return sum(float(psnr((hazy - offset).clamp_min(0), clear)) for hazy, clear in halves)

    return max((step / 100 for step in range(41)), key=total)


def trained_dehazer(path: Path) -> Dehazer:
    prior = load_as(GridNetPrior, path, training_device())

    def dehaze(hazy: Tensor) -> Tensor:
        return prior.predict(hazy.to(prior.weights_device)).clamp(0, 1).cpu()

    return dehaze


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="the training pairs, or a whole set to split")
    parser.add_argument("--test", type=Path, nargs="+", default=[], help="sets of test pairs")
    parser.add_argument("--only", choices=["fog", *SOURCES], nargs="+", help="train these stages, and write no report")
    parser.add_argument("--fog-steps", type=int, default=0, help="of the fog generator; 0 is the paper's 100 epochs")
    parser.add_argument("--fog-lr", type=float, default=train_fog.SCHEDULE.lr, help="its learning rate")
    parser.add_argument("--fit-steps", type=positive, default=200, help="of fitting the other methods")
    parser.add_argument("--start", type=Path, default=BUNDLED / "fog.safetensors", help="has the distance network")
    add_dehazer_options(parser)
    options = parser.parse_args()
    if options.fog_steps < 0 or not options.fog_lr > 0:
        parser.error("--fog-steps must be 0 or more, and --fog-lr above 0")
    schedule, out = Schedule.from_options(options), options.out
    training, tests = split(options.pairs, options.test)
    pairs = Photos.read(training, LONG_SIDE)
    for test in tests.values():
        Photos.read(test, LONG_SIDE)

    stages = options.only or ["fog", *SOURCES]
    data = {"pairs": options.pairs, "training_pairs": len(training)}
    if "fog" in stages:
        fog = replace(schedule, steps=options.fog_steps, lr=options.fog_lr, inputs=data)
        train_fog.train_fog(pairs, fog, out / "fog", options.start, fit=options.fit_steps)
    for source in (stage for stage in stages if stage in SOURCES):
        examples, inputs = pairs, data | {"batch": options.batch, "crop": options.crop}
        if source != "real":
            inputs["fog_model"] = out / "fog" / "model.safetensors"
            examples = fogged_pairs(pairs, source, load_as(FogGenerator, inputs["fog_model"], training_device()))
        torch.manual_seed(schedule.seed)
        train(DehazerTask(examples, options.batch, options.crop), replace(schedule, inputs=inputs), out / source)
    if options.only:
        return

    offset = best_darkening(pairs)
    dehazers: dict[str, Dehazer] = {
        "untouched input": lambda hazy: hazy,
        f"input minus {offset:g}": lambda hazy: (hazy - offset).clamp_min(0),
        **{label: trained_dehazer(out / source / "model.safetensors") for source, label in SOURCES.items()},
    }
    logs = {label: out / source / "losses.jsonl" for source, label in SOURCES.items()}
    print(write_report(dehazers, tests, out / "fog" / "losses.jsonl", logs, out))


if __name__ == "__main__":
    run_script(main)
