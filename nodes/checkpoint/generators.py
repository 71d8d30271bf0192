"""The two ways to dehaze with a checkpoint: as it is, or with a BeyondHaze LoRA."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...beyondhaze_core.generation import latent as shared
from ...beyondhaze_core.generation.base import AttentionTap, Tile, TileLayout
from ...beyondhaze_core.progress import Progress
from .sampler import Conditioning, Sampler


@dataclass(frozen=True)
class Refiner:
    """Redraws the faithful result: lightly where the scene was recorded, and afresh where it was lost.

    The painting is the same at every level above 0. The level says how much of it the merge lets in.
    """

    sampler: Sampler
    layout: TileLayout
    positive: Conditioning
    inpainting: bool

    def share(self, level: float, lost: Tensor) -> Tensor | None:
        return torch.full_like(lost, level) if level > 0 else None

    def generate(self, tile: Tile, level: float, progress: Progress, tap: AttentionTap | None = None) -> Tensor:
        if level == 0 and tap is None:
            return tile.faithful
        sampler, fresh = self.sampler, shared.painted_afresh(tile.lost)
        strength = shared.denoising_strength(F.avg_pool2d(fresh, sampler.stride)).cpu()
        sigmas = sampler.sigmas(float(strength.max()))
        release = shared.release_levels(strength, sigmas)
        if level == 0:
            # The map's low branch: only the steps that it reads, with every pixel held.
            sigmas, release = sigmas[-shared.TAPPED_STEPS - 1 :], torch.full_like(release, shared.NEVER)
        start, inputs = sampler.encode(tile.faithful), self._inpainting_inputs(tile)
        latent = sampler.sample(tile, start, self.positive, inputs, sigmas, progress, tap, release)
        if level == 0:
            return tile.faithful
        decoded, round_trip = (sampler.decode(z, tile.faithful) for z in (latent, start))
        picture = shared.without_vae_error(decoded, round_trip, tile.faithful, fresh)
        return shared.without_drift(picture, tile.faithful, recorded=fresh == 0)

    def _inpainting_inputs(self, tile: Tile) -> dict[str, Tensor]:
        if not self.inpainting:
            return {}
        # Whole latent pixels, greyed out as such models are trained to see them.
        hidden = (F.avg_pool2d(tile.lost, self.sampler.stride) > shared.GONE).float()
        mask = F.interpolate(hidden, scale_factor=self.sampler.stride)
        masked = self.sampler.encode(tile.faithful * (1 - mask) + 0.5 * mask)
        return {"concat_latent_image": masked, "concat_mask": mask.unsqueeze(2) if masked.ndim == 5 else mask}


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
        latent = sampler.sample(tile, start, self._prompt(level), inputs, sampler.sigmas(), progress, tap)
        decoded, round_trip = (sampler.decode(z, tile.faithful) for z in (latent, start))
        return shared.without_vae_error(decoded, round_trip, tile.faithful, level * tile.lost)

    def _prompt(self, level: float) -> Conditioning:
        low = self.low[0][0]
        # A long prompt takes several runs of 77 tokens. To attention, the low one repeated is the low one.
        return [
            [torch.lerp(low[:, torch.arange(high.shape[1]) % low.shape[1]], high, level), extras]
            for high, extras in self.high
        ]
