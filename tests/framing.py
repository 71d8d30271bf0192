"""A photo with borders, cut out, or as a panorama: frames that are not simply all scene."""

from functools import cache

import torch
import torch.nn.functional as F

from beyondhaze_core.files import read_rgb
from beyondhaze_core.imaging.resample import resize
from scenes import SAMPLES


@cache
def day_photo():
    return resize(read_rgb(SAMPLES / "beyondhaze_day.jpg"), (180, 320))


def framed(photo, sides, level):
    """``sides`` are left, right, top and bottom."""
    return F.pad(photo, sides, value=level)


def cut_out(photo, under):
    """RGBA: an oval that touches each side, with the grey level ``under`` where alpha is 0."""
    down, across = (torch.linspace(-1, 1, side) for side in photo.shape[2:])
    visible = (torch.hypot(down[:, None], across) < 1.01)[None, None]
    return torch.cat([photo.where(visible, under), visible], dim=1)


def panorama(photo):
    """160x320, and seamless: the photo and its mirror image, turned so that the join is an ordinary column."""
    half = resize(photo, (160, 160))
    return torch.cat([half, half.flip(3)], dim=3).roll(50, 3)


def step_at_join(image):
    return float((image[..., 0] - image[..., -1]).abs().mean())
