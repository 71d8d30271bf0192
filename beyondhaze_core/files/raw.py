"""Camera raw files, developed by LibRaw through the optional rawpy."""

import sys
from typing import IO, BinaryIO, cast

import numpy as np
from PIL.ExifTags import IFD, Base

from ..imaging.tensors import check_size
from .exif import Tags, is_tiff, read_tags

# The other tags describe the sensor's data, and would make a result pass for a raw file.
_OF_THE_PHOTO = (
    *(Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright, Base.ImageDescription),
    *(IFD.Exif, IFD.GPSInfo),
)
_SRGB_CURVE = (2.4, 12.92)


def develop(stream: IO[bytes]) -> tuple[np.ndarray, Tags]:
    """Upright 16-bit sRGB, with the camera's white balance and exposure, and the EXIF of a TIFF-based file."""
    try:
        import rawpy
    except ImportError as error:
        raise ValueError(
            "it is a camera raw file, which needs the raw extra. "
            f'In BeyondHaze\'s folder, run: "{sys.executable}" -m pip install ".[raw]"'
        ) from error
    try:
        stream.seek(0)
        with rawpy.imread(cast(BinaryIO, stream)) as raw:
            check_size(raw.sizes.raw_height, raw.sizes.raw_width, "it")
            pixels = raw.postprocess(use_camera_wb=True, no_auto_bright=True, gamma=_SRGB_CURVE, output_bps=16)
    except rawpy.LibRawError as error:
        cause = "".join(part.decode() if isinstance(part, bytes) else str(part) for part in error.args)
        raise ValueError(f"it is not a whole camera raw file that LibRaw knows: {cause}") from error
    stream.seek(0)
    tags = read_tags(stream) if is_tiff(stream.read(4)) else Tags()
    for number in tags.keys() - set(_OF_THE_PHOTO):
        del tags[number]
    tags.value(IFD.Exif, {}).pop(Base.MakerNote, None)  # It holds previews, and can outgrow a JPEG's EXIF.
    return pixels, tags
