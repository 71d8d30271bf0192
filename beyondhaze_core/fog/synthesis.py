"""`add_fog`."""

from typing import NamedTuple

import torch
from torch import Tensor

from .. import fog_options as defaults
from ..files.models import bundled
from ..imaging.memory import explaining_memory
from ..imaging.resample import resize
from ..imaging.scene import Scene, find_scene
from ..imaging.tensors import check_image, check_mask, check_seed, result_like, size_of, without_autocast
from ..progress import Progress, silent
from ..sequence import Steadier
from .depth import Depth, check_depth, read_depth
from .generator import FogGenerator
from .render import Placing, foggy_bands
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
    start: float = 0.0,
    shafts: float = 0.0,
    holdout: Tensor | None = None,
    depth_type: str = defaults.DEPTH_TYPES[0],
    sequence: bool | Steadier = True,
    progress: Progress = silent,
) -> Fogged:
    """Add fog to ``image`` ``[B, C, H, W]``, sRGB in 0..1.

    Black bars, white borders and pixels under alpha 0 stay as they are, and a 360 photo's fog meets at its join.

    Args:
        density: 0 returns the input, and 1 leaves little but the foreground.
        seed: chooses the patches.
        method: ``scene``, or the fog paper's ``gridnet``, ``simple``, ``depth-aware`` or ``dark-channel``.
        color: ``auto`` for the method's own (with ``scene``, the scene's light), ``scene``, ``#rrggbb`` or RGB in 0..1.
        glow: halos around lamps, 0 to 3.
        patchiness: 0 for even fog, 1 for banks with gaps.
        ground: 0 fills the air, 1 lies on the ground and pools in valleys.
        drift: how fast the patches move from one picture of the batch to the next; 1 crosses the frame in about 100.
        first_frame: the number of the batch's first picture, so that drift continues from one call to the next.
        depth: replaces the estimated distance. A mask or an image of any size and scale. NaN and infinity are sky.
        model: a fog model in place of the bundled one. The work is done on its device.
        above_white: ``image`` is not clipped: the sRGB curve goes on above 1, and says how bright each lamp is.
            The result is not clipped either.
        start: the share of the scene's depth that stays clear, counted in the depth map's own values.
        shafts: rays from the sun or the brightest lamp, and cones under street lamps, 0 to 1.
        holdout: a mask of any size. Where it is 1, the picture stays in front of the fog.
        depth_type: ``disparity``, where white is near; ``distance``, where white is far; or either with ``inverted-``.
        sequence: pictures that continue one another are a video's frames: their fog is steady, and follows the camera.
            Others come out as if alone, as all do with False. To feed a video in pieces, pass one `Steadier` with each.
    """
    check_image(image, light=above_white)
    settings = FogSettings(
        method, density, color, glow, patchiness, ground, drift, check_seed(seed), start, shafts, depth_type
    )
    depth = None if depth is None else check_depth(depth)
    holdout = None if holdout is None else check_mask(holdout, "holdout")
    if model is not None and not isinstance(model, FogGenerator):
        raise TypeError(f"model must be a fog generator, not a {getattr(model, 'kind', type(model).__name__)}")
    transmission = torch.ones(len(image), 1, *size_of(image), device=image.device)
    if density == 0:
        progress(1.0)
        return Fogged(image.to(torch.float32, copy=True), transmission)

    model = model or bundled("fog", image.device)
    device, result = model.weights_device, result_like(image)
    steadier = (Steadier() if len(image) > 1 else None) if sequence is True else sequence or None
    for index in range(len(image)):
        frame, foggy, clarity = (batch[index : index + 1] for batch in (image, result, transmission))
        scene = find_scene(frame)
        photo = scene.picture(frame, device)
        view = View(photo, model.distance, above_white)
        if steadier is not None:
            view.steady(steadier)
        subject = None if holdout is None else scene.map_for_frame(holdout, index, device)
        if depth is None:
            layout = Depth.estimated(view, start, subject)
        else:
            layout = _given_depth(depth[index % len(depth)][None], scene, view, settings)
        placing = Placing(layout, subject, first_frame + index, (0.0, 0.0) if steadier is None else steadier.drift)
        for rows, band, through in foggy_bands(photo, view, settings, model, placing):
            scene.store_colors(foggy, band, rows)
            scene.store_map(clarity, through.clamp(0, 1), rows)
            progress((index + rows.stop / scene.size[0]) / len(image))
        scene.fill_outside(foggy, frame)
        scene.fill_outside(clarity, 1.0)
    return Fogged(result, transmission)


def _given_depth(values: Tensor, scene: Scene, view: View, settings: FogSettings) -> Depth:
    nearness, start = read_depth(values.to(view.image), settings.depth_type, settings.start)
    return Depth.of_map(view, scene.cut(resize(nearness, scene.frame_size)), start if settings.start else None)
