"""Whether fog lies in the scene: its order against lidar, its sky against true masks, and its calm in a pan."""

from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from beyondhaze_core import add_fog
from beyondhaze_core.files import list_photos, read_rgb
from beyondhaze_core.fog.generator import FogGenerator
from beyondhaze_core.fog.sky import read_sky
from beyondhaze_core.fog.view import View
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.imaging.tensors import size_of
from beyondhaze_core.quality.report import Table

_STRIP_ROWS, _LEAST_RETURNS = 12, 50


def _ranks(values: Tensor) -> Tensor:
    """Equal values share their mean rank."""
    _, group, counts = values.unique(return_inverse=True, return_counts=True)
    ranks: Tensor = (counts.cumsum(0) - counts / 2)[group]
    return ranks


def _rank_correlation(first: Tensor, second: Tensor) -> float:
    return float(torch.corrcoef(torch.stack([_ranks(first), _ranks(second)]))[0, 1].nan_to_num())


def depth_order(folder: Path, model: FogGenerator) -> tuple[float, float]:
    """Over whole frames, and within strips of rows whose depths span a factor of 2, where a ramp would score 0."""
    whole, strips = [], []
    for photo, scan in zip(list_photos(folder / "photo"), list_photos(folder / "depth"), strict=True):
        lidar = read_rgb(scan)[0, 0]
        thickness = 1 - add_fog(read_rgb(photo), 0.3, patchiness=0, model=model).transmission
        thickness = resize(thickness, size_of(lidar))[0, 0]
        whole.append(_rank_correlation(thickness[lidar > 0], lidar[lidar > 0]))
        for fog, true in zip(thickness.split(_STRIP_ROWS), lidar.split(_STRIP_ROWS), strict=True):
            seen = true[true > 0]
            if len(seen) >= _LEAST_RETURNS and seen.quantile(0.9) >= 2 * seen.quantile(0.1):
                strips.append(_rank_correlation(fog[true > 0], seen))
    return fmean(whole), fmean(strips)


def sky_overlap(folder: Path, model: FogGenerator) -> tuple[float, float]:
    """Intersection over union on every fifth photo, which training leaves out: of all pixels, and the photos' mean."""
    counts = []
    for path, mask in list(zip(list_photos(folder / "photo"), list_photos(folder / "mask"), strict=True))[::5]:
        photo, true = read_rgb(path), read_rgb(mask)[:, :1] > 0.5
        found = read_sky(resize(View(photo, model.distance).sky, size_of(photo)), photo)[0] > 0.5
        counts.append([(found & true).sum(), (found | true).sum()])
    both, either = torch.tensor(counts).T
    return float(both.sum() / either.sum()), float(((both + 1) / (either + 1)).mean())


def pan_jumps(folder: Path, model: FogGenerator, frames: int = 8, step: int = 8) -> float:
    """The worst photo's mean change of a place in the scene from frame to frame, in levels of 255."""
    jumps = []
    for path in list_photos(folder):
        photo, travel = resize(read_rgb(path), (360, 560)), frames * step
        foggy = add_fog(torch.cat([photo[..., x : x - travel] for x in range(0, travel, step)]), model=model).image
        shared = torch.stack([x[..., travel - n * step : 560 - travel - n * step] for n, x in enumerate(foggy)])
        jumps.append(255 * float(shared.diff(dim=0).abs().mean()))
    return max(jumps)


def placement(data: Path, model: FogGenerator) -> Table:
    names = ["rank correlation with lidar", "depth order", "sky IoU, all pixels", "sky IoU, mean of photos"]
    figures = [*depth_order(data / "depth" / "kitti", model), *sky_overlap(data / "sky", model)]
    rows = zip([*names, "change in a pan, levels a frame"], [*figures, pan_jumps(data / "open", model)], strict=True)
    return [["the default method", "figure"], *rows]
