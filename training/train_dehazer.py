"""Train the fog paper's GridNet dehazer, on real pairs or on clear photos with fog added."""

import argparse
from dataclasses import asdict
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core import fog_options
from beyondhaze_core.files.models import load_as, save_model
from beyondhaze_core.fog import add_fog
from beyondhaze_core.fog.generator import FogGenerator
from beyondhaze_core.prior.gridnet import GridNetPrior
from data.paired_folders import read_pairs
from data.photos import Photos, training_device
from engine.loop import Task, run_script, train
from engine.schedule import Schedule, positive
from losses.perceptual import VggFeatures
from train_fog import HAZE_DENSITIES, published_settings

LONG_SIDE = 512
SCHEDULE = Schedule(steps=1500, lr=5e-4, save_every=1000)


def fogged_pairs(clear: Photos, method: str, model: FogGenerator | None) -> Photos:
    """A pair for each density of each scene, made from the scene's last three channels."""
    pairs = []
    for scene in clear.scenes:
        photo = scene[None, -3:].float()
        for density in HAZE_DENSITIES:
            hazy = add_fog(photo, **asdict(published_settings(method, density)), model=model).image
            pairs.append(torch.cat([hazy, photo], dim=1)[0].half())
    return Photos(pairs)


class DehazerTask(Task):
    def __init__(self, pairs: Photos, batch: int, crop: int) -> None:
        super().__init__()
        self.pairs, self.batch, self.crop = pairs, batch, crop
        self.prior, self.vgg = GridNetPrior(), VggFeatures()

    def forward(self) -> dict[str, Tensor]:
        hazy, clear = self.pairs.crops(self.batch, self.crop, (1.0, 1.3)).chunk(2, dim=1)
        dehazed = self.prior.predict(hazy)
        perceptual = F.mse_loss(self.vgg(dehazed)[-1], self.vgg(clear)[-1])
        return {"l1": F.l1_loss(dehazed, clear), "perceptual": 0.04 * perceptual}

    def preview(self) -> list[list[Tensor]]:
        hazy, clear = self.pairs.crops(4, self.crop).chunk(2, dim=1)
        return [list(hazy), list(self.prior.predict(hazy)), list(clear)]

    def export(self, path: Path) -> None:
        save_model(self.prior, path)


def add_dehazer_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--batch", type=positive, default=4)
    parser.add_argument("--crop", type=positive, default=224, help="side of the training crops")
    SCHEDULE.add_options(parser)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="pairs, or with --fog, folders of clear photos")
    parser.add_argument("--fog", choices=fog_options.METHODS, help="make the hazy photos with this method")
    parser.add_argument("--fog-model", type=Path, help="in place of the bundled one")
    add_dehazer_options(parser)
    options = parser.parse_args()
    schedule = Schedule.from_options(options)
    if options.fog:
        model = options.fog_model and load_as(FogGenerator, options.fog_model, training_device())
        pairs = fogged_pairs(Photos.from_folders(options.folders, LONG_SIDE), options.fog, model)
    else:
        pairs = read_pairs(options.folders, LONG_SIDE)
    print(train(DehazerTask(pairs, options.batch, options.crop), schedule, options.out))


if __name__ == "__main__":
    run_script(main)
