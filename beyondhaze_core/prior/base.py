"""What `dehaze` needs from a prior."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..files.models import StoredModel
from ..progress import Progress, silent


class Prior(StoredModel):
    """Dehazes in steps, so that a video's estimates can be steadied between them.

    A new prior needs only `estimate` and `restore`.
    """

    def view(self, image: Tensor) -> Tensor:
        """The copy of ``image`` ``[B, 3, H, W]`` that `estimate` and `fit` are given: by default, the image itself."""
        return image

    def estimate(self, image: Tensor, glow: float, progress: Progress) -> Tensor:
        """Small maps ``[B, C, h, w]`` of the haze in ``image`` ``[B, 3, H, W]``. The last one is the lost signal."""
        raise NotImplementedError

    def fit(self, image: Tensor, maps: Tensor) -> Tensor:
        """The steadied ``maps`` as `restore` needs them for this very frame. The last one is still the lost signal."""
        return maps

    def restore(self, image: Tensor, maps: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Yield ``(rows, faithful result, lost signal)`` for each band of ``image``."""
        raise NotImplementedError

    def with_veil(self, maps: Tensor, veil: float) -> Tensor:
        """``maps`` that take away ``veil`` times as much veil, and the same glow."""
        raise ValueError("This prior cannot tell the veil from the glow: leave veil at 1, and use strength")

    def transmission(self, maps: Tensor) -> Tensor:
        """A small map ``[B, 1, h, w]`` of how much of the scene came through."""
        return 1 - maps[:, -1:]

    def whole(self, image: Tensor, glow: float = 1.0) -> tuple[Tensor, Tensor]:
        """The faithful result ``[B, 3, H, W]`` and the lost signal ``[B, 1, H, W]``, for a small batch at once."""
        view = self.view(image)
        return self.restore_whole(image, self.fit(view, self.estimate(view, glow, silent)))

    def restore_whole(self, image: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
        _, faithful, lost = zip(*self.restore(image, maps), strict=True)
        return torch.cat(faithful, dim=2), torch.cat(lost, dim=2)
