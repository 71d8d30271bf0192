"""The high and low branches of one photo, and what the map needs to remember of the high one."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..imaging.resample import Size, resize
from ..imaging.tensors import check_output, size_of
from ..merging.frame import FrameRecord, Painting
from ..progress import Progress, portion
from .attention import generative_score
from .base import Generator, Tile
from .tiling import Canvas, working_size

# Queries and keys are kept up to this size, so that the map runs only the low branch. Beyond it, it reruns both.
_MEMORY_BYTES = 128 * 2**20

_UNEQUAL_BRANCHES = (
    "The generator ran different layers at the two levels, as it does under a cache that skips steps. "
    "Remove the cache, or use the map's difference method."
)

Layers = list[tuple[Tensor, Tensor]]


@dataclass
class Branches:
    """Runs a generator for the frames of one job."""

    generator: Generator
    level: float
    presence: float
    """Below full strength, the generator fades out with the prior."""
    seed: int
    glow: float
    _canvases: dict[int, Canvas] = field(default_factory=dict)
    """What the generator was given for each frame, times 255, to run the low branch on."""
    _kept: dict[tuple[int, Size, Size], Layers] = field(default_factory=dict)
    _room: float = field(default_factory=lambda: _MEMORY_BYTES)

    def shrunk(self, photo: Tensor) -> Tensor:
        """A copy of the scene's ``photo`` at the generator's working size."""
        return resize(photo, working_size(size_of(photo), self.generator.layout)).clamp(0, 1)

    def canvas(
        self, photo: Tensor, faithful: Tensor, lost: Tensor, record: FrameRecord, drift: tuple[float, float]
    ) -> Canvas:
        """From the `shrunk` ``photo``, and the whole frames ``faithful`` and ``lost``."""
        paintable = record.scene.cut(lost)
        if record.allowed is not None:
            paintable = paintable * (record.allowed.to(lost.device) / 255)
        faithful = record.scene.picture(faithful)
        return Canvas.of(photo, faithful, paintable, self.generator.layout, self.seed, drift, self.glow)

    def paint(self, canvas: Canvas, size: Size, frame: int, progress: Progress) -> Painting | None:
        """The high branch, for a scene of ``size``. Its attention is kept."""
        level = self.level
        share = self.generator.share(level, canvas.crop(canvas.whole.lost))
        if share is None:
            return None

        def run(tile: Tile, report: Progress) -> Tensor:
            if level == 0 or self._room <= 0:
                picture = self.generator.generate(tile, level, report)
            else:
                picture, layers, self._room = self._high(tile, report, self._room)
                if self._room >= 0:
                    self._kept[frame, tile.corner, size_of(tile.hazy)] = layers
            check_output(picture, "The generator")
            return picture.to(tile.faithful).clamp(0, 1)

        given = (canvas.crop(x) for x in (canvas.whole.faithful, canvas.whole.lost))
        parts = canvas.map_tiles(run, progress), *given, self.presence * share
        self._canvases[frame] = canvas.converted(lambda x: x.mul(255).round_().to("cpu", torch.uint8))
        # A generator may work at a larger size than a small photo has.
        return Painting(*(resize(x, size) if x.shape[2] > size[0] or x.shape[3] > size[1] else x for x in parts))

    def attention(self, frame: int, device: torch.device, progress: Progress) -> Tensor:
        """``s_gen - s_res`` at the working size, averaged over heads, layers and the tapped steps.

        It fades with the share of the high branch that reached the picture.
        """
        canvas = self._canvases[frame].converted(lambda x: x.to(device) / 255)
        share = self.generator.share(self.level, canvas.crop(canvas.whole.lost))
        if share is None or self.level == 0:
            return torch.zeros_like(canvas.crop(canvas.whole.lost))

        def run(tile: Tile, report: Progress) -> Tensor:
            high = self._kept.get((frame, tile.corner, size_of(tile.hazy)))
            if high is None:
                high, report = self._high(tile, portion(report, 0, 0.5))[1], portion(report, 0.5, 1)
            scores: dict[Size, Tensor] = {}
            remaining = list(high)

            def compare(_: Tensor, low_keys: Tensor, grid: Size) -> None:
                if not remaining:
                    raise ValueError(_UNEQUAL_BRANCHES)
                queries, keys = (x.to(low_keys.device) for x in remaining.pop(0))
                scores[grid] = scores.get(grid, 0) + generative_score(queries, keys, low_keys).view(1, 1, *grid)

            self.generator.generate(tile, 0.0, report, compare)
            if not scores:
                raise ValueError("This generator exposes no self-attention. Use the map's difference method.")
            if remaining:
                raise ValueError(_UNEQUAL_BRANCHES)
            score = torch.stack([resize(total, size_of(tile.hazy)) for total in scores.values()]).sum(0) / len(high)
            check_output(score, "The generator's attention")
            return 2 * score - 1

        return canvas.map_tiles(run, progress) * (self.presence * share)

    def _high(self, tile: Tile, progress: Progress, room: float = math.inf) -> tuple[Tensor, Layers, float]:
        """The picture, its queries and keys, and the bytes of ``room`` left: negative if they did not all fit."""
        layers: Layers = []

        def keep(queries: Tensor, keys: Tensor, _: Size) -> None:
            nonlocal room
            room -= queries.nbytes + keys.nbytes
            if room >= 0:
                layers.append((queries.to("cpu", copy=True), keys.to("cpu", copy=True)))

        return self.generator.generate(tile, self.level, progress, keep), layers, room
