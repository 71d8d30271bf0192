"""Photo files, read upright and written back with their bit depth, alpha, colour profile and metadata."""

import io
import re
import struct
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np
import torch
from PIL import Image, UnidentifiedImageError
from torch import Tensor

from ..imaging.quantize import quantize
from ..imaging.tensors import MAX_PIXELS, check_image, colors
from . import xmp
from .atomic import creating, replacing
from .decoding import decode
from .encoding import FORMATS, Format
from .metadata import without_location
from .photo import Photo, notes
from .profiles import as_clipped, as_light, fits, in_srgb
from .suffixes import READ_ONLY, is_video

SUFFIXES = tuple(FORMATS)
READABLE = (*SUFFIXES, *READ_ONLY)
_METADATA_NAMES = {"exif": "EXIF", "xmp": "XMP", "iptc": "IPTC", "text": "text", "exr": "EXR attributes and passes"}


def list_photos(folder: str | Path, suffixes: Container[str] = READABLE) -> list[Path]:
    """The photos directly in ``folder``, 9 before 10. Hidden files, such as macOS's ``._name.jpg``, are left out."""
    paths = (path for path in Path(folder).iterdir() if path.suffix.lower() in suffixes)
    photos = (path for path in paths if not path.name.startswith(".") and not path.is_dir())
    return sorted(photos, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name), path.name))


def read_rgb(path: str | Path) -> Tensor:
    """The colours of a photo, converted from its profile to sRGB: ``[1, 3, H, W]`` float32 in 0..1."""
    return colors(in_srgb(read_photo(path))).contiguous()


def write_rgb(path: str | Path, image: Tensor) -> None:
    """Write sRGB ``[1, C, H, W]`` with 8 bits a channel."""
    write_photo(path, Photo(image))


def read_photo(path: str | Path) -> Photo:
    """Raises an OSError or ValueError that names the file."""
    path = Path(path)
    with path.open("rb") as stream:
        if is_video(path):
            raise ValueError(f"{path} is a video, where a photo is needed")
        try:
            return decode(stream, path)
        except UnidentifiedImageError:
            raise ValueError(
                f"{path} is not a readable JPEG, PNG, TIFF, WebP, BMP, HEIC, AVIF or EXR picture"
            ) from None
        except Image.DecompressionBombError:
            raise ValueError(f"{path} is above the limit of {MAX_PIXELS // 10**6} megapixels") from None
        except (
            *(OSError, ValueError, SyntaxError, TypeError, OverflowError, struct.error),
            *(imagecodecs.PngError, imagecodecs.TiffError, imagecodecs.CmsError, imagecodecs.AvifError),
        ) as error:
            raise ValueError(f"{path} cannot be read: {error}") from error


def write_photo(path: str | Path, photo: Photo, *, keep_gps: bool = False, overwrite: bool = True) -> None:
    """Write atomically, in the format that the suffix names.

    ``photo.bits`` is 8, 16 (in PNG and TIFF) or 32 (floats of linear light: in TIFF, and always in EXR).
    The location is left out, unless ``keep_gps``. Without ``overwrite``, an existing file raises FileExistsError.
    """
    path = Path(path)
    pixels, photo = _fit_to_format(path, photo if keep_gps else without_location(photo))
    with (replacing if overwrite else creating)(path) as draft, draft.open("wb") as stream:
        _encode(stream, path, pixels, photo)


def as_written(path: Path, photo: Photo) -> Tensor:
    """The image that `read_photo` would give after `write_photo`, without writing anything."""
    stream = io.BytesIO()
    _encode(stream, path, *_fit_to_format(path, replace(photo, exif=b"", xmp=b"", iptc=b"", text={})))
    stream.seek(0)
    return decode(stream, path).image


def _encode(stream: IO[bytes], path: Path, pixels: np.ndarray, photo: Photo) -> None:
    FORMATS[path.suffix.lower()].write(stream, pixels, photo)


def _fit_to_format(path: Path, photo: Photo) -> tuple[np.ndarray, Photo]:
    """The pixels and the metadata to store. Refuses what the format would spoil, and notes what it leaves out."""
    if (kind := FORMATS.get(path.suffix.lower())) is None:
        raise ValueError(f"{path} must end in one of {', '.join(SUFFIXES)}")
    if photo.bits not in (8, 16, 32):
        raise ValueError(f"bits must be 8, 16 or 32, not {photo.bits}")
    check_image(photo.image, f"the picture for {path}", light=photo.linear)
    count, channels, height, width = photo.image.shape
    if count != 1:
        raise ValueError(f"{path} holds one picture, not a batch of {count}")
    if max(height, width) > kind.longest_side:
        raise ValueError(f"{path}: this format cannot hold {width}x{height} pixels; write a PNG")
    photo = _at_depth(photo, kind)
    image = photo.image
    if channels in (2, 4) and not kind.alpha:
        if image[:, -1].min() < 1:
            raise ValueError(f"{path} would lose the picture's transparency: write a PNG, TIFF or WebP")
        image = image[:, :-1]

    # Grey with alpha is stored as RGBA, which more programs can read.
    to_rgb = image.shape[1] == 2 or (image.shape[1] == 1 and not kind.grey)
    profile = photo.profile if fits(photo.profile, image) else b""
    if profile and photo.linear:
        profile = b"" if to_rgb else profile
    elif profile and (to_rgb or "profile" not in kind.holds):
        image, profile = in_srgb(Photo(image.detach().cpu().float(), profile=profile)), b""
    if image.shape[1] == 2:
        image = image[:, [0, 0, 0, 1]]
    if lost := [name for field, name in _METADATA_NAMES.items() if getattr(photo, field) and field not in kind.holds]:
        notes.warning("%s has no place for a photo's %s, which is left out", kind.name, " or ".join(lost))
    photo = replace(photo, profile=profile, xmp=xmp.without(photo.xmp, xmp.OUTDATED))
    if photo.linear:
        return image[0].detach().movedim(0, -1).to("cpu", torch.float32).contiguous().numpy(), photo
    return quantize(image, photo.bits), photo


def _at_depth(photo: Photo, kind: Format) -> Photo:
    """``photo`` as linear light if it is to be stored as floats, and within 0..1 if not."""
    photo = replace(photo, bits=kind.depth(photo.bits))
    if photo.bits == 32:
        # An EXR has no place for a profile. Its primaries are in the header that it came with.
        return photo if photo.linear and ("profile" in kind.holds or photo.exr) else as_light(photo)
    if photo.linear and colors(photo.image).amax() > 1.01:
        notes.warning(
            "Light above 1 is clipped in a %d-bit %s; an EXR or a 32-bit TIFF keeps it", photo.bits, kind.name
        )
    return as_clipped(photo) if photo.linear else photo
