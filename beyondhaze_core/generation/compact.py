"""The bundled generator: a small U-Net that paints, in one pass, what the faithful result lacks."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..files.models import StoredModel
from ..imaging.clipping import depth_in_white, surroundings
from ..imaging.color import smoothstep
from ..imaging.resample import blur, dilate, resize
from ..imaging.tensors import size_of
from ..progress import Progress
from . import prompts
from .base import AttentionTap, Tile, TileLayout

_PROMPT = 32
_HEADS = 2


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

    def __init__(self, widths: Sequence[int] = (16, 32, 48, 64), side: int = 256, most_dimming: float = 0.75) -> None:
        super().__init__(widths=list(widths), side=side, most_dimming=most_dimming)
        self.side, self.most_dimming = side, most_dimming
        self.words = nn.Sequential(nn.Linear(len(prompts.WORDS), _PROMPT), nn.SiLU())
        self.enter = nn.Conv2d(14, widths[0], 2, 2)
        self.shrink = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.down = nn.ModuleList(_Block(width) for width in widths[1:])
        self.attention, self.middle = _SelfAttention(widths[-1]), _Block(widths[-1])
        self.widen = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(_Block(width) for width in widths[:-1])
        self.leave = nn.Conv2d(widths[0], 6, 1)
        for parameter in self.leave.parameters():
            nn.init.zeros_(parameter)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(
        self, texts: Sequence[str], hazy: Tensor, faithful: Tensor, lost: Tensor, tap: AttentionTap | None = None
    ) -> Tensor:
        """The picture that each of ``texts`` asks for, at the size of ``faithful``."""
        device, square = faithful.device.type, (self.side, self.side)
        with torch.autocast(device, enabled=False):
            seen_hazy, seen, seen_lost = (resize(x, square) for x in (hazy, faithful, lost))
            base = F.avg_pool2d(seen, 2)
            depth, centre = depth_in_white(base)
            inputs = self._inputs(seen_hazy, seen, seen_lost, resize(torch.cat([depth, centre], dim=1), square))
        head = self._unet(inputs, self.words(prompts.words_in(texts).to(faithful)), tap)
        with torch.autocast(device, enabled=False):
            floor, dimming, lamp = self._smaller_glow(head[:, 3:], base, centre)
            # Faint shapes gain form through gains on the picture's own bands. A free change would paint blotches.
            gains = 3 * torch.sigmoid(3 * head[:, :3] - 3) * (1 - dimming)
            grey = base.mean(1, keepdim=True)
            near, wide = blur(grey, 1.5), blur(grey, 4)
            form = gains[:, 1:2] * _faint(grey - near) + gains[:, 2:] * _faint(near - wide)
            # Only a wide white patch is dimmed pixel by pixel. Elsewhere the glow's smooth part is subtracted, which
            # morphological opening gives, so that small lamps and the detail under the glow keep their contrast.
            blown = blur(smoothstep(dilate(depth, 2), 0.08, 0.25), 1.2)
            smooth = blur(dilate(-dilate(-base, 2), 2), 1.2)
            spill = (1 - blown) * (dimming * (smooth - floor) - lamp).relu()
            small = (
                grey,
                floor,
                blown * dimming,
                gains[:, :1],
                _rounded(form + blown * lamp),
                spill,
                smooth.mean(1, True),
            )
            grey, floor, dimming, sharpening, added, spill, smooth = (resize(x, size_of(faithful)) for x in small)
            own = faithful.mean(1, keepdim=True)
            # A small lamp stands far above the glow round it, and keeps all its light.
            picture = torch.addcmul(faithful + added, spill, smoothstep(own - smooth, 0.03, 0.25) - 1)
            return picture.addcmul(sharpening, _faint(own - grey)).addcmul(dimming, (faithful - floor).relu(), value=-1)

    def _smaller_glow(self, head: Tensor, base: Tensor, centre: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The light under each glow, the share of the glow to take away, and the lamp to paint in its middle.

        All that is decided here is broad, so that the light still falls off steadily, with no ring.
        """
        dimming, width, narrowing = F.avg_pool2d(head, 2).chunk(3, dim=1)
        dimming = F.max_pool2d(torch.sigmoid(3 * dimming - 3), 5, 1, 2) * self.most_dimming
        broad = resize(blur(torch.cat([dimming, width, narrowing], dim=1), 3), size_of(base))
        dimming, width, narrowing = broad.chunk(3, dim=1)
        floor = torch.lerp(surroundings(base, 5), surroundings(base, 9), torch.sigmoid(2 * width))
        # The lamp's weaker channels fall off sooner, which gives it a rim in the glow's colour.
        power = (1.3 + 0.3 * torch.tanh(narrowing)).exp() * (floor.amax(1, keepdim=True) + 0.1) / (floor + 0.1)
        return floor, dimming, dimming * (1 - floor) * (1.05 * centre).clamp(1e-3, 1) ** power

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
        picture: Tensor = self([prompts.HIGH if level > 0 else prompts.LOW], *given, tap)
        progress(1.0)
        return picture

    def share(self, level: float, lost: Tensor) -> Tensor | None:
        return lost.new_full((1, 1, 1, 1), level) if level > 0 else None


def _faint(band: Tensor) -> Tensor:
    """``band`` with its strong edges held back, since more of those would be a halo."""
    return band / (1 + 20 * band.abs())


def _rounded(maps: Tensor) -> Tensor:
    """Twice the size, without the creases that bilinear enlargement alone would leave round a lamp."""
    return F.interpolate(maps, scale_factor=2, mode="bicubic")
