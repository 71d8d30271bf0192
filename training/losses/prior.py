"""The compact prior's losses. They are taken at half the thumbnail's size, which is that of its curves."""

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.imaging.color import luminance, smoothstep
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.imaging.tensors import size_of
from beyondhaze_core.prior.compact import CompactPrior
from beyondhaze_core.prior.curves import dim_glow, stretch, stretch_terms
from losses.nights import air_error, empty_air, glow_hue_error, lamp_error
from losses.pictures import blotches, color_error, halos, paired_loss, rings
from simulation.prior_batches import PriorBatch

# A thumbnail hides the noise that a steep curve brings out at full size. This much of it keeps the slope low in skies.
_GRAIN = 0.004


def prior_losses(prior: CompactPrior, batch: PriorBatch, real_weight: float) -> dict[str, Tensor]:
    nights, paired, count = map(len, (batch.without_veil, batch.clear, batch.hazy))
    real_nights = slice(paired, (paired + count) // 2)
    # One real photo comes twice, whole and cropped, and should get the same look in both.
    corner, twice = torch.rand(2).mul(0.4).tolist(), [int(torch.randint(paired, count, ()))]
    photos = torch.cat([batch.hazy, _cropped(batch.hazy[twice], corner)])
    decided = prior.decide(photos)
    with torch.autocast(photos.device.type, enabled=False):
        hazy, clear = _halved(photos), _halved(batch.clear)
        dimmed = dim_glow(hazy, *decided.glow.exp().chunk(2, dim=1))
        result = _unveiled(prior, dimmed, decided.veil)
        glowing = _unveiled(prior, hazy[:nights], decided.veil_under_glow[:nights])
        made, real = (hazy[:paired], result[:paired], clear), (hazy[paired:], result[paired:], hazy[paired:])
        # Where there is no glow, the `glow` control must change nothing.
        gap = (decided.veil_under_glow - decided.veil.detach())[nights:paired].abs().mean()
        needless = F.l1_loss(dimmed[nights:paired], hazy[nights:paired])
        maps = (decided.transmission, batch.transmission), (decided.lost, batch.lost)
        # In a real foggy photo, a sky with no trace of detail hides whatever is behind it.
        hidden = empty_air(real[0], (0.002, 0.008)) * smoothstep(luminance(real[0]), 0.1, 0.2)
        unseen = F.softplus(-decided.lost[paired:]) + F.softplus(decided.transmission[paired:])
        mismatch = F.avg_pool2d(result[count:] - _cropped(result[twice], corner), 4).abs().mean()
        # More fog hides nothing new at this size, so the result should be as clear as that of the thinner photo.
        thin, thick = result[paired:count].unflatten(0, (2, 2, -1)).transpose(0, 1).flatten(1, 2)
        return {
            "paired": paired_loss(*made[1:]).mean(),
            "color": 0.25 * color_error(*made[1:]).mean(),
            "smooth": (5 * rings(*made) + 1.5 * halos(*made) + 2 * blotches(*made[1:])).mean(),
            "lamps": 1.0 * lamp_error(hazy[:nights], result[:nights], clear[:nights]),
            "glow kept": 0.1 * paired_loss(glowing, _halved(batch.without_veil)).mean() + 0.03 * gap,
            "glow alone": 0.4 * F.l1_loss(dimmed[:nights], _halved(batch.without_glow)) + 0.1 * needless,
            "maps": 0.035 * sum(F.binary_cross_entropy_with_logits(x[: len(y)], _halved(y)) for x, y in maps),
            "real smooth": real_weight * (rings(*real).mean() + 0.1 * halos(*real)[: (count - paired) // 2].mean()),
            "real crop": real_weight * 0.15 * mismatch,
            "real thick": real_weight * 0.07 * paired_loss(thick, thin.detach()).mean(),
            "real lost": real_weight * 0.006 * (hidden * unseen).mean(),
            "real air": real_weight * 0.4 * air_error(hazy[real_nights], result[real_nights]),
            "real hue": real_weight * 1.5 * glow_hue_error(hazy[real_nights], result[real_nights]),
        }


def _unveiled(prior: CompactPrior, picture: Tensor, veil: Tensor) -> Tensor:
    terms = stretch_terms(*prior.veil_curve(picture, veil).chunk(3, dim=1))
    return stretch(picture + _GRAIN * torch.randn_like(picture[:, :1]) * picture * (1 - picture), terms)


def _halved(picture: Tensor) -> Tensor:
    """Pooling alone would make a picture softer than a photo at full size is."""
    return torch.lerp(F.avg_pool2d(picture, 2), picture[..., ::2, ::2], 0.5)


def _cropped(picture: Tensor, corner: list[float]) -> Tensor:
    """60% of each side, at the picture's size. It is cut on a grid that a thumbnail and its half both share."""
    cell = picture.shape[2] // 48
    rows, columns = (slice(cell * int(48 * start), cell * (int(48 * start) + 29)) for start in corner)
    return resize(picture[..., rows, columns], size_of(picture))
