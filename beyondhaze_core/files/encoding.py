"""From pixels ``[H, W, C]`` and a `Photo`'s metadata to a file in each format."""

import struct
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import IO, Any

import imagecodecs
import numpy as np
from PIL import Image, TiffTags
from PIL.ExifTags import Base
from PIL.PngImagePlugin import PngInfo, putchunk
from PIL.TiffImagePlugin import IPTC_NAA_CHUNK, XMP

from .exif import JPEG_PREFIX, Tag, pack_tags
from .exr import write_exr
from .metadata import PHOTOSHOP_IPTC, PNG_XMP, tags_to_write
from .photo import Photo, notes

_QUALITY = 95
_INCH = 0.0254
_JPEG_SEGMENT = 65_500
# The signature and the IHDR chunk, after which metadata may follow.
_PNG_HEADER = 33


@dataclass(frozen=True)
class Format:
    name: str
    write: Callable[[IO[bytes], np.ndarray, Photo], None]
    holds: tuple[str, ...]
    """The metadata fields of `Photo` that it has a place for."""
    bits: int = 8
    """The most that it holds; 32 is floats."""
    least_bits: int = 8
    longest_side: int = 2**31 - 1
    alpha: bool = True
    grey: bool = True

    def depth(self, bits: int) -> int:
        """The nearest to ``bits`` that it holds."""
        return min(max(bits, self.least_bits), self.bits)


def _picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _write_jpeg(stream: IO[bytes], pixels: np.ndarray, photo: Photo) -> None:
    def fitting(name: str, block: bytes) -> bytes:
        if len(block) <= _JPEG_SEGMENT:
            return block
        notes.warning("%s above 64 KB does not fit in a JPEG, and is left out; a PNG or TIFF keeps it", name)
        return b""

    if others := sorted(set(photo.text) - {"Comment"}):
        notes.warning("JPEG has no place for a PNG's text, so this is left out: %s", ", ".join(others))
    exif, extra = fitting("EXIF", pack_tags(tags_to_write(photo))), b""
    if iptc := fitting("IPTC", photo.iptc):  # It goes in a Photoshop resource, in an APP13 segment.
        resource = b"Photoshop 3.0\x008BIM" + struct.pack(">HHL", PHOTOSHOP_IPTC, 0, len(iptc)) + iptc
        resource += bytes(len(iptc) % 2)
        extra = b"\xff\xed" + struct.pack(">H", len(resource) + 2) + resource
    comment = photo.text.get("Comment", "")
    _picture(pixels).save(
        stream,
        "JPEG",
        quality=_QUALITY,
        subsampling="4:4:4",
        icc_profile=photo.profile,
        exif=exif and JPEG_PREFIX + exif,
        xmp=fitting("XMP", photo.xmp),
        # Latin-1 gives back the bytes of a comment that was read from a JPEG.
        comment=fitting("A comment", comment.encode("latin-1" if max(comment, default="") <= "\xff" else "utf-8")),
        dpi=photo.dpi or (0, 0),
        extra=extra,
    )


def _write_webp(stream: IO[bytes], pixels: np.ndarray, photo: Photo) -> None:
    exif = pack_tags(tags_to_write(photo))
    _picture(pixels).save(stream, "WEBP", quality=_QUALITY, icc_profile=photo.profile, exif=exif, xmp=photo.xmp)


def _write_bmp(stream: IO[bytes], pixels: np.ndarray, photo: Photo) -> None:
    if pixels.shape[2] == 4:  # Pillow does not mark the fourth channel as alpha.
        stream.write(imagecodecs.bmp_encode(pixels, ppm=photo.dpi and round(photo.dpi[0] / _INCH)))
    else:
        _picture(pixels).save(stream, "BMP", dpi=photo.dpi or (0, 0))


def _write_png(stream: IO[bytes], pixels: np.ndarray, photo: Photo) -> None:
    """imagecodecs encodes the pixels, since Pillow has no 16-bit colour, and Pillow the metadata."""
    info = PngInfo()
    if photo.profile:
        info.add(b"iCCP", b"ICC Profile\0\0" + zlib.compress(photo.profile))
    if photo.dpi:
        info.add(b"pHYs", struct.pack(">LLB", *(round(dots / _INCH) for dots in photo.dpi), 1))
    if photo.exif:
        info.add(b"eXIf", pack_tags(tags_to_write(photo)))
    if photo.xmp:
        info.add_itxt(PNG_XMP, photo.xmp)
    for name, text in photo.text.items():
        info.add_text(name, text)
    png = imagecodecs.PNG
    encoded = memoryview(imagecodecs.png_encode(pixels, level=1, strategy=png.STRATEGY.RLE, filter=png.FILTER.SUB))
    stream.write(encoded[:_PNG_HEADER])
    for kind, data, _ in info.chunks:
        putchunk(stream, kind, data)
    stream.write(encoded[_PNG_HEADER:])


def _write_tiff(stream: IO[bytes], pixels: np.ndarray, photo: Photo) -> None:
    """An uncompressed TIFF is an EXIF block that also describes the pixels, followed by them."""
    height, width, channels = pixels.shape
    tags = tags_to_write(photo)
    longs = {
        Base.ImageWidth: width,
        Base.ImageLength: height,
        Base.RowsPerStrip: height,
        Base.StripOffsets: 0,
        Base.StripByteCounts: pixels.nbytes,
    }
    shorts = {
        Base.BitsPerSample: (8 * pixels.itemsize,) * channels,
        Base.SamplesPerPixel: channels,
        Base.Compression: 1,  # None.
        Base.PlanarConfiguration: 1,  # Interleaved.
        Base.PhotometricInterpretation: 2 if channels >= 3 else 1,  # RGB or grey.
        Base.ExtraSamples: 2 if channels in (2, 4) else None,  # Straight alpha.
        Base.SampleFormat: (3,) * channels if photo.linear else None,  # Floats.
    }
    groups: dict[int, Mapping[Any, object]] = {
        TiffTags.LONG: longs,
        TiffTags.SHORT: shorts,
        TiffTags.UNDEFINED: {Base.InterColorProfile: photo.profile, IPTC_NAA_CHUNK: photo.iptc},
        TiffTags.BYTE: {XMP: photo.xmp},
    }
    for kind, values in groups.items():
        tags.update({number: Tag(kind, value) for number, value in values.items() if value not in (None, b"")})
    stream.write(pack_tags(tags))
    stream.write(pixels.astype(pixels.dtype.newbyteorder("<" if tags.byte_order == b"II" else ">"), copy=False).data)


_COMMON = ("profile", "exif", "xmp", "dpi")
_JPEG = Format("JPEG", _write_jpeg, (*_COMMON, "iptc", "text"), longest_side=65_500, alpha=False)
_TIFF = Format("TIFF", _write_tiff, (*_COMMON, "iptc"), bits=32)
FORMATS = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), _JPEG),
    ".png": Format("PNG", _write_png, (*_COMMON, "text"), bits=16),
    **dict.fromkeys((".tif", ".tiff"), _TIFF),
    ".webp": Format("WebP", _write_webp, _COMMON, longest_side=16_383, grey=False),
    ".bmp": Format("BMP", _write_bmp, ("dpi",)),
    ".exr": Format("EXR", write_exr, ("exr",), bits=32, least_bits=32),
}
