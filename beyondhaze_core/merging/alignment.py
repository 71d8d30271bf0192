"""Finding where a painting lies on its photo: a search over zooms, an affine fit, and then a gentle warp.

Places are in `grid_sample`'s units, from -1 to 1 across a picture, so that the two sizes do not matter.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.color import smoothstep
from ..imaging.resample import Size, blur, dilate, fit_long_side, fit_pixels, resize
from ..imaging.scene import Scene, find_scene
from ..imaging.tensors import colors, size_of

MAX_PIXELS = 4_200_000
"""A larger painting is merged at this area."""

_SEARCH_SIDE = 160
_ZOOMS = [1.03**step for step in range(-11, 12)]
_FIT_SIDES = (160, 320)
# The warp is fitted at these sizes, in windows of this share of the long side: too wide to follow one moved object.
_WARP_WINDOWS = {160: 0.1, 320: 0.07, 640: 0.06}
_LARGEST_SIDE = 1280
_LEAST_MATCH = 0.25
# In shares of the long side: how far a painting's last pixels are stretched, and the fade before a larger gap.
_SLIVER, _FADE = 0.008, 0.03


class AlignmentError(ValueError):
    """The painting is not of this photo, or too little of it can be recognised."""


@dataclass(frozen=True)
class Aligned:
    painting: Tensor
    """``[1, 3, h, w]``, lined up with the scene's picture, at the coarser of its own and the photo's resolution."""
    cover: Tensor
    """A small map that falls smoothly to 0 where the painting ends."""


def align(painting: Tensor, frame: Tensor, scene: Scene) -> Aligned:
    """Lay ``painting`` ``[1, C, h, w]`` on ``frame``, which shows ``scene``. Its borders and alpha 0 cover nothing."""
    own = find_scene(painting, wrap=False)
    visible = own.cut(painting[:, -1:]) if painting.shape[1] in (2, 4) else painting.new_ones(1, 1, 1, 1)
    places, painting = _from_frame(locate(painting, frame, scene), own), own.picture(painting)
    # The share of the painting's area that the whole frame spans.
    across, down = (places[..., -1] - places[..., 0]).mean((0, 2)), (places[:, :, -1] - places[:, :, 0]).mean((0, 2))
    pixels = float(across.norm() * down.norm()) / 4 * math.prod(size_of(painting))
    share = math.prod(scene.size) / math.prod(scene.frame_size)
    size = fit_pixels(scene.size, round(min(pixels * share, MAX_PIXELS)))
    # Sampling does not average, so a painting that is finer than the result is shrunk first.
    shrunk = fit_pixels(size_of(painting), round(math.prod(size_of(painting)) * math.prod(size) / (pixels * share)))
    source = resize(painting, shrunk) if shrunk[1] < 0.9 * painting.shape[3] else painting
    source = _meeting(source) if scene.overlap else source
    picture = _sample(source, _in_scene(places, scene, size), "bicubic", "border").clamp_(0, 1)
    return Aligned(picture, _cover(visible, _in_scene(places, scene, fit_long_side(size, 256))))


def locate(painting: Tensor, frame: Tensor, scene: Scene) -> Tensor:
    """For each place of ``frame``, where ``painting`` shows the same thing: a small map ``[1, 2, h, w]`` of x and y."""
    photo, painted = (
        resize(colors(x), fit_long_side(size_of(x), _LARGEST_SIDE)).mean(1, keepdim=True) for x in (frame, painting)
    )
    if min(*size_of(_at(photo, _SEARCH_SIDE)), *size_of(_at(painted, _SEARCH_SIDE))) < 16:
        raise AlignmentError("The painting cannot be aligned: it or the photo is too small or too narrow")
    outside = frame.new_zeros(1, 1, *scene.frame_size, dtype=torch.bool)
    scene.fill_outside(outside, True)
    step = max(1, max(scene.frame_size) // _LARGEST_SIDE)
    # Borders would match those of any other picture, and so would the edge along them.
    usable = 1 - dilate(_at(outside[..., ::step, ::step].float(), _SEARCH_SIDE).sign(), 3)
    pairs = {side: _Pair.of(photo, painted, usable, side) for side in {_SEARCH_SIDE, *_FIT_SIDES, *_WARP_WINDOWS}}
    affine = _search(pairs[_SEARCH_SIDE])
    for side in _FIT_SIDES:
        affine = _fit_affine(pairs[side], affine)
    pair = pairs[_FIT_SIDES[-1]]
    if not (match := pair.match(_places(affine, pair.size))) >= _LEAST_MATCH:
        raise AlignmentError(
            f"The painting cannot be aligned with the photo: their edges match by {max(0.0, match):.2f}, where "
            f"{_LEAST_MATCH} is needed. It shows another scene, is mirrored, turned or zoomed too far, or the photo "
            "has too little to go by."
        )
    warp = photo.new_zeros(1, 2, 1, 1)
    for side, window in _WARP_WINDOWS.items():
        warp = _fit_warp(pairs[side], affine, warp, window)
    return _places(affine, size_of(warp)) + warp


@dataclass(frozen=True)
class _Pair:
    """The edges of both pictures at one scale. Haze and recolouring leave them much the same."""

    photo: Tensor
    painting: Tensor
    usable: Tensor
    """0 where the photo shows no scene."""

    @classmethod
    def of(cls, photo: Tensor, painting: Tensor, usable: Tensor, side: int) -> _Pair:
        photo = _at(photo, min(side, max(size_of(painting))))
        painting, usable = (
            resize(painting, fit_pixels(size_of(painting), photo.numel())),
            resize(usable, size_of(photo)),
        )
        return cls(_edges(photo) * usable, _edges(painting), usable)

    @property
    def size(self) -> Size:
        return size_of(self.photo)

    def match(self, places: Tensor) -> float:
        """The correlation where both have a picture. An overlap of under a third of the photo counts for less."""
        shared = _inside(places) * self.usable
        photo, painting = ((x * shared).flatten() for x in (self.photo, _sample(self.painting, places)))
        return float(F.cosine_similarity(photo, painting, dim=0) * (3 * shared.sum() / self.usable.sum()).clamp_max(1))

    def linearised(self, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Lucas-Kanade's terms: slopes along x and y, the error, and a weight that drops what was repainted."""
        moved, (height, width) = _sample(self.painting, places), self.size
        down, across = torch.gradient((moved + self.photo) / 2, dim=(2, 3))
        cross, energy = _around(torch.cat([moved * self.photo, moved**2 + self.photo**2], dim=1), 5).chunk(2, dim=1)
        weight = (2 * cross / (energy + 0.05)).clamp_min(0) ** 3 * _inside(places, 1 - 6 / min(self.size))
        return torch.cat([across * width / 2, down * height / 2], dim=1), self.photo - moved, weight


