"""A photo in memory."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

notes = logging.getLogger("beyondhaze.files")
"""Warns of whatever a file holds that is not read, or is not written back."""
GPS_NOTE = "GPS location is left out of the results; --keep-gps, or keep_gps=True in Python, copies it"


class ExrExtras(NamedTuple):
    """What an EXR holds besides its picture."""

    header: Mapping[str, Any]
    channels: Mapping[str, Any]
    """Depth and other passes, as arrays."""
    half: bool
    """Whether its colours are 16-bit floats."""


@dataclass(frozen=True)
class Photo:
    image: Tensor
    """``[1, C, H, W]`` float32 in 0..1, upright: grey, grey and alpha, RGB or RGBA. The values are in `profile`."""
    bits: int = 8
    """How it is stored: 8 or 16 bits, or 32 for floats of linear light."""
    profile: bytes = b""
    """An ICC profile. Without one, the values are sRGB."""
    exif: bytes = b""
    xmp: bytes = b""
    iptc: bytes = b""
    text: Mapping[str, str] = field(default_factory=dict)
    """A PNG's text, such as a ComfyUI workflow, or a JPEG's ``Comment``."""
    dpi: tuple[float, float] | None = None
    linear: bool = False
    """Whether `image` is linear light, which may leave 0..1. `profile` then gives only its primaries."""
    exr: ExrExtras | None = None
