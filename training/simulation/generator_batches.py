"""The generator's batches: simulated haze, what the real prior makes of it, and what more there was to see."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.generation import prompts
from beyondhaze_core.imaging.color import luminance, smoothstep
from beyondhaze_core.imaging.resample import blur, resize
from beyondhaze_core.imaging.tensors import size_of
from beyondhaze_core.prior.base import Prior
from beyondhaze_core.prior.finish import brighten, detail_terms, lift_between
from beyondhaze_core.progress import silent
from data.scenes import Scenes
from simulation.camera import jpeg
from simulation.draws import chance, uniform
from simulation.prior_batches import Sources
from simulation.severe import severely_degraded
from simulation.shot import Shot

_BROAD = (32, 32)


class GeneratorBatch(NamedTuple):
    hazy: Tensor
    faithful: Tensor
    lost: Tensor
    target: Tensor
    weight: Tensor
    """A map. Blown-out glows are small, and count for more."""
    texts: list[str]


def draw_batch(sources: Sources, prior: Prior, units: int) -> GeneratorBatch:
    """For each of ``units``: four foggy nights, two foggy days, a photo that must stay, and a degraded or clear one."""
    night, kind = sources.night_fog(2 * units, 2 * units, prominent_lamps=True), float(torch.rand(()))
    # The prior leaves more of a real glow than of a simulated one, and the generator has to finish the job.
    glow = min(0.45 + float(torch.rand(())), 1)
    parts = [_revealing(night, prior, glow), _revealing(sources.day_fog(2 * units), prior)]
    # The low prompt asks for the faithful result. An artist who keeps the veil must not lose it either.
    if kind < 0.6:
        parts.append(_staying(night.hazy[:units], prior, prompts.LOW))
    else:
        parts.append(_revealing(sources.night_fog(units, units), prior, veil=0.0))
    clear = Scenes.draw(sources.night if torch.rand(()) < 0.7 else sources.day, units, sources.side).photo
    if torch.rand(()) < 0.2:
        hazy, weight = severely_degraded(clear), torch.full_like(clear[:, :1], 0.2)
        faithful, lost, _ = _dehazed(hazy, prior)
        target = with_tone_of(faithful, clear, clear, weight)
        parts.append(GeneratorBatch(hazy, faithful, lost, target, weight, [prompts.BACKGROUND_SYNTHESIS] * units))
    else:
        parts.append(_staying(clear, prior, prompts.HIGH))
    *pictures, texts = zip(*parts, strict=True)
    return GeneratorBatch._make([*map(torch.cat, pictures), [text for some in texts for text in some]])


def with_tone_of(faithful: Tensor, target: Tensor, reference: Tensor, trusted: Tensor) -> Tensor:
    """``target``, moved by the broad gap from ``reference`` to ``faithful`` as measured where it is ``trusted``.

    Broad tone is the prior's job. A generator this small that guesses at it paints blotches into skies.
    """
    gap, weight = (blur(resize(x, _BROAD), 3) for x in (trusted * (faithful - reference), trusted))
    return (target + resize(gap / (weight + 1e-3), size_of(target))).clamp(0, 1)


def _dehazed(hazy: Tensor, prior: Prior, glow: float = 1.0, veil: float = 1.0) -> tuple[Tensor, Tensor, Tensor]:
    """The faithful result at a random brightness, the lost signal, and the gain that brightened it."""
    view = prior.view(hazy)
    maps = prior.estimate(view, glow, silent)
    dark, lost = prior.restore_whole(hazy, prior.fit(view, maps if veil == 1 else prior.with_veil(maps, veil)))
    gain = lift_between(hazy, dark, uniform(hazy, -0.1, 0.9).clamp_min(0))
    return _brightened(dark, gain), lost, gain


def _brightened(picture: Tensor, gain: Tensor) -> Tensor:
    return brighten(picture, gain, resize(detail_terms(picture), size_of(picture)))


def _staying(hazy: Tensor, prior: Prior, text: str) -> GeneratorBatch:
    faithful, lost, _ = _dehazed(hazy, prior)
    return GeneratorBatch(hazy, faithful, lost, faithful, torch.ones_like(lost), [text] * len(hazy))


def _revealing(shot: Shot, prior: Prior, glow: float = 1.0, veil: float = 1.0) -> GeneratorBatch:
    # Shrinking a photo to this size averages most of its noise away, unless the photo was small to begin with.
    hazy = torch.lerp(shot.hazy, jpeg(shot.hazy, uniform(shot.hazy, 90, 100)), 0.5 * chance(shot.hazy, 0.5))
    faithful, lost, gain = _dehazed(hazy, prior, glow, veil)
    revealed = _brightened(shot.revealed(keep_veil=not veil), gain)
    reference = _brightened(shot.clear() if veil else shot.without_glow(), gain)
    glowing = torch.zeros_like(lost) if shot.glow is None else smoothstep(luminance(shot.glow), 0.15, 0.7)
    # Away from glows, the target adds only what was revealed. The prior's own errors there are beyond guessing.
    repainted = with_tone_of(faithful, revealed, reference, 1.01 - glowing)
    target = torch.lerp(faithful + revealed - reference, repainted, glowing)
    # Haze also softens what it lets through, so the target's faint detail is a little crisper than the photo's was.
    detail = (faithful - resize(F.avg_pool2d(faithful, 2), size_of(faithful))) * (1 - glowing)
    crisper = veil * 1.6 * (1 - shot.transmission() ** 2) * detail / (1 + (16 * detail.mean(1, keepdim=True)).square())
    texts = [prompts.HIGH] * len(hazy)
    return GeneratorBatch(hazy, faithful, lost, (target + crisper).clamp(0, 1), 1 + 4 * glowing, texts)
