"""Shows the attention map a native model's queries and keys, without changing what the model computes."""

import math
from collections.abc import Callable
from itertools import count
from typing import Any

from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ...beyondhaze_core.generation.base import AttentionTap
from ...beyondhaze_core.imaging.resample import Size

_SLOT = "optimized_attention_override"
_POSITIVE = 0
# Flux has 57 layers, whose queries and keys take 4 GB a step. The map reads one in this many.
_DIT_SPACING = 6


def add_tap(model: Any, tap: AttentionTap, sigmas: list[float]) -> None:
    """Make ``model``, a clone, call ``tap`` during one pass on the positive prompt at each of ``sigmas``."""
    pending = list(sigmas)
    patch = getattr(model.model.diffusion_model, "patch_size", None)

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
            grid = (math.ceil(x.shape[2] / patch), math.ceil(x.shape[3] / patch)) if patch else None
            options = {**options, _SLOT: _override(tap, sides.index(_POSITIVE), grid, options.get(_SLOT))}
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


def _override(tap: AttentionTap, row: int, dit_grid: Size | None, earlier: Any) -> Callable[..., Any]:
    """An attention function for one pass. ``row`` is the positive prompt's place in the batch."""
    blocks_seen, layers = set(), count()

    def override(attend: Callable[..., Any], q: Tensor, k: Tensor, v: Tensor, *args: Any, **kwargs: Any) -> Any:
        options = kwargs["transformer_options"]
        if dit_grid:
            # A DiT attends over the prompt's tokens and then the picture's, together.
            tokens = math.prod(dit_grid)
            if next(layers) % _DIT_SPACING == 0:
                tap(q[row, :, -tokens:], k[row, :, -tokens:], dit_grid)
        elif (block := (options["transformer_index"], options["block_index"])) not in blocks_seen:
            # A UNet's block attends to the picture first and the prompt second. Their lengths can be equal.
            blocks_seen.add(block)
            height, width = options["activations_shape"][2:]
            if q.shape[1] == k.shape[1] == height * width:
                heads = args[0] if args else kwargs["heads"]
                queries, keys = (x[row].unflatten(1, (heads, -1)).transpose(0, 1) for x in (q, k))
                tap(queries, keys, (height, width))
        return earlier(attend, q, k, v, *args, **kwargs) if earlier else attend(q, k, v, *args, **kwargs)

    return override
