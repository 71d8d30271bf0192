"""Which pixels of a frame are the scene: not its borders, nor what lies under alpha 0. A 360 photo has no sides.

Estimates are made on the scene's picture alone, and results go back through the scene::

    frame, target = image[index : index + 1], result[index : index + 1]     # result = result_like(image)
    scene = find_scene(frame)
    photo = scene.picture(frame, device)                                    # [1, 3, *scene.size]
    mask = scene.map_for_frame(masks, index, device)                        # [1, 1, *scene.size]
    for rows, band in work(photo, mask):
        scene.store_colors(target, band, rows)                              # without rows: the whole picture
    scene.fill_outside(target, frame)                                       # last: borders as they came
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .borders import brightness, inside_borders
from .resample import Size, enlarged_bands, fit_long_side, resize
from .tensors import colors, map_for_frame, size_of, store_colors

_ALL = slice(None)
_OVERLAP = 1 / 8
_SMALLEST_PANORAMA = 64
_FILL_SIDE = 256


@dataclass(frozen=True, eq=False)
class Scene:
    """Where the scene lies in a frame. It holds none of the frame's colours, and serves any tensor of that size."""

    frame_size: Size
    rows: slice
    columns: slice
    overlap: int = 0
    """The columns by which a panorama's picture goes on past each side of its join."""
    hidden: Tensor | None = None
    """``[1, 1, h, w]``, true under alpha 0 within ``rows`` and ``columns``. None if all is visible."""

    @property
    def size(self) -> Size:
        """Of the picture."""
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start + 2 * self.overlap

    def picture(self, frame: Tensor, device: torch.device | None = None) -> Tensor:
        """The colours to work on, float32 ``[1, 3, *size]``. Usually a view of ``frame``, so do not write to it."""
        photo = colors(self._inside(frame).to(device, torch.float32))
        return self._continued(photo if self.hidden is None else _filled(photo, self.hidden.to(photo.device)))

    def cut(self, maps: Tensor) -> Tensor:
        """``maps`` ``[B, C, *frame_size]``, lined up with the picture. A view, except of a panorama."""
        return self._continued(self._inside(maps))

    def map_for_frame(self, batch: Tensor, index: int, device: torch.device) -> Tensor:
        """The mask or depth map, of any size, that goes with frame ``index``, lined up with the picture."""
        return self.cut(map_for_frame(batch, index, self.frame_size, device))

    def store_colors(self, target: Tensor, rgb: Tensor, rows: slice = _ALL) -> None:
        """Write ``rgb``, the new ``rows`` of the picture, into the colours of the frame ``target``."""
        store_colors(self._inside(target)[..., rows, :], self._joined(rgb).to(target.device))

    def store_map(self, target: Tensor, values: Tensor, rows: slice = _ALL) -> None:
        """Write ``values``, ``rows`` of a map of the picture, into ``target`` ``[1, C, *frame_size]``."""
        self._inside(target)[..., rows, :] = self._joined(values)

    def fill_outside(self, target: Tensor, source: Tensor | float) -> None:
        """Give all of ``target`` that is not scene the values of ``source``: the input frame, or a number for a map."""
        source = torch.as_tensor(source).expand_as(target)
        above, below = slice(self.rows.start), slice(self.rows.stop, None)
        left, right = slice(self.columns.start), slice(self.columns.stop, None)
        for rows, columns in ((above, _ALL), (below, _ALL), (self.rows, left), (self.rows, right)):
            target[..., rows, columns] = source[..., rows, columns]
        if self.hidden is not None:
            inside = self._inside(target)
            torch.where(self.hidden.to(target.device), self._inside(source).to(target), inside, out=inside)

    def _inside(self, maps: Tensor) -> Tensor:
        return maps[..., self.rows, self.columns]

    def _continued(self, maps: Tensor) -> Tensor:
        return torch.cat([maps[..., -self.overlap :], maps, maps[..., : self.overlap]], dim=3) if self.overlap else maps

    def _joined(self, maps: Tensor) -> Tensor:
        """Undo `_continued`. The columns around the join have two results each, and one fades into the other."""
        if not self.overlap:
            return maps
        span = 2 * self.overlap
        fade = (torch.arange(span, device=maps.device, dtype=maps.dtype) + 0.5) / span
        before, after = torch.lerp(maps[..., -span:], maps[..., :span], fade).chunk(2, dim=3)
        return torch.cat([after, maps[..., span:-span], before], dim=3)


