"""Finding black bars, rims and white borders.

A border is a flat black or white band that ends in a straight, sudden edge. A night sky or a studio wall is as flat,
but it ends in an outline. Only a few hundred pixels of each line are read, and of most photos only the outermost lines.
"""

from typing import NamedTuple

import numpy as np
from torch import Tensor

_SAMPLES = 192
_SMALLEST_SIDE = 32
# In sRGB: how far a border may be from black or white, how much it varies, and how far JPEG or video coding
# disturbs the last block of lines before the edge.
_OFF_EXTREME, _NOISE, _RINGING = 26 / 255, 3 / 255, 24 / 255
_BLOCK = 16
# Shares of the frame's side, and of its area.
_THIN, _THICKEST, _SMALLEST_FRAMED = 0.02, 0.4, 0.35
# Lettering may cover this much of one line of a border, and this much of the whole border.
_TEXT_IN_LINE, _TEXT_IN_BORDER = 0.8, 0.2
# The share of a line along which an edge must show: to count by itself, and to count opposite its mirror image.
_SURE, _PARTIAL = 0.8, 0.3


def brightness(pixels: Tensor) -> np.ndarray:
    """The luma of a few ``pixels`` ``[C, h, w]``, NaN under alpha 0. Codecs keep luma sharp where they smear colour."""
    values = pixels.detach().float().cpu().numpy()
    luma: np.ndarray = 0.299 * values[0] + 0.587 * values[1] + 0.114 * values[2] if len(values) >= 3 else values[0]
    return np.where(values[-1] > 0, luma, np.nan) if len(values) in (2, 4) else luma


def inside_borders(image: Tensor) -> tuple[slice, slice]:
    """The rows and columns of ``image`` ``[C, H, W]`` that are not border."""
    height, width = image.shape[1:]
    whole = slice(0, height), slice(0, width)
    if min(height, width) < _SMALLEST_SIDE:
        return whole
    top, bottom = _opposite_borders(image, first_is_top=True)
    left, right = _opposite_borders(image[:, top.lines : height - bottom.lines].mT, first_is_top=False)
    columns = slice(left.lines, width - right.lines)
    if columns != whole[1]:
        # The side borders hid the ends of the top and bottom edges.
        top, bottom = _opposite_borders(image[..., columns], first_is_top=True)
    rows = slice(top.lines, height - bottom.lines)
    found = [border for border in (top, bottom, left, right) if border.lines]
    area = (rows.stop - rows.start) * (columns.stop - columns.start) / (height * width)
    # A subject on a plain backdrop can have straight sides too, but it is small, or they do not run its whole length.
    small = len(found) == 4 and area < _SMALLEST_FRAMED
    outlined = all(border.white and border.edge < _SURE for border in found)
    return whole if small or outlined else (rows, columns)


class _Border(NamedTuple):
    lines: int = 0
    edge: float = 0.0
    """The share of its length along which it differs from the picture."""
    white: bool = False


class _Side:
    """Where a border could end on one side of ``image`` ``[C, lines, length]``, within ``depth`` lines."""

    def __init__(self, image: Tensor, depth: int, from_end: bool) -> None:
        def read(count: int) -> np.ndarray:
            lines = image[:, -count:] if from_end else image[:, :count]
            luma = np.nan_to_num(brightness(lines[..., :: max(1, image.shape[2] // _SAMPLES)]), nan=0.5)
            return luma[::-1] if from_end else luma

        self.level = float(np.median(read(1)))
        self.edge = self.contrast = np.zeros(1)
        if _OFF_EXTREME < self.level < 1 - _OFF_EXTREME:
            return
        # Most sides that begin dark or bright do not stay so, which a short read shows.
        off = np.abs(read(min(depth, _BLOCK) + 3) - self.level)
        if (reach := _reach(off[:-3])) == _BLOCK:
            off = np.abs(read(depth + 3) - self.level)
            reach = _reach(off[:-3])
        # Entry n is about a border of n lines. The picture must jump clear of the border's last line, and of the most
        # that any of its lines is off as a whole, and must go on beyond its own first line.
        quiet = off.shape[1] // 5
        whole_line = np.partition(off[:reach], quiet)[:, quiet : quiet + 1]
        before = np.maximum(off[:reach], np.maximum.accumulate(whole_line))
        after = np.minimum(off[1 : reach + 1], np.maximum(off[2 : reach + 2], off[3 : reach + 3]))
        jump = (after - 2 * before - _NOISE).clip(0)
        self.edge = np.append(0, (jump > 0).mean(1))
        # This grows with the jump's height, so the true edge wins over the ripples beside it.
        contrast = (jump / (after + _RINGING / 2)).mean(1)
        # Lettering has an edge too, but plain border comes back after it.
        plainest_ahead = np.minimum.accumulate((off[reach:0:-1] > _NOISE).mean(1))[::-1]
        self.contrast = np.append(0, contrast * self.edge[1:] * (0.1 + plainest_ahead))

    @property
    def reach(self) -> int:
        return len(self.edge) - 1

    def border(self, lines: int) -> _Border:
        return _Border(lines, float(self.edge[lines]), self.level > 0.5)

    def best(self, least: int = 0, most: int | None = None) -> _Border:
        """The border with the clearest edge, of ``least`` to ``most`` lines."""
        least = max(least, 0)
        return self.border(least + int(self.contrast[least : None if most is None else most + 1].argmax()))


def _reach(off: np.ndarray) -> int:
    """How many lines could be border, given each sample's distance from the border's level."""

    def up_to_last(holds: np.ndarray) -> int:
        return int(np.flatnonzero(np.append(True, holds))[-1])

    marked = (off > _RINGING).mean(1)
    reach = int(np.append(marked > _TEXT_IN_LINE, True).argmax())
    # Lettering rings too, so the lines before the last flat one need not be flat.
    reach = min(reach, up_to_last((off[:reach] <= _NOISE).mean(1) >= 0.4) + _BLOCK)
    return up_to_last(marked[:reach].cumsum() <= _TEXT_IN_BORDER * np.arange(1, reach + 1))


def _opposite_borders(image: Tensor, first_is_top: bool) -> tuple[_Border, _Border]:
    """The borders at the first and last lines of ``image`` ``[C, lines, length]``."""
    depth, thin = int(_THICKEST * image.shape[1]), max(4, int(_THIN * image.shape[1]))
    last = _Side(image, depth, from_end=True)
    # A flat band above a level horizon is sky, unless there is a band to match it at the bottom.
    first = _Side(image, min(depth, last.reach + thin) if first_is_top else depth, from_end=False)
    alike = abs(first.level - last.level) <= _RINGING
    end = last.best()
    start = first.best(most=(end.lines if alike and end.edge >= _SURE else 0) + thin if first_is_top else None)
    if alike and min(start.edge, end.edge) < _SURE:
        # Where the picture is as black as its bars, the edge shows only in part, or only on one side.
        shared = min(first.reach, last.reach) + 1
        lines = int((first.contrast[:shared] + last.contrast[:shared]).argmax())
        near = [side.best(lines - 2, lines + 2) for side in (first, last)]
        edges = [border.edge for border in near]
        if max(edges) >= _SURE or min(edges) >= _PARTIAL:
            start = near[0] if edges[0] >= _PARTIAL else first.border(lines)
            return start, near[1] if edges[1] >= _PARTIAL else last.border(lines)
    return start if start.edge >= _SURE else _Border(), end if end.edge >= _SURE else _Border()
