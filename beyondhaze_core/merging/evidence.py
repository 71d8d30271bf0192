"""Weighing a painting against what the camera recorded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from ..imaging.color import smoothstep
from ..imaging.resample import blur, dilate, fit_long_side, resize
from ..imaging.tensors import size_of
from .detail import Band, halved, split
from .gradients import outlined

Average = Callable[[Tensor, Tensor], Tensor]
"""Takes a video's next frame and a map of it, and gives the map's running average."""

# Where all signal was lost, what looks like detail must be this many times above the noise to count.
_LOST_NOISE = 8.0
# A painting starts to give way, and has done so wholly, at these multiples of its leeway.
_REFUSAL = (0.7, 2.5)
_STEADY_SIDE, _TONE_BLUR = 256, 4.0
_GAINS = (0.3, 4.0)


class _Leeway(NamedTuple):
    """By how much a painting may differ in one band, as multiples of the energies there."""

    noise: float
    recorded: float
    painted: float
    reach: int = 0
    """In cells, how far the refusal of replaced detail spreads."""


_FINE = _Leeway(1, 0.02, 0)
# From 1/384 of the long side to 1/24. Smoke and glow have shapes of their own, which count ever less as evidence.
_OCTAVES = (_Leeway(1, 0.04, 0, 3), _Leeway(2, 0.06, 0, 1), _Leeway(8, 0.1, 0.03), _Leeway(32, 0.2, 0.1))


@dataclass(frozen=True)
class Change:
    """What a painting adds to the faithful result ``x``, at any size: ``offset + gain * x``."""

    terms: Tensor
    """``[1, 4, h, w]``: the offset's colours, and the gain, which lets finer detail follow the painting's contrast."""

    def steady(self, faithful: Tensor, average: Average) -> None:
        """Take the tone from an average over a video. Averaged detail would leave trails."""
        size = fit_long_side(size_of(faithful), _STEADY_SIDE)
        terms, faithful = resize(self.terms, size), resize(faithful, size)
        change = torch.addcmul(terms[:, :3], terms[:, 3:], faithful)
        self.terms[:, :3] += resize(blur(average(faithful, change) - change, _TONE_BLUR), size_of(self.terms))


def weigh(faithful: Tensor, painting: Tensor, clear: Tensor, lost: Tensor) -> Change:
    """The part of ``painting`` that the photo cannot contradict. Both pictures are aligned, and of one size.

    The photo contradicts a painting that lacks its detail, or adds detail where the small map ``clear`` says that
    it would have shown. There the painting gives way, band by band, to the recorded detail at the painting's contrast.
    """
    recorded, painted, fine = split(faithful, painting)
    air = _Air.of(recorded, painted, clear, lost)
    coarse = Band.of(recorded, painted, 2)
    gain = _contrast_gain(coarse, air)
    # Recorded detail that the painting shows far stronger has measured the haze, whatever was estimated.
    air = replace(air, visible=resize(air.visible, coarse.cells) * (1 - smoothstep(gain, 1.6, 2.6)))
    added = smoothstep(_added(coarse, air, coarse.noise), *_REFUSAL)
    # An added object is taken out whole, by its outline. Band by band, its inside would remain as a smudge.
    objects = outlined(painted - recorded, resize(torch.maximum(added, _closed(added, coarse, air)), size_of(recorded)))
    merged, refused = _merged_octaves(recorded, painted - objects, air, _OCTAVES)
    # A blown-out lamp's flat top would otherwise dim the smaller lamp that a painting puts in it.
    white = torch.minimum(recorded, painted)
    merged = torch.maximum(merged, white * smoothstep(white, 0.6, 0.9))
    refused = torch.maximum(torch.maximum(refused, added), _contradicted(fine, 1.1, gain, air, _FINE))
    # Detail that is too fine for the painting is raised only where it stands out from the noise.
    finest = (gain - 1).clamp_max(1) * smoothstep(fine.recorded_energy / fine.noise, 1, 6)
    refused, gain, finest = (resize(x, size_of(recorded)) for x in (refused, gain, finest))
    # The fine band is a mix of the two pictures themselves, less the same mix of their coarse copies.
    rest = merged - torch.lerp(painted, gain * recorded, refused)
    maps = resize(torch.cat([rest, finest, 1 - refused, refused * gain - 1 - finest], dim=1), size_of(faithful))
    maps[:, :3].addcmul_(maps[:, 4:5], painting).addcmul_(maps[:, 5:], faithful)
    return Change(maps[:, :4])


@dataclass(frozen=True)
class _Air:
    """Small maps of how far the photo can be believed."""

    visible: Tensor
    """The share of any real detail's energy that the photo must have shown."""
    doubt: Tensor
    """Multiplies the noise's energy."""
    dimming: Tensor
    """How many times darker the painting is. Detail may dim as much, as round a lamp that has lost its glow."""

    @classmethod
    def of(cls, faithful: Tensor, painting: Tensor, clear: Tensor, lost: Tensor) -> _Air:
        size = halved(size_of(faithful), 2)
        visible = resize(clear, size)
        lost = blur(dilate(resize(lost, size), 1), 1.0)
        before, after = (blur(resize(x.mean(1, keepdim=True), size), 1.0) + 0.02 for x in (faithful, painting))
        return cls(visible.square(), (1 + _LOST_NOISE * lost.square()).square(), (before / after).clamp(1, 3))


