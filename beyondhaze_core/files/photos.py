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
from PIL import Image, UnidentifiedImageError
from torch import Tensor

from ..imaging.quantize import check_bits, quantize
from ..imaging.tensors import MAX_PIXELS, check_image, colors
from . import xmp
from .atomic import creating, replacing
from .decoding import RAW_ADVICE, decode
from .encoding import FORMATS
from .metadata import without_location
from .photo import Photo, notes
from .profiles import fits, in_srgb
from .suffixes import is_video

SUFFIXES = tuple(FORMATS)
# Most of these open as a TIFF, whose first page is a small preview.
_RAW = re.compile(r"\.(3fr|arw|cr[23w]|dcr|dng|erf|fff|iiq|kdc|mef|mos|mrw|nef|nrw|orf|pef|raf|rw[2l]|sr[2fw]|x3f)")
_METADATA_NAMES = {"exif": "EXIF", "xmp": "XMP", "iptc": "IPTC", "text": "text"}


def list_photos(folder: str | Path, suffixes: Container[str] = SUFFIXES) -> list[Path]:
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
        if _RAW.fullmatch(path.suffix.lower()):
            raise ValueError(f"{path} is a camera raw file: {RAW_ADVICE}")
        try:
            return decode(stream, path)
        except UnidentifiedImageError:
            raise ValueError(f"{path} is not a readable JPEG, PNG, TIFF, WebP or BMP picture") from None
        except Image.DecompressionBombError:
            raise ValueError(f"{path} is above the limit of {MAX_PIXELS // 10**6} megapixels") from None
        except (
            *(OSError, ValueError, SyntaxError, TypeError, OverflowError, struct.error),
            *(imagecodecs.PngError, imagecodecs.TiffError, imagecodecs.CmsError),
        ) as error:
            raise ValueError(f"{path} cannot be read: {error}") from error


def write_photo(path: str | Path, photo: Photo, *, keep_gps: bool = False, overwrite: bool = True) -> None:
    """Write atomically, in the format that the suffix names. ``photo.bits`` is 8 or 16; only PNG and TIFF hold 16.

    The location is left out, unless ``keep_gps``. Without ``overwrite``, an existing file raises FileExistsError.
    """
    path = Path(path)
    pixels, photo = _fit_to_format(path, photo if keep_gps else without_location(photo))
    with (replacing if overwrite else creating)(path) as draft, draft.open("wb") as stream:
        _encode(stream, path, pixels, photo)


def as_written(path: Path, photo: Photo) -> Tensor:
    """The image that `read_photo` would give after `write_photo`, without writing anything."""
    stream = io.BytesIO()
    _encode(stream, path, *_fit_to_format(path, Photo(photo.image, photo.bits, photo.profile)))
    stream.seek(0)
    return decode(stream, path).image


def _encode(stream: IO[bytes], path: Path, pixels: np.ndarray, photo: Photo) -> None:
    FORMATS[path.suffix.lower()].write(stream, pixels, photo)


def _fit_to_format(path: Path, photo: Photo) -> tuple[np.ndarray, Photo]:
    """The pixels and the metadata to store. Refuses what the format would spoil, and notes what it leaves out."""
    if (kind := FORMATS.get(path.suffix.lower())) is None:
        raise ValueError(f"{path} must end in one of {', '.join(SUFFIXES)}")
    check_bits(photo.bits)
    check_image(image := photo.image, f"the picture for {path}")
    count, channels, height, width = image.shape
    if count != 1:
        raise ValueError(f"{path} holds one picture, not a batch of {count}")
    if max(height, width) > kind.longest_side:
        raise ValueError(f"{path}: this format cannot hold {width}x{height} pixels; write a PNG")
    if channels in (2, 4) and not kind.alpha:
        if image[:, -1].min() < 1:
            raise ValueError(f"{path} would lose the picture's transparency: write a PNG, TIFF or WebP")
        image = image[:, :-1]

    # Grey with alpha is stored as RGBA, which more programs can read.
    to_rgb = image.shape[1] == 2 or (image.shape[1] == 1 and not kind.grey)
    profile = photo.profile if fits(photo.profile, image) else b""
    if profile and (to_rgb or "profile" not in kind.holds):
        image, profile = in_srgb(Photo(image.detach().cpu().float(), profile=profile)), b""
    if image.shape[1] == 2:
        image = image[:, [0, 0, 0, 1]]
    if lost := [name for field, name in _METADATA_NAMES.items() if getattr(photo, field) and field not in kind.holds]:
        notes.warning("%s has no place for a photo's %s, which is left out", kind.name, " or ".join(lost))
    photo = replace(photo, profile=profile, xmp=xmp.without(photo.xmp, xmp.OUTDATED))
    return quantize(image, min(photo.bits, kind.bits)), photo
