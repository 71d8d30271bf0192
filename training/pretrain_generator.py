"""Pretrain the compact generator on what a prior makes of simulated haze: rebuild what was clipped or too faint."""

import argparse
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.files.models import BUNDLED, load_as, save_model
from beyondhaze_core.generation.compact import CompactGenerator
from beyondhaze_core.imaging.color import smoothstep
from beyondhaze_core.prior.base import Prior
from data.photos import Photos
from data.scenes import read_scenes
from engine import format1
from engine.loop import Task, run_script, train
from engine.optimizer import muon_groups
from engine.schedule import Schedule, positive
from lora.compact_base import load_generator
from losses.pictures import blotches, color_error, rings, structure_error
from simulation.generator_batches import GeneratorBatch, draw_batch
from simulation.prior_batches import Sources

SCHEDULE = Schedule(steps=4000, lr=3e-3, average=0.99, save_every=250)
_UNIT = 8
# Photos darker than this on average are taken for nights.
_DUSK = 0.27


class PretrainTask(Task):
    def __init__(self, generator: Any, prior: Prior, sources: Sources, units: int) -> None:
        super().__init__()
        self.generator, self.prior, self.sources, self.units = generator.requires_grad_(), prior, sources, units

    @torch.no_grad()
    def draw(self) -> GeneratorBatch:
        with torch.autocast(self.prior.weights_device.type, enabled=False):
            return draw_batch(self.sources, self.prior, self.units)

    def forward(self) -> dict[str, Tensor]:
        hazy, faithful, lost, target, weight, texts = self.draw()
        picture = self.generator.training_picture(target, texts, hazy, faithful, lost)
        with torch.autocast(picture.device.type, enabled=False):
            error, each = picture - target, weight.amin((1, 2, 3))
            small = [F.avg_pool2d(x, 2) for x in (hazy, picture, target)]
            return {
                "pixels": (weight * (error.abs() + 3 * error.square())).mean(),
                "lamps": 3 * (weight * smoothstep(target.mean(1, keepdim=True), 0.75, 0.95) * (-error).relu()).mean(),
                "structure": 0.1 * (each * structure_error(picture, target)).mean(),
                "color": 0.3 * (each * color_error(*small[1:])).mean(),
                "smooth": (each * (6 * rings(*small) + 1.5 * blotches(*small[1:]))).mean(),
            }

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        return muon_groups(self.generator.parameters(), lr)

    def migrated(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        return format1.without_critic(checkpoint)

    def preview(self) -> list[list[Tensor]]:
        hazy, faithful, lost, target, _, texts = self.draw()
        picture = self.generator.training_picture(faithful, texts, hazy, faithful, lost)
        return [list(row[:: self.units]) for row in (hazy, faithful, picture, target)]

    def export(self, path: Path) -> None:
        save_model(self.generator, path)


def read_sources(options: argparse.Namespace) -> Sources:
    scenes = read_scenes(options.clear, options.depth).scenes
    night, day = ([x for x in scenes if (x[:3].float().mean() < _DUSK) == dark] or scenes for dark in (True, False))
    # Blurred, a clear photo makes a passable airlight too.
    hazy_night, hazy_day = (
        Photos.from_folders(folders, 400) if folders else Photos([x[:3] for x in own])
        for folders, own in ((options.hazy, night), (options.foggy, day))
    )
    return Sources(Photos(night), Photos(day), Photos([x[:3] for x in day[:1]]), hazy_night, hazy_day, options.crop)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clear", type=Path, nargs="+", help="folders of sharp, clear photos, by night and by day")
    for flag, time in (("--hazy", "night"), ("--foggy", "day")):
        parser.add_argument(flag, type=Path, nargs="+", help=f"folders of real hazy {time} photos, to lend their air")
    parser.add_argument("--depth", type=Path, help="label_depth.py's labels for the clear photos (Fog's estimate)")
    parser.add_argument("--prior", type=Path, default=BUNDLED / "prior.safetensors", help="(the bundled prior)")
    parser.add_argument("--init", type=Path, help="a compact generator to continue from")
    parser.add_argument("--batch", type=positive, default=_UNIT, help=f"rounded up to a multiple of {_UNIT} ({_UNIT})")
    parser.add_argument("--crop", type=positive, default=256, help="the side of a picture, a multiple of 16 (256)")
    SCHEDULE.add_options(parser)
    options = parser.parse_args()
    if options.crop % 16:
        raise ValueError(f"--crop must be a multiple of 16, not {options.crop}")
    schedule, start = Schedule.from_options(options), format1.earlier_model(options.out) or options.init
    generator = load_generator(start) if start else CompactGenerator(side=options.crop)
    task = PretrainTask(generator, load_as(Prior, options.prior), read_sources(options), -(-options.batch // _UNIT))
    train(task, schedule, options.out)


if __name__ == "__main__":
    run_script(main)
