"""BeyondHaze Eq. 8 to 10: how much the high branch attends to itself rather than to the low branch."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..imaging.resample import Size
from .base import AttentionTap


def generative_score(high_queries: Tensor, high_keys: Tensor, low_keys: Tensor) -> Tensor:
    """One layer's ``s_gen`` ``[tokens]``, averaged over heads, from tensors ``[heads, tokens, d]``.

    ``s_res`` is one minus it. Fused attention over both key sets, with value 1 for high keys and -1 for low ones,
    gives ``s_gen - s_res`` without ever holding the matrix of Eq. 8, and is precise near 0.5 in half precision too.
    """
    dtype = torch.float32 if high_keys.device.type == "cpu" else high_keys.dtype
    keys = torch.cat([high_keys, low_keys], dim=1).to(dtype)[None]
    # The fused kernels need values as wide as the keys.
    values = torch.ones_like(keys)
    values[:, :, high_keys.shape[1] :] = -1
    margin = F.scaled_dot_product_attention(high_queries.to(dtype)[None], keys, values)[0, :, :, 0]
    return 0.5 + margin.float().mean(0) / 2


@contextmanager
def tapping(unet: nn.Module, tap: AttentionTap | None, grid: Size) -> Iterator[None]:
    """Send the queries and keys of a diffusers UNet's self-attention layers to ``tap``.

    ``grid`` is that of the finest layers; each coarser level halves it, rounding up.
    """
    with ExitStack() as hooks:
        for name, layer in unet.named_modules():
            if tap is not None and name.endswith(".attn1"):
                _watch(layer, tap, grid, hooks)
        yield


def _watch(layer: Any, tap: AttentionTap, finest: Size, hooks: ExitStack) -> None:
    queries: list[Tensor] = []
    # Hooks belong to the model, which another thread may be running at the same time.
    thread = threading.get_ident()

    def by_head(tokens: Tensor) -> Tensor:
        return tokens[0].unflatten(1, (layer.heads, -1)).transpose(0, 1)

    def on_queries(_: nn.Module, __: Any, output: Tensor) -> None:
        if threading.get_ident() == thread:
            queries.append(output)

    def on_keys(_: nn.Module, __: Any, keys: Tensor) -> None:
        if threading.get_ident() != thread:
            return
        grid = finest
        while grid[0] * grid[1] > keys.shape[1]:
            grid = (-(-grid[0] // 2), -(-grid[1] // 2))
        tap(by_head(queries.pop()), by_head(keys), grid)

    hooks.enter_context(layer.to_q.register_forward_hook(on_queries))
    hooks.enter_context(layer.to_k.register_forward_hook(on_keys))
