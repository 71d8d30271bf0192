"""Shapes that real foggy photos are full of and clear ones lack: bare trees, posts, and banks of smoke."""

import math
import random
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from beyondhaze_core.imaging.tensors import size_of
from data.photos import Photos
from simulation.draws import blob, chance, coordinates, field, log_uniform, uniform

_CANVAS = 512


def _grove(rng: random.Random) -> Tensor:
    picture = Image.new("L", (_CANVAS, _CANVAS))
    pen, leafy = ImageDraw.Draw(picture), rng.random() < 0.3

    def branch(x: float, y: float, angle: float, length: float, width: float) -> None:
        end = x + length * math.sin(angle), y - length * math.cos(angle)
        pen.line([(x, y), end], 255, max(1, round(width)))
        if width > 0.8:
            branch(*end, angle + rng.gauss(0, 0.2), length * rng.uniform(0.65, 0.9), width * 0.72)
            branch(*end, angle + rng.choice((-1, 1)) * rng.uniform(0.4, 1), length * rng.uniform(0.4, 0.7), width * 0.5)
        elif leafy:
            for _ in range(6):
                pen.circle((end[0] + rng.gauss(0, 9), end[1] + rng.gauss(0, 9)), rng.uniform(1, 4), 255)

    size = rng.uniform(0.35, 1)
    for _ in range(rng.randint(1, round(3 / size**1.5))):
        foot = rng.uniform(0, _CANVAS), _CANVAS * (0.55 + 0.45 * size * rng.uniform(0.7, 1.1))
        branch(*foot, rng.gauss(0, 0.06), size * rng.uniform(100, 200), size * rng.uniform(8, 28))
    return torch.from_numpy(np.array(picture.reduce(2)))[None] / 255


@cache
def _groves() -> Photos:
    rng = random.Random(0)
    return Photos([_grove(rng) for _ in range(150)])


def trees(like: Tensor) -> Tensor:
    """1 on a few trees."""
    return _groves().views(len(like), size_of(like)[0], 0.7).to(like)


def posts(like: Tensor, count: int = 4) -> Tensor:
    """1 on a few straight trunks, poles and wires, most of them upright."""
    rows, columns = coordinates(like)
    lean = uniform(like, -1.6, 1.6, count) * (0.08 + chance(like, 0.3, count))
    across = (columns - uniform(like, 0, 1, count)) * lean.cos() + (rows - uniform(like, 0, 1, count)) * lean.sin()
    inside = (like.shape[3] * (log_uniform(like, 0.002, 0.03, count) - across.abs()) + 0.5).clamp(0, 1)
    return (inside * chance(like, 0.6, count)).amax(1, keepdim=True)


def billows(like: Tensor) -> Tensor:
    """Noise of about unit variance with the structure of smoke."""
    wisps = 0.4 * field(like, 7) + 0.18 * field(like, 15) + 0.06 * field(like, 30)
    return 0.9 * field(like, 3) + uniform(like, 0.4, 1.2) * wisps


def plumes(like: Tensor) -> Tensor:
    """`billows`, drawn out into streaks and curls as by a breeze."""
    rows, columns = coordinates(like)
    swirl = uniform(like, 0.05, 0.25) * field(like, 3, 2) + 0.05 * field(like, 9, 2)
    across = (2 * columns - 1) * uniform(like, 0.5, 1) + (2 * rows - 1) * uniform(like, -0.5, 0.5)
    grid = torch.cat([across, (2 * rows - 1).expand_as(across)], dim=1) + swirl
    smoke = 0.75 * billows(like) + uniform(like, 0.1, 0.5) * field(like, 11)
    return F.grid_sample(smoke, grid.movedim(1, -1), padding_mode="reflection", align_corners=False)


def opaque_bank(like: Tensor) -> Tensor:
    """1 on a bank of fog that hides all behind it. Some have hard edges, and some reach the frame's."""
    rows, columns = coordinates(like)
    down, across = ((x - uniform(like, 0, 1)).abs() < uniform(like, 0.08, 0.35) for x in (rows, columns))
    return torch.lerp(blob(like), (down & across).float(), chance(like, 0.4))
