"""What passes between nodes. The conversions are views: ComfyUI caches its tensors, so never write to one."""

from comfy_api.latest import io
from torch import Tensor

CATEGORY = "BeyondHaze"

ModelSocket = io.Custom("BEYONDHAZE_MODEL")
"""A `Managed` model from a file, or a generator that ComfyUI's own models back."""
ResultSocket = io.Custom("BEYONDHAZE_RESULT")


def seed_input(tooltip: str, rare: bool = False) -> io.Int.Input:
    """A ``rare`` seed matters only with some models. It stays fixed, so that a second run comes from the cache."""
    control = io.ControlAfterGenerate.fixed if rare else True
    return io.Int.Input("seed", default=0, min=0, max=2**64 - 1, control_after_generate=control, tooltip=tooltip)


def slider(
    name: str, default: float, tooltip: str, high: float = 1.0, step: float = 0.01, **more: bool
) -> io.Float.Input:
    return io.Float.Input(name, default=default, min=0.0, max=high, step=step, tooltip=tooltip, **more)


def from_image(image: Tensor, name: str = "image") -> Tensor:
    """IMAGE ``[B, H, W, C]`` to the core's ``[B, C, H, W]``."""
    if image.ndim != 4 or not 1 <= image.shape[-1] <= 4:
        raise ValueError(f"{name} must have the shape [batch, height, width, 1 to 4 channels], not {list(image.shape)}")
    return image.movedim(-1, 1)


def from_optional_image(image: Tensor | None, name: str) -> Tensor | None:
    return None if image is None else from_image(image, name)


def to_image(image: Tensor) -> Tensor:
    return image.movedim(1, -1)


def to_mask(mask: Tensor) -> Tensor:
    """``[B, 1, H, W]`` to MASK ``[B, H, W]``. The other way needs nothing: the core takes a MASK as it is."""
    return mask[:, 0]
