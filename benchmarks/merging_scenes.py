"""Scenes in which it is known what a painting changed, for the merge's benchmark and its tests."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from beyondhaze_core.files import read_rgb
from beyondhaze_core.imaging.color import smoothstep, to_linear, to_srgb
from beyondhaze_core.imaging.resample import Size, blur, resize
from beyondhaze_core.imaging.scattering import scatter
from beyondhaze_core.imaging.scene import find_scene
from beyondhaze_core.imaging.tensors import size_of
from beyondhaze_core.merging.alignment import locate

SIZE = (480, 720)
Box = tuple[slice, slice]
SIGN: Box = (slice(250, 300), slice(60, 220))
ON_ROAD: Box = (slice(395, 445), slice(330, 420))
IN_FOG: list[Box] = [(slice(30, 120), slice(330, 380)), (slice(45, 85), slice(480, 600))]


def displacement(size: Size, zoom: float = 1.04, shift: float = 0.03, bend: float = 0.0) -> Tensor:
    """Where each pixel of a painting comes from, for `grid_sample`. ``shift`` and ``bend`` are shares of the sides."""
    matrix = torch.tensor([[[1 / zoom, 0, 2 * shift], [0, 1 / zoom, 2 * min(shift, 0.03)]]])
    grid = F.affine_grid(matrix, [1, 3, *size], align_corners=False)
    return grid + 2 * bend * torch.sin(3 * grid.flip(3))


def displaced(picture: Tensor, scale: float = 5 / 8, **moves: float) -> Tensor:
    """``picture`` as an edit model might return it: smaller, zoomed and shifted."""
    height, width = size = size_of(picture)
    moved = F.grid_sample(picture, displacement(size, **moves), "bicubic", "reflection", align_corners=False)
    return F.interpolate(moved, (round(height * scale), round(width * scale)), mode="bicubic", antialias=True).clamp(
        0, 1
    )


def alignment_errors(faithful: Tensor, clear: Tensor, **moves: float) -> Tensor:
    """How far each place of the photo is from its own in the displaced ``clear``, in pixels of that painting."""
    painting = displaced(clear, **moves)
    places = locate(painting, faithful, find_scene(faithful)).movedim(1, -1)
    sources = F.grid_sample(displacement(size_of(clear), **moves).movedim(-1, 1), places, align_corners=False)
    errors = sources.movedim(1, -1) - displacement(size_of(sources), zoom=1, shift=0)
    return (errors * torch.tensor(size_of(painting)[::-1]) / 2).norm(dim=3)[places.abs().amax(3) < 0.95]


def middle(picture: Tensor) -> Tensor:
    """Without an eighth on each side, where a displaced painting ends."""
    height, width = size_of(picture)
    return picture[..., height // 8 : -height // 8, width // 8 : -width // 8]


def with_sign(picture: Tensor, text: str) -> Tensor:
    board = Image.new("RGB", (160, 50), (20, 70, 150))
    ImageDraw.Draw(board).text((80, 25), text, "white", ImageFont.load_default(30), "mm")
    picture = picture.clone()
    picture[(..., *SIGN)] = blur(torch.from_numpy(np.array(board)).movedim(2, 0) / 255, 0.6)
    return picture


def with_object(picture: Tensor, box: Box, color: tuple[float, float, float]) -> Tensor:
    """A plain block with one window."""
    picture = picture.clone()
    block = picture[(..., *box)]
    block[:] = torch.tensor(color).view(3, 1, 1)
    block[..., 8:20, 10:30] *= 0.4
    return picture


@dataclass(frozen=True)
class Street:
    """A sign, above a plain road in clear air and below a bank of opaque fog."""

    clear: Tensor
    transmission: Tensor

    @classmethod
    def of(cls, photo: Path, air: float = 1.0) -> Street:
        """``air`` is the transmission at the sign."""
        clear = with_sign(resize(read_rgb(photo), SIZE), "EXIT 38")
        clear[:, :, 360:] = 0.3
        rows = torch.arange(SIZE[0]).view(1, 1, -1, 1).expand(1, 1, *SIZE)
        return cls(clear, air * smoothstep(rows, 140, 240) + (1 - air) * smoothstep(rows, 310, 360))

    @property
    def hazy(self) -> Tensor:
        fogged = to_srgb(scatter(to_linear(self.clear), self.transmission, torch.tensor(0.55)))
        grain = 0.004 * torch.randn(fogged.shape, generator=torch.Generator().manual_seed(0))
        return (fogged + grain).mul(255).round().div(255).clamp(0, 1)

    def painting(self, faithful: Tensor, letters: str = "EAST 69") -> Tensor:
        """The clear street with other letters, an object on the road, and two in the fog bank, which stays."""
        painting = torch.lerp(faithful, self.clear, smoothstep(self.transmission, 0, 0.1))
        painting = with_object(with_sign(painting, letters), ON_ROAD, (0.7, 0.15, 0.1))
        return with_object(with_object(painting, IN_FOG[0], (0.35, 0.3, 0.3)), IN_FOG[1], (0.55, 0.6, 0.7))

    def map_scores(self, level_map: Tensor) -> tuple[float, float]:
        """The AUROC of the objects in the fog, and the share of unchanged pixels above 0.2.

        The fog's fringe is left out, since the painting there shows more than the photo does.
        """
        objects = torch.zeros_like(level_map, dtype=torch.bool)
        for box in IN_FOG:
            objects[(..., *box)] = True
        unchanged = level_map[((self.transmission == 0) | (self.transmission > 0.9)) & ~objects].sort().values
        below = sum(torch.searchsorted(unchanged, level_map[objects], right=right) for right in (False, True))
        return float(torch.as_tensor(below).double().mean()) / (2 * len(unchanged)), float(
            (unchanged > 0.2).float().mean()
        )


def detail_correlation(a: Tensor, b: Tensor, box: Box) -> float:
    a, b = ((x - blur(x, 2)).mean(1)[(..., *box)].flatten() for x in (a, b))
    return float(torch.corrcoef(torch.stack([a, b]))[0, 1])


def standing_out(picture: Tensor, box: Box) -> float:
    """The largest difference, in levels of 255, between the inside of ``box`` and the ground beside it."""
    rows, columns = box
    smooth = blur(picture, 2)
    beside = [smooth[..., rows, column : column + 1] for column in (columns.start - 60, columns.stop + 60)]
    return 255 * float((smooth[..., rows, columns] - (beside[0] + beside[1]) / 2).abs().max())
