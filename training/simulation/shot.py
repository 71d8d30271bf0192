"""One simulated exposure, and the pictures that it gives with more or less of its haze."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from beyondhaze_core.imaging.color import luminance, smoothstep
from beyondhaze_core.imaging.scattering import scatter
from beyondhaze_core.prior.curves import whiteness
from simulation.camera import Response

FAITHFUL_DEPTH, REVEALED_DEPTH = 3.0, 4.6
"""The most optical depth that a target takes away. Beyond it fog stays fog, so the land fades softly into the sky."""
GLOW_KEPT = 0.11
LOST_BETWEEN = (1.6, 3.5)
"""The optical depths at which the lost signal leaves 0 and reaches 1."""


@dataclass(frozen=True)
class Shot:
    """All light is linear, with 1 for white, and is not clipped."""

    scene: Tensor
    depth: Tensor
    """Optical depth along each line of sight."""
    airlight: Tensor
    clear_air: Tensor
    """The airlight of the targets, in what fog they keep."""
    response: Response
    glow: Tensor | None = None
    """Light from lamps that fog and the lens spread. The lamps themselves are in ``lamps``."""
    lamps: Tensor | None = None
    clear_glow: Tensor | None = None
    """The small halos that the lamps would have in clear air."""

    @cached_property
    def hazy(self) -> Tensor:
        return self._picture(self._veiled, self.glow)

    def clear(self) -> Tensor:
        """The prior's target."""
        return self._picture(self._unveiled, self._dimmed_glow)

    def without_veil(self) -> Tensor:
        return self._picture(self._unveiled, self.glow)

    def without_glow(self) -> Tensor:
        return self._picture(self._veiled, self._dimmed_glow)

    def revealed(self, keep_veil: bool = False) -> Tensor:
        """The generator's target. It also shows what was clipped, and what was too faint for the prior."""
        light = self._veiled if keep_veil else self._thinned(REVEALED_DEPTH)
        if self.glow is None or self.clear_glow is None or self._dimmed_glow is None:
            return self._picture(light, None)
        levelled = 0.5 * GLOW_KEPT * self.glow / (1 + 1.2 * self.glow.amax(1, keepdim=True))
        return self._picture(light, self._dimmed_glow.minimum(levelled + self.clear_glow))

    def transmission(self) -> Tensor:
        return (-self.depth.mean(1, keepdim=True)).exp()

    def lost(self) -> Tensor:
        """0 where a fifth or more of the scene's contrast reached the file, and 1 where under a thirtieth did."""
        loss = self.depth.mean(1, keepdim=True)
        if self.glow is not None:
            # The eye and the file both judge contrast against the light that lies over it.
            loss = loss + 0.6 * (1 + luminance(self.glow) / (luminance(self._veiled) + 0.05)).log()
            blown = smoothstep(self.hazy.amin(1, keepdim=True), 0.75, 0.97) * smoothstep(luminance(self.glow), 0.3, 1)
            loss = loss + 4 * blown
        return smoothstep(loss, *LOST_BETWEEN)

    @cached_property
    def _veiled(self) -> Tensor:
        return scatter(self.scene, (-self.depth).exp(), self.airlight)

    @cached_property
    def _unveiled(self) -> Tensor:
        return self._thinned(FAITHFUL_DEPTH)

    def _thinned(self, most: float) -> Tensor:
        removed = 0.98 * self.depth * (1 + (self.depth / most).square().square().square()).rsqrt().sqrt().sqrt()
        return scatter(self.scene, (removed - self.depth).exp(), self.clear_air)

    @cached_property
    def _dimmed_glow(self) -> Tensor | None:
        """Where the photo is white nothing was recorded, so a faithful picture stays white there."""
        if self.glow is None:
            return None
        return self.glow * (GLOW_KEPT + (1 - GLOW_KEPT) * whiteness(self.hazy / self.response.white) ** 4)

    def _picture(self, light: Tensor, glow: Tensor | None) -> Tensor:
        return self.response(sum((x for x in (glow, self.lamps) if x is not None), start=light))
