"""The training recipe of BeyondHaze, Eq. 2, 3, 6 and 7, for any base model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn

from beyondhaze_core.generation import prompts
from data.pair_set import PairSet
from data.photos import Photos, training_device
from engine.loop import Task
from engine.schedule import Schedule
from simulation.severe import severely_degraded

PROMPTS = {
    "initial": prompts.INITIAL_DEHAZING,
    "detail": prompts.DETAIL_ENHANCEMENT,
    "synthesis": prompts.BACKGROUND_SYNTHESIS,
}
SETS = tuple(PROMPTS)
RANK = 8


@dataclass(frozen=True)
class RecipeBatch:
    """Samples from each chosen set in turn, in the order of `SETS`. Pictures are float32 in 0..1."""

    hazy: Tensor
    """``[B, 3, S, S]``"""
    target: Tensor
    """``[B, 3, S, S]``"""
    confidence: Tensor
    """``[B, 1, S, S]``, all ones for background synthesis."""
    prompts: list[str]
    restored: Tensor
    """``[R, 4, S, S]``: the teacher's result and lost signal, for the first R samples, which show real haze."""
    hazy_keys: list[Hashable]
    """Equal keys mean equal pictures, so that a base can cache what it derives from them. None never repeats."""
    target_keys: list[Hashable]


class TunableModel(nn.Module):
    """A frozen model with a LoRA: all that the recipe leaves to the kind of model."""

    schedule: ClassVar[Schedule]
    default_crop: ClassVar[int]
    default_batch: ClassVar[int]
    """Samples in a batch of all three sets, over all processes."""

    def __init__(self, crop: int | None) -> None:
        super().__init__()
        self.crop = crop or self.default_crop

    @staticmethod
    def photo_device() -> torch.device:
        """Where the training photos are kept."""
        return training_device()

    def economize(self, precision: str, checkpointing: bool) -> None:
        """Save memory before training starts. A small base has no need to."""

    def draw(self, photos: Photos, count: int) -> tuple[Tensor, list[Hashable]]:
        """Random crops ``[count, C, crop, crop]``, and for each a key if it can be drawn again, or None."""
        return photos.crops(count, self.crop), [None] * count

    def losses(self, batch: RecipeBatch) -> dict[str, Tensor]:
        """Named losses, each ``[B]``. ``fit`` is the paper's term, and is logged for each set on its own."""
        raise NotImplementedError

    def render(self, batch: RecipeBatch) -> list[Tensor]:
        """Columns ``[B, 3 or 1, S, S]`` of the preview sheet, shown between the hazy photo and the target."""
        raise NotImplementedError

    def export(self, path: Path) -> None:
        raise NotImplementedError

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        return [{"params": [p for p in self.parameters() if p.requires_grad], "lr": lr}]


def add_lora(network: nn.Module, targets: str | list[str], rank: int = RANK) -> None:
    """Freeze ``network``, and add a float32 LoRA with alpha twice its rank to the modules that ``targets`` names."""
    network.requires_grad_(False)
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets), network)
    for parameter in network.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()


def weighted_error(predicted: Tensor, wanted: Tensor, confidence: Tensor) -> Tensor:
    """The norm of Eq. 2, 3 and 6 as a mean, ``[B]``. Confidence is inside it, so it weighs as its square."""
    return (confidence * (predicted.float() - wanted.float())).square().mean((1, 2, 3))


class Recipe(Task):
    """Tunes ``base`` on ``per_set`` samples a batch from each of ``sets``."""

    def __init__(self, base: TunableModel, pairs: PairSet, per_set: int, sets: Sequence[str] = SETS) -> None:
        super().__init__()
        self.base, self.pairs, self.per_set = base, pairs, per_set
        self.sets = [name for name in SETS if name in sets]

    def batch(self, per_set: int) -> RecipeBatch:
        """Equal shares of the sets. The first two show the same crops of the same hazy photos."""
        crops, places = self.base.draw(self.pairs.real, per_set)
        hazy, initial, detail, confidence, lost = crops.to(training_device()).split([3, 3, 3, 1, 1], dim=1)
        shares = [
            (hazy, target, confidence, _keys("hazy", places), _keys(name, places))
            for name, target in (("initial", initial), ("detail", detail))
            if name in self.sets
        ]
        restored = torch.cat([initial, lost], dim=1).repeat(len(shares), 1, 1, 1)
        if "synthesis" in self.sets:
            clear, places = self.base.draw(self.pairs.clear, per_set)
            clear = clear.to(training_device())
            degraded = severely_degraded(clear)
            shares.append((degraded, clear, torch.ones_like(confidence), [None] * per_set, _keys("clear", places)))
        hazies, targets, confidences, hazy_keys, target_keys = zip(*shares, strict=True)
        return RecipeBatch(
            hazy=torch.cat(hazies),
            target=torch.cat(targets),
            confidence=torch.cat(confidences),
            prompts=[PROMPTS[name] for name in self.sets for _ in range(per_set)],
            restored=restored,
            hazy_keys=[key for keys in hazy_keys for key in keys],
            target_keys=[key for keys in target_keys for key in keys],
        )

    def forward(self) -> dict[str, Tensor]:
        """Eq. 7: the sum, over the sets, of each set's mean loss."""
        losses = self.base.losses(self.batch(self.per_set))
        means = {name: loss.view(len(self.sets), -1).mean(1) for name, loss in losses.items()}
        fit = dict(zip(self.sets, means.pop("fit"), strict=True))
        return fit | {name: mean.sum() for name, mean in means.items()}

    def preview(self) -> list[list[Tensor]]:
        batch = self.batch(2)
        return [list(row) for row in zip(batch.hazy, *self.base.render(batch), batch.target, strict=True)]

    def export(self, path: Path) -> None:
        self.base.export(path)

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        return self.base.parameter_groups(lr)


def _keys(layer: str, places: Sequence[Hashable]) -> list[Hashable]:
    return [None if place is None else (layer, place) for place in places]
