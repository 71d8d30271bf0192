"""Our networks under ComfyUI's memory management, which moves them to the GPU for a run and off it when needed."""

from collections.abc import Callable
from functools import cache
from typing import Any

from comfy import model_management
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import CallbacksMP
from torch import Tensor, nn

from ..beyondhaze_core.files.models import BUNDLED, load_model
from ..beyondhaze_core.generation.base import AttentionTap, Generator, Tile
from ..beyondhaze_core.progress import Progress

# Room for a frame and its intermediate results, as a multiple of one float32 channel.
_BYTES_PER_PIXEL = 4 * 24


class Managed:
    """``value``, whose weights are ``network``. By default they are the same thing."""

    def __init__(self, value: Any, network: nn.Module | None = None) -> None:
        self.value = value
        network = value if isinstance(value, nn.Module) else network
        devices = model_management.get_torch_device(), model_management.unet_offload_device()
        self.patcher = None if network is None else ModelPatcher(network, *devices)


@cache
def _bundled(name: str) -> Managed:
    """These are small, so they stay in main memory once ComfyUI has taken them off the GPU."""
    return Managed(load_model(BUNDLED / f"{name}.safetensors"))


_disposable: dict[str, Managed] = {}


def disposable(key: str, build: Callable[[], Managed]) -> Managed:
    """A large model that no output refers to. Its weights are freed when ComfyUI unloads it, and built again later."""
    model = _disposable.get(key)
    if model is None or (model.patcher is not None and next(model.patcher.model.parameters()).is_meta):
        model = _disposable[key] = build()
        if model.patcher is not None:
            model.patcher.add_callback(CallbacksMP.ON_DETACH, _free_weights)
    return model


def _free_weights(patcher: ModelPatcher, unloaded: bool) -> None:
    # The empty network has to live on: dropping it here would shorten the list that ComfyUI is walking.
    if unloaded:
        patcher.model.to("meta")


def chosen(connected: Any, kind: type, socket: str, bundled: str) -> Any:
    """What is ``connected`` to the input ``socket`` if it is a ``kind``, or the ``bundled`` model if nothing is."""
    if connected is None:
        return _bundled(bundled)
    value = connected.value if isinstance(connected, Managed) else connected
    if not isinstance(value, kind):
        actual = getattr(value, "kind", "generator").replace("-", " ")
        raise ValueError(f"The {socket} input needs a {bundled} model, but a {actual} is connected to it")
    return connected


def on_device(*models: Any, pixels: int = 0) -> list[Any]:
    """Load the `Managed` among ``models``, with room to work on a frame of ``pixels``, and return all unwrapped.

    Use the generator that comes back: if it runs a checkpoint, it also reloads whatever the checkpoint evicts.
    """
    patchers = [model.patcher for model in models if isinstance(model, Managed) and model.patcher is not None]

    def load() -> None:
        if patchers:
            model_management.load_models_gpu(patchers, pixels * _BYTES_PER_PIXEL, force_full_load=True)

    def unwrapped(model: Any) -> Any:
        if isinstance(model, Managed):
            return model.value
        return _Reloading(model, load) if isinstance(model, Generator) else model

    load()
    return [unwrapped(model) for model in models]


class _Reloading:
    """A generator on ComfyUI's own models. Loading those may take ours off the GPU, so ``reload`` follows each tile."""

    def __init__(self, generator: Generator, reload: Callable[[], None]) -> None:
        self.layout, self.share = generator.layout, generator.share
        self._generator, self._reload = generator, reload

    def generate(self, tile: Tile, level: float, progress: Progress, tap: AttentionTap | None = None) -> Tensor:
        picture = self._generator.generate(tile, level, progress, tap)
        self._reload()
        return picture
