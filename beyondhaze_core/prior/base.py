"""What `dehaze` needs from a prior."""

from collections.abc import Iterator

from torch import Tensor

from ..files.models import StoredModel
from ..progress import Progress


class Prior(StoredModel):
    """Dehazes in two steps, so that a video's estimates can be steadied between them."""

    def estimate(self, image: Tensor, glow: float, progress: Progress) -> Tensor:
        """Small maps ``[B, C, h, w]`` of the haze in ``image`` ``[B, 3, H, W]``. The last one is the lost signal."""
        raise NotImplementedError

    def restore(self, image: Tensor, maps: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Yield ``(rows, faithful result, lost signal)`` for each band of ``image``."""
        raise NotImplementedError
