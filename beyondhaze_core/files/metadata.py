"""What a file says about its photo: gathered from wherever each format keeps it, and made true of a result."""

import re
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

from PIL import Image, TiffTags
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IPTC_NAA_CHUNK, XMP, IFDRational

from . import xmp
from .exif import Tag, Tags, pack_tags, parse_exif
from .photo import GPS_NOTE, Photo, notes
from .profiles import gamma_profile

PNG_XMP = "XML:com.adobe.xmp"
PHOTOSHOP_IPTC = 0x0404
PHOTOSHOP_LAYERS = 37724

# Tags that say how the source's pixels were stored, and those that `Photo` has a field for.
_STORAGE = {
    *range(254, 267),
    *range(273, 285),
    *range(288, 298),
    *(317, 320, 321, 322, 323, 324, 325, 330, 347),
    *range(332, 343),
    *range(512, 533),
    *(XMP, IPTC_NAA_CHUNK, Base.InterColorProfile, Base.ImageResources, PHOTOSHOP_LAYERS),
}
# GPS, and the GeoTIFF tags that place a picture on the map.
_LOCATION_TAGS = {IFD.GPSInfo, 33550, 33922, 34264, 34735, 34736, 34737}
_LOCATION_ATTRIBUTE = re.compile("latitude|longitude|altitude|gps:", re.IGNORECASE)
# ImageMagick keeps whole blocks of metadata as PNG text in hexadecimal, under names that start so.
_HEX_BLOCK = "Raw profile type "
_INCHES_PER_UNIT = {2: 1, 3: 1 / 2.54}


def of_tiff(tags: Tags) -> dict[str, Any]:
    """The metadata fields of `Photo`."""

    def block(number: int) -> bytes:
        kind, value = tags.get(number, (None, b""))
        if kind == TiffTags.LONG and isinstance(value, tuple):  # Photoshop declares its IPTC bytes as numbers.
            return b"".join(n.to_bytes(4, "little" if tags.byte_order == b"II" else "big") for n in value)
        return value if isinstance(value, bytes) else b""

    blocks = {"profile": block(Base.InterColorProfile), "xmp": block(XMP), "iptc": block(IPTC_NAA_CHUNK)}
    return blocks | {"dpi": _dpi_in(tags)}


def of_picture(file: Image.Image) -> tuple[dict[str, Any], Tags]:
    """The metadata fields of `Photo` and the EXIF tags, of a loaded file in any other format."""
    text = dict(getattr(file, "text", {}))
    # Pillow mixes a PNG's text into `info`, where it could pass for anything.
    info = {name: value for name, value in file.info.items() if not isinstance(value, str)}
    text.pop(PNG_XMP, None)
    for name in [name for name in text if name.startswith(_HEX_BLOCK)]:
        digits, field = "".join(text.pop(name).split()[2:]), name.removeprefix(_HEX_BLOCK).replace("APP1", "exif")
        if field in ("exif", "xmp"):
            with suppress(ValueError):
                info.setdefault(field, bytes.fromhex(digits))
    if file.format in ("JPEG", "MPO"):
        if info.get("comment"):
            text["Comment"] = info["comment"].decode("latin-1")
        if info.get("jfif_unit") not in (1, 2):  # With neither inches nor centimetres, Pillow makes up 72.
            info.pop("dpi", None)
    profile = info.get("icc_profile") or b""
    if not profile and "srgb" not in info and info.get("gamma", 0) > 0 and abs(info["gamma"] - 1 / 2.2) > 0.01:
        profile = gamma_profile(1 / info["gamma"], grey=Image.getmodebase(file.mode) == "L")
    tags = parse_exif(info.get("exif") or b"")
    fields = {
        "profile": profile,
        "xmp": info.get("xmp") or b"",
        "iptc": info.get("photoshop", {}).get(PHOTOSHOP_IPTC, b""),
        "text": text,
        "dpi": _valid_dpi(*info.get("dpi", (0, 0))) or _dpi_in(tags),
    }
    return fields, tags


def _dpi_in(tags: Tags) -> tuple[float, float] | None:
    inches = _INCHES_PER_UNIT.get(tags.first(Base.ResolutionUnit, 2))
    return _valid_dpi(tags.value(Base.XResolution), tags.value(Base.YResolution), inches) if inches else None


def _valid_dpi(x: object, y: object, inches: float = 1) -> tuple[float, float] | None:
    if isinstance(x, Real) and isinstance(y, Real) and all(1 <= float(dots) / inches < 2**16 - 1 for dots in (x, y)):
        return round(float(x) / inches, 2), round(float(y) / inches, 2)
    return None


def orientation_of(tags: Tags, packet: bytes) -> int:
    """EXIF's number for how the stored pixels are turned, where 1 is upright."""
    in_xmp = re.search(rb"tiff:Orientation(?:=[\"']|>)(\d)", packet)
    orientation = tags.first(Base.Orientation, int(in_xmp[1]) if in_xmp else 1)
    return orientation if isinstance(orientation, int) else 1


def exif_of(tags: Tags, sideways: bool) -> bytes:
    """The tags that describe the photo rather than its storage. ``sideways``: turning it upright swapped its sides."""
    if sideways:
        camera = tags.value(IFD.Exif, {})
        if Base.ExifImageWidth in camera and Base.ExifImageHeight in camera:
            width, height = camera[Base.ExifImageWidth], camera[Base.ExifImageHeight]
            camera[Base.ExifImageWidth], camera[Base.ExifImageHeight] = height, width
    _remove(tags, _STORAGE)
    return pack_tags(tags)


def tags_to_write(photo: Photo) -> Tags:
    tags = parse_exif(photo.exif)
    _remove(tags, _STORAGE)
    if photo.dpi:
        tags[Base.XResolution], tags[Base.YResolution] = (Tag(TiffTags.RATIONAL, IFDRational(x)) for x in photo.dpi)
        tags[Base.ResolutionUnit] = Tag(TiffTags.SHORT, 2)
    return tags


def without_location(photo: Photo) -> Photo:
    tags = parse_exif(photo.exif)
    if set(tags.value(IFD.GPSInfo, ())) <= {GPS.GPSVersionID}:  # What a camera without a position writes.
        tags.pop(IFD.GPSInfo, None)
    in_exif = _LOCATION_TAGS & tags.keys()
    _remove(tags, _LOCATION_TAGS)
    packet = xmp.without(photo.xmp, xmp.LOCATION)
    text = {name: value for name, value in photo.text.items() if not xmp.LOCATION.fullmatch(name)}
    exr = photo.exr
    in_exr = exr is not None and any(map(_LOCATION_ATTRIBUTE.match, exr.header))
    if exr is not None:
        exr = exr._replace(header={name: x for name, x in exr.header.items() if not _LOCATION_ATTRIBUTE.match(name)})
    if in_exif or in_exr or packet != photo.xmp or text != photo.text:
        notes.warning(GPS_NOTE)
    return replace(photo, exif=pack_tags(tags), xmp=packet, text=text, exr=exr)


def _remove(tags: Tags, numbers: set[Any]) -> None:
    for number in numbers & tags.keys():
        del tags[number]
