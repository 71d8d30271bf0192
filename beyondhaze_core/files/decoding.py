"""From a file to a `Photo`. Pillow decodes what it can, but it has no deep colour, HEIC, raw or EXR."""

import io
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
import torch
from PIL import Image, PngImagePlugin
from PIL.ExifTags import Base
from torch import Tensor

from ..imaging.tensors import MAX_PIXELS, check_size
from . import exr, heif, metadata, raw
from .exif import Tags, is_tiff, parse_exif, read_tags
from .light import finite
from .photo import Photo, notes
from .profiles import is_linear
from .suffixes import RAW

# For each EXIF orientation: whether to swap rows and columns, and then which axes to reverse.
_UPRIGHT = {2: (0, [1]), 3: (0, [0, 1]), 4: (0, [0]), 5: (1, []), 6: (1, [1]), 7: (1, [0, 1]), 8: (1, [0])}
# Values of the TIFF tags PhotometricInterpretation, Compression, PlanarConfiguration and ExtraSamples.
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_JPEG_COMPRESSION = (6, 7)
_SEPARATE_PLANES = 2
_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA = 1, 2
# What a JPEG, HEIC or AVIF can carry besides its picture, by the names that announce it.
_ATTACHMENTS = {
    "HDR gain map": (b"hdrgm:Version", b"HDRGainMap", b"aux:hdrgainmap", b"urn:iso:std:iso:ts:21496", b"\0\0tmap"),
    "video clip": (b"Camera:MotionPhoto", b"Camera:MicroVideo"),
    "extended XMP": (b"HasExtendedXMP",),
}
_END_OF_JPEG = b"\xff\xd9"

# Pillow's own limits are below what cameras and editors produce.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


def decode(stream: IO[bytes], path: Path) -> Photo:
    """An error says what is wrong with "it", the file."""
    head = stream.read(32)
    if path.suffix.lower() in RAW:  # Most would also open as a TIFF, whose first page is a small preview.
        return _decode_raw(stream)
    if head.startswith(exr.MAGIC):
        return exr.read_exr(stream, path)
    if heif.is_heic(head):
        return _decode_heic(_contents(stream), path)
    return _decode_tiff(stream, path) if is_tiff(head) else _decode_other(stream, path)


def _decode_raw(stream: IO[bytes]) -> Photo:
    pixels, tags = raw.develop(stream)
    return _assemble(pixels, metadata.of_tiff(tags), tags, upright=True)


def _decode_heic(data: bytes, path: Path) -> Photo:
    pixels, info = heif.read_heic(data, path)
    _note_attachments(data, path)
    fields = {"profile": info["icc_profile"], "xmp": info.get("xmp") or b"", "dpi": None}
    return _assemble(pixels, fields, parse_exif(info.get("exif") or b""), upright=True)


def _decode_other(stream: IO[bytes], path: Path) -> Photo:
    file: Image.Image = Image.open(stream)
    check_size(file.height, file.width, "it")
    if file.format in ("PNG", "WEBP", "GIF", "AVIF") and getattr(file, "is_animated", False):
        raise ValueError("it is an animation; save its frames as separate files")
    deep_png = file.format == "PNG" and ";16" in file.tile[0].args  # type: ignore[attr-defined]
    if file.format in ("JPEG", "MPO", "AVIF"):
        data = _contents(stream)
        _note_attachments(data, path, file)
        file = file if file.format == "AVIF" else _load_jpeg(file, data)
    file.load()
    fields, tags = metadata.of_picture(file)
    if file.format == "AVIF":
        fields["profile"] = fields["profile"] or heif.avif_profile(data)
    if file.format == "AVIF" and (deep := heif.deep_avif(data)) is not None:
        pixels = deep
    elif deep_png:
        pixels = imagecodecs.png_decode(_contents(stream))
    elif file.mode == "I" and file.format == "PPM":  # Pillow scales a deep PGM to 16 bits, and stores it in 32.
        pixels = np.asarray(file).astype(np.uint16)
    else:
        pixels = np.asarray(file) if file.mode[0] in "IF" else _as_shown(file)
    file.close()  # Frees Pillow's copy of the pixels before the floats are made.
    return _assemble(pixels, fields, tags)


def _load_jpeg(file: Image.Image, data: bytes) -> Image.Image:
    """Accepts a JPEG that lacks only its end marker. Given one, the decoder would also fill in a cut-off file.

    So it is decoded again with filler before the marker, which changes the picture only if data is missing.
    """
    try:
        file.load()
        return file
    except OSError:
        filler = b"".join(b"\x5a\xa5" * 32 + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8)) * 2
        ended, filled = (Image.open(io.BytesIO(data.rstrip(b"\xff") + tail + _END_OF_JPEG)) for tail in (b"", filler))
        if ended.tobytes() != filled.tobytes():
            raise
        return ended


def _note_attachments(data: bytes, path: Path, file: Image.Image | None = None) -> None:
    found = [name for name, marks in _ATTACHMENTS.items() if any(mark in data for mark in marks)]
    others = getattr(file, "mpinfo", {}).get(0xB002, [])[1:]  # The list of pictures in a multi-picture JPEG.
    if not found and any("Thumbnail" not in entry["Attribute"]["MPType"] for entry in others):
        found = ["second picture"]
    if found:
        notes.warning("%s: only the main picture is read, not its %s", path, " or ".join(found))


