"""Photos and synthetic scenes for the tests of dehazing."""

from functools import cache
from pathlib import Path

import torch

from beyondhaze_core.files import read_rgb
from beyondhaze_core.imaging.color import to_linear, to_srgb
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.imaging.scattering import glow, lamp_light, scatter

SAMPLES = Path(__file__).parent.parent / "samples"


@cache
def clear_night(size=(192, 256)):
    return resize(read_rgb(SAMPLES / "beyondhaze_night.jpg"), size)


def fogged(clear, transmission=0.5):
    linear = to_linear(clear)
    veiled = scatter(linear, torch.as_tensor(transmission), torch.tensor([0.2, 0.16, 0.12]).view(3, 1, 1))
    return to_srgb(veiled + 0.2 * glow(lamp_light(linear)))


def hazy_night(size=(192, 256)):
    return fogged(clear_night(size))


def distance_from(size, row, column):
    return torch.hypot(torch.arange(size[0])[:, None] - float(row), torch.arange(size[1]) - float(column))[None, None]


def lamp_in_fog(size, row, column, color=(1.0, 0.75, 0.45)):
    """A clipped lamp with a smooth falloff, in an even sky."""
    falloff = 6 / (1 + (distance_from(size, row, column) / (0.025 * max(size))) ** 2)
    return to_srgb((0.06 + falloff) * torch.tensor(color).view(3, 1, 1))


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def decibels(a, b):
    return float(-10 * (a - b).square().mean().log10())
