"""Train the compact prior on simulated haze, real pairs, real hazy photos and clear photos."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from beyondhaze_core.files.models import load_as, save_model
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.prior.compact import CompactPrior
from beyondhaze_core.prior.curves import dim_glow, stretch, stretch_terms
from data.paired_folders import read_pairs
from data.photos import Photos
from data.scenes import read_scenes
from engine.loop import Schedule, Task, run_script, train
from engine.optimizer import muon_groups
from losses.pictures import blotches, color_error, halos, paired_loss, rings
from simulation.prior_batches import PriorBatch, Sources, draw_batch

SCHEDULE = Schedule(steps=6000, lr=2e-3, average=0.99, save_every=250)
# A thumbnail hides the noise that a steep curve brings out at full size. This much of it keeps the slope low in skies.
_GRAIN = 0.008


def _halved(picture: Tensor) -> Tensor:
    """A picture at the size of the curves. Pooling alone would make it softer than a photo at full size is."""
    return torch.lerp(F.avg_pool2d(picture, 2), picture[..., ::2, ::2], 0.5)


class PriorTask(Task):
    def __init__(self, prior: CompactPrior, sources: Sources, pairs: Sequence[Photos], units: int, real: float) -> None:
        super().__init__()
        self.prior, self.sources, self.pairs, self.units, self.real = (
            prior.requires_grad_(),
            sources,
            pairs,
            units,
            real,
        )
        for early in (prior.net.stem, prior.net.encoder[0]):
            early.requires_grad_(False)

    @torch.no_grad()
    def draw(self) -> PriorBatch:
        with torch.autocast(self.prior.weights_device.type, enabled=False):
            return draw_batch(self.sources, self.pairs, self.units)

    def unveiled(self, picture: Tensor, veil: Tensor) -> Tensor:
        terms = stretch_terms(*self.prior.veil_curve(picture, veil).chunk(3, dim=1))
        return stretch(picture + _GRAIN * torch.randn_like(picture[:, :1]) * picture * (1 - picture), terms)

    def forward(self) -> dict[str, Tensor]:
        batch = self.draw()
        nights, labelled, paired, count = map(len, (batch.without_veil, batch.lost, batch.clear, batch.hazy))
        # Each real photo comes twice, whole and cropped, and should get the same look in both.
        top, left = torch.randint(0, 20, (2,)).tolist()

        def cropped(picture: Tensor) -> Tensor:
            unit = picture.shape[2] // 48
            window = picture[..., unit * top : unit * (top + 29), unit * left : unit * (left + 29)]
            return resize(window, (48 * unit, 48 * unit))

        photos = torch.cat([batch.hazy, cropped(batch.hazy[paired:])])
        decided = self.prior.decide(photos)
        with torch.autocast(photos.device.type, enabled=False):
            hazy, clear = _halved(photos), _halved(batch.clear)
            dimmed = dim_glow(hazy, *decided.glow.exp().chunk(2, dim=1))
            result = self.unveiled(dimmed, decided.veil)
            glowing = self.unveiled(hazy[:nights], decided.veil_under_glow[:nights])
            real, real_result = hazy[paired:], result[paired:]
            made = hazy[:paired], result[:paired], clear
            # By day there is no glow, so `glow` must change nothing.
            gap = (decided.veil_under_glow - decided.veil.detach())[nights:paired]
            maps = (decided.transmission, batch.transmission), (decided.lost, batch.lost)
            return {
                "paired": paired_loss(result[:paired], clear).mean(),
                "color": 0.25 * color_error(result[:paired], clear).mean(),
                "smooth": (5 * rings(*made) + 2 * halos(*made) + 2 * blotches(*made[1:])).mean(),
                "glow kept": 0.1 * paired_loss(glowing, _halved(batch.without_veil)).mean() + 0.03 * gap.abs().mean(),
                "glow alone": 0.4 * F.l1_loss(dimmed[:nights], _halved(batch.without_glow))
                + 0.1 * F.l1_loss(dimmed[nights:paired], hazy[nights:paired]),
                "maps": 0.025 * sum(F.binary_cross_entropy_with_logits(x[:labelled], _halved(y)) for x, y in maps),
                "real smooth": self.real
                * (1.0 * rings(real, real_result, real) + 0.2 * halos(real, real_result, real)).mean(),
                "real crop": self.real
                * 0.1
                * F.l1_loss(*(F.avg_pool2d(x, 4) for x in (result[count:], cropped(result[paired:count])))),
            }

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


def imagenet_start() -> CompactPrior:
    """A new prior whose encoder is that of ``timm/resnet18.a1_in1k``."""
    prior = CompactPrior()
    resnet: Any = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    layers: list[tuple[nn.Module, Any]] = [(prior.net.stem, (resnet.conv1, resnet.bn1))]
    for stage in range(3):
        for index, source in enumerate(getattr(resnet, f"layer{stage + 1}")):
            block: Any = prior.net.get_submodule(f"encoder.{stage}.{index}")
            layers += [(block.conv1, (source.conv1, source.bn1)), (block.conv2, (source.conv2, source.bn2))]
            if source.downsample is not None:
                layers.append((block.shortcut, source.downsample))
    for layer, (convolution, normalisation) in layers:
        layer.load_state_dict(fuse_conv_bn_eval(convolution, normalisation).state_dict())
    return prior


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
    scenes = (read_scenes(folders, options.depth) for folders in (options.night, options.day))
    plain = options.others or options.day, options.hazy, options.foggy or options.hazy
    return Sources(*scenes, *(Photos.from_folders(folders, 400) for folders in plain), side)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_source_options(parser)
    pairs_help = "real hazy and clear pairs; each folder gets an equal share, so repeat one to weigh it more"
    parser.add_argument("--pairs", type=Path, nargs="+", required=True, metavar="FOLDER", help=pairs_help)
    parser.add_argument("--init", type=Path, help="a compact prior to continue from")
    parser.add_argument("--batch-units", type=int, default=1, help="batch size, in units of 23 pictures (1)")
    parser.add_argument("--unpaired-weight", type=float, default=1.0, help="of the losses on real hazy photos (1)")
    SCHEDULE.add_options(parser)
    options = parser.parse_args()
    schedule = Schedule.from_options(options)
    prior = load_as(CompactPrior, options.init) if options.init else imagenet_start()
    sources, pairs = read_sources(options, prior.side), [read_pairs([folder], 400) for folder in options.pairs]
    train(PriorTask(prior, sources, pairs, options.batch_units, options.unpaired_weight), schedule, options.out)


if __name__ == "__main__":
    run_script(main)
