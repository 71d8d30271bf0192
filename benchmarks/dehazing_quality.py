"""How good the results are: against ground truth, on real nights and days, at full size, and on clear photos."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

import picture_faults as faults
from beyondhaze_core import dehaze, score
from beyondhaze_core.defaults import GENERATIVE_LEVEL
from beyondhaze_core.files import list_photos, read_rgb
from beyondhaze_core.files.sheets import save_sheet
from beyondhaze_core.imaging.color import luminance
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.imaging.tensors import size_of
from beyondhaze_core.quality.measures import at_measuring_size, psnr, ssim, veil_left
from beyondhaze_core.quality.report import Cell, Table

LEVELS = (0.0, GENERATIVE_LEVEL, 1.0)
LEVEL_NAMES = [f"level {level:g}" for level in LEVELS]
_SHEET_ROWS = 5


@dataclass(frozen=True)
class Collection:
    root: Path
    split: str
    sheets: Path

    def photos(self, folder: str, inner: str = "") -> dict[str, Tensor]:
        return {path.stem: read_rgb(path) for path in list_photos(self.root / folder / self.split / inner)}

    def save(self, name: str, rows: list[list[Tensor]]) -> None:
        for page, start in enumerate(range(0, len(rows), _SHEET_ROWS), 1):
            pictures = [[at_measuring_size(x)[0] for x in row] for row in rows[start : start + _SHEET_ROWS]]
            save_sheet(pictures, self.sheets / f"{name}-{page}.jpg")


def _bare(photo: Tensor) -> Tensor:
    """The prior's own result, which is what a ground truth at the same exposure shows."""
    return dehaze(photo, 0, brightness=0).image


def _median(values: Iterable[float]) -> float:
    return float(torch.tensor(list(values)).nanquantile(0.5))


def real_pairs(data: Collection) -> Table:
    table: list[list[Cell]] = [["PSNR / SSIM", "input", "level 0, brightness 0"]]
    for name in ("nthaze", "ihaze", "ohaze", "nhhaze"):
        if not (data.root / "pairs" / name / data.split).is_dir():
            continue
        hazy, clear = (map(at_measuring_size, data.photos(f"pairs/{name}", x).values()) for x in ("hazy", "clear"))
        rows = [[photo, _bare(photo), truth] for photo, truth in zip(hazy, clear, strict=True)]
        scores = torch.tensor([[[psnr(x, row[-1]), ssim(x, row[-1])] for x in row[:-1]] for row in rows]).mean(0)
        table.append([name, *(f"{decibels:.2f} / {similarity:.3f}" for decibels, similarity in scores.tolist())])
        data.save(name, rows)
    return table


def real_nights(data: Collection) -> Table:
    """Each photo is dehazed at its own size, and scaled only to be measured."""
    photos = list(data.photos("night/hazy").values())
    rows = [[photo, *(dehaze(photo, level).image for level in LEVELS)] for photo in photos]
    data.save("night", rows)

    def measured(measure: Callable[[Tensor, Tensor], float]) -> Tensor:
        return torch.tensor([[measure(row[0], x) for x in row[1:]] for row in rows])

    glow, lamps = measured(faults.glow_left), measured(faults.lamps)
    veil = _median(float(veil_left(at_measuring_size(_bare(x)), at_measuring_size(x))) for x in photos)
    return [
        ["real hazy nights", *LEVEL_NAMES],
        ["glow left", *glow.nanquantile(0.5, 0).tolist()],
        ["glow left, over level 0's", *(glow / glow[:, :1]).nanquantile(0.5, 0).tolist()],
        ["lamps", *lamps.nanquantile(0.5, 0).tolist()],
        ["lamps, worst photo", *lamps.nanquantile(0.0, 0).tolist()],
        ["brightness", *measured(faults.brightness).nanquantile(0.5, 0).tolist()],
        ["ClipIQA", *measured(lambda _, result: float(score(result, "clipiqa"))).mean(0).tolist()],
        ["veil left, at brightness 0", veil, "", ""],
    ]


