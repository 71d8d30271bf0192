"""Taking each photo or video through a function and writing the results, without losing a file on the way."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..files.atomic import clear_drafts
from ..files.encoding import FORMATS
from ..files.photo import Photo, notes
from ..files.photos import as_written, read_photo, write_photo
from ..files.profiles import in_srgb, with_result
from ..files.suffixes import is_video
from ..progress import Progress, silent
from .item import Item, Process
from .paths import MatchedPictures, contested_photos, identity, photos_at, targets
from .running import Failures, say, start_work

# Another device, or another number of threads, can round a value the other way.
_SAME_PICTURE = 1.5 / 255


class FolderJob:
    """Made before any model loads, so that a wrong path is reported at once.

    ``matched`` are the masks and maps that go with each photo. They reach `Item.matched` under the same names.
    """

    def __init__(self, options: Namespace, **matched: MatchedPictures) -> None:
        places = {name: place for name in ("output", *options.extras) if (place := getattr(options, name)) is not None}
        apart = [*places.values(), *(pictures.path for pictures in matched.values() if pictures.path)]
        self._options, self._matched = options, matched
        self._photos = photos_at(options.input, options.recursive, options.videos, apart)
        if not options.videos and is_video(self._photos[0]):
            raise ValueError(f"{options.input} is a video, and {options.command} takes only photos")
        self._firsts = {photo.parent: number for number, photo in reversed(list(enumerate(self._photos)))}
        self._targets: dict[str, list[Path]] = {}
        self._contested: set[Path] = set()
        for name, place in places.items():
            file_format = options.format if name == "output" else "png"
            paths = self._targets[name] = targets(options.input, self._photos, place, file_format)
            contested = contested_photos(self._photos, file_format)
            self._contested.update(
                path
                for photo, path in zip(self._photos, paths, strict=True)
                if photo in contested and path.stem == photo.stem and not is_video(photo)
            )
        uses: dict[Path, Path] = {}
        for paths in self._targets.values():
            for path in paths:
                if uses.setdefault(path.resolve(), path) is not path:
                    raise ValueError(f"Two results would be written to {path}: give each its own file or folder")
        inputs = [*self._photos, *(file for pictures in matched.values() for file in pictures.files)]
        self._untouchable = {identity(path) for path in inputs if path.exists()}

    def run(self, process: Process, catch_up: Callable[[Item], object] | None = None) -> bool:
        """If ``process`` remembers earlier photos, ``catch_up`` is given those that are skipped, in its place."""
        for folder in {path.parent for paths in self._targets.values() for path in paths}:
            clear_drafts(folder)
        failures, done, unseen = Failures(), 0, 0
        with start_work(len(self._photos)) as bar:
            for number, path in enumerate(self._photos):

                def progress(share: float, finished: int = number) -> None:
                    bar.update(finished + min(share, 1) - bar.n)

                with failures.noted(path):
                    places = {name: paths[number] for name, paths in self._targets.items()}
                    kept = {name for name, target in places.items() if not self._may_write(target)}
                    if len(kept) == len(places) and self._contested.isdisjoint(places.values()):
                        continue
                    if is_video(path):
                        self._run_video(path, places, kept, process, progress, bar)
                        done += 1
                        continue
                    skipped, unseen = range(max(unseen, self._firsts[path.parent]), number), number + 1
                    if catch_up is not None:
                        for earlier in skipped:
                            with suppress(OSError, ValueError):  # An unbroken run goes past a bad frame too.
                                catch_up(self._read(earlier, silent)[1])
                    done += self._store(self._results(number, process, progress), places, kept)
        counts = {"written": done, "already there": len(self._photos) - done - failures.count, "failed": failures.count}
        say(f"{self._options.output}: " + ", ".join(f"{count} {word}" for word, count in counts.items() if count))
        return not failures.count

    def _run_video(
        self, path: Path, places: dict[str, Path], kept: set[str], process: Process, progress: Progress, bar: tqdm
    ) -> None:
        from .video_job import process_video  # Here, so that photos do not wait for FFmpeg to load.

        if kept:
            raise FileExistsError(
                f"{places[min(kept)]} exists, and a video's results are only made together: use --overwrite"
            )
        label = partial(bar.set_description_str, refresh=False)
        try:
            process_video(path, places, process, self._matched_with(path), self._options, progress, label)
        finally:
            label("")
        self._untouchable.update(map(identity, places.values()))

    def _matched_with(self, path: Path) -> dict[str, Any]:
        return {name: pictures.read(path) for name, pictures in self._matched.items()}

    def _read(self, number: int, progress: Progress) -> tuple[Photo, Item]:
        path = self._photos[number]
        photo, place = read_photo(path), number - self._firsts[path.parent]
        above_white = self._options.above_white and photo.linear and bool(photo.image.amax() > 1.01)
        image = in_srgb(photo, above_white)
        # `with_result` compares a converted picture with its result.
        matched, disposable = self._matched_with(path), image is photo.image
        return photo, Item(path.parent, place, path, image, matched, progress, above_white, disposable)

    def _results(self, number: int, process: Process, progress: Progress) -> dict[str, Photo]:
        photo, item = self._read(number, progress)
        pictures = {name: picture for name, picture in process(item).items() if name in self._targets}
        bits = self._options.bits or photo.bits
        output = replace(with_result(photo, item.image, pictures["output"], overwrite=True), bits=bits)
        # In a float file, a map's numbers are stored as they are. Only pictures are turned into light.
        maps = {
            name: Photo(
                pictures[name], bits, linear=pictures[name].shape[1] == 1 and _holds_floats(paths[number], bits)
            )
            for name, paths in self._targets.items()
        }
        return maps | {"output": output}

    def _store(self, results: dict[str, Photo], places: dict[str, Path], kept: set[str]) -> bool:
        """Whether anything was written. The files that are kept must be of the same picture as those beside them."""
        options, written = self._options, False
        for name in kept:
            _check_holds(places[name], results[name])
        for name, target in places.items():
            if name in kept:
                continue
            if options.bits and options.bits > (kind := FORMATS[target.suffix.lower()]).bits:
                notes.warning("%s holds only %d bits; a TIFF keeps %d", kind.name, kind.bits, options.bits)
            try:
                write_photo(target, results[name], keep_gps=options.keep_gps, overwrite=options.overwrite)
            except FileExistsError:
                if self._may_write(target):
                    raise
                _check_holds(target, results[name])  # Another run has written it meanwhile.
            else:
                self._untouchable.add(identity(target))
                written = True
        return written

    def _may_write(self, target: Path) -> bool:
        if not target.exists():
            return True
        if identity(target) in self._untouchable:
            raise FileExistsError(f"{target} is an input or another result of this run, and is never overwritten")
        if not (self._options.overwrite or self._options.skip_existing):
            raise FileExistsError(f"{target} exists: add --overwrite to replace it, or --skip-existing to keep it")
        return self._options.overwrite


def _holds_floats(target: Path, bits: int) -> bool:
    return FORMATS[target.suffix.lower()].depth(bits) == 32


def _check_holds(target: Path, result: Photo) -> None:
    stored = read_photo(target)
    expected = as_written(target, replace(result, bits=stored.bits))
    if stored.image.shape != expected.shape or not expected.allclose(
        stored.image, stored.linear * _SAME_PICTURE, _SAME_PICTURE
    ):
        raise FileExistsError(
            f"{target} was made from another photo or with other settings: use --overwrite, or another folder"
        )
