"""The compact generator of format 1: a small pixel-space diffusion model of what the faithful result lacks."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from diffusers import DDIMScheduler, UNet2DConditionModel
from torch import Tensor, nn

from ..files.models import StoredModel
from ..generation import prompts
from ..generation.attention import tapping
from ..generation.base import AttentionTap, Tile, TileLayout
from ..imaging.color import colorfulness, luminance, smoothstep
from ..imaging.resample import blur, dilate, resize
from ..imaging.tensors import check_setting, size_of
from ..progress import Progress

_WORD_WIDTH = 32
_BANDS = 4
# The model diffuses the residual over the faithful result, scaled up to about unit variance.
_RESIDUAL_SCALE = 8.0


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, (size - stride + 1) // 2)


def _detail_bands(image: Tensor) -> list[Tensor]:
    """Band-pass layers an octave apart, finest first. None is decimated, so none can imprint a grid."""
    bands = []
    for octave in range(_BANDS):
        step = 2**octave
        wide = F.pad(image, (step,) * 4, mode="replicate")
        wide = torch.add(wide[..., : -2 * step] + wide[..., 2 * step :], wide[..., step:-step], alpha=2)
        smooth = torch.add(wide[:, :, : -2 * step] + wide[:, :, 2 * step :], wide[:, :, step:-step], alpha=2) / 16
        bands.append(image - smooth)
        image = smooth
    return bands


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = _conv(width, width), _conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv2(F.silu(self.conv1(x), inplace=True)).add_(x)


class Format1Generator(StoredModel):
    """A diffusers UNet at 1/4 size between plain convolutions at 1/2 and full size.

    The outer layers keep a 4-pixel grid out of skies, and have no normalisation, so that tiles agree.
    """

    kind = "compact-generator"
    layout = TileLayout(max_pixels=1920 * 1200, tile=576, overlap=32, multiple=16)
    # Attention runs only at 1/16 size here, so a LoRA also takes the UNet's residual blocks.
    lora_targets = r"unet\..*\.(to_q|to_k|to_v|to_out\.0|conv1|conv2|time_emb_proj)"
    words: Tensor

    def __init__(self, widths: Sequence[int] = (24, 48, 64, 96, 128), steps: int = 1) -> None:
        super().__init__(widths=list(widths), steps=steps)
        check_setting("steps", steps, 1, 1000)
        full, half, *inner = widths
        self.steps = steps
        self.register_buffer("words", torch.randn(len(prompts.WORDS), _WORD_WIDTH))
        self.enter = _conv(10 + 3 * _BANDS, full)
        self.down_to_half = nn.Sequential(nn.SiLU(), _conv(full, half, 4, 2), _Residual(half))
        self.down_to_quarter = _conv(half, inner[0], 2, 2)
        self.unet: Any = UNet2DConditionModel(
            in_channels=inner[0],
            out_channels=inner[0],
            conv_in_kernel=1,
            conv_out_kernel=1,
            block_out_channels=tuple(inner),
            down_block_types=("DownBlock2D",) * (len(inner) - 1) + ("CrossAttnDownBlock2D",),
            up_block_types=("UpBlock2D",) * len(inner),
            layers_per_block=1,
            norm_num_groups=8,
            cross_attention_dim=_WORD_WIDTH,
            attention_head_dim=4,
            addition_embed_type="text",
            addition_embed_type_num_heads=4,
            time_embedding_dim=64,
        )
        self.up_to_half = _conv(inner[0], half, 1)
        self.refine_half = nn.Sequential(_Residual(half), _Residual(half))
        self.up_to_full = nn.ConvTranspose2d(half, full, 2, 2)
        self.leave = nn.Sequential(_Residual(full), _conv(full, 3 + 2 * _BANDS))
        with torch.no_grad():
            for parameter in self.leave[1].parameters():
                parameter.mul_(0.1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def scheduler(self) -> Any:
        """A fresh sampler. It starts from pure noise, and the network predicts the clean residual."""
        scheduler: Any = DDIMScheduler(
            prediction_type="sample", timestep_spacing="trailing", rescale_betas_zero_snr=True, clip_sample=False
        )
        scheduler.set_timesteps(self.steps)
        return scheduler

    def embed(self, texts: Sequence[str]) -> Tensor:
        return prompts.words_in(texts).to(self.words)[..., None] * self.words

    def forward(self, noisy: Tensor, timestep: Tensor, embedding: Tensor, condition: Tensor) -> Tensor:
        """Predict the scaled residual. ``condition`` stacks hazy, faithful and lost; sides must divide by 16."""
        hazy, faithful, lost = condition.split([3, 3, 1], dim=1)
        bands = _detail_bands(faithful)
        inputs = [0.25 * noisy, 2 * faithful - 0.6, 2 * hazy - 0.8, 2 * lost - 0.5]
        # Compressed, so that a faint JPEG block is as plain to the network as a strong edge.
        inputs += [band / (band.abs() + 0.004).sqrt() * 7 for band in bands]
        full = self.enter(torch.cat(inputs, dim=1).contiguous(memory_format=torch.channels_last))
        half = self.down_to_half(full)
        quarter = self.unet(self.down_to_quarter(half), timestep, embedding).sample
        quarter = self.up_to_half(quarter.contiguous(memory_format=torch.channels_last))
        half = self.refine_half(half + F.interpolate(quarter, scale_factor=2, mode="bilinear"))
        head = self.leave(self.up_to_full(half).add_(full)).float().contiguous()

        # Most repair is turning the photo's own detail up or down, which is far easier to learn than redrawing it.
        residual = 0.25 * head[:, :3]
        for band, gains in zip(bands, head[:, 3:].split(2, dim=1), strict=True):
            grey = band.mean(1, keepdim=True)
            residual = residual + _RESIDUAL_SCALE * (gains[:, :1] * grey + gains[:, 1:] * (band - grey))
        return torch.lerp(residual.mean(1, keepdim=True), residual, colorfulness(hazy))

    def training_picture(
        self, target: Tensor, texts: Sequence[str], hazy: Tensor, faithful: Tensor, lost: Tensor
    ) -> Tensor:
        """For training: noise ``target`` to one of the sampler's timesteps, and return the picture predicted."""
        scheduler = self.scheduler()
        timesteps = scheduler.timesteps[torch.randint(self.steps, (len(target),))].to(target.device)
        noisy = scheduler.add_noise(_RESIDUAL_SCALE * (target - faithful), torch.randn_like(target), timesteps)
        residual = self(noisy, timesteps, self.embed(texts), torch.cat([hazy, faithful, lost], dim=1))
        return faithful + residual / _RESIDUAL_SCALE

    def generate(self, tile: Tile, level: float, progress: Progress, tap: AttentionTap | None = None) -> Tensor:
        # The low prompt is trained to give the faithful result, so `share` already runs between the two prompts.
        embedding = self.embed([prompts.HIGH if level > 0 else prompts.LOW])
        device, scheduler = self.weights_device, self.scheduler()
        condition = torch.cat([tile.hazy, tile.faithful, tile.lost], dim=1).to(device)
        sample = tile.noise(3).to(device)
        shrink = self.layout.multiple
        with tapping(self.unet, tap, (sample.shape[2] // shrink, sample.shape[3] // shrink)):
            for index, timestep in enumerate(scheduler.timesteps):
                residual = self(sample, timestep.to(device), embedding, condition)
                sample = scheduler.step(residual, timestep, sample).prev_sample
                progress((index + 1) / self.steps)
        # Broad tone is the prior's. Left in, the network's slight drift lifts blacks and differs between tiles.
        drift = resize(blur(F.avg_pool2d(sample, 8), 1.5), size_of(sample))
        # A blown-out lamp has no edge to restore, and sharpening its rim would draw a ring.
        lamps = smoothstep(dilate(F.avg_pool2d(luminance(condition[:, 3:6]), 8), 2), 0.85, 0.97)
        change = (sample - drift) * (1 - resize(blur(lamps, 0.8), size_of(sample)))
        return tile.faithful + change.to(tile.faithful) / _RESIDUAL_SCALE

    def share(self, level: float, lost: Tensor) -> Tensor | None:
        return torch.full_like(lost, level) if level > 0 else None
