"""Between a photo's own colour profile and sRGB, in which all the work is done. Little CMS does the colour science."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial

import imagecodecs
import torch
from torch import Tensor

from ..imaging.color import smoothstep
from ..imaging.resample import bands
from ..imaging.tensors import size_of
from .photo import Photo, notes

Conversion = Callable[[Tensor], Tensor]
"""Takes ``[3 or 1, N]`` in 0..1 to the same shape, clipped to 0..1."""

_TABLE_TOP = 2**16 - 1
# sRGB profiles from different makers are this close to each other.
_SAME_AS_SRGB = 1.5 / 255
_TABLE_TOLERANCE = 0.25 / 255
# Over this range of change to a pixel, it loses what it had beyond sRGB.
_LEFT_ALONE, _REPLACED = 0.1, 0.4
_D65, _SRGB_PRIMARIES = (0.3127, 0.329, 1), (0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1)


def in_srgb(photo: Photo) -> Tensor:
    """``photo.image`` as sRGB, with its alpha. Colours beyond sRGB are clipped; `with_result` brings them back."""
    if not _needs_conversion(photo):
        return photo.image
    convert, image, colors = _conversion(photo.profile, _srgb()), photo.image.clone(), _color_channels(photo.image)
    for rows in bands(size_of(image), image.device):
        band = image[0, colors, rows]
        band.copy_(convert(band.flatten(1).contiguous()).view_as(band))
    return image


def with_result(photo: Photo, srgb: Tensor, result: Tensor) -> Photo:
    """``photo`` with ``result`` as its picture, in its own profile. ``result`` was made from ``srgb = in_srgb(photo)``.

    An unchanged pixel comes back exactly. What the clipping to sRGB took from a pixel is given back, unless the work
    replaced its colour: a vivid flower must not show through dense fog.
    """
    if not _needs_conversion(photo):
        return replace(photo, image=result)
    convert, colors = _conversion(_srgb(), photo.profile), _color_channels(result)
    image = result.detach().to("cpu", torch.float32, copy=True)
    for rows in bands(size_of(image), image.device):
        own, before, after = (x[0, colors, rows].flatten(1).contiguous() for x in (photo.image, srgb, image))
        converted, change = convert(after), (after - before).abs_().amax(0)
        clipped = (before - 0.5).abs_().amax(0) > 0.499
        spots = (clipped | (change == 0)).nonzero()[:, 0]
        kept = 1 - smoothstep(change[spots], _LEFT_ALONE, _REPLACED)
        converted[:, spots] += kept * (own[:, spots] - convert(before[:, spots]))
        image[0, colors, rows] = converted.clamp_(0, 1).view(len(own), -1, image.shape[3])
    return replace(photo, image=image)


def fits(profile: bytes, image: Tensor) -> bool:
    """Whether ``profile`` is for the kind of channels that ``image`` has."""
    return _space(profile) == ("rgb" if image.shape[1] >= 3 else "gray")


def gamma_profile(gamma: float, grey: bool = False) -> bytes:
    """sRGB's primaries, with ``light = value ** gamma``."""
    return imagecodecs.cms_profile("gray" if grey else "rgb", whitepoint=_D65, primaries=_SRGB_PRIMARIES, gamma=gamma)


@cache
def _srgb() -> bytes:
    return imagecodecs.cms_profile("srgb")


def _space(profile: bytes) -> str:
    return profile[16:20].decode("latin-1").strip().lower()


def _color_channels(image: Tensor) -> slice:
    return slice(0, 3 if image.shape[1] >= 3 else 1)


def _needs_conversion(photo: Photo) -> bool:
    return fits(photo.profile, photo.image) and _differs_from_srgb(photo.profile)


@lru_cache(16)
def _differs_from_srgb(profile: bytes) -> bool:
    probe = _probe(profile)
    try:
        return bool((_exactly(probe, profile, _srgb()) - probe).abs().max() > _SAME_AS_SRGB)
    except imagecodecs.CmsError:
        notes.warning("A damaged colour profile is ignored, and its photos are taken as sRGB")
        return False


def _probe(profile: bytes) -> Tensor:
    steps = torch.tensor([0.02, 0.1, 0.3, 0.6, 0.95], device="cpu")
    return steps[None] if _space(profile) == "gray" else torch.cartesian_prod(steps, steps, steps).T


def _exactly(values: Tensor, source: bytes, target: bytes) -> Tensor:
    """Little CMS on ``[3 or 1, N]``, unclipped."""
    if not values.numel():
        return values
    pixels = values[0] if _space(source) == "gray" else values.expand(3, -1).T
    converted = imagecodecs.cms_transform(
        pixels[None].contiguous().numpy(),
        source,
        target,
        colorspace=_space(source),
        outcolorspace=_space(target),
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
    )
    return torch.from_numpy(converted).view(values.shape[1], -1).T[: len(values)]


@lru_cache(16)
def _conversion(source: bytes, target: bytes) -> Conversion:
    """Most profiles are one curve and a matrix. Tables of those are several times quicker than Little CMS's floats."""
    ramp = torch.linspace(0, 1, _TABLE_TOP + 1, device="cpu")[None]
    if "gray" in (_space(source), _space(target)):
        return partial(_look_up, _exactly(ramp, source, target)[0].clamp(0, 1))
    linear, primaries = gamma_profile(1), torch.eye(3, device="cpu")
    # The second table is indexed by the root of the light, which keeps its steps fine in the shadows.
    encode = _exactly(ramp.square(), linear, target)[0].clamp(0, 1)
    decode = _exactly(ramp, source, linear)[0].contiguous()
    matrix = _exactly(primaries, target, linear).pinverse() @ _exactly(primaries, source, linear)

    def quickly(values: Tensor) -> Tensor:
        return _look_up(encode, (matrix @ _look_up(decode, values)).clamp_min_(0).sqrt_())

    def slowly(values: Tensor) -> Tensor:
        return _exactly(values, source, target).clamp(0, 1)

    probe = _probe(source)
    return quickly if (quickly(probe) - slowly(probe)).abs().max() < _TABLE_TOLERANCE else slowly


def _look_up(table: Tensor, values: Tensor) -> Tensor:
    places = values.clamp(0, 1).mul_(_TABLE_TOP).add_(0.5).int()
    return table.index_select(0, places.flatten()).view_as(values)
