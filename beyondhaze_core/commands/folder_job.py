"""Taking each photo through a function and writing the results, without losing a file on the way."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from ..files.photos import Photo, read_photo, write_photo
from ..progress import Progress
from .paths import MatchedPictures, identity, photos_at, targets
from .running import Failures, say, start_work


@dataclass(frozen=True)
class Item:
    number: int
    path: Path
    image: Tensor
    matched: Tensor | None
    progress: Progress


Process = Callable[[Item], dict[str, Tensor]]
"""Gives pictures by the name of the option that says where they go. The result itself is ``output``."""


class FolderJob:
    """Made before any model loads, so that a wrong path is reported at once."""

    def __init__(self, options: Namespace, matched: Path | None) -> None:
        self._options, self._photos, self._matched = options, photos_at(options.input), MatchedPictures(matched)
        self._targets = {
            name: targets(options.input, self._photos, path, options.format if name == "output" else "png")
            for name in ("output", *options.extras)
            if (path := getattr(options, name)) is not None
        }
        uses: dict[Path, Path] = {}
        for paths in self._targets.values():
            for path in paths:
                if uses.setdefault(path.resolve(), path) is not path:
                    raise ValueError(f"Two results would be written to {path}: give each its own file or folder")
        self._untouchable = {identity(path) for path in (*self._photos, *self._matched.files) if path.exists()}

    def run(self, process: Process) -> bool:
        failures, done = Failures(), 0
        with start_work(len(self._photos)) as bar:
            for number, path in enumerate(self._photos):

                def progress(share: float, finished: int = number) -> None:
                    bar.update(finished + min(share, 1) - bar.n)

                with failures.noted(path):
                    done += self._run_one(number, process, progress)
        kept = len(self._photos) - done - failures.count
        counts = {"written": done, "already there": kept, "failed": failures.count}
        say(f"{self._options.output}: " + ", ".join(f"{count} {word}" for word, count in counts.items() if count))
        return not failures.count

    def _run_one(self, number: int, process: Process, progress: Progress) -> bool:
        wanted = {name: paths[number] for name, paths in self._targets.items() if self._may_write(paths[number])}
        if not wanted:
            return False
        path = self._photos[number]
        photo = read_photo(path)
        pictures = process(Item(number, path, photo.image, self._matched.read(path), progress))
        bits = self._options.bits or photo.bits
        for name, target in wanted.items():
            metadata = photo if name == "output" else Photo(photo.image)
            write_photo(target, replace(metadata, image=pictures[name], bits=bits))
            self._untouchable.add(identity(target))
        return True

    def _may_write(self, target: Path) -> bool:
        if not target.exists():
            return True
        if identity(target) in self._untouchable:
            raise FileExistsError(f"{target} is an input or another result of this run, and is never overwritten")
        if not (self._options.overwrite or self._options.skip_existing):
            raise FileExistsError(f"{target} exists: add --overwrite to replace it, or --skip-existing to keep it")
        return self._options.overwrite
