"""Train the compact prior on simulated haze, real pairs, real hazy photos and clear photos."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from beyondhaze_core.files.models import BUNDLED, load_as, save_model
from beyondhaze_core.prior.base import Prior
from beyondhaze_core.prior.compact import CompactPrior
from data.paired_folders import read_pairs
from data.photos import Photos
from data.scenes import read_scenes
from engine import format1
from engine.loop import Task, run_script, train
from engine.optimizer import muon_groups
from engine.resnet_weights import load_imagenet_encoder
from engine.schedule import Schedule, positive
from losses.prior import prior_losses
from simulation.prior_batches import PriorBatch, Sources, draw_batch

SCHEDULE = Schedule(steps=6000, lr=2e-3, average=0.99, save_every=250)


class PriorTask(Task):
    def __init__(
        self, prior: Any, teacher: Prior, sources: Sources, pairs: Sequence[Photos], units: int, real_weight: float
    ) -> None:
        super().__init__()
        self.prior, self.sources, self.pairs = prior.requires_grad_(), sources, pairs
        self.teacher, self.units, self.real_weight = teacher, units, real_weight
        for early in (prior.net.stem, prior.net.encoder[0]):
            early.requires_grad_(False)

    @torch.no_grad()
    def draw(self) -> PriorBatch:
        with torch.autocast(self.prior.weights_device.type, enabled=False):
            return draw_batch(self.sources, self.pairs, self.units)

    def forward(self) -> dict[str, Tensor]:
        batch = self.draw()
        if isinstance(self.prior, CompactPrior):
            return prior_losses(self.prior, batch, self.teacher, self.real_weight)
        return format1.prior_losses(self.prior, batch.hazy, batch.clear, batch.lost)

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        trained = {name: p for name, p in self.prior.net.named_parameters() if p.requires_grad}
        pretrained = [p for name, p in trained.items() if name.startswith("encoder")]
        fresh = (p for name, p in trained.items() if not name.startswith("encoder"))
        return [{"params": pretrained, "lr": lr / 8}, *muon_groups(fresh, lr)]

    def preview(self) -> list[list[Tensor]]:
        batch = self.draw()
        hazy = batch.hazy[:: self.units]
        return [list(pictures) for pictures in (hazy, *self.prior.whole(hazy), batch.clear[:: self.units])]

    def export(self, path: Path) -> None:
        save_model(self.prior, path)


def add_source_options(parser: argparse.ArgumentParser) -> None:
    for flag, required, description in (
        ("--night", True, "clear night photos"),
        ("--day", True, "clear day photos"),
        ("--others", False, "clear photos of rooms, people and the like (those of --day)"),
        ("--hazy", True, "real hazy night photos, with no ground truth"),
        ("--foggy", False, "real foggy day photos, with no ground truth (those of --hazy)"),
    ):
        parser.add_argument(flag, type=Path, nargs="+", required=required, metavar="FOLDER", help=description)
    parser.add_argument("--depth", type=Path, help="label_depth.py's labels for --night and --day (Fog's estimate)")


def read_sources(options: argparse.Namespace, side: int) -> Sources:
    night, day = (read_scenes(folders, options.depth) for folders in (options.night, options.day))
    plain = options.others or options.day, options.hazy, options.foggy or options.hazy
    others, hazy_night, hazy_day = (Photos.from_folders(folders, 400) for folders in plain)
    return Sources(night, day, others, hazy_night, hazy_day, side)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_source_options(parser)
    pairs_help = "real hazy and clear pairs; each folder gets an equal share, so repeat one to weigh it more"
    parser.add_argument("--pairs", type=Path, nargs="+", required=True, metavar="FOLDER", help=pairs_help)
    parser.add_argument("--init", type=Path, help="a compact prior to continue from")
    teacher_help = "a prior whose results are the targets on --hazy photos, once their glow is dimmed (the bundled one)"
    parser.add_argument("--teacher", type=Path, default=BUNDLED / "prior.safetensors", help=teacher_help)
    parser.add_argument("--batch-units", type=positive, default=1, help="batch size, in units of 30 pictures (1)")
    parser.add_argument("--unpaired-weight", type=float, default=1.0, help="of the losses on real hazy photos (1)")
    SCHEDULE.add_options(parser)
    options = parser.parse_args()
    schedule = Schedule.from_options(options)
    start = format1.earlier_model(options.out) or options.init
    prior: Any = load_as(Prior, start) if start else CompactPrior()
    if not start:
        load_imagenet_encoder(prior.net)
    if prior.kind != CompactPrior.kind:
        raise ValueError(f"{start} holds a {prior.kind}, where a compact prior is needed")
    sources, pairs = (
        read_sources(options, prior.settings.get("side", 192)),
        [read_pairs([folder], 400) for folder in options.pairs],
    )
    train(
        PriorTask(prior, load_as(Prior, options.teacher), sources, pairs, options.batch_units, options.unpaired_weight),
        schedule,
        options.out,
    )


if __name__ == "__main__":
    run_script(main)
