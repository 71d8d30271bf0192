"""`add_fog`."""

from typing import NamedTuple

import torch
from torch import Tensor

from .. import fog_options as defaults
from ..files.models import bundled
from ..imaging.tensors import check_image, check_mask, colors, map_for_frame, result_like, size_of, store_colors
from ..progress import Progress, silent
from .generator import FogGenerator
from .render import foggy_bands
from .settings import Color, FogSettings
from .view import View


class Fogged(NamedTuple):
    image: Tensor
    """Float32, with the shape of the input."""
    transmission: Tensor
    """``[B, 1, H, W]``: 1 where the scene is clear, 0 where only fog is seen."""


@torch.no_grad()
def add_fog(
    image: Tensor,
    density: float = defaults.DENSITY,
    seed: int = 0,
    *,
    method: str = defaults.METHODS[0],
    color: Color = defaults.COLOR,
    glow: float = defaults.GLOW,
    patchiness: float = defaults.PATCHINESS,
    ground: float = 0.0,
    drift: float = 0.0,
    first_frame: int = 0,
    depth: Tensor | None = None,
    model: FogGenerator | None = None,
    progress: Progress = silent,
) -> Fogged:
    """Add fog to ``image`` ``[B, C, H, W]``, sRGB in 0..1. Each picture is treated as if it were alone.

    Args:
        density: 0 returns the input, and 1 leaves little but the foreground.
        seed: chooses the patches.
        method: ``scene``, or the fog paper's ``gridnet``, ``simple``, ``depth-aware`` or ``dark-channel``.
        color: ``auto`` for the method's own (with ``scene``, the scene's light), ``scene``, ``#rrggbb`` or RGB in 0..1.
        glow: halos around lamps, 0 to 3.
        patchiness: 0 for even fog, 1 for banks with gaps.
        ground: 0 fills the air, 1 lies low in the frame.
        drift: how fast the patches move from one picture of the batch to the next; 1 crosses the frame in about 100.
        first_frame: the number of the batch's first picture, so that drift continues from one call to the next.
        depth: replaces the estimated distance. White is near; any size, as a mask or an image.
        model: a fog model in place of the bundled one. The work is done on its device.
    """
    check_image(image)
    settings = FogSettings(method, density, color, glow, patchiness, ground, drift, seed)
    depth = None if depth is None else _check_depth(depth)
    if model is not None and not isinstance(model, FogGenerator):
        raise TypeError(f"model must be a fog generator, not a {getattr(model, 'kind', type(model).__name__)}")
    size = size_of(image)
    transmission = torch.ones(len(image), 1, *size, device=image.device)
    if density == 0:
        progress(1.0)
        return Fogged(image.to(torch.float32, copy=True), transmission)

    model = model or bundled("fog", image.device)
    device, result = model.weights_device, result_like(image)
    for index in range(len(image)):
        photo = colors(image[index : index + 1]).to(device, torch.float32)
        nearness = None if depth is None else _nearness(depth, index, size, device)
        view = View(photo, model.distance)
        for rows, band, through in foggy_bands(photo, view, settings, model, nearness, first_frame + index):
            store_colors(result[index : index + 1, :, rows], band.to(result.device))
            transmission[index : index + 1, :, rows] = through.clamp(0, 1)
            progress((index + rows.stop / size[0]) / len(image))
    return Fogged(result, transmission)


def _check_depth(depth: Tensor) -> Tensor:
    """``[B, 1, h, w]``. Depth nodes repeat their grey in three channels."""
    depth = check_mask(depth[:, :1] if depth.ndim == 4 and depth.shape[1] <= 4 else depth, "depth")
    check_image(depth, "depth")
    return depth


def _nearness(depth: Tensor, index: int, size: tuple[int, int], device: torch.device) -> Tensor:
    nearness = map_for_frame(depth, index, size, device)
    low, high = nearness.aminmax()
    # A flat map, black included, says nothing about distance.
    return nearness.fill_(0.45) if high - low < 1e-3 else nearness
