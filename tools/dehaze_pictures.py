"""Write the README's pictures: a real photo before and after, the levels, and a merge with its map."""

import torch
from torch import Tensor

from beyondhaze_core import add_fog, dehaze, generative_map, merge
from beyondhaze_core.files import read_rgb
from beyondhaze_core.files.sheets import save_sheet
from beyondhaze_core.generation.level_map import overlay
from beyondhaze_core.imaging.resample import fit_long_side, resize
from beyondhaze_core.imaging.tensors import size_of
from fog_pictures import ROOT, caption


def write_row(name: str, pictures: dict[str, Tensor], width: int) -> None:
    small = {title: resize(x, fit_long_side(size_of(x), width))[0] for title, x in pictures.items()}
    row = [torch.cat([caption(title, x.shape[2]), x], dim=1) for title, x in small.items()]
    save_sheet([row], ROOT / "docs" / "images" / name)


def sample(name: str) -> Tensor:
    return read_rgb(ROOT / "samples" / f"beyondhaze_{name}.jpg")


def main() -> None:
    hazy = sample("mist")
    write_row("before-after.jpg", {"real haze": hazy, "dehazed, default settings": dehaze(hazy).image}, 576)
    hazy = add_fog(sample("night"), 0.6, glow=3).image
    write_row("levels.jpg", {"synthetic fog": hazy, **{f"level {n}": dehaze(hazy, n).image for n in (0, 1)}}, 560)
    hazy, painting = sample("thick_fog"), sample("painting")
    merged = merge(dehaze(hazy, 0), painting)
    made_up = overlay(merged.image, generative_map(merged))
    write_row("merge.jpg", {"synthetic fog": hazy, "painting": painting, "merged": merged.image, "map": made_up}, 480)


if __name__ == "__main__":
    main()
