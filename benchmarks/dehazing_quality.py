"""How good the results are: against ground truth, on real photos, on clear ones, in the map and in video."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from beyondhaze_core import dehaze, generative_map, score
from beyondhaze_core.defaults import GENERATIVE_LEVEL, MAP_METHODS
from beyondhaze_core.files import list_photos, read_rgb
from beyondhaze_core.files.sheets import save_sheet
from beyondhaze_core.generation.level_map import overlay
from beyondhaze_core.imaging.color import to_linear, to_srgb
from beyondhaze_core.imaging.resample import blur, resize
from beyondhaze_core.imaging.scattering import scatter
from beyondhaze_core.imaging.tensors import size_of
from beyondhaze_core.quality.measures import at_measuring_size, contrast, lamps, psnr, ssim, veil_left
from beyondhaze_core.quality.report import Cell, Table

LEVELS = (0.0, GENERATIVE_LEVEL, 1.0)
LEVEL_NAMES = [f"level {level:g}" for level in LEVELS]
_SHEET_ROWS = 5


@dataclass(frozen=True)
class Collection:
    root: Path
    split: str
    sheets: Path

    def photos(self, folder: str, inner: str = "") -> Iterator[Tensor]:
        return map(read_rgb, list_photos(self.root / folder / self.split / inner))

    def save(self, name: str, rows: list[list[Tensor]]) -> None:
        for page, start in enumerate(range(0, len(rows), _SHEET_ROWS), 1):
            pictures = [[at_measuring_size(x)[0] for x in row] for row in rows[start : start + _SHEET_ROWS]]
            save_sheet(pictures, self.sheets / f"{name}-{page}.jpg")


def _at_levels(photo: Tensor) -> list[Tensor]:
    return [dehaze(photo, level).image for level in LEVELS]


def real_pairs(data: Collection) -> Table:
    table: list[list[Cell]] = [["PSNR / SSIM", "input", *LEVEL_NAMES]]
    for name in ("nthaze", "ihaze", "ohaze"):
        if not (data.root / "pairs" / name / data.split).is_dir():
            continue
        hazy, clear = (map(at_measuring_size, data.photos(f"pairs/{name}", side)) for side in ("hazy", "clear"))
        rows = [[photo, *_at_levels(photo), truth] for photo, truth in zip(hazy, clear, strict=True)]
        scores = torch.tensor([[[psnr(x, row[-1]), ssim(x, row[-1])] for x in row[:-1]] for row in rows]).mean(0)
        table.append([name, *(f"{decibels:.2f} / {similarity:.3f}" for decibels, similarity in scores.tolist())])
        data.save(name, rows)
    return table


def real_photos(data: Collection) -> Table:
    """Each photo is dehazed at its own size, and scaled only to be measured."""
    rows = [[photo, *_at_levels(photo)] for photo in data.photos("night/hazy")]
    data.save("night", rows)
    data.save("day", [[photo, dehaze(photo).image] for photo in data.photos("day/foggy")])
    small = [[at_measuring_size(x) for x in row] for row in rows]

    def measured(measure: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        return torch.tensor([[measure(x, row[0]) for x in row] for row in small])

    return [
        ["real hazy nights", "input", *LEVEL_NAMES],
        ["veil left", *measured(veil_left).nanquantile(0.5, 0).tolist()],
        ["contrast", *measured(contrast).nanquantile(0.5, 0).tolist()],
        ["lamps", *measured(lamps).nanquantile(0.0, 0).tolist()],
        ["ClipIQA", *torch.tensor([[score(x, "clipiqa") for x in row] for row in rows]).mean(0).tolist()],
    ]


def clear_photos(data: Collection) -> Table:
    rows = [[photo, *_at_levels(photo)] for photo in map(at_measuring_size, data.photos("night/clear"))]
    data.save("clear", rows)
    scores = torch.tensor([[psnr(x, row[0]) for x in row[1:]] for row in rows])
    return [
        ["clear nights, dB to the input", *LEVEL_NAMES],
        ["median", *scores.quantile(0.5, 0).tolist()],
        ["worst", *scores.amin(0).tolist()],
    ]


def auroc(scores: Tensor, positive: Tensor) -> float:
    """The chance that a positive outscores a negative, with ties counted as half."""
    negatives = scores[~positive].sort().values
    below = torch.searchsorted(negatives, scores[positive]) + torch.searchsorted(
        negatives, scores[positive], right=True
    )
    return float(below.double().mean()) / (2 * len(negatives))


def planted_patches(data: Collection) -> Table:
    """Light haze over each clear photo, and a soft-edged opaque disc of the same fog at a random place."""
    rng = torch.Generator().manual_seed(0)
    rows, areas = [], []
    for photo in map(at_measuring_size, data.photos("night/clear")):
        height, width = size_of(photo)
        y, x = (0.25 + 0.5 * torch.rand(2, generator=rng)) * torch.tensor([height, width])
        distance = torch.hypot(torch.arange(height)[:, None] - y, torch.arange(width) - x) / min(height, width)
        patch = torch.sigmoid((0.18 - distance) / 0.01)[None, None]
        hazy = to_srgb(scatter(to_linear(photo), 0.85 * (1 - patch), torch.tensor([0.2, 0.18, 0.15]).view(3, 1, 1)))
        result = dehaze(hazy, 1.0)
        maps = [generative_map(result, method) for method in MAP_METHODS]
        areas.append([auroc(made_up, patch > 0.5) for made_up in maps])
        rows.append([hazy, result.image, *(overlay(result.image, made_up) for made_up in maps)])
    data.save("map", rows)
    scores = torch.tensor(areas)
    return [
        ["planted patch", *MAP_METHODS],
        ["mean AUROC", *scores.mean(0).tolist()],
        ["worst", *scores.amin(0).tolist()],
    ]


def flicker(data: Collection, frames: int = 24, step: int = 2) -> Table:
    """On a noisy pan: the mean frame-to-frame difference in what dehazing adds, aligned, blurred by 8 pixels.

    The second row leaves out the blur, and so also counts the sensor noise that dehazing amplifies.
    """
    rng = torch.Generator().manual_seed(0)
    travel, measured = frames * step, []
    for photo in list(data.photos("night/hazy"))[::6]:
        scene = resize(photo, (320, 432 + travel))
        clip = torch.cat([scene[..., start : start + 432] for start in range(0, travel, step)])
        clip = (clip + 0.02 * torch.randn(clip.shape, generator=rng)).clamp(0, 1)
        changes = [dehaze(clip, level, sequence=on).image - clip for level in LEVELS[:2] for on in (False, True)]
        jumps = [change[1:, ..., :-step] - change[:-1, ..., step:] for change in changes]
        measured.append([[blur(jump, 8).abs().mean() for jump in jumps], [jump.abs().mean() for jump in jumps]])
    means = torch.tensor(measured).mean(0)
    ratios = (means[:, 1::2] / means[:, ::2]).tolist()
    return [["flicker, sequence over frame by frame", *LEVEL_NAMES[:2]], ["tone", *ratios[0]], ["pixels", *ratios[1]]]
