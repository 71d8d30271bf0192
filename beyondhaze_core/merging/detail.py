"""Comparing the detail of two pictures of one scene, window by window."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..imaging.resample import Size, blur, fit_long_side, resize
from ..imaging.tensors import size_of

_COARSE_SIDE = 384
# The least and the most that can pass for noise, as a standard deviation within one band.
_NOISE = (0.003, 0.008)


@dataclass(frozen=True)
class Band:
    """One range of scales of the faithful result and of a painting. Its statistics are maps of size ``cells``."""

    recorded: Tensor
    painted: Tensor
    cells: Size

    @classmethod
    def of(cls, faithful: Tensor, painting: Tensor, octaves: int) -> Band:
        """The finest ``octaves`` of two pictures."""
        size = size_of(faithful)
        recorded, painted = (x - resize(resize(x, halved(size, octaves)), size) for x in (faithful, painting))
        return cls(recorded, painted, halved(size))

    def in_grey(self) -> Band:
        return self if self.recorded.shape[1] == 1 else Band(_grey(self.recorded), _grey(self.painted), self.cells)

    def mean(self, values: Tensor) -> Tensor:
        """Over the colours, and over a small window round each cell."""
        return blur(resize(_grey(values) if values.shape[1] > 1 else values, self.cells), 0.9)

    @cached_property
    def recorded_energy(self) -> Tensor:
        return self.mean(self.recorded.square())

    @cached_property
    def painted_energy(self) -> Tensor:
        return self.mean(self.painted.square())

    @cached_property
    def shared_energy(self) -> Tensor:
        return self.mean(self.recorded * self.painted).clamp_min(0)

    @cached_property
    def noise(self) -> Tensor:
        """The energy of the plainest parts of the photo."""
        energies = self.recorded_energy[..., ::2, ::2].flatten().sort().values
        return (2 * energies[len(energies) // 7]).clamp(_NOISE[0] ** 2, _NOISE[1] ** 2)

    @cached_property
    def unsupported_energy(self) -> Tensor:
        """Of the painted detail that is not the recorded detail at some other contrast."""
        explained = self.shared_energy.square() / (self.recorded_energy + 1e-8)
        return (self.painted_energy - explained).clamp_min(0)

    def missing_energy(self, slack: Tensor | float) -> Tensor:
        """Of the recorded detail that the painting reverses, or shows more than ``slack`` times weaker.

        Taken pixel by pixel, so that a faint shape may grow strong right beside an edge that stays as it is.
        """
        most = self.painted * slack
        return self.mean((self.recorded - self.recorded.clamp(most.clamp_max(0), most.clamp_min(0))).square_())


def split(faithful: Tensor, painting: Tensor) -> tuple[Tensor, Tensor, Band]:
    """Both pictures at a coarse size, and all their finer detail as one band in grey."""
    size = fit_long_side(size_of(faithful), _COARSE_SIDE)
    small = [resize(x, size) for x in (faithful, painting)]
    fine = [_grey(x).sub_(resize(_grey(y), size_of(x))) for x, y in zip((faithful, painting), small, strict=True)]
    return small[0], small[1], Band(fine[0], fine[1], halved(size))


def halved(size: Size, times: int = 1) -> Size:
    return -(-size[0] // 2**times), -(-size[1] // 2**times)


def _grey(picture: Tensor) -> Tensor:
    return torch.add(picture[:, :1], picture[:, 1:2]).add_(picture[:, 2:]).div_(3)
