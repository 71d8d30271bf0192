"""Write the picture of Fog's methods side by side, and the sample's depth map."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from beyondhaze_core import add_fog
from beyondhaze_core.files import read_rgb, write_rgb
from beyondhaze_core.files.sheets import save_sheet
from beyondhaze_core.fog_options import METHODS
from beyondhaze_core.imaging.resample import resize

ROOT = Path(__file__).parents[1]
PHOTOS = ("samples/beyondhaze_day.jpg", "tests/photos/beacon_street_sunset.jpg", "samples/beyondhaze_night.jpg")
_CELL = (225, 360)


def caption(text: str, width: int = _CELL[1]) -> Tensor:
    strip = Image.new("L", (width, 28))
    ImageDraw.Draw(strip).text((width // 2, 14), text, fill=255, anchor="mm", font_size=19)
    return torch.from_numpy(np.array(strip)).expand(3, -1, -1) / 255


def main() -> None:
    photos = [resize(read_rgb(ROOT / name), (2 * _CELL[0], 2 * _CELL[1])) for name in PHOTOS]
    columns = {"input": photos}
    for method in METHODS:
        published = {} if method == "scene" else {"glow": 0.0, "patchiness": 0.0}
        columns[method] = [add_fog(photo, method=method, **published).image for photo in photos]  # type: ignore[arg-type]
    strips = [[caption(name), *(resize(picture, _CELL)[0] for picture in column)] for name, column in columns.items()]
    save_sheet([[torch.cat(strip, dim=1) for strip in strips]], ROOT / "docs" / "images" / "fog-methods.jpg")

    # Transmission falls with distance, so that of a plain fog serves as a depth map with white for near.
    nearness = add_fog(read_rgb(ROOT / PHOTOS[0]), 0.7, patchiness=0).transmission
    write_rgb(ROOT / "samples" / "beyondhaze_day_depth.png", resize(nearness, (360, 640)))


if __name__ == "__main__":
    main()
