"""Contact sheets, for judging results by eye."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from .photos import write_rgb


def save_sheet(rows: Sequence[Sequence[Tensor]], path: Path) -> None:
    """Write rows of pictures ``[3 or 1, H, W]`` as one image."""
    height = max(picture.shape[1] for row in rows for picture in row)
    width = max(picture.shape[2] for row in rows for picture in row)
    sheet = torch.zeros(1, 3, height * len(rows), width * max(map(len, rows)))
    for y, row in enumerate(rows):
        for x, picture in enumerate(row):
            top, left = y * height, x * width
            sheet[0, :, top : top + picture.shape[1], left : left + picture.shape[2]] = picture.detach().cpu()
    write_rgb(path, sheet.clamp(0, 1))