def _closed(added: Tensor, band: Band, air: _Air) -> Tensor:
    """Round what stands on plain ground or covers texture: wide enough to close where recorded edges hide it."""
    stark = added * smoothstep(air.visible * band.unsupported_energy / (band.noise + band.recorded_energy), 2, 6)
    covered = smoothstep(air.visible * band.recorded_energy / (band.noise + band.painted_energy), 6, 16)
    return blur(dilate(torch.maximum(stark, covered), 6), 1.0) * smoothstep(air.visible, 0, 0.1)


def _merged_octaves(faithful: Tensor, painting: Tensor, air: _Air, leeways: Sequence[_Leeway]) -> tuple[Tensor, Tensor]:
    """A Laplacian pyramid of the two, with the painting at its top. Also where the finest octave was refused."""
    size, half = size_of(faithful), halved(size_of(faithful))
    band, broad = Band.of(faithful, painting, 1), resize(painting, half)
    if leeways[1:]:
        broad = _merged_octaves(resize(faithful, half), broad, air, leeways[1:])[0]
    gain = _contrast_gain(band, air)
    refused = _contradicted(band, 1.3 * resize(air.dimming, size), gain, air, leeways[0])
    detail = torch.lerp(band.painted, resize(gain, size) * band.recorded, resize(refused, size))
    return resize(broad, size) + detail, refused


def _contradicted(band: Band, slack: Tensor | float, gain: Tensor, air: _Air, leeway: _Leeway) -> Tensor:
    """From 0 to 1 for each of the band's cells."""
    noise = leeway.noise * band.noise * resize(air.doubt, band.cells)
    allowed = noise + leeway.recorded * band.recorded_energy + leeway.painted * band.painted_energy
    missing = band.missing_energy(slack)
    # Without this, the window's faint tail would spread a strong edge's refusal far over what is beside it.
    allowed = allowed + 0.04 * dilate(missing, 2)
    altered = torch.maximum(missing, _strokes(band.in_grey(), gain, noise))
    refused = smoothstep(torch.maximum(altered / allowed, _added(band, air, noise)), *_REFUSAL)
    if not leeway.reach:
        return refused
    # Where clear detail was replaced outright, as letters by others, the strokes just beside it are not to be trusted.
    replaced = smoothstep(missing / (10 * noise + 0.3 * dilate(band.recorded_energy, 1)), 0.7, 1.3)
    return torch.maximum(refused, blur(dilate(replaced, leeway.reach), 0.7))


def _strokes(band: Band, gain: Tensor, noise: Tensor) -> Tensor:
    """The energy that is added amid legible detail, at that detail's contrast: a stroke that makes a 3 an 8."""
    legible = smoothstep(band.recorded_energy / noise, 4, 16)
    amid = smoothstep(gain.square() * band.recorded_energy / (band.painted_energy + noise), 0.15, 0.4)
    return legible * amid * band.unsupported_energy / gain.square()


def _added(band: Band, air: _Air, noise: Tensor) -> Tensor:
    """Painted detail that the photo would have shown and does not, over what could hide among the recorded detail."""
    return resize(air.visible, band.cells) * band.unsupported_energy / (noise + 0.4 * band.recorded_energy)


def _contrast_gain(band: Band, air: _Air) -> Tensor:
    """How much stronger the painting shows the recorded detail, measured nearby where the two agree."""
    recorded, painted = band.recorded_energy + band.noise, band.painted_energy + band.noise
    agreement = (band.shared_energy.square() / (recorded * painted)).square()
    sums = blur(torch.cat([agreement * (painted / recorded).log() / 2, agreement], dim=1), 3)
    return torch.maximum((sums[:, :1] / (sums[:, 1:] + 0.02)).exp(), 1 / resize(air.dimming, band.cells)).clamp(*_GAINS)
