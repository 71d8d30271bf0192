"""Distance labels from marked points, which teach a regression on DINOv2's patch features.

In a marks file, a photo has four rows of five marks at the centres of a grid: 0 (nearest) to 8 (the far horizon),
9 for sky, and - where it is unclear.
"""

import csv
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm
from transformers import AutoModel

from beyondhaze_core.files import read_rgb
from beyondhaze_core.fog.distance import SKY_LEVEL
from beyondhaze_core.imaging.edges import snap
from beyondhaze_core.imaging.resample import fit_long_side, fit_pixels, resize
from beyondhaze_core.imaging.tensors import size_of
from data.photos import training_device

MARK_GRID = (4, 5)
LABEL_SIDE = 320
_PATCH = 14


class PatchFeatures:
    """Unit-length DINOv2 features with each patch's height in the frame, ``[1, 385, h, w]``."""

    def __init__(self) -> None:
        self.model = AutoModel.from_pretrained("facebook/dinov2-small").to(training_device(), torch.bfloat16).eval()

    def __call__(self, photo: Tensor) -> Tensor:
        # DINOv2 leaves stray values at fixed places. A mirrored view on another grid averages them out.
        fine = self._view(photo.flip(3), 1200).flip(3)
        features = F.normalize(fine + resize(self._view(photo, 700), size_of(fine)), dim=1)
        return torch.cat([features, 0.5 * _positions(size_of(fine))[:, :1]], dim=1)

    def _view(self, photo: Tensor, patches: int) -> Tensor:
        scale = math.sqrt(patches / math.prod(size_of(photo)))
        rows, columns = (max(1, round(side * scale)) for side in size_of(photo))
        pixels = (resize(photo, (rows * _PATCH, columns * _PATCH)) - 0.45) / 0.225
        tokens: Tensor = self.model(pixel_values=pixels.to(training_device(), torch.bfloat16)).last_hidden_state
        return tokens[:, 1:].mT.reshape(1, -1, rows, columns).float().cpu()


class Regression:
    """Kernel ridge regression from ``[N, C]`` features to ``[N]`` values."""

    def __init__(self, features: Tensor, values: Tensor) -> None:
        self.features, self.mean = features, values.mean()
        self.weights = torch.linalg.solve(self._kernel(features) + 0.3 * torch.eye(len(values)), values - self.mean)

    def __call__(self, feature_map: Tensor) -> Tensor:
        values: Tensor = self._kernel(_rows(feature_map)) @ self.weights + self.mean
        return values.view(1, 1, *size_of(feature_map))

    def _kernel(self, features: Tensor) -> Tensor:
        return torch.exp(-torch.cdist(features, self.features).square()) + features @ self.features.T


def _positions(size: tuple[int, int]) -> Tensor:
    """``[1, 2, h, w]``: the y and x of each pixel's centre, from -0.5 to 0.5."""
    axes = [(torch.arange(side) + 0.5) / side - 0.5 for side in size]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"))[None]


def _rows(maps: Tensor) -> Tensor:
    return maps[0].flatten(1).T


def read_marks(path: Path) -> dict[str, Tensor]:
    """Each photo's marks in reading order, with NaN for the unclear ones."""
    marks = {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [cells for row in csv.reader(file) if (cells := [cell.strip() for cell in row if cell.strip()])]
    if len(rows) < 2 or [cell.lower() for cell in rows[0]] != ["photo", "marks"]:
        raise ValueError(f"{path} needs the header photo,marks and then a row for each photo, separated by commas")
    for photo, *cells in rows[1:]:
        digits = "".join(" ".join(cells).split())
        if len(digits) != math.prod(MARK_GRID) or set(digits) - set("0123456789-"):
            raise ValueError(f"{path}: {photo} needs four rows of five marks, each 0 to 9 or -, not {digits!r}")
        if photo in marks:
            raise ValueError(f"{path} lists {photo} twice")
        marks[photo] = torch.tensor([math.nan if digit == "-" else float(digit) for digit in digits])
    return marks


def label(photo: Tensor, level: Tensor, sky: Tensor) -> Tensor:
    """Patch-sized predictions to a label that follows the photo's edges: the land's level in red, sky in green."""
    photo = resize(photo, fit_long_side(size_of(photo), LABEL_SIDE))
    level, sky = resize(level / SKY_LEVEL, size_of(photo)), resize((sky - 0.1) / 0.6, size_of(photo)).clamp(0, 1)
    # Each pixel takes a vote among nearby pixels of its colour, which finds the sky between branches.
    points = torch.cat([photo.sqrt() / 0.04, _positions(size_of(photo)) / 0.08], dim=1)
    voters = fit_pixels(size_of(photo), 1500)
    keys, votes = (_rows(F.interpolate(maps, voters, mode="nearest-exact")) for maps in (points, sky))
    voted = torch.cat([(-0.5 * torch.cdist(p, keys).square()).clamp_min(-40).softmax(1) @ votes
                       for p in _rows(points).split(512)]).view_as(sky)  # fmt: skip
    sky = 0.65 * voted + 0.35 * sky
    for sigma in (4, 1.5):
        sky = (0.5 + 1.8 * (snap(photo, sky, sigma, 0.02) - 0.5)).clamp(0, 1)
    return torch.cat([snap(photo, level, 4, 0.04).clamp(0, 1), sky, torch.zeros_like(sky)], dim=1)


class MarkedLabels:
    """Learns from the file ``path``, whose photos' names start from ``root``."""

    def __init__(self, path: Path, root: Path) -> None:
        marks, self.describe = read_marks(path), PatchFeatures()
        known = [self.describe(read_rgb(root / name)) for name in tqdm(marks, mininterval=10)]
        grid = 2 * _positions(MARK_GRID).flip(1).permute(0, 2, 3, 1)
        points = torch.cat([_rows(F.grid_sample(features, grid, align_corners=False)) for features in known])
        values = torch.cat(list(marks.values()))
        land, marked = values < SKY_LEVEL, values.isfinite()
        self.level = Regression(points[land], values[land])
        self.sky = Regression(points[marked], (~land[marked]).float())

    def __call__(self, path: Path) -> Tensor:
        features = self.describe(photo := read_rgb(path))
        return label(photo, self.level(features), self.sky(features))
