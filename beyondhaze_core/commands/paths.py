"""Which files a command reads, and where their results go."""

from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from torch import Tensor

from ..files.exr import read_exr_depth
from ..files.photos import SUFFIXES, list_photos, read_photo
from ..files.profiles import in_srgb
from ..files.suffixes import READ_ONLY, VIDEO, is_video
from ..imaging.tensors import colors
from .running import say

_CLUTTER = ("thumbs.db", "desktop.ini")


def photos_at(path: Path, recursive: bool = False, videos: bool = False, apart: Collection[Path] = ()) -> list[Path]:
    """The file at ``path``, or those in that folder: its photos, then its ``videos``, then each subfolder's.

    A ``recursive`` search enters no hidden folder, no link, and none of the folders ``apart``.
    """
    if not path.is_dir():
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder {path}")
        return [path]
    found, others, folders = [], [], [path]
    excluded = {identity(folder) for folder in apart if folder.is_dir()}
    while folders:
        folder = folders.pop()
        files = list_photos(folder) + list_photos(folder, VIDEO if videos else ())
        rest = sorted(set(folder.iterdir()).difference(files))
        rest = [other for other in rest if not other.name.startswith(".") and other.name.lower() not in _CLUTTER]
        inner = [other for other in rest if recursive and other.is_dir() and not other.is_symlink()]
        folders += [other for other in reversed(inner) if identity(other) not in excluded]
        found += files
        others += [other for other in rest if other not in inner]
    if others:
        names = ", ".join(str(other.relative_to(path)) for other in others[:3])
        more = f" and {len(others) - 3} more" if len(others) > 3 else ""
        hint = "; --recursive enters subfolders" if not recursive and any(map(Path.is_dir, others)) else ""
        say(f"note: left out of {path}, as not photos{' or videos' * videos}: {names}{more}{hint}")
    if not found:
        raise ValueError(f"{path} has no photos{' or videos' * videos}")
    return found


def read_picture(path: Path) -> Tensor:
    """In sRGB, with its alpha."""
    return in_srgb(read_photo(path))


def read_depth(path: Path) -> Tensor:
    """As stored: a map's numbers are not colours, whatever profile an editor gave it. They may have any scale."""
    if path.suffix.lower() != ".exr":
        return read_photo(path).image
    with path.open("rb") as stream:
        try:
            return read_exr_depth(stream, path)
        except ValueError as error:
            raise ValueError(f"{path} cannot be read: {error}") from error


def read_mask(path: Path) -> Tensor:
    """White is 1. Transparent is 0, whatever colour is stored under it."""
    image = read_photo(path).image
    if image.amax() > 1.01:
        raise ValueError(f"{path} is a mask, and its values reach {image.amax():g}: scale them to 0..1")
    mask = colors(image).mean(1, keepdim=True)
    return mask * image[:, -1:] if image.shape[1] in (2, 4) else mask


class MatchedPictures:
    """The picture that goes with each photo: none, the same one, or its namesake in a folder.

    With ``tree``, the top of the photos' folders, a namesake lies in the same subfolder of ``path`` as its photo.
    """

    def __init__(
        self, path: Path | None, read: Callable[[Path], Tensor] = read_picture, tree: Path | None = None
    ) -> None:
        self.path, self._read, self._tree = path, read, tree
        self.files = [] if path is None else photos_at(path, recursive=tree is not None)
        self._shared = read(path) if path is not None and not path.is_dir() else None
        self._known = set(self.files)
        self._stems: dict[Path, list[Path]] = defaultdict(list)
        for file in self.files:
            self._stems[file.parent / file.stem].append(file)

    @classmethod
    def of(cls, options: Namespace, name: str, read: Callable[[Path], Tensor] = read_picture) -> MatchedPictures:
        """Those that the option ``name`` gives."""
        return cls(getattr(options, name), read, options.input if options.recursive else None)

    def _namesakes(self, photo: Path) -> list[Path]:
        """The same name, or else the same but for the suffix. A result named a.jpg.png goes with a.jpg."""
        if self.path is None:
            return []
        folder = self.path / _subfolder(photo, self._tree)
        whole, stem = folder / photo.name, folder / photo.stem
        return [name for name in (whole, stem) if name in self._known][:1] or self._stems[whole] or self._stems[stem]

    def has(self, photo: Path) -> bool:
        return self._shared is not None or bool(self._namesakes(photo))

    def read(self, photo: Path) -> Tensor | None:
        if self.path is None or self._shared is not None:
            return self._shared
        if len(found := self._namesakes(photo)) != 1:
            raise ValueError(f"{self.path} has {'several pictures' if found else 'no picture'} named like {photo}")
        return self._read(found[0])


def targets(source: Path, photos: Sequence[Path], output: Path, file_format: str | None) -> list[Path]:
    """A path for each photo. ``output`` is a file if it has a known suffix, and otherwise a folder."""
    if ".." in output.parts:  # The system cannot follow new/../photos until new exists, and by then it is too late.
        output = output.resolve()
    own = VIDEO if is_video(source) and not source.is_dir() else SUFFIXES
    if output.suffix.lower() in (*SUFFIXES, *VIDEO) and not output.is_dir():
        if source.is_dir():
            raise ValueError(f"{source} is a folder, so {output} must be one too")
        if output.suffix.lower() in own:
            return [output]
    if output.is_file():
        raise ValueError(f"{output} is a file, where a folder or a picture's name is needed")
    if not source.is_dir() and not output.is_dir() and (output.suffix[1:].isalpha() or is_video(output)):
        raise ValueError(f"{output} must be a folder, or end in one of {', '.join(own)}")
    if source.is_dir() and output.is_dir() and output.samefile(source):
        raise ValueError(f"{output} holds the inputs: write to another folder")
    contested, paths = contested_photos(photos, file_format), []
    for photo in photos:
        name = _short_name(photo, file_format)
        shared = photo in contested and name != photo.name
        paths.append(output / _subfolder(photo, source) / (photo.name + Path(name).suffix if shared else name))
    return paths


def contested_photos(photos: Sequence[Path], file_format: str | None) -> set[Path]:
    """Those that would give their result the same name as another, as a.jpg and a.png do with a.png."""
    names = {photo: (photo.parent, _short_name(photo, file_format).casefold()) for photo in photos}
    uses = Counter(names.values())
    return {photo for photo, name in names.items() if uses[name] > 1}


def _short_name(photo: Path, file_format: str | None) -> str:
    if is_video(photo):
        return photo.name
    return photo.stem + (f".{file_format}" if file_format else READ_ONLY.get(photo.suffix.lower(), photo.suffix))


def _subfolder(photo: Path, top: Path | None) -> Path:
    return Path() if top is None else photo.relative_to(top).parent


def identity(path: Path) -> tuple[int, int]:
    """The same for every name and link of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino
