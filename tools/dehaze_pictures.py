"""Write the README's pictures: before and after, and the levels with their map."""

import torch
from torch import Tensor

from beyondhaze_core import dehaze, generative_map
from beyondhaze_core.files import read_rgb
from beyondhaze_core.files.sheets import save_sheet
from beyondhaze_core.generation.level_map import overlay
from beyondhaze_core.imaging.color import smoothstep
from beyondhaze_core.imaging.resample import fit_long_side, resize
from beyondhaze_core.imaging.tensors import size_of
from fog_pictures import ROOT, caption


def write_row(name: str, pictures: dict[str, Tensor], width: int) -> None:
    small = {title: resize(x, fit_long_side(size_of(x), width))[0] for title, x in pictures.items()}
    row = [torch.cat([caption(title, x.shape[2]), x], dim=1) for title, x in small.items()]
    save_sheet([row], ROOT / "docs" / "images" / name)


def with_opaque_patch(photo: Tensor) -> Tensor:
    height, width = size_of(photo)
    distance = torch.hypot(torch.linspace(-0.8, 0.2, height)[:, None] / 0.13, torch.linspace(-0.6, 0.4, width) / 0.1)
    return torch.lerp(torch.tensor([0.56, 0.52, 0.47]).view(3, 1, 1), photo, smoothstep(distance, 0.85, 1.1))


def main() -> None:
    hazy = read_rgb(ROOT / "samples" / "beyondhaze_night_fog.jpg")
    write_row("before-after.jpg", {"synthetic fog": hazy, "dehazed, default settings": dehaze(hazy).image}, 720)
    hazy = with_opaque_patch(hazy)
    high = dehaze(hazy, 1.0)
    made_up = overlay(high.image, generative_map(high))
    write_row(
        "levels.jpg", {"input": hazy, "level 0": dehaze(hazy, 0.0).image, "level 1": high.image, "map": made_up}, 480
    )


if __name__ == "__main__":
    main()
