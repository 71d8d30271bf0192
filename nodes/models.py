"""Our networks under ComfyUI's memory management, which moves them to the GPU for a run and off it when needed."""

from collections.abc import Callable
from typing import Any

from comfy import model_management
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import CallbacksMP
from torch import nn

from ..beyondhaze_core.model_file import BUNDLED, load_model

# Room for a frame and its intermediate results, as a multiple of one float32 channel.
_BYTES_PER_PIXEL = 4 * 24


class Managed:
    """``value``, whose weights are ``network``. By default they are the same thing."""

    def __init__(self, value: Any, network: nn.Module | None = None) -> None:
        self.value = value
        network = value if isinstance(value, nn.Module) else network
        self.patcher = network and ModelPatcher(
            network, model_management.get_torch_device(), model_management.unet_offload_device()
        )


_kept: dict[str, Managed] = {}


def kept(key: str, build: Callable[[], Managed]) -> Managed:
    """A model that no loader node holds. It is built once, and dropped when ComfyUI unloads it."""
    if key not in _kept:
        _kept[key] = model = build()
        if model.patcher is not None:
            model.patcher.add_callback(CallbacksMP.ON_DETACH, lambda _, unloaded: unloaded and _kept.pop(key, None))
    return _kept[key]


def chosen(connected: Any, kind: type, socket: str, bundled: str) -> Any:
    """What is ``connected`` to the input ``socket`` if it is a ``kind``, or the ``bundled`` model if nothing is."""
    if connected is None:
        return kept(bundled, lambda: Managed(load_model(BUNDLED / f"{bundled}.safetensors")))
    value = connected.value if isinstance(connected, Managed) else connected
    if not isinstance(value, kind):
        actual = getattr(value, "kind", "generator").replace("-", " ")
        raise ValueError(f"The {socket} input needs a {bundled} model, but a {actual} is connected to it")
    return connected


def on_device(*models: Any, pixels: int = 0) -> list[Any]:
    """Load the `Managed` among ``models``, with room to work on a frame of ``pixels``, and return all unwrapped."""
    patchers = [model.patcher for model in models if isinstance(model, Managed) and model.patcher is not None]
    if patchers:
        model_management.load_models_gpu(patchers, pixels * _BYTES_PER_PIXEL, force_full_load=True)
    return [model.value if isinstance(model, Managed) else model for model in models]
