"""Pretrain the compact generator on clear photos: undo the softness, noise, JPEG and loss that haze leaves behind."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.files.models import load_as, save_model
from beyondhaze_core.format1.generator import CompactGenerator
from beyondhaze_core.generation import prompts
from beyondhaze_core.imaging.color import luminance, smoothstep, to_linear, to_srgb
from beyondhaze_core.imaging.resample import blur, resize
from beyondhaze_core.imaging.tensors import size_of
from data.photos import Photos
from engine.loop import Schedule, Task, run_script, train
from engine.optimizer import muon_groups
from losses.picture_loss import PictureLoss
from simulation.camera import add_noise, jpeg, soften
from simulation.draws import blob, chance, field, log_uniform, uniform
from simulation.synthetic_haze import lamp_color, planted_lamps, relight

SCHEDULE = Schedule(steps=20000, lr=1.5e-3, average=0.998, save_every=2000)
# As a large model's captions do, these teach the words before the recipe's prompts use them.
_CAPTIONS = (prompts.HIGH,) * 9 + (prompts.DETAIL_ENHANCEMENT, prompts.BACKGROUND_SYNTHESIS, prompts.LOW)
_LEAST_CORRECTED = 0.18


class Sample(NamedTuple):
    hazy: Tensor
    faithful: Tensor
    lost: Tensor
    clear: Tensor


def as_dehazed(clear: Tensor) -> Tensor:
    """Clear crops with the lighting and leftover glow of a dehazed night, and edges made slightly crisper."""
    detail = clear - soften(clear, uniform(clear, 0.8, 1.2))
    edges = smoothstep(blur(detail.abs().mean(1, keepdim=True), 2), 0.003, 0.015)
    clear = (clear + detail * (1.1 * edges - 0.7)).clamp(0, 1)
    color = lamp_color(clear)
    clear = relight(clear, color, uniform(clear, 0.3, 1) * chance(clear, 0.35))
    clear = clear * torch.lerp(log_uniform(clear, 0.35, 1), torch.ones_like(clear), clear.square())
    cores, halos = planted_lamps(clear, color)
    clear = to_srgb(to_linear(clear) + (cores + 0.4 * halos) * chance(clear, 0.35))
    glow = torch.sigmoid(1.6 * field(clear, 1) + 0.4 * field(clear, 3) - 1.5) * chance(clear, 0.4)
    return torch.lerp(clear, color.sqrt() * uniform(clear, 0.3, 1), glow * uniform(clear, 0.3, 1))


def through_haze(clear: Tensor) -> Sample:
    """Photograph ``clear`` through haze, then undo the haze as a prior would, with all that this brings out."""
    size = size_of(clear)
    depth = uniform(clear, 0, 2.5) * chance(clear, 0.85)
    transmission = (-depth * (0.3 * field(clear, 2)).exp()).exp()
    opaque = blob(clear) * chance(clear, 0.15)
    transmission = transmission * (1 - opaque * uniform(clear, 0.9, 1.03).clamp_max(1))
    airlight = torch.lerp(lamp_color(clear).sqrt(), torch.ones_like(clear[:, :, :1, :1]), uniform(clear, 0, 1))
    airlight = airlight * uniform(clear, 0.15, 0.8)

    hazed = (depth / 0.5).clamp(0.15, 1)
    soft = torch.lerp(clear, soften(clear, log_uniform(clear, 0.5, 1.9)), hazed * uniform(clear, 0.5, 1.5).clamp_max(1))
    soft = torch.lerp(soft, blur(soft, 4), hazed * uniform(clear, 0, 0.3))
    # Files are often resized after they were compressed, so the blocks come in any size and phase.
    stored = 16 * round(size[0] / 16 * (1.0 if torch.rand(()) < 0.6 else float(torch.empty(()).uniform_(0.65, 1.4))))
    hazy = F.interpolate(torch.lerp(airlight, soft, transmission), stored, mode="bicubic", antialias=True)
    mottle = field(hazy, stored // int(torch.randint(4, 12, ())), 3) * log_uniform(clear, 0.0005, 0.007)
    hazy = add_noise(hazy + (mottle - luminance(mottle)) * chance(clear, 0.5), 0.016)
    phase = torch.randint(16, (2,)).tolist()
    hazy = F.pad(hazy, (phase[0], 16 - phase[0], phase[1], 16 - phase[1]), mode="reflect")
    hazy = jpeg(hazy, 100 - 58 * uniform(clear, 0, 1) ** 1.3)[..., phase[1] :, phase[0] :][..., :stored, :stored]
    hazy = F.interpolate(hazy, size, mode="bicubic", antialias=True).clamp(0, 1)

    tone = resize(blur(resize(clear, (32, 32)), 3), size)
    corrected = torch.maximum(transmission, uniform(clear, 0.6, 1.5) * _LEAST_CORRECTED)
    faithful = (tone + (hazy - torch.lerp(airlight, tone, transmission)) / corrected).clamp(0, 1)
    lost = smoothstep(-(transmission * log_uniform(clear, 0.6, 1.3)).clamp_min(1e-4).log(), 1.1, 3.4)
    # A prior cannot tell a smooth sky from fog that hides something, and calls both lost. Skies must stay clean.
    smooth = 1 - smoothstep(blur((clear - blur(clear, 2)).abs().mean(1, keepdim=True), 6), 0.002, 0.008)
    lost = torch.maximum(lost, smooth * uniform(clear, -0.5, 1.3).clamp(0, 1) * hazed)
    return Sample(hazy, faithful, blur(lost, 3), clear)


class PretrainTask(Task):
    def __init__(self, generator: CompactGenerator, photos: Photos, batch: int, crop: int, adversarial: float) -> None:
        super().__init__()
        self.generator, self.loss = generator.requires_grad_(), PictureLoss(adversarial)
        self.photos, self.batch, self.crop = photos, batch, crop

    @torch.no_grad()
    def draw(self, count: int) -> Sample:
        with torch.autocast(self.generator.weights_device.type, enabled=False):
            return through_haze(as_dehazed(self.photos.crops(count, self.crop, shrink=(1.15, 2.0))))

    def forward(self) -> dict[str, Tensor]:
        hazy, faithful, lost, clear = self.draw(self.batch)
        captions = [_CAPTIONS[index] for index in torch.randint(len(_CAPTIONS), (self.batch,))]
        restoring = torch.tensor([caption != prompts.LOW for caption in captions]).to(clear)
        target = torch.lerp(faithful, clear, restoring.view(-1, 1, 1, 1))
        picture = self.generator.denoise(target, captions, hazy, faithful, lost)
        # What was wholly lost cannot be matched pixel for pixel, only plausibly.
        losses = self.loss(picture, target, 1 - 0.5 * lost, restoring)
        return {name: loss.mean() for name, loss in losses.items()}

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        return [*muon_groups(self.generator.parameters(), lr), *self.loss.parameter_groups()]

    def preview(self) -> list[list[Tensor]]:
        hazy, faithful, lost, clear = self.draw(8)
        picture = self.generator.denoise(faithful, [prompts.HIGH] * len(clear), hazy, faithful, lost)
        return [list(row) for row in (hazy, faithful, picture, clear)]

    def export(self, path: Path) -> None:
        save_model(self.generator, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clear", type=Path, nargs="+", help="folders of sharp, clear photos")
    parser.add_argument("--init", type=Path, help="a compact generator to continue from")
    parser.add_argument("--batch", type=int, default=24)
    parser.add_argument("--crop", type=int, default=256, help="a multiple of 16 (256)")
    parser.add_argument("--adversarial", type=float, default=0.02, help="the critic's weight; 0 for none (0.02)")
    SCHEDULE.add_options(parser)
    options = parser.parse_args()
    schedule = Schedule.from_options(options)
    photos = Photos.from_folders(options.clear)
    generator = load_as(CompactGenerator, options.init) if options.init else CompactGenerator()
    train(PretrainTask(generator, photos, options.batch, options.crop, options.adversarial), schedule, options.out)


if __name__ == "__main__":
    run_script(main)
