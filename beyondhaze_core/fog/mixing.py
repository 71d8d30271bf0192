"""The light of the fog as small maps, and how it mixes with a band of the photo."""

import math

import torch
from torch import Tensor

from ..imaging import scattering
from ..imaging.color import smoothstep, to_linear, to_srgb
from ..imaging.resample import resize
from ..imaging.tensors import check_output, size_of
from .depth import Depth
from .generator import FogGenerator
from .methods import Veil
from .settings import FogSettings
from .shafts import cones, rays
from .view import View

# The most of the scene's light that arrives blurred, and how far thick fog by day evens out sun and shadow.
_MOST_SOFTENING, _MOST_EVENING = 0.85, 0.35


class Mixer:
    def __init__(self, view: View, veil: Veil, depth: Depth, settings: FogSettings, model: FogGenerator) -> None:
        size = size_of(view.image)
        self.linear, self.white = veil.color is None, view.white
        if veil.color is not None:
            airlight = veil.color
        elif isinstance(settings.color, str):
            airlight = resize(model.light(view, settings.amount), size)
        else:
            airlight = to_linear(view.image.new_tensor(settings.color)).view(1, 3, 1, 1)
        # All of these grow with the share of light that is scattered, which is 0.63 at the trained density.
        scattered = 1 - math.exp(-settings.amount)
        parts = {"airlight": airlight.expand_as(view.image)}
        if (settings.glow or settings.shafts) and view.lamps.any():
            parts["halo"] = resize(model.light.halos(view), size) * (settings.glow * scattered)
            parts["gate"] = (2 * view.lamp_gate).clamp_max(1) * min(settings.glow, 1.0)
        if settings.shafts:
            gain = torch.exp(settings.shafts * rays(view, depth, settings.seed))
            parts["airlight"] = airlight * gain / (1 + airlight * (gain - 1).clamp_min(0))
            if "halo" in parts:
                parts["halo"] = parts["halo"] * gain + resize(cones(view, depth), size) * (settings.shafts * scattered)
        if veil.texture is not None:
            parts["texture"] = veil.texture * (scattered / (1 - math.exp(-1)))
        if veil.softens:
            parts["soft"] = depth.softened
            self.evening = _MOST_EVENING * (1 - math.exp(-3 * settings.amount)) * view.daylight
            # Fog overhead hides the sun from the clear foreground too.
            self.overcast = 0.7 * (1 - settings.ground)
        self.names, self.widths = list(parts), [part.shape[1] for part in parts.values()]
        self.maps = torch.cat(list(parts.values()), dim=1)
        check_output(self.maps, "The fog model")

    def mix(self, band: Tensor, transmission: Tensor, maps: Tensor) -> Tensor:
        """``maps`` are this mixer's own, enlarged to ``band``."""
        parts = dict(zip(self.names, maps.split(self.widths, dim=1), strict=True))
        lamp = parts["gate"] * smoothstep(band.amax(1, keepdim=True), 0.73, 1.0) if "gate" in parts else 0.0
        if "soft" in parts:
            band = self._softened(band, transmission, parts["soft"], 1 - lamp)
        if self.linear:
            clear = to_linear(band)
            mixed = scattering.scatter(clear, transmission, parts["airlight"])
        else:
            # Eq. 1 and the baselines mix the stored values, not light.
            mixed = scattering.scatter(band, transmission, parts["airlight"])
            mixed = (mixed + parts["texture"] if "texture" in parts else mixed).clamp(0, self.white)
            if "halo" not in parts:
                return mixed
            clear, mixed = to_linear(band), to_linear(mixed)
        if "halo" in parts and self.white is None:
            mixed = mixed + parts["halo"]  # Its lamps are as bright as they really were, and need no help.
        elif "halo" in parts:
            # A lamp is far brighter than the white it was clipped to, so it shines through.
            mixed = torch.addcmul(mixed + parts["halo"], clear, lamp * ((transmission + 1e-12) ** 0.12 - transmission))
        return to_srgb(mixed, self.white)

    def _softened(self, band: Tensor, transmission: Tensor, soft: Tensor, share: Tensor | float) -> Tensor:
        """Droplets turn light a little off its path, which blurs the distance, and they hide the sun from it."""
        band = torch.lerp(band, soft, _MOST_SOFTENING * share * smoothstep(transmission, 0.75, 0.05))
        shaded = 1 - (1 - self.overcast) * transmission.square().square()
        towards_grey = (2.2 * band.mean(1, keepdim=True).clamp_max(1) + 0.2).log()
        return band * torch.exp(-self.evening * shaded * towards_grey)
