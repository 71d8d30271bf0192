"""Clear photos with their depth and sky, and with the haze that their own distances have taken out."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from beyondhaze_core.files import read_rgb
from beyondhaze_core.files.models import bundled
from beyondhaze_core.fog.depth import nearness_of
from beyondhaze_core.fog.sky import read_sky
from beyondhaze_core.fog.view import View
from beyondhaze_core.imaging.color import smoothstep
from beyondhaze_core.imaging.edges import snap
from beyondhaze_core.imaging.resample import dilate, resize
from data.photos import Photos, find_photos
from engine.folder_settings import fingerprint

SIDE = 288
_LAYERS = 8


class Scenes(NamedTuple):
    photo: Tensor
    clear: Tensor
    """The photo without its own distance haze."""
    nearness: Tensor
    """Disparity: 1 for the nearest thing, and 0 at the horizon."""
    sky: Tensor

    @classmethod
    def draw(cls, photos: Photos, count: int, size: int, least: float = 0.6) -> Scenes:
        return cls(*photos.views(count, size, least).split([3, 3, 1, 1], dim=1))


def label_path(labels: Path, photo: Path) -> Path:
    return labels / f"{fingerprint(photo)}.png"


def depth_label(photo: Tensor, disparity: Tensor | None = None) -> Tensor:
    """``[1, 3, SIDE, SIDE]``: nearness, sky and zero. Without ``disparity``, Fog's rougher distance is used."""
    view, small = View(photo, bundled("fog", photo.device).distance), resize(photo, (SIDE, SIDE)).clamp(0, 1)
    sky = read_sky(resize(view.sky, (SIDE, SIDE)), small)[0]
    disparity = resize(nearness_of(view.distance) if disparity is None else disparity, (SIDE, SIDE))
    # Fog's sky matte has exact edges, but takes some near walls for sky, and misses some that a depth model finds.
    sky = sky * (1 - smoothstep(-dilate(-disparity, 10), 0.3, 0.5))
    sky = torch.maximum(sky, 1 - smoothstep(dilate(disparity, 2), 0, 0.004))
    # A depth model draws near things a little too wide, which would leave a clear rim round them.
    nearness = snap(small, -dilate(-disparity, 1), 2.5, 0.03)
    return torch.cat([nearness, sky, torch.zeros_like(sky)], dim=1).clamp(0, 1)


def without_distance_haze(photo: Tensor, nearness: Tensor, sky: Tensor) -> Tensor:
    """Sort the land into layers by depth, and bring each layer's darkest colour down to that of the nearer ones.

    Left in, a hazy distance in a target would teach the model to leave it.
    """
    land = sky[0, 0, ::3, ::3] < 0.1
    depths, order = nearness[0, 0, ::3, ::3][land].sort()
    if len(order) < 50 * _LAYERS:
        return photo
    layers = photo[0, :, ::3, ::3][:, land][:, order].tensor_split(_LAYERS, dim=1)
    darkest = torch.stack([layer.quantile(0.02, dim=1) for layer in layers])
    # Haze only grows with distance, and the first layer is the furthest.
    veil = (darkest.cummin(0).values - 0.05).clamp(0, 0.6) * 0.72
    middles = torch.stack([layer.mean() for layer in depths.tensor_split(_LAYERS)])
    shares = (-2 * ((nearness + 0.03).log() - (middles.view(-1, 1, 1) + 0.03).log()).square() / 0.1).softmax(1)
    veil = torch.einsum("bkyx,kc->bcyx", shares, veil)
    cleared = (photo - veil) / (1 - veil.mean(1, keepdim=True))
    return torch.lerp(torch.maximum(cleared, 0.2 * photo).clamp_max(1), photo, sky)


def read_scenes(folders: Sequence[Path], labels: Path | None) -> Photos:
    """Squares with the channels of `Scenes`. ``labels`` is a folder that label_depth.py wrote."""
    paths, scenes = find_photos(folders), []
    for path, scene in zip(paths, Photos.read([[path] for path in paths], 640).scenes, strict=True):
        photo = resize(scene[None].float(), (SIDE, SIDE)).clamp(0, 1)
        if labels is not None and not label_path(labels, path).exists():
            raise FileNotFoundError(f"{labels} has no label for {path}: run training/label_depth.py on its folder")
        label = depth_label(scene[None].float()) if labels is None else read_rgb(label_path(labels, path))
        nearness, sky, _ = label.to(photo).chunk(3, dim=1)
        scenes.append(torch.cat([photo, without_distance_haze(photo, nearness, sky), nearness, sky], dim=1)[0].half())
    return Photos(scenes)
