"""Shows the attention map a native model's queries and keys, without changing what the model computes."""

import math
from collections.abc import Callable
from itertools import count
from typing import Any

from comfy import model_base
from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ...beyondhaze_core.generation.base import AttentionTap
from ...beyondhaze_core.imaging.resample import Size
from .traits import patch_size

_SLOT = "optimized_attention_override"
_POSITIVE = 0
# Flux has 57 layers, whose queries and keys take 4 GB a step. The map reads one in this many.
_DIT_SPACING = 6

Reader = Callable[[Tensor, Tensor, int, dict[str, Any]], None]
"""Takes one attention call's queries and keys for the positive prompt, its number of heads, and its options."""


def add_tap(model: Any, tap: AttentionTap, sigmas: list[float]) -> None:
    """Make ``model``, a clone, call ``tap`` during one pass on the positive prompt at each of ``sigmas``.

    Nothing is tapped in a model whose order of tokens is not known here, and the map then says so.
    """
    unet = isinstance(model.model.diffusion_model, UNetModel)
    if not unet and not isinstance(model.model, model_base.Flux | model_base.QwenImage | model_base.Lumina2):
        return
    pending, patch = list(sigmas), patch_size(model)
    padded_to = getattr(model.model.diffusion_model, "pad_tokens_multiple", None) or 1

    def apply_model(
        run: Callable[..., Tensor],
        x: Tensor,
        sigma: Tensor,
        concat: Any,
        prompt: Any,
        control: Any,
        options: Any,
        **rest: Any,
    ) -> Tensor:
        sides = options["cond_or_uncond"]
        if pending and _POSITIVE in sides and float(sigma[0]) <= pending[0] * 1.001:
            del pending[0]
            grid = math.ceil(x.shape[-2] / patch), math.ceil(x.shape[-1] / patch)
            read = _unet_reader(tap) if unet else _dit_reader(tap, grid, padded_to)
            options = {**options, _SLOT: _override(read, sides.index(_POSITIVE), options.get(_SLOT))}
        return run(x, sigma, concat, prompt, control, options, **rest)

    model.add_wrapper_with_key(WrappersMP.APPLY_MODEL, "beyondhaze_attention", apply_model)


def stop_skipping_steps(model: Any, sigma: float) -> None:
    """Make ``model``, a clone, run every step from ``sigma`` down. EasyCache and LazyCache would reuse earlier ones."""

    def sample(run: Any, *args: Any, **kwargs: Any) -> Any:
        # The cache's own wrapper is outside this one, and has just made a copy for this run.
        if (cache := run.class_obj.model_options["transformer_options"].get("easycache")) is not None:
            cache.end_t = max(cache.end_t, sigma * 1.001)
        return run(*args, **kwargs)

    model.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, "beyondhaze_attention", sample)


def _override(read: Reader, row: int, earlier: Any) -> Callable[..., Any]:
    """An attention function for one pass. ``row`` is the positive prompt's place in the batch."""

    def override(attend: Callable[..., Any], q: Tensor, k: Tensor, v: Tensor, *args: Any, **kwargs: Any) -> Any:
        read(q[row], k[row], args[0] if args else kwargs["heads"], kwargs["transformer_options"])
        return earlier(attend, q, k, v, *args, **kwargs) if earlier else attend(q, k, v, *args, **kwargs)

    return override


def _unet_reader(tap: AttentionTap) -> Reader:
    blocks_seen = set()

    def read(q: Tensor, k: Tensor, heads: int, options: dict[str, Any]) -> None:
        # A block attends to the picture first and the prompt second. Their lengths can be equal.
        if (block := (options["transformer_index"], options["block_index"])) in blocks_seen:
            return
        blocks_seen.add(block)
        height, width = options["activations_shape"][2:]
        if len(q) == len(k) == height * width:
            queries, keys = (x.unflatten(1, (heads, -1)).transpose(0, 1) for x in (q, k))
            tap(queries, keys, (height, width))

    return read


def _dit_reader(tap: AttentionTap, grid: Size, padded_to: int) -> Reader:
    """These attend over one sequence: the prompt, the picture, then Z-Image's padding or any reference pictures."""
    layers, tokens = count(), math.prod(grid)

    def read(q: Tensor, k: Tensor, _: int, options: dict[str, Any]) -> None:
        # Layers that prepare the prompt alone run before a block type is set.
        if "block_type" in options and next(layers) % _DIT_SPACING == 0:
            end = q.shape[1] - (-tokens % padded_to) - sum(options.get("reference_image_num_tokens", ()))
            tap(q[:, end - tokens : end], k[:, end - tokens : end], grid)

    return read
