"""Training photos: checked before a run starts, held in memory, and cut into random crops."""

from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from accelerate import PartialState
from torch import Tensor

from beyondhaze_core.files import list_photos, read_rgb
from beyondhaze_core.imaging.resample import fit_long_side, resize
from beyondhaze_core.imaging.tensors import size_of

# Photos are kept at this size at most. Haze is judged on whole scenes, and shrinking also cleans the targets.
LONG_SIDE = 1024


def training_device() -> torch.device:
    device: torch.device = PartialState().device
    return device


def find_photos(folders: Sequence[Path]) -> list[Path]:
    """The photos in ``folders``, refusing a folder that has none."""
    paths: list[Path] = []
    for folder in folders:
        if not folder.is_dir():
            raise FileNotFoundError(f"{folder} is not a folder")
        if not (found := list_photos(folder)):
            raise ValueError(f"{folder} has no photos")
        paths += found
    return paths


def raise_all(faults: Sequence[str]) -> None:
    """Report every bad file at once, so that they can be fixed in one go."""
    if faults:
        raise ValueError("Fix or remove these files first:\n" + "\n".join(f"  {fault}" for fault in faults))


class Photos:
    """Scenes, each one photo or several aligned ones stacked along the channels: ``[C, H, W]``, float16."""

    def __init__(self, scenes: Sequence[Tensor], device: torch.device | None = None) -> None:
        self.scenes = [scene.to(device or training_device(), torch.float16) for scene in scenes]

    @classmethod
    def read(
        cls, groups: Sequence[Sequence[Path]], long_side: int = LONG_SIDE, device: torch.device | None = None
    ) -> Photos:
        """One scene from each group of aligned files. Names every unreadable or mismatched file."""
        scenes, faults = [], []
        for group in groups:
            layers = []
            for path in group:
                try:
                    layers.append(read_rgb(path))
                except (OSError, ValueError) as error:
                    faults.append(str(error))
            if len(layers) < len(group):
                continue
            if len({size_of(layer) for layer in layers}) > 1:
                sizes = (f"{path} is {x.shape[3]}x{x.shape[2]}" for path, x in zip(group, layers, strict=True))
                faults.append("sizes differ: " + ", ".join(sizes))
                continue
            scenes.append(torch.cat([resize(x, fit_long_side(size_of(x), long_side))[0] for x in layers]).half())
        raise_all(faults)
        return cls(scenes, device)

    @classmethod
    def from_folders(cls, folders: Sequence[Path], long_side: int = LONG_SIDE) -> Photos:
        return cls.read([[path] for path in find_photos(folders)], long_side)

    def __len__(self) -> int:
        return len(self.scenes)

    def views(self, count: int, size: int, least: float = 0.5) -> Tensor:
        """Random, mirrored windows that span ``least`` to all of each side, squeezed to ``[count, C, size, size]``."""
        views = []
        for scene, (down, across, *place) in self._draw(count):
            height, width = (
                max(1, round(side * (least + (1 - least) * share)))
                for side, share in zip(size_of(scene), (down, across), strict=True)
            )
            views.append(_window(scene, height, width, size, place))
        return torch.cat(views).clamp(0, 1)

    def crops(self, count: int, size: int, shrink: tuple[float, float] = (1.0, 1.0)) -> Tensor:
        """Random, mirrored squares ``[count, C, size, size]``, from scenes shrunk by a factor within ``shrink``."""
        crops = []
        for scene, (zoom, _, *place) in self._draw(count):
            side = min(round(size * (shrink[0] + (shrink[1] - shrink[0]) * zoom)), *size_of(scene))
            crops.append(_window(scene, side, side, size, place))
        return torch.cat(crops).clamp(0, 1)

    def _draw(self, count: int) -> list[tuple[Tensor, list[float]]]:
        chosen = torch.randint(len(self), (count,)).tolist()
        return [(self.scenes[i], draws) for i, draws in zip(chosen, torch.rand(count, 5).tolist(), strict=True)]


def _window(scene: Tensor, height: int, width: int, size: int, place: Sequence[float]) -> Tensor:
    top, left = int(place[0] * (scene.shape[1] - height + 1)), int(place[1] * (scene.shape[2] - width + 1))
    window = scene[None, :, top : top + height, left : left + width].float()
    if (height, width) != (size, size):
        window = F.interpolate(window, (size, size), mode="bicubic", antialias=True)
    return window.flip(3) if place[2] < 0.5 else window
