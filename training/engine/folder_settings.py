"""Ties an output folder to the data and settings that began it, so that resuming never mixes two jobs."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from beyondhaze_core.files.atomic import replacing

VERSION = 1
RUN_RECORD = "run.json"
_FILE_BROWSERS_OWN = ("thumbs.db", "desktop.ini")


def fingerprint(path: Path) -> str:
    """A short hash of a file's contents."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()[:10]


def describe(setting: Any) -> Any:
    """``setting`` as plain JSON. A file or folder is known by its contents, so it may be moved or renamed."""
    if isinstance(setting, Mapping):
        return {name: describe(value) for name, value in setting.items()}
    if isinstance(setting, list | tuple):
        return [describe(value) for value in setting]
    if not isinstance(setting, Path):
        return setting if isinstance(setting, int | float | None) else str(setting)
    if setting.is_file():
        return f"file {fingerprint(setting)}"
    if setting.is_dir():
        files = sorted((path.relative_to(setting).as_posix(), fingerprint(path)) for path in _data_files(setting))
        return f"{len(files)}-file folder {hashlib.sha256(json.dumps(files).encode()).hexdigest()[:10]}"
    return setting.as_posix()


def _data_files(folder: Path) -> Iterator[Path]:
    """The files under ``folder``, less the hidden ones and any training run that is kept there."""
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name.lower() in _FILE_BROWSERS_OWN:
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not (path / RUN_RECORD).exists():
            yield from _data_files(path)


def write_record(path: Path, record: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps({"version": VERSION, **record}, indent=1) + "\n", encoding="utf-8")


def read_record(path: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = {**json.loads(path.read_text(encoding="utf-8"))}
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    if record.pop("version", 0) > VERSION:
        raise ValueError(f"{path} is from a newer BeyondHaze: update to open it")
    return record


def check_record(path: Path, settings: dict[str, Any]) -> None:
    """Refuse ``settings`` that differ from those recorded in ``path``."""
    # A setting that the record lacks was added to the script after the folder was begun.
    earlier = settings | read_record(path)
    changes = [f"{name} {earlier[name]}, not {new}" for name, new in settings.items() if earlier[name] != new]
    if changes:
        raise ValueError(f"{path.parent} was begun with {'; '.join(changes)}: choose a new --out")


def claim(path: Path, settings: dict[str, Any]) -> None:
    """Record ``settings`` in ``path``, or check them against those already there."""
    if path.exists():
        check_record(path, settings)
    else:
        write_record(path, settings)
