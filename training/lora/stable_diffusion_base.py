"""Stable Diffusion as the recipe's base, with the settings of BeyondHaze's appendix C.2.3."""

from collections.abc import Hashable, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from diffusers import DDPMScheduler
from peft.tuners.lora import LoraLayer
from torch import Tensor

from beyondhaze_core.generation import prompts
from beyondhaze_core.generation.latent import VAE_STRIDE
from beyondhaze_core.generation.lora_file import PARTS, LoraInfo, layer_name, save_lora
from beyondhaze_core.generation.stable_diffusion.generator import LoraGenerator
from beyondhaze_core.generation.stable_diffusion.model import NOISE_SCHEDULE, StableDiffusion, half_precision
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.imaging.tensors import size_of
from beyondhaze_core.progress import silent
from data.photos import Photos, training_device
from engine.schedule import Schedule
from lora.recipe import PROMPTS, RANK, RecipeBatch, TunableModel, add_lora, weighted_error

DTYPES = {"no": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_PRECISION = next(name for name, dtype in DTYPES.items() if dtype == half_precision(training_device()))
# A photo is seen through these squares and their mirror images only, so that each is encoded once.
# Each is a side, as a share of the photo's shorter one, and a place down and across.
_VIEWS = [(1.0, place, place) for place in (0, 0.5, 1)] + [(0.7, down, across) for down in (0, 1) for across in (0, 1)]
_PREVIEW_STEPS = 10


class StableDiffusionBase(TunableModel):
    schedule = Schedule(steps=10_000, lr=2e-4, accumulate=4, decay="constant", precision=_PRECISION, save_every=500)
    default_crop = 512
    default_batch = 12

    def __init__(self, base: Path | StableDiffusion, rank: int = RANK, crop: int | None = None) -> None:
        super().__init__(crop)
        if self.crop % 64:
            raise ValueError(f"--crop must be a multiple of 64 for Stable Diffusion, not {self.crop}")
        self.model = base if isinstance(base, StableDiffusion) else StableDiffusion.load(base)
        if not self.model.is_inpainting:
            raise ValueError(
                f"{self.model.name} is a plain {self.model.family} model, which has no input for the hazy photo: "
                "use the inpainting checkpoint"
            )
        texts = [*PROMPTS.values(), prompts.LOW, prompts.HIGH]
        self.embeddings = dict(zip(texts, self.model.embed(texts).to(training_device()), strict=True))
        self.model.text_encoder = None
        add_lora(self.model.unet, ["to_q", "to_k", "to_v", "to_out.0"], rank)
        self.noising = DDPMScheduler(**NOISE_SCHEDULE)
        self.latents: dict[Hashable, Tensor] = {}

    @staticmethod
    def photo_device() -> torch.device:
        return torch.device("cpu")

    def economize(self, precision: str, checkpointing: bool) -> None:
        for parameter in self.parameters():
            if not parameter.requires_grad:
                parameter.data = parameter.data.to(DTYPES[precision])
        if checkpointing:
            self.model.unet.enable_gradient_checkpointing()

    def draw(self, photos: Photos, count: int) -> tuple[Tensor, list[Hashable]]:
        choices = [torch.randint(options, (count,)).tolist() for options in (len(photos), len(_VIEWS), 2)]
        crops, keys = [], list(zip(*choices, strict=True))
        for index, view, mirrored in keys:
            scene, (zoom, down, across) = photos.scenes[index], _VIEWS[view]
            height, width = size_of(scene)
            side = max(1, round(zoom * min(height, width)))
            top, left = round(down * (height - side)), round(across * (width - side))
            square = scene[None, :, top : top + side, left : left + side].to(training_device()).float()
            crop = resize(square, (self.crop, self.crop))
            crops.append(crop.flip(3) if mirrored else crop)
        return torch.cat(crops).clamp(0, 1), list(keys)

    def encode(self, images: Tensor, keys: Sequence[Hashable]) -> Tensor:
        """The latents of ``images``, from the cache wherever a key has been seen before."""
        fresh = [index for index, key in enumerate(keys) if key is None]
        latents = dict(zip(fresh, self.model.encode(images[fresh]), strict=True)) if fresh else {}
        for index, key in enumerate(keys):
            if key is not None:
                # Each alone, so that a latent does not depend on its company, and a resumed run repeats.
                if key not in self.latents:
                    self.latents[key] = self.model.encode(images[index][None])[0].cpu()
                latents[index] = self.latents[key].to(images.device, non_blocking=True)
        return torch.stack([latents[index] for index in range(len(keys))])

    def embed(self, texts: Sequence[str]) -> Tensor:
        return torch.stack([self.embeddings[text] for text in texts])

    def losses(self, batch: RecipeBatch) -> dict[str, Tensor]:
        hazy, target = self.encode(batch.hazy, batch.hazy_keys), self.encode(batch.target, batch.target_keys)
        noise = torch.randn_like(target)
        timesteps = torch.randint(len(self.noising), (len(target),), device=target.device)
        predicted = self.model(
            self.noising.add_noise(target, noise, timesteps), timesteps, self.embed(batch.prompts), hazy
        )
        return {"fit": weighted_error(predicted, noise, F.avg_pool2d(batch.confidence, VAE_STRIDE))}

    def render(self, batch: RecipeBatch) -> list[Tensor]:
        """The low branch and the high one."""
        low, high = self.embed([prompts.LOW, prompts.HIGH])
        sampler = LoraGenerator(self.model, low, high, self.crop, _PREVIEW_STEPS)
        hazy = self.model.encode(batch.hazy)
        start = hazy.clone()
        if len(batch.restored):
            start[: len(batch.restored)] = self.model.encode(batch.restored[:, :3])
        noise = torch.randn_like(hazy)
        branches = (sampler.sample(start, noise, text.expand(len(hazy), -1, -1), hazy, silent) for text in (low, high))
        return [torch.cat([self.model.decode(latent[None]) for latent in branch]) for branch in branches]

    def export(self, path: Path) -> None:
        tensors: dict[str, Tensor] = {}
        for name, layer in self.model.unet.named_modules():
            if isinstance(layer, LoraLayer):
                alpha = torch.tensor(layer.lora_alpha["default"])
                values = (layer.lora_A["default"].weight, layer.lora_B["default"].weight, alpha)
                tensors |= {f"{layer_name(name)}.{part}": value for part, value in zip(PARTS, values, strict=True)}
        layers = len(tensors) // len(PARTS)
        save_lora(tensors, LoraInfo(self.model.name, self.model.family, self.crop, layers, [*PROMPTS.values()]), path)
