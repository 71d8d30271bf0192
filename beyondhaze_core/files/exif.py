"""The tags of a TIFF file, and of an EXIF block, which is a TIFF file without pixels.

Pillow's `Image.Exif` guesses each tag's type when it writes, and turns text that is not ASCII into question marks.
Its lower layer, used here, lets every tag keep the type and the bytes that it came with.
"""

import io
import struct
from contextlib import suppress
from typing import IO, Any, NamedTuple

from PIL import TiffTags
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import PREFIXES, ImageFileDirectory_v2

JPEG_PREFIX = b"Exif\0\0"

# A group of tags that Pillow has no table for, so that it converts no value.
_AS_STORED = 0
_NESTED = {None: (IFD.Exif, IFD.GPSInfo), IFD.Exif: (IFD.Interop,)}


class Tag(NamedTuple):
    type: int
    value: Any
    """Bytes for text, a tuple for several numbers, and `Tags` for a nested directory."""


class Tags(dict[int, Tag]):
    """One directory of tags, by number."""

    byte_order = b"II"
    """Kept from the source, since maker notes and comments are opaque bytes in that order."""
    next_page = 0
    """Where the next directory starts, or 0."""

    def value(self, number: int, default: Any = None) -> Any:
        return self[number].value if number in self else default

    def first(self, number: int, default: Any = None) -> Any:
        """The value of a tag that may have one for each channel."""
        value = self.value(number, default)
        return value[0] if isinstance(value, tuple) else value


def is_tiff(head: bytes) -> bool:
    return head[:4] in PREFIXES


def read_tags(stream: IO[bytes], page: int | None = None) -> Tags:
    """The first directory of a TIFF file, or the one at the offset ``page``."""
    stream.seek(0)
    header = stream.read(16)
    header = header if 43 in header[2:4] else header[:8]  # 43 marks a BigTIFF.
    return _read_directory(stream, header, page or ImageFileDirectory_v2(header).next, None)


def _read_directory(stream: IO[bytes], header: bytes, offset: int, parent: Any) -> Tags:
    directory, tags = ImageFileDirectory_v2(header, group=_AS_STORED), Tags()
    stream.seek(offset)
    directory.load(stream)
    tags.byte_order, tags.next_page = header[:2], directory.next
    for number, value in directory.items():
        kind = directory.tagtype[number]
        if number in _NESTED.get(parent, ()):
            if isinstance(value, int) and value > 0:
                tags[number] = Tag(TiffTags.LONG, _read_directory(stream, header, value, number))
        elif kind <= TiffTags.DOUBLE and value != ():  # The later types are offsets into the file.
            tags[number] = Tag(kind, value.encode("latin-1") if isinstance(value, str) else value)
    return tags


def parse_exif(block: bytes) -> Tags:
    """No tags, if the block is empty or is not EXIF at all."""
    with suppress(SyntaxError, struct.error):
        return read_tags(io.BytesIO(block.removeprefix(JPEG_PREFIX)))
    return Tags()


def pack_tags(tags: Tags) -> bytes:
    """An EXIF block. If there is a StripOffsets tag, it points to the end, where a TIFF file's pixels then go."""
    if not tags:
        return b""
    header = tags.byte_order + struct.pack("<HL" if tags.byte_order == b"II" else ">HL", 42, 8)
    return header + _pack_directory(tags, header, len(header))


def _pack_directory(tags: Tags, header: bytes, offset: int) -> bytes:
    directory = ImageFileDirectory_v2(header, group=_AS_STORED)
    for number, (kind, value) in tags.items():
        directory.tagtype[number] = kind
        directory[number] = 0 if isinstance(value, Tags) else value
    end, nested = offset + len(directory.tobytes(offset)), b""
    for number, (_, value) in tags.items():
        if isinstance(value, Tags):
            directory[number] = end + len(nested)
            nested += _pack_directory(value, header, end + len(nested))
    if Base.StripOffsets in tags:
        directory[Base.StripOffsets] = len(nested)  # Pillow counts it from the end of the directory.
    return directory.tobytes(offset) + nested
