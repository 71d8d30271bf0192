"""A compact generator as a base for the recipe."""

from pathlib import Path
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor

from beyondhaze_core.files.models import bundled, load_model, save_model
from beyondhaze_core.generation import prompts
from engine.schedule import Schedule
from lora.recipe import RecipeBatch, TunableModel, add_lora, weighted_error
from simulation.generator_batches import with_tone_of


def load_generator(path: Path) -> Any:
    if (model := load_model(path)).kind != "compact-generator":
        raise ValueError(f"{path} holds a {model.kind}, where a compact generator is needed")
    return model


class CompactBase(TunableModel):
    """Tuned in pixels, and exported with the LoRA merged in."""

    schedule = Schedule(steps=400, lr=1e-4, save_every=200)
    default_crop = 256
    default_batch = 12

    def __init__(self, path: Path, rank: int, crop: int | None) -> None:
        super().__init__(crop)
        self.generator = load_generator(path)
        add_lora(self.generator, self.generator.lora_targets, rank)

    @torch.no_grad()
    def _restored(self, batch: RecipeBatch) -> tuple[Tensor, Tensor]:
        restored = batch.restored
        if len(restored) < len(batch.hazy):
            with torch.autocast(restored.device.type, enabled=False):
                synthetic = bundled("prior", restored.device).whole(batch.hazy[len(restored) :])
            restored = torch.cat([restored, torch.cat(synthetic, dim=1)])
        return restored[:, :3], restored[:, 3:]

    def losses(self, batch: RecipeBatch) -> dict[str, Tensor]:
        faithful, lost = self._restored(batch)
        with torch.autocast(faithful.device.type, enabled=False):
            target = with_tone_of(faithful, batch.target, batch.target, torch.ones_like(lost))
        picture = self.generator.training_picture(target, batch.prompts, batch.hazy, faithful, lost)
        return {"fit": weighted_error(picture, target, batch.confidence)}

    def render(self, batch: RecipeBatch) -> list[Tensor]:
        faithful, lost = self._restored(batch)
        branches = ([text] * len(faithful) for text in (prompts.LOW, prompts.HIGH))
        return [faithful, *(self.generator.training_picture(faithful, x, batch.hazy, faithful, lost) for x in branches)]

    def export(self, path: Path) -> None:
        weights = {name.replace(".base_layer", ""): x for name, x in self.generator.state_dict().items()}
        for name, layer in self.generator.named_modules():
            if isinstance(layer, LoraLayer):
                weights[f"{name}.weight"] = weights[f"{name}.weight"] + layer.get_delta_weight("default")
        merged = type(self.generator)(**self.generator.settings)
        merged.load_state_dict({name: weights[name] for name in merged.state_dict()})
        save_model(merged, path)
