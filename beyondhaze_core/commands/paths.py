"""Which files a command reads, and where their results go."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from torch import Tensor

from ..files.photos import SUFFIXES, list_photos, read_photo
from ..files.profiles import in_srgb
from ..imaging.tensors import colors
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


def read_picture(path: Path) -> Tensor:
    """In sRGB, with its alpha."""
    return in_srgb(read_photo(path))


def read_values(path: Path) -> Tensor:
    """As stored: a map's numbers are not colours, whatever profile an editor gave it."""
    return read_photo(path).image


def read_mask(path: Path) -> Tensor:
    """White is 1. Transparent is 0, whatever colour is stored under it."""
    image = read_values(path)
    mask = colors(image).mean(1, keepdim=True)
    return mask * image[:, -1:] if image.shape[1] in (2, 4) else mask


class MatchedPictures:
    """The picture that goes with each photo: none, the same one, or its namesake in a folder."""

    def __init__(self, path: Path | None, read: Callable[[Path], Tensor] = read_picture) -> None:
        self.path, self._read = path, read
        self.files = [] if path is None else photos_at(path)
        self._shared = read(path) if path is not None and not path.is_dir() else None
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
        return self._read(found[0])


def targets(source: Path, photos: Sequence[Path], output: Path, file_format: str | None) -> list[Path]:
    """A path for each photo. ``output`` is a file if it has a picture's suffix, and otherwise a folder."""
    if ".." in output.parts:  # The system cannot follow new/../photos until new exists, and by then it is too late.
        output = output.resolve()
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
    contested, paths = contested_names(photos, file_format), []
    for photo in photos:
        name = _short_name(photo, file_format)
        shared = name.casefold() in contested and name != photo.name
        paths.append(output / (photo.name + Path(name).suffix if shared else name))
    return paths


def contested_names(photos: Sequence[Path], file_format: str | None) -> set[str]:
    """Lower-case names that several photos would give their result, as a.jpg and a.png do with a.png."""
    uses = Counter(_short_name(photo, file_format).casefold() for photo in photos)
    return {name for name, count in uses.items() if count > 1}


def _short_name(photo: Path, file_format: str | None) -> str:
    return f"{photo.stem}.{file_format}" if file_format else photo.name


def identity(path: Path) -> tuple[int, int]:
    """The same for every name and link of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino
