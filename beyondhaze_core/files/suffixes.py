"""The kinds of file that are read but have no entry in `encoding.FORMATS`. Naming them loads no library."""

from pathlib import Path

VIDEO = (".mp4", ".m4v", ".mov", ".mkv")
HEIC = (".heic", ".heif", ".hif")
RAW = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc", ".mef", ".mos"),
    *(".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)
READ_ONLY = dict.fromkeys((*HEIC, ".avif"), ".png") | dict.fromkeys(RAW, ".tif")
"""Photo formats that are not written, and for each the one that loses nothing of it."""


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO
