"""HEIC, through pillow-heif, and what its sibling AVIF needs beyond Pillow: more than 8 bits, and coded colours."""

import re
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from ..imaging.tensors import check_size
from .photo import notes
from .profiles import srgb_curve_profile

_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
# By their numbers in ITU-T H.273: the chromaticities of BT.2020 and Display P3, and the two HDR curves.
_PRIMARIES = {9: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046), 12: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)}
_HDR_CURVES = {16: "PQ", 18: "HLG"}


def is_heic(head: bytes) -> bool:
    """A phone may name one .jpg, so its first 32 bytes decide."""
    return head[4:8] == b"ftyp" and head[8:12] in _HEIC_BRANDS and b"avif" not in head


def read_heic(data: bytes, path: Path) -> tuple[np.ndarray, dict[str, Any]]:
    """Upright pixels, and the metadata under Pillow's names."""
    import pillow_heif

    try:
        file = pillow_heif.open_heif(data, convert_hdr_to_8bit=False)
        check_size(file.size[1], file.size[0], "it")
        pixels = np.asarray(file)
    except (EOFError, RuntimeError) as error:
        raise ValueError(str(error).strip()) from error
    if len(file) > 1:
        notes.warning("%s has several pictures, and only the main one is read", path)
    if file.premultiplied_alpha:
        top = np.iinfo(pixels.dtype).max
        straight = (pixels[..., :-1] * (top / pixels[..., -1:].clip(1))).clip(0, top).round()
        pixels = np.dstack([straight.astype(pixels.dtype), pixels[..., -1]])
    codes = file.info.get("nclx_profile") or {}
    coded = _coded_profile(codes.get("color_primaries", 0), codes.get("transfer_characteristics", 0))
    return pixels, file.info | {"icc_profile": file.info.get("icc_profile") or coded}


def deep_avif(data: bytes) -> np.ndarray | None:
    """The pixels of a 10-bit or 12-bit AVIF, scaled to 16."""
    settings = re.search(b"av1C\x81.(.)", data, re.DOTALL)
    if settings is None or not settings[1][0] & 0x40:
        return None
    pixels, top = imagecodecs.avif_decode(data), 4095 if settings[1][0] & 0x20 else 1023
    return np.rint(pixels * np.float32(65535 / top)).astype(np.uint16)


def avif_profile(data: bytes) -> bytes:
    codes = re.search(b"colrnclx\0(.)\0(.)", data, re.DOTALL)
    return _coded_profile(codes[1][0], codes[2][0]) if codes else b""


def _coded_profile(primaries: int, curve: int) -> bytes:
    """The ICC profile for a file that names its colours by number."""
    if curve in _HDR_CURVES:
        raise ValueError(f"it is HDR ({_HDR_CURVES[curve]}), whose values look like haze: export it as EXR, or as SDR")
    return srgb_curve_profile(_PRIMARIES[primaries]) if primaries in _PRIMARIES else b""
