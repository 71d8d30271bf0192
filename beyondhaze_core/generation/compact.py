"""The bundled generator: a small U-Net that paints, in one pass, what the faithful result lacks."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..files.models import StoredModel
from ..imaging.clipping import depth_in_white, glow_hue
from ..imaging.color import smoothstep
from ..imaging.resample import blur, dilate, resize
from ..imaging.tensors import size_of
from ..progress import Progress
from . import prompts
from .base import AttentionTap, Tile, TileLayout
from .smaller_glow import SmallerGlow, rounded

_PROMPT = 32
_HEADS = 2
_BINOMIAL = [[a * b / 16 for a in (1, 2, 1)] for b in (1, 2, 1)]


class _Block(nn.Module):
    """A residual block whose features the prompt scales and shifts."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 3, padding=1)
        self.prompt = nn.Linear(_PROMPT, 2 * width)

    def forward(self, x: Tensor, prompt: Tensor) -> Tensor:
        scale, shift = self.prompt(prompt)[..., None, None].chunk(2, dim=1)
        return x + self.conv2(F.silu(torch.addcmul(shift, self.conv1(F.silu(x)), 1 + scale)))


class _SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor, tap: AttentionTap | None) -> Tensor:
        tokens = self.norm(x.flatten(2).mT)
        q, k, v = (f(tokens).unflatten(2, (_HEADS, -1)).transpose(1, 2) for f in (self.query, self.key, self.value))
        if tap is not None:
            tap(q[0], k[0], size_of(x))
        return x + self.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)).mT.view_as(x)


