"""OpenEXR files. The library loads on first use."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from ..imaging.tensors import check_size
from .light import finite
from .photo import ExrExtras, Photo, notes
from .profiles import linear_profile

MAGIC = b"v/1\x01"
# Attributes that say how the source's pixels were stored.
_STORAGE = {"channels", "compression", "dwaCompressionLevel", "lineOrder", "tiles", "type", "chunkCount", "preview"}
_DEPTH_PASS = re.compile(r"^Z$|(^|\.)(depth|mist)(\.|$)", re.IGNORECASE)


def read_exr(stream: IO[bytes], path: Path) -> Photo:
    header, channels = _first_part(stream, path)
    names = [*("RGB" if channels.keys() >= set("RGB") else "Y"), *("A" if "A" in channels else "")]
    if names[0] not in channels or "RY" in channels:
        raise ValueError(f"it has no R, G and B channels, only {', '.join(list(channels)[:8])}")
    half = channels[names[0]].dtype == np.float16
    image = finite(torch.from_numpy(np.stack([channels.pop(name) for name in names], dtype=np.float32))[None])
    if "A" in names:
        image[:, :-1] /= _coverage(image)
    gamut = header.get("chromaticities") if "R" in names else None
    extras = ExrExtras({name: value for name, value in header.items() if name not in _STORAGE}, channels, half)
    return Photo(image, 32, linear_profile(gamut) if gamut else b"", linear=True, exr=extras)


def read_exr_depth(stream: IO[bytes], path: Path) -> torch.Tensor:
    """``[1, 1, H, W]``, as stored: a render's depth or mist pass in any layer, or else its first colour."""
    channels = _first_part(stream, path)[1]
    passes = [name for name in channels if _DEPTH_PASS.search(name)]
    name = next(iter([*passes, *(name for name in "RY" if name in channels), *channels]))
    return torch.from_numpy(channels[name].astype(np.float32))[None, None]


def write_exr(stream: IO[bytes], pixels: np.ndarray, photo: Photo) -> None:
    import OpenEXR

    extras = photo.exr or ExrExtras({}, {}, half=False)
    image = torch.from_numpy(pixels).movedim(2, 0)[None]
    names = {1: "Y", 2: "YA", 3: "RGB", 4: "RGBA"}[image.shape[1]]
    if "A" in names:
        image = torch.cat([image[:, :-1] * _coverage(image), image[:, -1:]], dim=1)
    if extras.half:
        image = image.clamp(-(largest := torch.finfo(torch.half).max), largest).half()
    channels = {name: plane.contiguous().numpy() for name, plane in zip(names, image[0], strict=True)}
    header = {**extras.header, "compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    OpenEXR.File(header, {**extras.channels, **channels}).write(stream)


def _first_part(stream: IO[bytes], path: Path) -> tuple[Mapping[str, Any], dict[str, np.ndarray]]:
    import OpenEXR

    try:
        stream.seek(0)
        outline = OpenEXR.File(stream, header_only=True)
        for part in outline.parts:
            (left, top), (right, bottom) = (corner.tolist() for corner in part.header["dataWindow"])
            check_size(bottom - top + 1, right - left + 1, "it")
        if outline.header().get("type") in (OpenEXR.deepscanline, OpenEXR.deeptile):
            raise ValueError("it is a deep EXR: flatten it first")
        stream.seek(0)
        file = OpenEXR.File(stream, separate_channels=True)
    except RuntimeError as error:
        raise ValueError(f"it is damaged or incomplete: {error}") from error
    if len(file.parts) < len(outline.parts):  # The library drops a part whose pixels it cannot read.
        raise ValueError("it is damaged or incomplete")
    if len(file.parts) > 1:
        notes.warning("%s has several parts, and only the first is read", path)
    return dict(file.header()), {name: channel.pixels for name, channel in file.channels().items()}


def _coverage(image: torch.Tensor) -> torch.Tensor:
    """What an EXR's colours are multiplied by. Under alpha 0 they are light that covers nothing, such as a flame."""
    return torch.where(image[:, -1:] > 0, image[:, -1:], 1)
