"""Between a photo's own colour profile and sRGB, in which all the work is done. Little CMS does the colour science."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial

import imagecodecs
import torch
from torch import Tensor

from ..imaging.color import smoothstep, to_linear, to_srgb
from ..imaging.resample import bands
from ..imaging.tensors import size_of
from .light import changed, shown
from .photo import Photo, notes

Conversion = Callable[[Tensor], Tensor]
"""Takes colours ``[3 or 1, N]`` to the same shape."""

_TABLE_TOP = 2**16 - 1
# sRGB profiles from different makers are this close to each other.
_SAME_AS_SRGB = 1.5 / 255
_TABLE_TOLERANCE = 0.25 / 255
# Over this range of change to a pixel, it loses what it had beyond sRGB.
_LEFT_ALONE, _REPLACED = 0.1, 0.4
_D65, _SRGB_PRIMARIES = (0.3127, 0.329, 1), (0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1)


def in_srgb(photo: Photo, above_white: bool = False) -> Tensor:
    """``photo.image`` as sRGB, with its alpha. Colours beyond sRGB are clipped; `with_result` brings them back.

    So it does with a float file's light above 1. That is rolled off into 0..1, or else kept ``above_white``.
    """
    if photo.linear:
        peak = float(photo.image[:, _color_channels(photo.image)].amax())
        return _from_light(photo, partial(to_srgb, white=None) if above_white else partial(shown, peak=peak))
    if not _needs_conversion(photo):
        return photo.image
    return _mapped(photo.image, _conversion(photo.profile, _srgb()))


def with_result(photo: Photo, srgb: Tensor, result: Tensor, overwrite: bool = False) -> Photo:
    """``photo`` with ``result`` as its picture, in its own profile. ``result`` was made from ``srgb = in_srgb(photo)``.

    An unchanged pixel comes back exactly. What the clipping to sRGB took from a pixel is given back, unless the work
    replaced its colour: a vivid flower must not show through dense fog. With ``overwrite``, ``result`` is reused.
    """
    if photo.linear:
        return replace(photo, image=_with_light(photo, srgb, result))
    if not _needs_conversion(photo):
        return replace(photo, image=result)
    convert, colors = _conversion(_srgb(), photo.profile), _color_channels(result)
    image = result.detach().to("cpu", torch.float32, copy=not overwrite or result is srgb)
    for rows in bands(size_of(image), image.device):
        own, before, after = (x[0, colors, rows].flatten(1).contiguous() for x in (photo.image, srgb, image))
        converted, change = convert(after), (after - before).abs_().amax(0)
        clipped = (before - 0.5).abs_().amax(0) > 0.499
        spots = (clipped | (change == 0)).nonzero()[:, 0]
        kept = 1 - smoothstep(change[spots], _LEFT_ALONE, _REPLACED)
        converted[:, spots] += kept * (own[:, spots] - convert(before[:, spots]))
        image[0, colors, rows] = converted.clamp_(0, 1).view(len(own), -1, image.shape[3])
    return replace(photo, image=image)


def as_light(photo: Photo) -> Photo:
    """``photo`` as linear light with sRGB's primaries. A wider colour gets a negative channel."""
    if photo.linear:
        return replace(photo, image=_from_light(photo, lambda light: light), profile=b"")
    if _needs_conversion(photo):
        target = gamma_profile(1, grey=photo.image.shape[1] < 3)
        image = _mapped(photo.image, partial(_exactly, source=photo.profile, target=target))
    else:
        image = _mapped(photo.image, to_linear)
    return replace(photo, image=image, profile=b"", linear=True)


def as_clipped(photo: Photo) -> Photo:
    """A photo of linear light as sRGB, for a format of whole numbers."""
    return replace(photo, image=_from_light(photo, to_srgb), profile=b"", linear=False)


def is_linear(profile: bytes) -> bool:
    """Whether floats under ``profile`` are linear light. Without a profile, they are."""
    if _space(profile) not in ("rgb", "gray") or not _differs_from_srgb(profile):
        return not profile
    middle = torch.full((3 if _space(profile) == "rgb" else 1, 1), 0.5, device="cpu")
    return bool((_exactly(middle, profile, gamma_profile(1)) - 0.5).abs().max() < 0.01)


def linear_profile(chromaticities: Sequence[float]) -> bytes:
    """From the x and y of red, green, blue and white."""
    primaries, white = _with_luminance(chromaticities[:6]), _with_luminance(chromaticities[6:])
    return imagecodecs.cms_profile("rgb", whitepoint=white, primaries=primaries, gamma=1)


def srgb_curve_profile(chromaticities: Sequence[float]) -> bytes:
    """From the x and y of red, green and blue."""
    curve = to_linear(torch.linspace(0, 1, 1024, device="cpu")).mul(_TABLE_TOP).round().numpy().astype("uint16")
    primaries = _with_luminance(chromaticities)
    return imagecodecs.cms_profile("rgb", whitepoint=_D65, primaries=primaries, transferfunction=curve)


def fits(profile: bytes, image: Tensor) -> bool:
    """Whether ``profile`` is for the kind of channels that ``image`` has."""
    return _space(profile) == ("rgb" if image.shape[1] >= 3 else "gray")


def gamma_profile(gamma: float, grey: bool = False) -> bytes:
    """sRGB's primaries, with ``light = value ** gamma``."""
    primaries = None if grey else _SRGB_PRIMARIES
    return imagecodecs.cms_profile("gray" if grey else "rgb", whitepoint=_D65, primaries=primaries, gamma=gamma)


def _with_luminance(chromaticities: Sequence[float]) -> list[float]:
    return [value for x, y in zip(chromaticities[::2], chromaticities[1::2], strict=True) for value in (x, y, 1)]


def _mapped(image: Tensor, convert: Conversion) -> Tensor:
    """A copy of ``image`` with its colours converted."""
    image, colors = image.detach().to("cpu", torch.float32, copy=True), _color_channels(image)
    for rows in bands(size_of(image), image.device):
        band = image[0, colors, rows]
        band.copy_(convert(band.flatten(1).contiguous()).view_as(band))
    return image


def _primaries(photo: Photo) -> Tensor:
    """The matrix from a linear photo's primaries to sRGB's."""
    same = torch.eye(_color_channels(photo.image).stop, device="cpu")
    return (
        _exactly(same, photo.profile, gamma_profile(1)) if len(same) == 3 and fits(photo.profile, photo.image) else same
    )


def _from_light(photo: Photo, encode: Conversion) -> Tensor:
    matrix = _primaries(photo)
    return _mapped(photo.image, lambda light: encode(matrix @ light))


def _with_light(photo: Photo, srgb: Tensor, result: Tensor) -> Tensor:
    matrix, colors = _primaries(photo), _color_channels(result)
    image = result.detach().to("cpu", torch.float32, copy=True)
    for rows in bands(size_of(image), image.device):
        own, before, after = (x[0, colors, rows].flatten(1) for x in (photo.image, srgb, image))
        light = matrix.inverse() @ changed(matrix @ own, before, after)
        image[0, colors, rows] = torch.where((after == before).all(0), own, light).view(len(own), -1, image.shape[3])
    return image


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
