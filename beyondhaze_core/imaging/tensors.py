"""What the public functions accept as an image, a mask or a setting.

An image is a float tensor ``[B, C, H, W]``, sRGB in 0..1, with 1 (grey), 2 (grey and alpha), 3 or 4 (RGBA)
channels. Results keep the channels, and alpha passes through.
"""

import math
import operator
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import SupportsIndex

import torch
from torch import Tensor

from .resample import resize

MAX_PIXELS = 250_000_000
# Bicubic resizing overshoots 0..1 a little, which is clamped. Anything beyond this is on another scale.
_TOLERATED_RANGE = (-0.5, 4.0)


def check_image(image: Tensor, name: str = "image", light: bool = False) -> None:
    """Raise an error that names ``name`` and the fault, unless ``image`` is a usable batch. ``light`` has no limits."""
    if not isinstance(image, Tensor):
        raise TypeError(f"{name} must be a torch tensor, not {type(image).__name__}")
    if image.ndim != 4 or not 1 <= image.shape[1] <= 4 or image.numel() == 0:
        raise ValueError(f"{name} must have the shape [batch, 1 to 4 channels, height, width], not {list(image.shape)}")
    if not image.is_floating_point():
        raise ValueError(f"{name} must hold floats from 0 to 1, not {image.dtype}")
    check_size(image.shape[2], image.shape[3], name)
    low, high = _value_range(image, name)
    if not light and (low < _TOLERATED_RANGE[0] or high > _TOLERATED_RANGE[1]):
        raise ValueError(f"{name} must hold values from 0 to 1, but they run from {low:g} to {high:g}")


def check_size(height: int, width: int, name: str) -> None:
    if height * width > MAX_PIXELS:
        raise ValueError(f"{name} is {width}x{height}, above the limit of {MAX_PIXELS // 10**6} megapixels")


def check_setting(name: str, value: float, low: float = 0.0, high: float = 1.0) -> None:
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value}")


def check_seed(seed: SupportsIndex) -> int:
    """``seed`` as Python's own integer, the only kind that torch takes. It may be NumPy's, or a tensor."""
    try:
        return operator.index(seed)
    except TypeError:
        raise TypeError(f"seed must be a whole number, not {seed!r}") from None


@contextmanager
def without_autocast() -> Iterator[None]:
    """Suspend the caller's `torch.autocast` on every device. Public functions wear it as ``@without_autocast()``.

    Filters here subtract nearly equal sums, which half precision cannot do. A model that gains from it sets its own.
    """
    with ExitStack() as stack:
        for device in ("cpu", "cuda", "mps", "xpu"):
            if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        yield


def check_output(output: Tensor, model: str) -> None:
    """Stop a model's NaN before it becomes a black picture."""
    if not output.isfinite().all():
        raise FloatingPointError(
            f"{model} returned NaN or infinite values. Its weights are damaged, or it overflowed in fp16: "
            "run it in fp32 or bf16."
        )


def _value_range(values: Tensor, name: str) -> tuple[float, float]:
    in_memory_order = values.permute(sorted(range(values.ndim), key=values.stride, reverse=True))
    low, high = (float(extreme) for extreme in in_memory_order.detach().aminmax())
    if not (math.isfinite(low) and math.isfinite(high)):
        raise ValueError(f"{name} contains NaN or infinite values")
    return low, high


def colors(image: Tensor) -> Tensor:
    """A ``[B, 3, H, W]`` view of the colour channels, with grey repeated and alpha left out."""
    return image[:, :3] if image.shape[1] >= 3 else image[:, :1].expand(-1, 3, -1, -1)


def result_like(image: Tensor) -> Tensor:
    """A float32 tensor for `store_colors` to fill, with the shape, memory layout and alpha of ``image``."""
    result = torch.empty_like(image, dtype=torch.float32)
    if image.shape[1] in (2, 4):
        result[:, -1] = image[:, -1]
    return result


def store_colors(result: Tensor, rgb: Tensor) -> None:
    """Write ``rgb`` into the colour channels of ``result``, as grey if that is what it holds."""
    if result.shape[1] >= 3:
        # One channel at a time, which is the fast way into ComfyUI's interleaved pixels.
        for channel in range(3):
            result[:, channel] = rgb[:, channel]
    else:
        # Written as offsets from green so that three equal channels come back bit for bit.
        green = rgb[:, 1:2]
        result[:, :1] = green + (rgb - green).mean(1, keepdim=True)


def check_mask(mask: Tensor, name: str) -> Tensor:
    """Accept ``[H, W]``, ``[B, H, W]`` or ``[B, 1, H, W]``, and return the last."""
    if not 2 <= mask.ndim <= 4 or (mask.ndim == 4 and mask.shape[1] != 1) or mask.numel() == 0:
        raise ValueError(f"{name} must have the shape [H, W], [B, H, W] or [B, 1, H, W], not {list(mask.shape)}")
    _value_range(mask, name)
    return mask.reshape(-1, 1, *mask.shape[-2:])


def map_for_frame(batch: Tensor, index: int, size: tuple[int, int], device: torch.device) -> Tensor:
    """The mask or map that goes with image ``index``, resized to it. A shorter batch repeats, as in ComfyUI."""
    return resize(batch[index % len(batch)][None].to(device, torch.float32), size).clamp(0, 1)


def size_of(image: Tensor) -> tuple[int, int]:
    return image.shape[-2], image.shape[-1]
