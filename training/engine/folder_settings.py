"""Ties an output folder to the settings that began it, so that resuming never mixes two jobs."""

import hashlib
import json
from pathlib import Path
from typing import Any

from beyondhaze_core.files.atomic import replacing

VERSION = 1


def fingerprint(path: Path) -> str:
    """A short hash of a file's contents."""
    return hashlib.sha256(path.read_bytes()).hexdigest()[:10]


def write_record(path: Path, record: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps({"version": VERSION, **record}, indent=1) + "\n", encoding="utf-8")


def read_record(path: Path) -> dict[str, Any]:
    record: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    if record.pop("version", 0) > VERSION:
        raise ValueError(f"{path} is from a newer BeyondHaze: update to open it")
    return record


def claim(path: Path, settings: dict[str, Any]) -> None:
    """Record ``settings`` in ``path``, or check them against those already there."""
    if not path.exists():
        write_record(path, settings)
        return
    earlier = read_record(path)
    changes = [f"{name} {earlier.get(name)}, not {new}" for name, new in settings.items() if earlier.get(name) != new]
    if changes:
        raise ValueError(f"{path.parent} was begun with {'; '.join(changes)}: choose a new --out")
