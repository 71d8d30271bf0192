"""Train a fog model on pairs of hazy and clear photos.

First the baselines and the scene's light, which have a few numbers each, are fitted to the pairs. Then the paper's
generator is trained with Eq. 3. The distance network is copied from the bundled model.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core import fog_options
from beyondhaze_core.files.models import BUNDLED, load_as, save_model
from beyondhaze_core.fog.depth import Depth
from beyondhaze_core.fog.generator import FogGenerator
from beyondhaze_core.fog.render import foggy
from beyondhaze_core.fog.settings import FogSettings
from beyondhaze_core.fog.view import SIDE, View, shrink
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.imaging.tensors import size_of, without_autocast
from data.paired_folders import read_pairs
from data.photos import Photos
from engine.loop import Task, run_script, train
from engine.schedule import Schedule, positive
from losses.perceptual import VggFeatures

BASELINES = fog_options.METHODS[2:]
PAPER_EPOCHS = 100
SCHEDULE = Schedule(steps=0, lr=1e-4, decay="constant", save_every=1000)
HAZE_DENSITIES = (0.2, 0.4, 0.6, 0.8)
"""Real pairs differ in how thick their haze is. These span it."""


def published_settings(method: str, density: float = fog_options.TRAINED_DENSITY) -> FogSettings:
    """A method as published: only ours has glow."""
    return FogSettings(method, density, glow=fog_options.GLOW if method == "scene" else 0.0)


def generator_losses(predicted: Tensor, real: Tensor, vgg: VggFeatures) -> dict[str, Tensor]:
    """The terms of Eq. 3."""
    return {
        "l1": F.l1_loss(predicted, real),
        "perceptual": 0.04 * F.mse_loss(vgg(predicted)[-1], vgg(real)[-1]),
        "dark": 0.1 * F.mse_loss(predicted.amin(1), real.amin(1)),
    }


class _FogTask(Task):
    def __init__(self, model: FogGenerator, pairs: Photos) -> None:
        super().__init__()
        self.model, self.pairs = model.eval().requires_grad_(False), pairs

    def preview(self) -> list[list[Tensor]]:
        hazy, clear = self.pairs.views(3, SIDE, least=1).chunk(2, dim=1)
        view = View(clear, self.model.distance)
        made = [foggy(clear, view, published_settings(method), self.model) for method in fog_options.METHODS]
        return [list(row) for row in zip(clear, hazy, *made, strict=True)]

    def export(self, path: Path) -> None:
        save_model(self.model, path)


class FitTask(_FogTask):
    """Raises each method's PSNR at whichever density suits a pair best, and a little at the middle two."""

    def __init__(self, model: FogGenerator, pairs: Photos, batch: int) -> None:
        super().__init__(model, pairs)
        self.batch, self.methods = batch, ("scene", *BASELINES)
        self.examples: dict[int, tuple[View, Depth, Tensor]] = {}
        for part in (model.light, *(model.methods[method] for method in self.methods)):
            part.requires_grad_(True)

    def forward(self) -> dict[str, Tensor]:
        losses = dict.fromkeys(self.methods, torch.tensor(0.0))
        for index in torch.randint(len(self.pairs), (self.batch,)).tolist():
            view, depth, hazy = self._example(index)
            clear = shrink(view.image, 4)
            for method in self.methods:
                made = torch.cat(
                    [foggy(clear, view, published_settings(method, d), self.model, depth) for d in HAZE_DENSITIES]
                )
                errors = (made - hazy).square().mean((1, 2, 3)).add(1e-6).log10()
                losses[method] = losses[method] + (errors.min() + 0.05 * errors[1:3].sum()) / self.batch
        return losses

    @without_autocast()
    def _example(self, index: int) -> tuple[View, Depth, Tensor]:
        """Whole photos, whose views are kept: estimating distance costs more than the fit."""
        if index not in self.examples:
            hazy, clear = self.pairs.scenes[index][None].float().chunk(2, dim=1)
            view = View(clear, self.model.distance)
            self.examples[index] = view, Depth.estimated(view), shrink(resize(hazy, size_of(view.image)), 4)
        return self.examples[index]


class GeneratorTask(_FogTask):
    def __init__(self, model: FogGenerator, pairs: Photos, batch: int, synthetic: float) -> None:
        super().__init__(model, pairs)
        self.batch, self.synthetic, self.vgg = batch, synthetic, VggFeatures()
        model.methods["gridnet"].requires_grad_(True)

    def forward(self) -> dict[str, Tensor]:
        hazy, clear = self.pairs.views(self.batch, SIDE, least=0.6).chunk(2, dim=1)
        view = View(clear, self.model.distance)
        hazy, clear = shrink(hazy, 3), shrink(clear, 3)
        if torch.rand(()) < self.synthetic:
            hazy = foggy(clear, view, published_settings(BASELINES[int(torch.randint(len(BASELINES), ()))]), self.model)
        # The paper's generator ignores distance, and estimating it would take a third of each step.
        zero = torch.zeros_like(view.image[:, :1])
        flat = Depth(view.image, zero, zero, zero[..., :1, :1], None)
        return generator_losses(foggy(clear, view, published_settings("gridnet"), self.model, flat), hazy, self.vgg)


def train_fog(
    pairs: Photos, schedule: Schedule, out: Path, start: Path, batch: int = 1, synthetic: float = 0.1, fit: int = 200
) -> Path:
    """Both stages. ``start`` gives the distance network and the generator's size; ``fit`` counts the first's steps."""
    first = load_as(FogGenerator, start)
    model = type(first)(**first.settings)
    model.distance = first.distance
    inputs = {**schedule.inputs, "start": start, "fit_steps": fit}
    fitting = Schedule(steps=fit, lr=0.05, precision=schedule.precision, seed=schedule.seed, inputs=inputs)
    train(FitTask(model, pairs, batch=4), fitting, out / "fit")
    steps = schedule.steps or max(1, PAPER_EPOCHS * len(pairs) // batch)
    schedule = replace(schedule, steps=steps, inputs=inputs | {"batch": batch, "synthetic": synthetic})
    return train(GeneratorTask(model, pairs, batch, synthetic), schedule, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"--steps 0 is the paper's {PAPER_EPOCHS} epochs.")
    parser.add_argument("pairs", type=Path, nargs="+", help="O-HAZE, I-HAZE, NH-HAZE, or a folder of hazy/ and clear/")
    parser.add_argument("--batch", type=positive, default=1)
    parser.add_argument("--synthetic", type=float, default=0.1, help="share of batches whose fog a baseline makes")
    parser.add_argument("--fit-steps", type=positive, default=200, help="steps of the first stage")
    parser.add_argument("--start", type=Path, default=BUNDLED / "fog.safetensors", help="has the distance network")
    SCHEDULE.add_options(parser)
    options = parser.parse_args()
    # The first stage uses neither of these, and `train_fog` adds them for the second.
    schedule = Schedule.from_options(options, ignoring=["batch", "synthetic"])
    pairs = read_pairs(options.pairs, 2 * SIDE)
    print(train_fog(pairs, schedule, options.out, options.start, options.batch, options.synthetic, options.fit_steps))


if __name__ == "__main__":
    run_script(main)
