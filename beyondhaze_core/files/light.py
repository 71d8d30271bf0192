"""Between a float file's linear light, which has no upper end, and the sRGB picture that the work is done on."""

from torch import Tensor

from ..imaging.color import smoothstep, to_linear, to_srgb

# The shoulder leaves light below the first as it is, and takes light up to the second into the rest of 0..1.
_KNEE, _WHITE = 0.6, 16.0


def finite(light: Tensor) -> Tensor:
    if not light.isfinite().all():
        raise ValueError("it holds NaN or infinite values")
    return light


def shown(light: Tensor, peak: float) -> Tensor:
    """``light`` in 0..1, through a shoulder like a camera's that ends at ``peak``, the photo's highest value.

    Clipping would make a lamp and its glow one flat disc. This way a model still sees where the lamp itself ends.
    The curve is Reinhard's ``x (1 + x / w²) / (1 + x)``, which is a straight line if nothing is above 1.
    """
    white = (min(max(peak, 1), _WHITE) - _KNEE) / (1 - _KNEE)
    over = ((light - _KNEE) / (1 - _KNEE)).clamp(0, white)
    return to_srgb(light.clamp_max(_KNEE) + (1 - _KNEE) * over * (1 + over / white**2) / (1 + over))


def changed(light: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """``light`` ``[C, N]``, with the change that took its sRGB picture from ``before`` to ``after``.

    What the picture could not hold is given back, dimmed by as much as its pixel was. A lamp, which lies beyond the
    shoulder, keeps its power unless its pixel was all but replaced: it stands for far more light than a model saw.
    """
    was, now = to_linear(before), to_linear(after)
    kept = ((now + 1e-6) / (was + 1e-6)).clamp_max(1)
    kept = kept.lerp(smoothstep(kept, 0.1, 0.5), smoothstep(light.amax(0), _WHITE / 4, _WHITE))
    return now + kept * (light - was)
