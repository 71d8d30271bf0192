"""The compact prior's losses. They are taken at half the thumbnail's size, which is that of its curves."""

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.imaging.color import luminance, smoothstep
from beyondhaze_core.imaging.resample import blur, resize
from beyondhaze_core.imaging.tensors import size_of
from beyondhaze_core.prior.base import Prior
from beyondhaze_core.prior.compact import CompactPrior, Decisions
from beyondhaze_core.prior.curves import dim_glow, stretch, stretch_terms
from losses.nights import empty_air, glow_color_error, lamp_error, with_true_hue
from losses.pictures import blotches, color_error, halos, paired_loss, rings
from simulation.prior_batches import PriorBatch

# A thumbnail hides the noise that a steep curve brings out at full size. This much of it keeps the slope low in skies.
_GRAIN = 0.004


def prior_losses(prior: CompactPrior, batch: PriorBatch, teacher: Prior, real_weight: float) -> dict[str, Tensor]:
    paired, count = len(batch.clear), len(batch.hazy)
    # A fifth of the real photos come twice, whole and cropped, and should get the same look in both.
    corner, twice = torch.rand(2).mul(0.4).tolist(), torch.randint(paired, count, ((count - paired) // 5,)).tolist()
    photos = torch.cat([batch.hazy, _cropped(batch.hazy[twice], corner)])
    decided = prior.decide(photos)
    with torch.autocast(photos.device.type, enabled=False):
        hazy = _halved(photos)
        dimmed = dim_glow(hazy, *decided.glow.exp().chunk(2, dim=1))
        result = _unveiled(prior, dimmed, decided.veil)
        real = _real_losses(
            photos[paired:count], result[paired:count], Decisions(*(x[paired:count] for x in decided)), teacher
        )
        real["crop"] = 0.3 * F.avg_pool2d(result[count:] - _cropped(result[twice], corner), 4).abs().mean()
        return {
            **_target_losses(batch, hazy[:paired], result[:paired], decided),
            **_control_losses(prior, batch, hazy[:paired], dimmed[:paired], decided),
            **{f"real {name}": real_weight * loss for name, loss in real.items()},
        }


def _target_losses(batch: PriorBatch, hazy: Tensor, result: Tensor, decided: Decisions) -> dict[str, Tensor]:
    nights, clear = len(batch.without_veil), _halved(batch.clear)
    untouched = (hazy - clear).abs().mean((1, 2, 3)) < 1e-4
    harm = untouched * (result - clear).square().mean((1, 2, 3)).add(1e-6).sqrt()
    return {
        "paired": paired_loss(result, clear).mean(),
        # Harm to a photo that needed nothing is rare, and the worst fault of all.
        "untouched": 0.25 * harm.topk(nights // 5).values.mean(),
        "color": 0.25 * color_error(result, clear).mean(),
        "smooth": (
            5 * rings(hazy, result, clear) + 1.5 * halos(hazy, result, clear) + 2 * blotches(result, clear)
        ).mean(),
        "lamps": lamp_error(hazy[:nights], result[:nights], clear[:nights]),
        "maps": 0.035 * (_map_error(decided.transmission, batch.transmission) + _map_error(decided.lost, batch.lost)),
    }


def _control_losses(
    prior: CompactPrior, batch: PriorBatch, hazy: Tensor, dimmed: Tensor, decided: Decisions
) -> dict[str, Tensor]:
    """For `glow` at 0 and for `veil` at 0. Only the nights have glow, so elsewhere `glow` must change nothing."""
    nights = len(batch.without_veil)
    glowing = _unveiled(prior, hazy[:nights], decided.veil_under_glow[:nights])
    gap = (decided.veil_under_glow - decided.veil.detach())[nights : len(hazy)].abs().mean()
    needless = F.l1_loss(dimmed[nights:], hazy[nights:])
    return {
        "glow kept": 0.1 * paired_loss(glowing, _halved(batch.without_veil)).mean() + 0.03 * gap,
        "glow alone": 0.4 * F.l1_loss(dimmed[:nights], _halved(batch.without_glow)) + 0.1 * needless,
    }


def _real_losses(photos: Tensor, result: Tensor, decided: Decisions, teacher: Prior) -> dict[str, Tensor]:
    """What is known of real foggy photos without ground truth. `PriorBatch` gives their order."""
    hazy, nights = _halved(photos), slice(3 * len(photos) // 5)
    # On simulated nights alone, the prior only darkens real fog. The teacher lifts it, once the glow is dimmed for it.
    # That dimming is broader and weaker than the prior's own, which would otherwise feed on itself and dig a moat.
    with torch.no_grad():
        glow = resize(0.7 * blur(decided.glow[nights], 3), size_of(photos)).exp()
        taught = _halved(teacher.whole(dim_glow(photos[nights], *glow.chunk(2, dim=1)))[0])
        taught = with_true_hue(hazy[nights], taught)
    # More fog hides nothing new at this size, so the result should be as clear as that of the thinner photo.
    thin, thick = result[nights.stop :].chunk(2)
    # A sky with no trace of detail hides whatever is behind it.
    hidden = empty_air(hazy) * smoothstep(luminance(hazy), 0.1, 0.2)
    ringing = rings(hazy, result, hazy)
    return {
        "taught": 0.35 * (paired_loss(result[nights], taught) + 0.4 * color_error(result[nights], taught)).mean(),
        "smooth": 1.5 * ringing.mean() + 7 * ringing[nights].mean() + 0.05 * halos(hazy, result, hazy)[nights].mean(),
        "thick": 0.04 * paired_loss(thick, thin.detach()).mean(),
        "lost": 0.006 * (hidden * (F.softplus(-decided.lost) + F.softplus(decided.transmission))).mean(),
        "hue": 1.2 * glow_color_error(hazy[nights], result[nights], taught),
    }


def _map_error(logits: Tensor, labels: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits[: len(labels)], _halved(labels))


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
