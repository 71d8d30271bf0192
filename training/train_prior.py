"""Train the compact prior on synthetic haze, severe degradation, real pairs, real hazy photos and clear photos."""

import argparse
from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from beyondhaze_core.files.models import load_as, save_model
from beyondhaze_core.format1.curve import apply_curve, coefficients
from beyondhaze_core.format1.prior import CompactPrior, round_off
from data.paired_folders import read_pairs
from data.photos import Photos
from engine.loop import Schedule, Task, run_script, train
from engine.optimizer import muon_groups
from losses.prior_losses import halos, paired_loss, rings, roughness, unpaired_losses
from simulation.prior_batches import PriorBatches

SCHEDULE = Schedule(steps=6000, lr=1.5e-3, average=0.995, save_every=1000)
# A thumbnail hides the noise that a steep curve brings out at full size. This much of it keeps the slope low in skies.
_GRAIN = 0.018


class PriorTask(Task):
    def __init__(self, prior: CompactPrior, batches: PriorBatches, unpaired_weight: float) -> None:
        super().__init__()
        self.prior, self.batches, self.unpaired_weight = prior.requires_grad_(), batches, unpaired_weight
        for early in (prior.net.stem, prior.net.encoder[0]):
            early.requires_grad_(False)

    def forward(self) -> dict[str, Tensor]:
        device = self.prior.weights_device.type
        with torch.no_grad(), torch.autocast(device, enabled=False):
            batch = self.batches.draw()
        keeping, removing, lost = self.prior.curves(batch.seen)
        with torch.autocast(device, enabled=False):
            # The curves are smooth, so every second pixel is enough to judge them.
            hazy, clear = batch.hazy[..., ::2, ::2].contiguous(), batch.clear[..., ::2, ::2].contiguous()
            curve = coefficients(round_off(removing, 2))
            result = apply_curve(hazy + _GRAIN * torch.randn_like(hazy[:, :1]) * hazy * (1 - hazy), curve)
            known, paired = len(batch.lost), len(batch.clear)
            glowing = apply_curve(hazy[:known], coefficients(round_off(keeping[:known], 2)))
            glow_error = (glowing - batch.glowing[..., ::2, ::2]).abs().mean((1, 2, 3))
            unpaired = unpaired_losses(hazy[paired:], curve[paired:])
            return {
                "paired": (batch.weight * paired_loss(result[:paired], clear)).mean(),
                "paired rings": 5 * (batch.weight * rings(hazy[:paired], result[:paired], clear)).mean(),
                "paired halos": 4 * halos(hazy[:known], result[:known], clear[:known]),
                "glow": 0.3 * (batch.weight[:known] * glow_error).mean(),
                "lost": 0.05 * F.binary_cross_entropy_with_logits(lost[:known], batch.lost),
                "roughness": roughness(hazy, result, removing),
                **{name: self.unpaired_weight * loss for name, loss in unpaired.items()},
            }

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        net = self.prior.net
        pretrained = [p for p in net.encoder.parameters() if p.requires_grad]
        fresh = (p for part in (net.coarse, net.context, net.decoder, net.head) for p in part.parameters())
        return [{"params": pretrained, "lr": lr / 8}, *muon_groups(fresh, lr)]

    def preview(self) -> list[list[Tensor]]:
        batch = self.batches.draw()
        every = max(1, len(batch.hazy) // 16)
        hazy = batch.hazy[::every]
        return [list(pictures) for pictures in (hazy, *self.prior(hazy), batch.clear[::every])]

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, description in (
        ("--night", "clear night photos"),
        ("--day", "clear day photos"),
        ("--hazy", "real hazy night photos, with no ground truth"),
        ("--pairs", "real hazy and clear pairs; each folder gets an equal share, so repeat one to weigh it more"),
    ):
        parser.add_argument(flag, type=Path, nargs="+", required=True, metavar="FOLDER", help=description)
    parser.add_argument("--init", type=Path, help="a compact prior to continue from")
    parser.add_argument("--batch-units", type=int, default=1, help="batch size, in units of 23 pictures (1)")
    parser.add_argument("--unpaired-weight", type=float, default=1.0, help="of the losses on --hazy photos (1)")
    SCHEDULE.add_options(parser)
    options = parser.parse_args()
    schedule = Schedule.from_options(options)
    night, day, hazy = (Photos.from_folders(folders, 640) for folders in (options.night, options.day, options.hazy))
    batches = PriorBatches(night, day, hazy, [read_pairs([folder]) for folder in options.pairs], options.batch_units)
    prior = load_as(CompactPrior, options.init) if options.init else imagenet_start()
    train(PriorTask(prior, batches, options.unpaired_weight), schedule, options.out)


if __name__ == "__main__":
    run_script(main)
