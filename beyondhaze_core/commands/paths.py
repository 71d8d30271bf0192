"""Which files a command reads, and where their results go."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from ..files.photos import SUFFIXES, list_photos, read_photo
from .running import say

_CLUTTER = ("thumbs.db", "desktop.ini")


def photos_at(path: Path) -> list[Path]:
    """The photo at ``path``, or those in that folder."""
    if not path.is_dir():
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder {path}")
        return [path]
    photos = list_photos(path)
    others = sorted(other.name for other in set(path.iterdir()).difference(photos))
    if others := [name for name in others if not name.startswith(".") and name.lower() not in _CLUTTER]:
        more = f" and {len(others) - 3} more" if len(others) > 3 else ""
        say(f"note: left out of {path}, as not JPEG, PNG, TIFF, WebP or BMP: {', '.join(others[:3])}{more}")
    if not photos:
        raise ValueError(f"{path} has no photos")
    return photos


class MatchedPictures:
    """The picture that goes with each photo: none, the same one, or its namesake in a folder."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.files = [] if path is None else photos_at(path)
        self._shared = read_photo(path).image if path is not None and not path.is_dir() else None
        self._names = {file.name: file for file in self.files}
        self._stems: dict[str, list[Path]] = defaultdict(list)
        for file in self.files:
            self._stems[file.stem].append(file)

    def _namesakes(self, photo: Path) -> list[Path]:
        """The same name, or else the same but for the suffix. A result named a.jpg.png goes with a.jpg."""
        exact = self._names.get(photo.name) or self._names.get(photo.stem)
        return [exact] if exact else self._stems[photo.name] or self._stems[photo.stem]

    def has(self, photo: Path) -> bool:
        return self._shared is not None or bool(self._namesakes(photo))

    def read(self, photo: Path) -> Tensor | None:
        if self.path is None or self._shared is not None:
            return self._shared
        if len(found := self._namesakes(photo)) != 1:
            raise ValueError(f"{self.path} has {'several pictures' if found else 'no picture'} named like {photo}")
        return read_photo(found[0]).image


def targets(source: Path, photos: Sequence[Path], output: Path, file_format: str | None) -> list[Path]:
    """A path for each photo. ``output`` is a file if it has a picture's suffix, and otherwise a folder."""
    if output.suffix.lower() in SUFFIXES and not output.is_dir():
        if source.is_dir():
            raise ValueError(f"{source} is a folder, so {output} must be one too")
        return [output]
    if output.is_file():
        raise ValueError(f"{output} is a file, where a folder or a picture's name is needed")
    if not source.is_dir() and not output.is_dir() and output.suffix[1:].isalpha():
        raise ValueError(f"{output} must be a folder, or end in one of {', '.join(SUFFIXES)}")
    if source.is_dir() and output.is_dir() and output.samefile(source):
        raise ValueError(f"{output} holds the inputs: write to another folder")
    suffixes = [f".{file_format}" if file_format else photo.suffix for photo in photos]
    short = [photo.stem + suffix for photo, suffix in zip(photos, suffixes, strict=True)]
    uses = Counter(name.casefold() for name in short)
    return [
        output / (name if uses[name.casefold()] == 1 or name == photo.name else photo.name + suffix)
        for photo, name, suffix in zip(photos, short, suffixes, strict=True)
    ]


def identity(path: Path) -> tuple[int, int]:
    """The same for every name and link of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino
