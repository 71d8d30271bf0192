"""Gives a dehazed picture back some of the photo's brightness and colour."""

from dataclasses import dataclass

from torch import Tensor

from ..imaging.color import luminance
from ..imaging.resample import blur, resize
from .curves import dim_glow

_MOST_LIFT = 8.0
_COLOR_SIDE = 32


@dataclass(frozen=True)
class Finish:
    lift: float
    """`brighten`'s gain."""
    cast: Tensor | None
    """A small map ``[1, 3, h, w]`` of gains that bring back the photo's hues."""

    @classmethod
    def between(cls, photo: Tensor, dehazed: Tensor, brightness: float, keep_color: float) -> "Finish":
        """From small copies of a photo and of its result, each ``[1, 3, h, w]``."""
        lift = _lift(photo[..., ::3, ::3], dehazed[..., ::3, ::3], brightness) if brightness else 1.0
        if not keep_color:
            return cls(lift, None)
        broad = (blur(resize(x, (_COLOR_SIDE, _COLOR_SIDE)), 1.5) + 0.004 for x in (photo, dehazed))
        wanted, got = (x / luminance(x) for x in broad)
        return cls(lift, (wanted / got).clamp(0.25, 4) ** keep_color)

    def __call__(self, picture: Tensor, cast: Tensor | None) -> Tensor:
        """``cast`` is this finish's own, enlarged to ``picture``."""
        if cast is not None:
            picture = dim_glow(picture, cast, picture.new_tensor(4.0)).clamp_(0, 1)
        return picture if self.lift == 1 else brighten(picture, self.lift)


def brighten(picture: Tensor, gain: float | Tensor) -> Tensor:
    """``x (1 + (g - 1) (1 - v) / (1 + (g + 1) v))``, where ``v`` is the pixel's highest channel.

    Shadows get the whole ``gain`` g and highlights almost none, so glows do not grow back. Hues stay as they are.
    """
    high = picture.amax(1, keepdim=True)
    return picture * ((gain + 2 * high) / (1 + (gain + 1) * high))


def _lift(photo: Tensor, dehazed: Tensor, brightness: float) -> float:
    """The gain that takes the mid-tones a share ``brightness`` of the way back up to the photo's."""
    middle = _mid_tones(dehazed)
    before, now = (float(luminance(x).mean()) for x in (_mid_tones(photo), middle))
    if now >= before:
        return 1.0
    wanted, high = now + brightness * (before - now), float(middle.amax(1).mean())
    # `brighten`'s formula, solved for the gain.
    ratio = wanted / max(now, 1e-4)
    return min((ratio * (1 + high) - 2 * high) / max(1 - ratio * high, 1e-3), _MOST_LIFT)


def _mid_tones(picture: Tensor) -> Tensor:
    """The middle fifth of the pixels, ``[1, 3, n]``. Their mean moves less between frames than a median does."""
    order = luminance(picture).flatten().argsort()
    return picture.flatten(2)[..., order[2 * len(order) // 5 : 3 * len(order) // 5 + 1]]
