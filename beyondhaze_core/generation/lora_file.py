"""BeyondHaze LoRA files: the layout that both ComfyUI's stock loader and diffusers read completely, plus our stamp."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..files.atomic import replacing
from ..files.models import read_stamp, stamp
from . import prompts

KIND = "stable-diffusion-lora"
PARTS = ("lora_down.weight", "lora_up.weight", "alpha")


def layer_name(module: str) -> str:
    """The name in the file of a diffusers UNet's ``module``."""
    return "lora_unet_" + module.replace(".", "_")


def family_name(version: str, inpainting: bool) -> str:
    return f"{version} inpainting" if inpainting else version


@dataclass(frozen=True)
class LoraInfo:
    base: str
    """The name of the model it was trained on."""
    family: str
    """That model's architecture, as `family_name` gives it."""
    resolution: int
    layers: int
    trained_prompts: list[str] = field(default_factory=list)
    low_prompt: str = prompts.LOW
    high_prompt: str = prompts.HIGH


def save_lora(tensors: Mapping[str, Tensor], info: LoraInfo, path: Path) -> None:
    """``tensors`` holds `PARTS` for each layer, under ``<layer name>.<part>``."""
    stored = {name: tensor.detach().to("cpu", torch.float32).contiguous() for name, tensor in tensors.items()}
    with replacing(path) as draft:
        save_file(stored, draft, stamp(KIND, asdict(info)))


class Lora:
    """A LoRA that train_lora.py wrote. Any other would be applied without complaint, and give a wrong picture."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        kind, settings = read_stamp(self.path)
        if kind != KIND:
            raise ValueError(f"{self.path} holds a {kind}, where a BeyondHaze LoRA for Stable Diffusion is needed")
        try:
            self.info, self.tensors = LoraInfo(**settings), load_file(self.path)
        except TypeError as error:
            raise ValueError(f"{self.path} has settings that this BeyondHaze cannot use: {error}") from error
        self.layers = sorted({name.partition(".")[0] for name in self.tensors})
        complete = sum(all(f"{layer}.{part}" in self.tensors for part in PARTS) for layer in self.layers)
        if not complete == len(self.layers) == self.info.layers:
            raise ValueError(f"{self.path} holds {complete} complete layers, but was written with {self.info.layers}")

    def check_base(self, family: str, shapes: Mapping[str, Sequence[int]]) -> None:
        """Refuse a model of another ``family``, or one whose weights' ``shapes``, by layer name, do not all fit."""
        origin = f"{self.path.name} was trained on {self.info.base} ({self.info.family})"
        if family != self.info.family:
            raise ValueError(f"{origin}, but this model is {family}. Load an {self.info.family} checkpoint.")
        misfits = [layer for layer in self.layers if tuple(shapes.get(layer, ())) != self._shape(layer)]
        if misfits:
            raise ValueError(
                f"{origin}, and only partly matches this model: {len(misfits)} of its {len(self.layers)} layers "
                f"do not fit, such as {misfits[0]}."
            )

    def change(self, layer: str) -> Tensor:
        """What the LoRA adds to ``layer``'s weight."""
        down, up, alpha = (self.tensors[f"{layer}.{part}"].float() for part in PARTS)
        return up @ down * (alpha / len(down))

    def _shape(self, layer: str) -> tuple[int, int]:
        down, up, _ = (self.tensors[f"{layer}.{part}"] for part in PARTS)
        return up.shape[0], down.shape[1]
