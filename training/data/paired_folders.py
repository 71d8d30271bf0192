"""Finds hazy and clear photos of the same scenes, in the layouts that data sets come in.

hazy/a.jpg                 clear/a.png               plain folders
hazy/01_outdoor_hazy.jpg   GT/01_outdoor_GT.jpg      O-HAZE, I-HAZE, Dense-Haze
01_hazy.png                01_GT.png                 NH-HAZE
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from beyondhaze_core.files import list_photos
from data.photos import LONG_SIDE, Photos, raise_all

_ROLES = {"hazy": "hazy", "clear": "clear", "gt": "clear"}
_ROLE_SUFFIX = re.compile(rf"[_\- ]({'|'.join(_ROLES)})$")


class Pair(NamedTuple):
    hazy: Path
    clear: Path


def read_pairs(folders: Sequence[Path], long_side: int = LONG_SIDE) -> Photos:
    """Every pair in ``folders``, with the hazy photo in channels 0 to 2 and the clear one in 3 to 5."""
    return Photos.read(find_pairs(folders), long_side)


def find_pairs(folders: Sequence[Path]) -> list[Pair]:
    """The pairs in ``folders``, in order of name. Names every file that has no single partner."""
    pairs, faults = [], []
    for folder in folders:
        for _, scene in sorted(_scenes(folder).items()):
            if len(scene["hazy"]) == len(scene["clear"]) == 1:
                pairs.append(Pair(scene["hazy"][0], scene["clear"][0]))
                continue
            for role, other in (("hazy", "clear"), ("clear", "hazy")):
                if len(scene[role]) > 1:
                    faults.append(" and ".join(map(str, scene[role])) + f" are {role} photos of the same name")
                elif scene[role] and not scene[other]:
                    faults.append(f"{scene[role][0]} has no {other} partner")
    raise_all(faults)
    return pairs


def _scenes(folder: Path) -> dict[str, dict[str, list[Path]]]:
    """The files of each scene by role."""
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder")
    inner = [path for path in sorted(folder.iterdir()) if path.is_dir() and not path.name.startswith((".", "__"))]
    files = [
        (path, _ROLES[sub.name.lower()]) for sub in inner if sub.name.lower() in _ROLES for path in list_photos(sub)
    ]
    files += [(path, _ROLES[end[1]]) for path in list_photos(folder) if (end := _ROLE_SUFFIX.search(path.stem.lower()))]
    # An unpacked archive wraps the set in one more folder. Among several, one may be a test split: the user chooses.
    if not files and len(inner) == 1:
        return _scenes(inner[0])
    if not files:
        choice = f" Name one of its folders: {', '.join(path.name for path in inner)}." if inner else ""
        raise ValueError(
            f"{folder} has no pairs: it needs hazy/ beside clear/ or GT/, or files such as 01_hazy.png and 01_GT.png."
            + choice
        )
    scenes: dict[str, dict[str, list[Path]]] = defaultdict(lambda: {"hazy": [], "clear": []})
    for path, role in files:
        scenes[_ROLE_SUFFIX.sub("", path.stem.lower())][role].append(path)
    return scenes
