"""One frame's merge, from a painting to the full-size picture. Every painter takes this path."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..imaging.resample import enlarged_bands, planar, resize
from ..imaging.scene import Scene
from ..imaging.tensors import colors, size_of
from .alignment import align
from .clear_air import THUMBNAIL, clear_air
from .evidence import Average, Change, weigh


@dataclass(frozen=True)
class Painting:
    """A painting on the scene, and what goes with it. Both pictures are ``[1, 3, h, w]``, no larger than the scene."""

    picture: Tensor
    faithful: Tensor
    lost: Tensor
    """Of any size."""
    share: Tensor
    """How much is used of what the photo allows: ``[1, 1, h, w]``, or one value."""

    @classmethod
    def aligned(cls, picture: Tensor, faithful: Tensor, lost: Tensor, scene: Scene, level: float) -> Painting:
        """From a ``picture`` of any size and shape, and the whole frames ``faithful`` and ``lost``."""
        aligned = align(picture.to(faithful).clamp(0, 1), faithful, scene)
        recorded = resize(scene.picture(faithful), size_of(aligned.painting))
        cover = resize(aligned.cover, size_of(recorded))
        # What is held back looks like haze, so the upper half of the levels holds back little.
        share = (1 - (1 - level) ** 2) * (4 * cover).clamp_max(1)
        # The painting fades before it is weighed, so that its end is not taken for an edge.
        return cls(torch.lerp(recorded, aligned.painting, cover), recorded, scene.cut(lost), share)


@dataclass(frozen=True)
class FrameRecord:
    """What a merge or a map needs to know of one frame's photo. It holds copies: small, or in bytes."""

    scene: Scene
    thumbnail: Tensor
    transmission: Tensor
    allowed: Tensor | None = None
    """Where a painter may act, times 255, at the scene's size. None for everywhere."""

    @classmethod
    def of(cls, scene: Scene, photo: Tensor, transmission: Tensor) -> FrameRecord:
        return cls(scene, resize(photo, THUMBNAIL).to("cpu", copy=True), transmission.to("cpu", copy=True))

    def within(self, masks: Tensor | None, index: int, invert: bool = False) -> FrameRecord:
        """With painting limited to the white, or with ``invert`` the black, of this frame's mask."""
        if masks is None:
            return self
        mask = self.scene.map_for_frame(masks, index, torch.device("cpu"))
        allowed = (1 - mask if invert else mask) * (255 if self.allowed is None else self.allowed)
        return replace(self, allowed=allowed.round_().byte())

    def paint(self, target: Tensor, faithful: Tensor, painting: Painting, average: Average | None = None) -> None:
        """Write the frame ``faithful``, with as much of ``painting`` as gets in, into the scene of ``target``."""
        clear = clear_air(self.thumbnail, self.transmission).to(painting.picture.device)
        change = weigh(painting.faithful, painting.picture, clear, painting.lost)
        if average is not None:
            change.steady(painting.faithful, average)
        change.terms.mul_(painting.share)
        self._composite(target, faithful, change)

    def _composite(self, target: Tensor, faithful: Tensor, change: Change) -> None:
        """A band of rows at a time. Where nothing is allowed, ``faithful`` stays bit for bit."""
        scene, recorded = self.scene, colors(self.scene.cut(faithful))
        for rows, terms in enlarged_bands(change.terms, scene.size):
            if self.allowed is not None:
                terms *= self.allowed[..., rows, :].to(terms.device) / 255
            band = planar(recorded[..., rows, :]).to(terms.device)
            scene.store_colors(target, torch.addcmul(terms[:, :3], terms[:, 3:], band).add_(band).clamp_(0, 1), rows)
        scene.fill_outside(target, faithful)