def real_days(data: Collection) -> Table:
    """RIDCP's published results cover photos of both splits, so each split's reach is given apart."""
    peers = {path.stem: path for path in list_photos(data.root / "day" / "peers" / "RIDCP")}
    table: list[list[Cell]] = [["foggy days", "photos", "reach over RIDCP's"]]
    for split in ("train", "test"):
        photos = Collection(data.root, split, data.sheets).photos("day/foggy")
        rows = [[photo, dehaze(photo).image, read_rgb(peers[name])] for name, photo in photos.items() if name in peers]
        small = [[resize(x, size_of(row[0])) for x in row] for row in rows]
        ratio = _median(faults.reach(photo, ours) / faults.reach(photo, theirs) for photo, ours, theirs in small)
        table.append([split, str(len(rows)), ratio])
        data.save(f"day-{split}", rows)
    return table


def originals(data: Collection) -> Table:
    """Photos as they left the camera, at the default settings. Their ``regions.csv`` marks air and texture."""
    folder = data.root / "originals" / data.split
    _, *regions = csv.reader((folder / "regions.csv").read_text(encoding="utf-8").splitlines())
    boxes = {(name, kind): tuple(map(float, box)) for name, kind, *box in regions}
    table: list[list[Cell]] = [["original", "grain", "texture", "tint"]]
    for path in list_photos(folder):
        photo = read_rgb(path)
        result, marked = dehaze(photo).image, (boxes.get((path.stem, kind)) for kind in ("air", "texture"))
        tint = faults.tint(photo, result) if path.stem.startswith("day") else ""
        table.append([path.stem, *(faults.fine_variation(photo, result, box) if box else "" for box in marked), tint])
    return table


def clear_photos(data: Collection) -> Table:
    photos = map(at_measuring_size, data.photos("night/clear").values())
    rows = [[photo, *(dehaze(photo, level).image for level in LEVELS)] for photo in photos]
    data.save("clear", rows)
    scores = torch.tensor([[psnr(x, row[0]) for x in row[1:]] for row in rows])
    return [
        ["clear nights, dB to the input", *LEVEL_NAMES],
        ["median", *scores.quantile(0.5, 0).tolist()],
        ["worst", *scores.amin(0).tolist()],
    ]


def crops(data: Collection) -> Table:
    """The middle 60% of each real photo, dehazed alone, against the same part of the whole photo's result."""

    def middle(picture: Tensor) -> Tensor:
        return picture[
            ..., picture.shape[2] // 5 : -(picture.shape[2] // 5), picture.shape[3] // 5 : -(picture.shape[3] // 5)
        ]

    photos = [at_measuring_size(x) for folder in ("night/hazy", "day/foggy") for x in data.photos(folder).values()]
    gaps = torch.stack([255 * (dehaze(middle(x)).image - middle(dehaze(x).image)).abs().mean() for x in photos])
    return [
        ["a crop against the whole", "median", "worst"],
        ["mean levels of 255", float(gaps.median()), float(gaps.max())],
    ]


def lost_signal(data: Collection) -> Table:
    """Where under 4% of the scene's contrast survived, as the spread of grey within 15x15 pixels; and clear photos."""

    def spread(picture: Tensor) -> Tensor:
        mean, square = (F.avg_pool2d(luminance(picture) ** n, 15, 1, 7, count_include_pad=False) for n in (1, 2))
        return (square - mean**2).clamp_min(0).sqrt()

    hazy, clear = (map(at_measuring_size, data.photos("pairs/nhhaze", x).values()) for x in ("hazy", "clear"))
    hidden = [dehaze(x, 0).lost[spread(x) < 0.04 * spread(y)] for x, y in zip(hazy, clear, strict=True)]
    nights = [dehaze(at_measuring_size(x), 0).lost.flatten() for x in data.photos("night/clear").values()]
    shares = (float((torch.cat(x) > 0.5).float().mean()) for x in (hidden, nights))
    return [["lost signal above 0.5", "hidden by smoke", "clear nights"], ["share of pixels", *shares]]
