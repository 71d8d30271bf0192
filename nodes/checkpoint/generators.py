"""The two ways to dehaze with a checkpoint: as it is, or with a BeyondHaze LoRA."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...beyondhaze_core.generation import latent as shared
from ...beyondhaze_core.generation.base import AttentionTap, Tile, TileLayout
from ...beyondhaze_core.progress import Progress
from .sampler import Conditioning, Sampler

# An inpainting model is shown the faithful result except where more of the signal than this was lost.
_HIDDEN_FROM = 0.25


@dataclass(frozen=True)
class Refiner:
    """Starts from the faithful result, and denoises each pixel as far as the level and its lost signal allow."""

    sampler: Sampler
    layout: TileLayout
    positive: Conditioning
    inpainting: bool

    def share(self, level: float, lost: Tensor) -> Tensor | None:
        return shared.denoised_share(shared.denoising_strength(level, lost)) if level > 0 else None

    def generate(self, tile: Tile, level: float, progress: Progress, tap: AttentionTap | None = None) -> Tensor:
        sampler, strength = self.sampler, shared.denoising_strength(level, tile.lost)
        sigmas, release = shared.release_plan(strength, sampler.sigmas())
        changes = bool((release > 0).any())
        if not changes and tap is None:
            return tile.faithful
        start = sampler.encode(tile.faithful)
        latent = sampler.sample(tile, start, self.positive, self._inpainting_inputs(tile), sigmas, tap, release)
        progress(1.0)
        if not changes:
            return tile.faithful
        decoded, round_trip = (sampler.decode(z, tile.faithful) for z in (latent, start))
        picture = shared.without_vae_error(decoded, round_trip, tile.faithful, strength)
        return shared.without_drift(picture, tile.faithful, held=shared.denoised_share(strength) == 0)

    def _inpainting_inputs(self, tile: Tile) -> dict[str, Tensor]:
        if not self.inpainting:
            return {}
        # Whole latent pixels, greyed out as such models are trained to see them.
        hidden = (F.avg_pool2d(tile.lost, shared.VAE_STRIDE) > _HIDDEN_FROM).float()
        mask = F.interpolate(hidden, scale_factor=shared.VAE_STRIDE)
        return {
            "concat_latent_image": self.sampler.encode(tile.faithful * (1 - mask) + 0.5 * mask),
            "concat_mask": mask,
        }


@dataclass(frozen=True)
class PaperInference:
    """Section 3.3: conditioned on the hazy photo, from the low prompt at level 0 to the high prompt at 1."""

    sampler: Sampler
    layout: TileLayout
    low: Conditioning
    high: Conditioning

    def share(self, level: float, lost: Tensor) -> Tensor:
        return torch.ones_like(lost)

    def generate(self, tile: Tile, level: float, progress: Progress, tap: AttentionTap | None = None) -> Tensor:
        sampler = self.sampler
        hazy, start = sampler.encode(tile.hazy), sampler.encode(tile.faithful)
        inputs = {"concat_latent_image": hazy, "concat_mask": torch.zeros_like(hazy[:, :1])}
        latent = sampler.sample(tile, start, self._prompt(level), inputs, sampler.sigmas(), tap)
        progress(1.0)
        decoded, round_trip = (sampler.decode(z, tile.faithful) for z in (latent, start))
        return shared.without_vae_error(decoded, round_trip, tile.faithful, level * tile.lost)

    def _prompt(self, level: float) -> Conditioning:
        (low, _), (high, extras) = self.low[0], self.high[0]
        # A long prompt takes several runs of 77 tokens. To attention, the low one repeated is the low one.
        return [[torch.lerp(low.repeat(1, high.shape[1] // low.shape[1], 1), high, level), extras]]