def find_scene(frame: Tensor, *, wrap: bool = True) -> Scene:
    """The scene of ``frame`` ``[1, C, H, W]``. Without ``wrap``, a panorama is taken as a flat picture."""
    height, width = size_of(frame)
    rows, columns, hidden = slice(0, height), slice(0, width), None
    if frame.shape[1] in (2, 4):
        hidden = frame[:, -1:] <= 0
        # A frame with nothing visible has an alpha channel that was never filled in.
        if hidden.any() and not hidden.all():
            rows, columns = _span(~hidden[0, 0].all(1)), _span(~hidden[0, 0].all(0))
        else:
            frame, hidden = frame[:, :-1], None
    inner_rows, inner_columns = inside_borders(frame[0, :, rows, columns])
    rows, columns = _within(rows, inner_rows), _within(columns, inner_columns)
    if hidden is not None:
        hidden = hidden[..., rows, columns] if hidden[..., rows, columns].any() else None
    spherical = abs(width - 2 * height) <= 1 and width >= _SMALLEST_PANORAMA and columns == slice(0, width)
    overlap = round(_OVERLAP * width) if wrap and spherical and _sides_meet(frame[0, :, rows]) else 0
    return Scene((height, width), rows, columns, overlap, hidden)


def _span(flags: Tensor) -> slice:
    places = flags.nonzero()
    return slice(int(places[0]), int(places[-1]) + 1)


def _within(outer: slice, inner: slice) -> slice:
    return slice(outer.start + inner.start, outer.start + inner.stop)


def _sides_meet(image: Tensor) -> bool:
    """Whether the last column of ``image`` ``[C, H, W]`` leads into the first as any column does into the next."""
    width = image.shape[2]
    elsewhere = [width * eighth // 8 for eighth in range(1, 8)]
    lines = brightness(image[:, :: max(1, image.shape[1] // 512), [-2, -1, 0, 1, *elsewhere]])
    visible = lines[~np.isnan(lines).any(1)]
    # Two plain sides, as of a backdrop, match without meeting.
    if len(visible) < len(lines) / 2 or visible[:, 2].std() < 2 / 255:
        return False
    before, join, after = np.abs(np.diff(visible[:, :4])).mean(0)
    unrelated = np.abs(visible[:, 4:] - visible[:, 2:3]).mean()
    return bool(join <= before + after + 1 / 255 and join < unrelated / 2)


def _filled(photo: Tensor, hidden: Tensor) -> Tensor:
    """A copy of ``photo`` in which the visible colours spread smoothly over the ``hidden`` pixels."""
    filled = photo.masked_fill(hidden, 0)
    size = fit_long_side(size_of(photo), _FILL_SIDE)
    spread = _spread(resize(filled, size), resize((~hidden).float(), size))
    for rows, band in enlarged_bands(spread, size_of(photo)):
        filled[..., rows, :] += band * hidden[..., rows, :]
    return filled


def _spread(weighted: Tensor, weight: Tensor) -> Tensor:
    """Pull-push interpolation: colours, given times their ``weight``, with what is missing taken from half the size."""
    height, width = size_of(weight)
    mean = weighted / weight.clamp_min(1e-12)
    if height == width == 1:
        return mean
    half = (height + 1) // 2, (width + 1) // 2
    coarse = resize(_spread(resize(weighted, half), resize(weight, half)), (height, width))
    return torch.lerp(coarse, mean, (4 * weight).clamp_max(1))
