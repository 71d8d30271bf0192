"""Train the denoiser on sharp photos seen through haze, with real and made-up camera noise."""

import argparse
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.files.models import load_as, save_model
from beyondhaze_core.imaging.color import luminance
from beyondhaze_core.prior.denoiser import Denoiser
from data.photos import Photos
from engine.loop import Task, run_script, train
from engine.optimizer import muon_groups
from engine.schedule import Schedule, positive
from simulation.grain import NoisyCrops, masked_by_texture, noisy_crops, real_noise

SCHEDULE = Schedule(steps=8000, lr=3e-3, average=0.995, save_every=1000)
_GRAIN_IN_TEXTURE = 0.9


class DenoiserTask(Task):
    def __init__(self, denoiser: Denoiser, sharp: Photos, noise: Photos, batch: int, crop: int) -> None:
        super().__init__()
        self.denoiser, self.sharp, self.noise = denoiser.requires_grad_(), sharp, noise
        self.batch, self.crop = batch, crop

    @torch.no_grad()
    def draw(self, count: int, size: int) -> NoisyCrops:
        with torch.autocast(self.denoiser.weights_device.type, enabled=False):
            return noisy_crops(self.sharp, self.noise, count, size)

    def forward(self) -> dict[str, Tensor]:
        noisy, clean, floor = crops = self.draw(self.batch, self.crop)
        with torch.autocast(noisy.device.type, enabled=False):
            noise = noisy - clean
            unwanted = noise - _GRAIN_IN_TEXTURE * masked_by_texture(crops) * luminance(noise)
        # In units of each crop's own noise, since dehazing can make the faintest of it plain.
        error = (self.denoiser(noisy, floor) - unwanted) / (noise.std((1, 2, 3), keepdim=True) + 0.002)
        # The eye forgives soft colour, but not speckles of it.
        speckles = (error - error.mean(1, keepdim=True)).abs().mean()
        pixels = error.abs().mean() + 0.5 * error.square().mean()
        return {"pixels": pixels, "clumps": F.avg_pool2d(error, 4).abs().mean(), "color": 2 * speckles}

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        return muon_groups(self.denoiser.parameters(), lr)

    def preview(self) -> list[list[Tensor]]:
        noisy, clean, floor = self.draw(8, 128)
        mean = clean.mean((2, 3), keepdim=True)
        return [list(0.5 + 5 * (x - mean)) for x in (noisy, noisy - self.denoiser(noisy, floor), clean)]

    def export(self, path: Path) -> None:
        save_model(self.denoiser, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sharp", type=Path, nargs="+", help="folders of sharp photos with no noise, such as shrunk ones"
    )
    originals = "folders of photos as they left the camera, with some empty sky or fog"
    parser.add_argument("--originals", type=Path, nargs="+", required=True, help=originals)
    parser.add_argument("--init", type=Path, help="a denoiser to continue from")
    parser.add_argument("--batch", type=positive, default=12)
    parser.add_argument("--crop", type=int, choices=(96, 128), default=96, help="side of the training crops (96)")
    SCHEDULE.add_options(parser)
    options = parser.parse_args()
    schedule = Schedule.from_options(options)
    denoiser = load_as(Denoiser, options.init) if options.init else Denoiser()
    sharp, noise = Photos.from_folders(options.sharp), real_noise(options.originals)
    train(DenoiserTask(denoiser, sharp, noise, options.batch, options.crop), schedule, options.out)


if __name__ == "__main__":
    run_script(main)
