"""Label photos with distance and sky, for ``train_distance.py``.

The labels come from a pretrained depth model, through ``label_depth.py``. For pictures that it cannot read, --marks
names a file of your own judgements instead: see ``data/distance_marks.py``.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from beyondhaze_core.files import list_photos, read_rgb, write_rgb
from beyondhaze_core.files.models import load_as
from beyondhaze_core.fog.depth import distance_of
from beyondhaze_core.fog.distance import level_at
from beyondhaze_core.fog.generator import FogGenerator
from beyondhaze_core.fog.view import View
from beyondhaze_core.imaging.color import smoothstep
from beyondhaze_core.imaging.edges import pooled_by_color
from beyondhaze_core.imaging.resample import blur, dilate, resize
from beyondhaze_core.imaging.tensors import size_of
from data.distance_marks import MarkedLabels
from data.photos import find_photos, training_device
from data.scenes import label_path
from engine.loop import run_script
from label_depth import label_photos


def taught_label(photo: Path, depth: Path, masks: dict[str, Path], rooms: list[Path]) -> Tensor:
    """The land's level in red and the sky in green, from the photo's label in ``depth`` and any true sky mask."""
    nearness, sky, zero = read_rgb(label_path(depth, photo)).split(1, dim=1)
    sky = sky * (1 - _lit_at_night(resize(read_rgb(photo), size_of(sky)), sky))
    if photo.stem in masks:
        sky = resize(read_rgb(masks[photo.stem])[:, :1], size_of(sky))
    if photo.parent in rooms:
        # The teacher puts the back of every picture at the horizon.
        nearness, sky = 0.15 + 0.85 * nearness, zero
    # A cable or a spire that the network takes for sky is then as far away as the land beside it.
    rim = blur(dilate(sky, 3), 1)
    land = ((1 - rim) ** 4 + 1e-3 * (1 - sky)) * (nearness + 0.02)
    weighted = torch.cat([land * nearness, land], dim=1)
    beside = blur(weighted, 4) + 0.1 * blur(weighted, 16) + 0.01 * blur(weighted, 64)
    nearness = torch.lerp(nearness, nearness.maximum(beside[:, :1] / (beside[:, 1:] + 1e-9)), rim)
    return torch.cat([level_at(distance_of(nearness)), sky, zero], dim=1).clamp(0, 1)


def own_label(path: Path, model: FogGenerator, masks: dict[str, Path]) -> Tensor:
    """What ``model`` already estimates, on the photo's own edges: for going on with new augmentation."""
    view = View(read_rgb(path).to(model.weights_device), model.distance)
    level, sky = (pooled_by_color(view.image, x, (4, 2, 1), 0.06) for x in view.estimate[:2])
    sky = smoothstep(sky, 0.25, 0.75)
    if path.stem in masks:
        sky = resize(read_rgb(masks[path.stem])[:, :1], size_of(sky)).to(sky)
    return torch.cat([level, sky, torch.zeros_like(sky)], dim=1).clamp(0, 1)


def _lit_at_night(photo: Tensor, sky: Tensor) -> Tensor:
    """What is far brighter than a dark sky. The teacher misses floodlit spires."""
    peak = photo.amax(1, keepdim=True)
    around = blur(sky * peak, 40) / (blur(sky, 40) + 1e-6)
    return smoothstep(peak - around, 0.15, 0.3) * smoothstep(around, 0.45, 0.3)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder that all paths start from")
    parser.add_argument("folders", type=Path, nargs="+", help="folders of photos to label")
    parser.add_argument("--rooms", type=Path, nargs="+", default=[], help="those of the folders that show no sky")
    parser.add_argument("--sky-masks", type=Path, help="a folder of true masks, white for sky, named like their photos")
    parser.add_argument("--depth", type=Path, help="where label_depth.py's labels are kept (a folder in --out)")
    parser.add_argument("--marks", type=Path, help="a file of marked points, in place of the depth model")
    parser.add_argument("--own", type=Path, help="a fog model whose own estimates replace the depth model's")
    parser.add_argument("--skip", default="", help="leave out files that match this pattern")
    parser.add_argument("--out", type=Path, required=True, help="gets a PNG for each photo, under the photo's path")
    options = parser.parse_args()
    root, depth = options.root, options.depth or options.out / "depth"
    photos = find_photos([root / folder for folder in options.folders])
    photos = [path for path in photos if not (options.skip and path.match(options.skip))]
    masks = {path.stem: path for path in list_photos(root / options.sky_masks)} if options.sky_masks else {}
    label: Callable[[Path], Tensor]
    if options.marks:
        label = MarkedLabels(options.marks, root)
    elif options.own:
        label = partial(own_label, model=load_as(FogGenerator, options.own, training_device()), masks=masks)
    else:
        label_photos(photos, depth)
        label = partial(taught_label, depth=depth, masks=masks, rooms=[root / folder for folder in options.rooms])
    for path in tqdm(photos, mininterval=10):
        write_rgb(options.out / f"{path.relative_to(root)}.png", label(path))


if __name__ == "__main__":
    run_script(main)
