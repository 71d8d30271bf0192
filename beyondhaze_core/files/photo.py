"""A photo in memory."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor

notes = logging.getLogger("beyondhaze.files")
"""Warns of whatever a file holds that is not read, or is not written back."""
GPS_NOTE = "GPS location is left out of the results; --keep-gps, or keep_gps=True in Python, copies it"


@dataclass(frozen=True)
class Photo:
    image: Tensor
    """``[1, C, H, W]`` float32 in 0..1, upright: grey, grey and alpha, RGB or RGBA. The values are in `profile`."""
    bits: int = 8
    profile: bytes = b""
    """An ICC profile. Without one, the values are sRGB."""
    exif: bytes = b""
    xmp: bytes = b""
    iptc: bytes = b""
    text: Mapping[str, str] = field(default_factory=dict)
    """A PNG's text, such as a ComfyUI workflow, or a JPEG's ``Comment``."""
    dpi: tuple[float, float] | None = None
