"""The folder that build_pairs.py writes and train_lora.py reads.

``settings.json`` says how it was made. ``pairs.json`` is written last, and lists the photos. Each hazy photo has a
PNG of one name in each of `LAYERS`, and each clear photo has one in ``clear``.
"""

from dataclasses import dataclass
from pathlib import Path

import torch

from data.photos import Photos
from engine.folder_settings import read_record

LAYERS = ("hazy", "initial", "detail", "confidence", "lost")
INDEX = "pairs.json"
# The two maps are stored as grey pictures, of which one channel is kept.
_CHANNELS = [*range(9), 9, 12]


@dataclass(frozen=True)
class PairSet:
    real: Photos
    """Scenes of 11 channels: `LAYERS` in order, with one channel for each of the last two."""
    clear: Photos


def read_pair_set(folder: Path, device: torch.device) -> PairSet:
    """Load a pair set, naming every missing, unreadable or mismatched file."""
    if not (folder / INDEX).is_file():
        raise FileNotFoundError(f"{folder} is not a finished pair set: run training/build_pairs.py with it as --out")
    index = read_record(folder / INDEX)
    long_side = read_record(folder / "settings.json")["long_side"]
    real = Photos.read([[folder / layer / name for layer in LAYERS] for name in index["hazy"]], long_side, device)
    for number, scene in enumerate(real.scenes):
        real.scenes[number] = scene[_CHANNELS]
    return PairSet(real, Photos.read([[folder / "clear" / name] for name in index["clear"]], long_side, device))
