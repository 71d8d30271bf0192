"""Priors that map a picture straight to a picture: the paper's ViT and the GridNet dehazer."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..files.models import bundled
from ..imaging.resample import enlarged_bands, fit_pixels, resize
from ..imaging.tensors import size_of
from ..progress import Progress, silent
from .base import Prior


class DirectPrior(Prior):
    """Runs `predict` on at most `working_pixels`, and adds the change to the full-size photo.

    Such a network knows neither glow nor lost signal, so both come from the bundled prior.
    """

    working_pixels = 1024 * 768

    def predict(self, image: Tensor, progress: Progress = silent) -> Tensor:
        """The dehazed version of ``image``, both ``[B, 3, H, W]`` of any size."""
        raise NotImplementedError

    def estimate(self, image: Tensor, glow: float, progress: Progress) -> Tensor:
        small = resize(image, fit_pixels(size_of(image), self.working_pixels)).clamp(0, 1)
        guide = bundled("prior", torch.device("cpu"))
        without_glow, lost = guide.whole(small.cpu())
        kept_glow = guide.whole(small.cpu(), glow)[0] - without_glow if glow < 1 else torch.zeros(())
        change = self.predict(small, progress) - small + kept_glow.to(small)
        return torch.cat([change, lost.to(small)], dim=1)

    def restore(self, image: Tensor, maps: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        for rows, band in enlarged_bands(maps, size_of(image)):
            yield rows, (image[..., rows, :] + band[:, :3]).clamp_(0, 1), band[:, 3:]
