"""The paper's teacher (appendix C.1): a masked autoencoder that sees every patch and paints the clear scene."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..progress import Progress, silent
from .direct import DirectPrior
from .windows import Consensus, overlapping


# Not transformers' ViT-MAE: importing it takes 3 s, and stored teachers name the layers as here.
class VitPrior(DirectPrior):
    """``encoder`` and ``decoder`` are each (width, layers, heads). The defaults are ViT-MAE Large."""

    kind = "vit-prior"
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        encoder: tuple[int, int, int] = (1024, 24, 16),
        decoder: tuple[int, int, int] = (512, 8, 16),
        window: int = 224,
        patch: int = 16,
    ) -> None:
        super().__init__(encoder=encoder, decoder=decoder, window=window, patch=patch)
        if window % patch:
            raise ValueError(f"the window must be a multiple of the patch, {patch}, not {window}")
        self.window, self.patch = window, patch
        tokens = (window // patch) ** 2 + 1
        self.embed = nn.Conv2d(3, encoder[0], patch, stride=patch)
        self.class_token = nn.Parameter(torch.zeros(1, 1, encoder[0]))
        self.encoder = _Transformer(tokens, *encoder)
        self.bridge = nn.Linear(encoder[0], decoder[0])
        self.decoder = _Transformer(tokens, *decoder)
        self.paint = nn.Linear(decoder[0], 3 * patch**2)
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)

    def forward(self, windows: Tensor) -> Tensor:
        """``[B, 3, window, window]`` to the same, not clamped."""
        tokens = self.embed((windows - self.mean) / self.std).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token.expand(len(tokens), -1, -1), tokens], dim=1)
        patches = self.paint(self.decoder(self.bridge(self.encoder(tokens))))[:, 1:]
        side = self.window // self.patch
        picture: Tensor = torch.einsum("bhwyxc->bchywx", patches.view(-1, side, side, self.patch, self.patch, 3))
        return picture.reshape(windows.shape) * self.std + self.mean

    def consensus(self, image: Tensor, progress: Progress = silent) -> Consensus:
        """Eq. 1 and its confidence map, for a photo of any size."""
        return overlapping(lambda windows: self(windows).clamp(0, 1), image, self.window, progress)

    def predict(self, image: Tensor, progress: Progress = silent) -> Tensor:
        return self.consensus(image, progress).mean


class _Transformer(nn.Module):
    def __init__(self, tokens: int, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.register_buffer("position", torch.zeros(1, tokens, width))
        self.blocks = nn.Sequential(*(_Block(width, heads) for _ in range(layers)))
        self.norm = nn.LayerNorm(width, eps=1e-12)

    def forward(self, tokens: Tensor) -> Tensor:
        result: Tensor = self.norm(self.blocks(tokens + self.get_buffer("position")))
        return result


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if heads < 1 or width % heads:
            raise ValueError(f"a width of {width} cannot be shared among {heads} heads")
        self.heads = heads
        self.attention_norm, self.mlp_norm = (nn.LayerNorm(width, eps=1e-12) for _ in range(2))
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.attention_norm(tokens)
        q, k, v = (f(normed).unflatten(2, (self.heads, -1)).transpose(1, 2) for f in (self.query, self.key, self.value))
        tokens = tokens + self.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        result: Tensor = tokens + self.narrow(F.gelu(self.widen(self.mlp_norm(tokens))))
        return result
