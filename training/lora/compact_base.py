"""The compact generator as a base for the recipe."""

from pathlib import Path

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor

from beyondhaze_core.files.models import bundled, load_as, save_model
from beyondhaze_core.format1.generator import CompactGenerator
from beyondhaze_core.generation import prompts
from beyondhaze_core.imaging.resample import blur, resize
from beyondhaze_core.imaging.tensors import size_of
from engine.loop import Schedule
from lora.recipe import RecipeBatch, TunableModel, add_lora

# Attention runs only at 1/16 size here, so the LoRA also takes the UNet's residual blocks.
_TARGETS = r"unet\..*\.(to_q|to_k|to_v|to_out\.0|conv1|conv2|time_emb_proj)"


class CompactBase(TunableModel):
    """Tuned in pixels with `PictureLoss`, and exported with the LoRA merged in."""

    schedule = Schedule(steps=400, lr=1e-4, save_every=200)
    default_crop = 256
    default_batch = 12

    def __init__(self, path: Path, rank: int, crop: int | None) -> None:
        super().__init__(crop)
        self.generator = load_as(CompactGenerator, path)
        add_lora(self.generator, _TARGETS, rank)
        self.loss = PictureLoss(adversarial=0)

    @torch.no_grad()
    def _restored(self, batch: RecipeBatch) -> tuple[Tensor, Tensor]:
        restored = batch.restored
        if len(restored) < len(batch.hazy):
            with torch.autocast(restored.device.type, enabled=False):
                synthetic = bundled("prior", restored.device)(batch.hazy[len(restored) :])
            restored = torch.cat([restored, torch.cat(synthetic, dim=1)])
        return restored[:, :3], restored[:, 3:]

    def losses(self, batch: RecipeBatch) -> dict[str, Tensor]:
        faithful, lost = self._restored(batch)
        # Broad tone is the prior's job. A generator this small that guesses at it paints blotches into skies.
        tone_error = resize(blur(resize(batch.target - faithful, (32, 32)), 2).float(), size_of(faithful))
        target = batch.target - tone_error
        picture = self.generator.denoise(target, batch.prompts, batch.hazy, faithful, lost)
        terms = self.loss(picture, target, batch.confidence.square())
        return {"fit": terms["pixels"] + terms["features"]}

    def render(self, batch: RecipeBatch) -> list[Tensor]:
        faithful, lost = self._restored(batch)
        branches = ([text] * len(faithful) for text in (prompts.LOW, prompts.HIGH))
        return [faithful, *(self.generator.denoise(faithful, texts, batch.hazy, faithful, lost) for texts in branches)]

    def export(self, path: Path) -> None:
        weights = {name.replace(".base_layer", ""): x for name, x in self.generator.state_dict().items()}
        for name, layer in self.generator.named_modules():
            if isinstance(layer, LoraLayer):
                weights[f"{name}.weight"] = weights[f"{name}.weight"] + layer.get_delta_weight("default")
        merged = CompactGenerator(**self.generator.settings)
        merged.load_state_dict({name: weights[name] for name in merged.state_dict()})
        save_model(merged, path)