class CompactGenerator(StoredModel):
    """Sees every photo as a square of ``side`` pixels, since a glow has the same shape at any resolution.

    ``widths`` are its channels at 1/2 to 1/16 of that. ``most_dimming`` is the share of a glow that it may take
    away: all of it would leave a dark moat round the lamp. It is not a diffusion model, and draws no noise.
    """

    kind = "compact-generator"
    format_version = 2
    layout = TileLayout(max_pixels=1280 * 960, tile=2**14, overlap=64, multiple=1)
    lora_targets = r"attention\.(query|key|value|out)|(down|up)\.\d\.(conv1|conv2|prompt)"

    def __init__(self, widths: Sequence[int] = (16, 32, 48, 64), side: int = 256, most_dimming: float = 0.9) -> None:
        super().__init__(widths=list(widths), side=side, most_dimming=most_dimming)
        self.side, self.most_dimming = side, most_dimming
        self.words = nn.Sequential(nn.Linear(len(prompts.WORDS), _PROMPT), nn.SiLU())
        self.enter = nn.Conv2d(14, widths[0], 2, 2)
        self.shrink = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.down = nn.ModuleList(_Block(width) for width in widths[1:])
        self.attention, self.middle = _SelfAttention(widths[-1]), _Block(widths[-1])
        self.widen = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(_Block(width) for width in widths[:-1])
        self.leave = nn.Conv2d(widths[0], 9, 1)
        for parameter in self.leave.parameters():
            nn.init.zeros_(parameter)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(
        self,
        texts: Sequence[str],
        hazy: Tensor,
        faithful: Tensor,
        lost: Tensor,
        tap: AttentionTap | None = None,
        level: float = 1.0,
        glow: float = 1.0,
    ) -> Tensor:
        """The picture that each of ``texts`` asks for, at the size of ``faithful``.

        Below a ``level`` of 1, lamps are painted larger and detail is firmed up less. At a ``glow`` of 0, glows stay.
        """
        device, square = faithful.device.type, (self.side, self.side)
        with torch.autocast(device, enabled=False):
            seen_hazy, seen, seen_lost = (resize(x, square) for x in (hazy, faithful, lost))
            base = F.avg_pool2d(seen, 2)
            depth, centre = depth_in_white(base)
            inputs = self._inputs(seen_hazy, seen, seen_lost, resize(torch.cat([depth, centre], dim=1), square))
        head = self._unet(inputs, self.words(prompts.words_in(texts).to(faithful)), tap)
        with torch.autocast(device, enabled=False):
            hue = glow_hue(F.avg_pool2d(seen_hazy, 2))
            smaller = SmallerGlow.of(head[:, 3:], base, hue, depth, centre, glow * self.most_dimming, level)
            gains = 3 * level**0.5 * torch.sigmoid(3 * head[:, :3] - 3) * (1 - smaller.share)
            return smaller.applied(faithful) + _firmer_detail(faithful, base, gains)

    @staticmethod
    def _inputs(hazy: Tensor, faithful: Tensor, lost: Tensor, in_white: Tensor) -> Tensor:
        grey = hazy.mean(1, keepdim=True)
        small = F.avg_pool2d(grey, 2)
        # Compressed, so that the faintest trace of a shape in fog is as plain to the network as a strong edge.
        bands = [(150 * (grey - resize(blur(small, sigma), size_of(grey)))).asinh() / 2 for sigma in (1.5, 6)]
        # A blown-out lamp's shape is left only in the last few levels below white.
        headroom = (1.01 - hazy).log() / 2 + 0.7
        inputs = [3 * hazy - 1.5, 3 * faithful - 1, 2 * lost - 0.5, *bands, headroom, 3 * in_white]
        return torch.cat(inputs, dim=1).contiguous(memory_format=torch.channels_last)

    def _unet(self, inputs: Tensor, prompt: Tensor, tap: AttentionTap | None) -> Tensor:
        skips = [self.enter(inputs)]
        for shrink, block in zip(self.shrink, self.down, strict=True):
            skips.append(block(shrink(skips[-1]), prompt))
        x = self.middle(self.attention(skips.pop(), tap), prompt)
        for level in reversed(range(len(self.up))):
            x = self.up[level](
                F.interpolate(self.widen[level](x), scale_factor=2, mode="bilinear") + skips.pop(), prompt
            )
        return self.leave(F.silu(x)).float().contiguous()

    def training_picture(self, target: Tensor, texts: Sequence[str], *given: Tensor) -> Tensor:
        """What the recipe compares with ``target``, which only a diffusion model needs to see."""
        return self(texts, *given)

    def generate(self, tile: Tile, level: float, progress: Progress, tap: AttentionTap | None = None) -> Tensor:
        # The low prompt is trained to give the faithful result, so `share` already runs between the two prompts.
        given = (x.to(self.weights_device) for x in (tile.hazy, tile.faithful, tile.lost))
        picture: Tensor = self([prompts.HIGH if level > 0 else prompts.LOW], *given, tap, level, tile.glow)
        progress(1.0)
        return picture

    def share(self, level: float, lost: Tensor) -> Tensor | None:
        # A glow that is half faded out is a grey collar, so the upper levels differ in the lamp's size instead.
        return lost.new_full((1, 1, 1, 1), 1 - (1 - level) ** 2.5) if level > 0 else None


def _firmer_detail(faithful: Tensor, base: Tensor, gains: Tensor) -> Tensor:
    """Faint shapes gain form through ``gains`` on the picture's own bands. A free change would paint blotches."""
    grey, own = base.mean(1, keepdim=True), faithful.mean(1, keepdim=True)
    near, wide = blur(grey, 1.5), blur(grey, 4)
    form = rounded(gains[:, 1:2] * _away_from_edges(grey - near, 2) + gains[:, 2:] * _away_from_edges(near - wide, 5))
    grey, gain, form = (resize(x, size_of(own)) for x in (grey, gains[:, :1], form))
    finest = own - F.conv2d(F.pad(own, (1, 1, 1, 1), mode="replicate"), own.new_tensor(_BINOMIAL)[None, None])
    # The weakest of the finest detail is noise.
    finest = finest * smoothstep(finest.abs(), 0, 0.012)
    return form.addcmul(gain, _faint(own - grey) + _faint(2 * finest))


def _faint(band: Tensor) -> Tensor:
    """``band`` with its strong edges held back, since more of those would be a halo."""
    return band / (1 + 24 * band.abs())


def _away_from_edges(band: Tensor, reach: int) -> Tensor:
    """``band``, faded out within ``reach`` of a lamp or a strong edge, whose own faint tail would become a ring."""
    return band / (1 + (22 * blur(dilate(band.abs(), reach), reach)).square())