def _edges(grey: Tensor) -> Tensor:
    detail = blur(grey, 0.7) - blur(grey, 2.5)
    return detail * (_around(detail.square(), 5) + 0.002**2).rsqrt()


def _search(pair: _Pair) -> Tensor:
    """The best zoom and shift by phase correlation, as an affine matrix ``[2, 3]``."""
    (height, width), (rows, columns) = pair.size, size_of(pair.painting)
    # A painting of another shape was stretched to it, or cropped or extended along one side.
    wider = columns * height / (rows * width)
    shapes = [(1.0, 1.0)] if abs(wider - 1) < 0.02 else [(1.0, 1.0), (1 / wider, 1.0), (1.0, wider)]
    padded = 32 * math.ceil(height / 24), 32 * math.ceil(width / 24)
    target, found = torch.fft.rfft2(pair.photo, padded).conj(), []
    for x, y in shapes:
        for zoom in _ZOOMS:
            affine = pair.photo.new_tensor([[x * zoom, 0, 0], [0, y * zoom, 0]])
            cross = torch.fft.rfft2(_sample(pair.painting, _places(affine, pair.size)), padded) * target
            # Whitened only halfway, since the finest detail is the first that a painter changes.
            peak, index = torch.fft.irfft2(cross / (cross.abs() + 1e-6).sqrt(), padded).flatten().max(0)
            down, across = (
                (i + n // 2) % n - n // 2 for i, n in zip(divmod(int(index), padded[1]), padded, strict=True)
            )
            affine[0, 2], affine[1, 2] = 2 * x * zoom * across / width, 2 * y * zoom * down / height
            found.append((float(peak), affine))
    return max(found, key=lambda candidate: candidate[0])[1]


def _fit_affine(pair: _Pair, affine: Tensor) -> Tensor:
    own = _places(torch.eye(2, 3).to(affine), pair.size)[0].flatten(1)
    basis = torch.cat([own, torch.ones_like(own[:1])])
    for _ in range(6):
        slopes, error, weight = (x[0].flatten(1) for x in pair.linearised(_places(affine, pair.size)))
        jacobian = (slopes[:, None] * basis).flatten(0, 1)
        normal, wanted = ((jacobian * weight) @ x.T for x in (jacobian, error))
        step = torch.linalg.solve(normal.cpu() + 1e3 * torch.eye(6), wanted.cpu())
        affine = affine + affine[:, :2] @ step.view(2, 3).to(affine)
    return affine


def _fit_warp(pair: _Pair, affine: Tensor, warp: Tensor, window: float) -> Tensor:
    """Refine ``warp``, which is added to the affine places. Where nothing matches it stays as it is."""
    places, cells = _places(affine, pair.size), fit_long_side(pair.size, 80)
    # In pixels, so that one damping suits both directions.
    pixel = 2 / places.new_tensor(pair.size[::-1]).view(1, 2, 1, 1)
    warp, sigma = resize(warp, pair.size), window * max(cells)
    for _ in range(3):
        slopes, error, weight = pair.linearised(places + warp)
        x, y = (slopes * pixel).chunk(2, dim=1)
        sums = blur(resize(torch.cat([x * x, x * y, y * y, x * error, y * error], dim=1) * weight, cells), sigma)
        xx, xy, yy, xe, ye = sums.chunk(5, dim=1)
        xx, yy = xx + 0.01, yy + 0.01
        step = torch.cat([yy * xe - xy * ye, xx * ye - xy * xe], dim=1) / (xx * yy - xy * xy)
        warp = warp + resize(torch.einsum("ij,bjhw->bihw", affine[:, :2], blur(step, sigma / 3) * pixel), pair.size)
    return warp


def _from_frame(places: Tensor, scene: Scene) -> Tensor:
    """``places`` in a frame, as places in the picture of its ``scene``."""
    whole, start, length = (
        places.new_tensor(pair[::-1]).view(1, 2, 1, 1)
        for pair in (scene.frame_size, (scene.rows.start, scene.columns.start), scene.size)
    )
    return ((places + 1) * whole - 2 * start) / length - 1


def _in_scene(places: Tensor, scene: Scene, size: Size) -> Tensor:
    """``places``, which span the frame, for the scene's picture at ``size``."""
    starts = scene.rows.start, scene.columns.start - scene.overlap
    rows, columns = (
        (start + (torch.arange(count).to(places) + 0.5) * (length / count)) % whole * (2 / whole) - 1
        for start, count, length, whole in zip(starts, size, scene.size, scene.frame_size, strict=True)
    )
    own = torch.stack(torch.meshgrid(columns, rows, indexing="xy"))[None]
    # Only the offsets are interpolated, since places would be held still beyond the map's outermost centres.
    offsets = places - _places(torch.eye(2, 3).to(places), size_of(places))
    return own + _sample(offsets, own, padding="border")


def _meeting(panorama: Tensor) -> Tensor:
    """With the step in tone at its join spread over both sides, since few painters know that they meet."""
    step = blur(panorama[..., :1] - panorama[..., -1:], panorama.shape[2] / 64)
    return panorama + step * torch.linspace(-1, 1, panorama.shape[3]).to(step) ** 5 / 2


def _cover(visible: Tensor, places: Tensor) -> Tensor:
    side = max(size_of(places))
    shown = _sample(resize(visible, fit_long_side(size_of(visible), 2 * side)), places, padding="border")
    # As for a photo, an alpha channel with nothing visible was never filled in.
    missing = 1 - (shown if visible.any() else 1) * _inside(places, 1 + 2 * _SLIVER)
    reach = max(1, round(_FADE * side))
    return smoothstep(1 - torch.maximum(blur(dilate(missing, reach), reach / 2), dilate(missing, 1)), 0.03, 0.999)


def _at(picture: Tensor, side: int) -> Tensor:
    return resize(picture, fit_long_side(size_of(picture), side))


def _around(values: Tensor, sigma: float) -> Tensor:
    """A wide blur, taken at a quarter of the size."""
    return resize(blur(_at(values, max(size_of(values)) // 4), sigma / 4), size_of(values))


def _places(affine: Tensor, size: Size) -> Tensor:
    rows, columns = ((torch.arange(side).to(affine) + 0.5) * (2 / side) - 1 for side in size)
    x, y, shift = affine.T[..., None, None]
    return (x * columns + shift + y * rows[:, None])[None]


def _inside(places: Tensor, limit: float = 1.0) -> Tensor:
    return (places.abs().amax(1, keepdim=True) <= limit).float()


def _sample(picture: Tensor, places: Tensor, mode: str = "bilinear", padding: str = "zeros") -> Tensor:
    if padding == "border":
        # By hand, because Apple's GPUs lack this padding.
        limit = 1 - 1 / places.new_tensor(size_of(picture)[::-1]).view(1, 2, 1, 1)
        places, padding = places.clamp(-limit, limit), "reflection"
    return F.grid_sample(picture, places.movedim(1, -1), mode, padding, align_corners=False)
