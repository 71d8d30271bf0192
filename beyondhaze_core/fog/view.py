"""The small copy of a photo that all of fog's estimates are made on, and what is read from it."""

from functools import cached_property

import torch
from torch import Tensor

from ..imaging.color import luminance, smoothstep, to_linear
from ..imaging.edges import pooled_by_color, snap
from ..imaging.resample import blur, dilate, resize
from ..imaging.scattering import dark_channel, lamp_light
from ..imaging.tensors import size_of
from ..sequence import Steadier
from .distance import DistanceEstimate, DistanceNet, distance_at, working_size
from .sky import sky_maps

SIDE = 320
"""A view has the area of a square of this side."""


class View:
    """``photo`` ``[B, 3, H, W]`` at a size that depends on its shape alone, so that a preview gets the same fog."""

    def __init__(self, photo: Tensor, distance: DistanceNet, above_white: bool = False) -> None:
        size = working_size(size_of(photo), SIDE)
        self.white = None if above_white else 1.0
        """Where the photo and the result are clipped."""
        self.recorded = resize(to_linear(photo.clamp_min(1)) - 1, size).clamp_min(0) if above_white else None
        """The linear light above white. Without it, `lamps` is a guess from what is clipped."""
        self.image = resize(photo.clamp_max(1) if above_white else photo, size).clamp(0, 1).contiguous()
        self._network = distance

    @cached_property
    def linear(self) -> Tensor:
        return to_linear(self.image)

    @cached_property
    def estimate(self) -> DistanceEstimate:
        size = size_of(self.image)
        level, sky, setting = self._network.estimate(resize(self.image, self._network.input_size(size)))
        # What looks like sky in a room is a wall.
        return DistanceEstimate(resize(level, size), resize(sky, size) * (1 - setting[:, 2:]), setting)

    def steady(self, steadier: Steadier) -> None:
        """Average the estimate with those of a video's earlier frames. Call it before anything else is read."""
        level, sky, setting = self.estimate
        own = torch.cat([level, sky, setting.expand(-1, -1, *size_of(sky))], dim=1)
        if (maps := steadier.steady(self.image, own)) is not own:
            self.estimate = DistanceEstimate(maps[:, :1], maps[:, 1:2], maps[:, 2:].mean((2, 3), keepdim=True))

    @cached_property
    def distance(self) -> Tensor:
        """``[B, 1, h, w]``: the length of fog in front of everything but the sky."""
        distance = distance_at(pooled_by_color(blur(self.image, 0.6), self.estimate.level, (6, 4, 2), 0.06))
        # Outdoors, the fog begins just in front of the nearest things, so that a subject stands clear.
        nearest = distance.pow(-6).mean((2, 3), keepdim=True).pow(-1 / 6)
        return distance * torch.exp(-0.85 * (1 - self.indoors) * nearest / distance).clamp_min(0.2)

    @cached_property
    def sky(self) -> Tensor:
        """The maps for `read_sky`."""
        return sky_maps(self.image, self.estimate.sky, self.daylight)

    @cached_property
    def dark_channel(self) -> Tensor:
        """``[B, 1, h, w]``: the darkest value within 15x15 pixels, refined by the guided filter."""
        return snap(self.image, dark_channel(self.image), 8, 0.03).clamp(0, 1)

    @cached_property
    def daylight(self) -> Tensor:
        """``[B, 1, 1, 1]``: 1 outdoors by day, 0 indoors and at night."""
        grey, sky, (day, night, _) = luminance(self.image), self.estimate.sky, self.estimate.setting.split(1, dim=1)
        logarithm, in_sky, share = (x.mean((2, 3), keepdim=True) for x in ((grey + 0.02).log(), sky * grey, sky))
        # A long exposure can make a street as bright as day, so the sky decides where there is any.
        exposure = logarithm.exp()
        light = torch.lerp(
            1.5 * exposure * (1 + day), exposure.maximum(in_sky / (share + 1e-6)), smoothstep(share, 0, 0.08)
        )
        return smoothstep(light - 0.4 * night, 0.24, 0.42) * (1 - self.indoors)

    @cached_property
    def indoors(self) -> Tensor:
        """``[B, 1, 1, 1]``: 1 in a room."""
        return self.estimate.setting[:, 2:]

    @cached_property
    def lamp_gate(self) -> Tensor:
        """``[B, 1, h, w]``: how far a clipped pixel counts as a lamp. White walls, snow and clouds do not."""
        bright = smoothstep(shrink(self.image.amax(1, keepdim=True), 4), 0.7, 0.95)
        isolated = 1 - 0.92 * smoothstep(blur(bright, 0.03 * max(size_of(bright))), 0, 0.3)
        dark_scene = (1 - smoothstep(luminance(self.image).mean((2, 3), keepdim=True), 0.25, 0.5)) * (1 - self.daylight)
        # A lamp has white nearby. Leaves or a wall under a sodium lamp clip only in red.
        white = smoothstep(shrink(self.image, 2).median(1, keepdim=True).values, 0.6, 0.9)
        white = 0.3 + 0.7 * blur(dilate(white, 2), 1.5)
        return resize(dark_scene * isolated, size_of(self.image)) * resize(white, size_of(self.image))

    @cached_property
    def lamps(self) -> Tensor:
        """The linear light of the lamps, at half the view's size."""
        if self.recorded is not None:
            return shrink(self.recorded, 2)
        return shrink(lamp_light(self.linear) * self.lamp_gate, 2)


def shrink(maps: Tensor, factor: int) -> Tensor:
    return resize(maps, (maps.shape[2] // factor, maps.shape[3] // factor))
