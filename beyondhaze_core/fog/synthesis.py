"""`add_fog`."""

from typing import NamedTuple

import torch
from torch import Tensor

from .. import fog_options as defaults
from ..files.models import bundled
from ..imaging.memory import explaining_memory
from ..imaging.scene import find_scene
from ..imaging.tensors import check_image, check_mask, check_seed, result_like, size_of, without_autocast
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
@without_autocast()
@explaining_memory()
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
    above_white: bool = False,
    progress: Progress = silent,
) -> Fogged:
    """Add fog to ``image`` ``[B, C, H, W]``, sRGB in 0..1. Each picture is treated as if it were alone.

    Black bars, white borders and pixels under alpha 0 stay as they are, and a 360 photo's fog meets at its join.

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
        above_white: ``image`` is not clipped: the sRGB curve goes on above 1, and says how bright each lamp is.
            The result is not clipped either.
    """
    check_image(image, light=above_white)
    settings = FogSettings(method, density, color, glow, patchiness, ground, drift, check_seed(seed))
    depth = None if depth is None else _check_depth(depth)
    if model is not None and not isinstance(model, FogGenerator):
        raise TypeError(f"model must be a fog generator, not a {getattr(model, 'kind', type(model).__name__)}")
    transmission = torch.ones(len(image), 1, *size_of(image), device=image.device)
    if density == 0:
        progress(1.0)
        return Fogged(image.to(torch.float32, copy=True), transmission)

    model = model or bundled("fog", image.device)
    device, result = model.weights_device, result_like(image)
    for index in range(len(image)):
        frame, foggy, clarity = (batch[index : index + 1] for batch in (image, result, transmission))
        scene = find_scene(frame)
        photo = scene.picture(frame, device)
        nearness = None if depth is None else _nearness(scene.map_for_frame(depth, index, device))
        view = View(photo, model.distance, above_white)
        for rows, band, through in foggy_bands(photo, view, settings, model, nearness, first_frame + index):
            scene.store_colors(foggy, band, rows)
            scene.store_map(clarity, through.clamp(0, 1), rows)
            progress((index + rows.stop / scene.size[0]) / len(image))
        scene.fill_outside(foggy, frame)
        scene.fill_outside(clarity, 1.0)
    return Fogged(result, transmission)


def _check_depth(depth: Tensor) -> Tensor:
    """``[B, 1, h, w]``. Depth nodes repeat their grey in three channels."""
    depth = check_mask(depth[:, :1] if depth.ndim == 4 and depth.shape[1] <= 4 else depth, "depth")
    check_image(depth, "depth")
    return depth


def _nearness(nearness: Tensor) -> Tensor:
    low, high = nearness.aminmax()
    # A flat map, black included, says nothing about distance.
    return nearness.fill_(0.45) if high - low < 1e-3 else nearness