def _decode_tiff(stream: IO[bytes], path: Path) -> Photo:
    tags = read_tags(stream)
    stream.seek(8)
    if Base.DNGVersion in tags or _is_preview(tags) or stream.read(3) == b"CR\2":
        return _decode_raw(stream)
    height, width = tags.value(Base.ImageLength), tags.value(Base.ImageWidth)
    if not (isinstance(height, int) and isinstance(width, int)):
        raise ValueError("it is damaged or incomplete")
    check_size(height, width, "it")
    if tags.next_page and not _is_preview(read_tags(stream, tags.next_page)):
        notes.warning("%s has several pages, and only the first is read", path)
    if metadata.PHOTOSHOP_LAYERS in tags:
        notes.warning("%s has layers, and is read flattened", path)
    fields, kind = metadata.of_tiff(tags), tags.value(Base.PhotometricInterpretation, _BLACK_IS_ZERO)
    bits = tags.first(Base.BitsPerSample, 1)
    if bits not in (1, 2, 4, 8, 16, 32, 64) or tags.first(Base.SampleFormat) == 2:
        raise ValueError(_unknown_scale(f"{bits}-bit" + " signed" * (tags.first(Base.SampleFormat) == 2)))
    plain = kind in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) and tags.value(Base.Compression) not in _JPEG_COMPRESSION
    if bits < 8 or not plain:
        return _assemble(_as_shown(Image.open(stream)), fields, tags, upright=True)  # Pillow turns a TIFF itself.

    try:
        pixels = imagecodecs.tiff_decode(_contents(stream))
    except IndexError:  # The library's word for a first page that it cannot make sense of.
        raise ValueError("it is damaged or incomplete") from None
    if tags.value(Base.PlanarConfiguration) == _SEPARATE_PLANES and pixels.ndim == 3:
        pixels = np.moveaxis(pixels, 0, -1)
    # A further channel that is not declared as alpha is a saved selection. Some writers declare nothing.
    colors, alpha = 3 if kind == _RGB else 1, tags.first(Base.ExtraSamples, _STRAIGHT_ALPHA)
    channels = colors + (alpha in (_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA))
    photo = _assemble(np.atleast_3d(pixels)[..., :channels], fields, tags)
    if kind == _WHITE_IS_ZERO:
        photo.image[:, 0].neg_().add_(1)
    if alpha == _PREMULTIPLIED_ALPHA:
        straight = photo.image[:, :colors].div_(photo.image[:, colors:].clamp_min(1e-5))
        if not photo.linear:
            straight.clamp_(max=1)
    return photo


def _is_preview(page: Tags) -> bool:
    return page.value(Base.NewSubfileType) == 1


def _contents(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    return stream.read()


def _as_shown(file: Image.Image) -> np.ndarray:
    """8 bits of grey or RGB, with alpha if there is any."""
    if file.mode == "CMYK" and (profile := file.info.get("icc_profile")):
        srgb = imagecodecs.cms_profile("srgb")
        return imagecodecs.cms_transform(np.asarray(file), profile, srgb, colorspace="cmyk", outcolorspace="rgb")
    mode = ("L" if file.mode in ("1", "L", "LA") else "RGB") + ("A" if file.has_transparency_data else "")
    return np.asarray(file if file.mode == mode else file.convert(mode))


def _assemble(pixels: np.ndarray, fields: dict[str, Any], tags: Tags, upright: bool = False) -> Photo:
    swap, axes = _UPRIGHT.get(metadata.orientation_of(tags, fields["xmp"]), (0, []))
    pixels = np.atleast_3d(pixels)
    if not upright:
        pixels = np.flip(pixels.swapaxes(0, swap), tuple(axes))
    if swap and fields["dpi"]:
        fields["dpi"] = fields["dpi"][::-1]
    linear = pixels.dtype.kind == "f" and is_linear(fields["profile"])
    bits = 32 if linear else 8 if pixels.itemsize == 1 else 16
    return Photo(_as_floats(pixels, linear), bits, exif=metadata.exif_of(tags, swap == 1), linear=linear, **fields)


def _as_floats(pixels: np.ndarray, linear: bool) -> Tensor:
    if pixels.dtype.kind != "f" and (pixels.dtype.kind != "u" or pixels.itemsize > 2):
        raise ValueError(_unknown_scale(f"{8 * pixels.itemsize}-bit"))
    image = torch.from_numpy(pixels.astype(np.float32, order="C"))[None].movedim(-1, 1)
    if pixels.dtype.kind == "u":
        return image.div_(np.iinfo(pixels.dtype).max)
    if linear:
        return finite(image)
    low, high = float(pixels.min()), float(pixels.max())
    if not -0.5 / 255 <= low <= high <= 1 + 0.5 / 255:
        raise ValueError(
            f"its values run from {low:g} to {high:g}, under a profile that ends at 1: save it as linear light"
        )
    return image.clamp_(0, 1)


def _unknown_scale(kind: str) -> str:
    return f"it holds {kind} integers, which do not say where white is: save it with 8 or 16 unsigned bits"
