"""Our weights files: safetensors, with the model's kind and constructor settings in the header."""

import json
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from .atomic import replacing
from .building import build

FORMAT_VERSION = 2
"""The newest that this release reads. A file is stamped with the oldest format that can hold it."""
BUNDLED = Path(__file__).parent.parent / "weights"
_HEADER_KEY = "beyondhaze"
_CLASSES = {
    "compact-prior": ("..prior.compact", "CompactPrior"),
    "denoiser": ("..prior.denoiser", "Denoiser"),
    "vit-prior": ("..prior.vit", "VitPrior"),
    "gridnet-prior": ("..prior.gridnet", "GridNetPrior"),
    "compact-generator": ("..generation.compact", "CompactGenerator"),
    "fog-generator": ("..fog.generator", "FogGenerator"),
}
_FORMAT_1_CLASSES = _CLASSES | {
    "compact-prior": ("..format1.prior", "Format1Prior"),
    "compact-generator": ("..format1.generator", "Format1Generator"),
    "fog-generator": ("..format1.distance", "Format1FogGenerator"),
}


class StoredModel(nn.Module):
    """A network that `save_model` and `load_model` can round-trip: ``type(model)(**model.settings)`` rebuilds it."""

    kind: ClassVar[str]
    format_version: ClassVar[int] = 1

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings

    @property
    def weights_device(self) -> torch.device:
        """Where the model computes. (ComfyUI's ModelPatcher assigns to ``device``, so that name is taken.)"""
        return next(self.parameters()).device


def stamp(kind: str, settings: dict[str, Any], version: int = 1) -> dict[str, str]:
    """The safetensors metadata that marks a file as ours."""
    return {_HEADER_KEY: json.dumps({"format": version, "kind": kind, "settings": settings})}


def read_stamp(path: Path) -> tuple[str, dict[str, Any]]:
    """The kind and the settings of one of our files."""
    return _read_header(path)[1:]


def _read_header(path: Path) -> tuple[int, str, dict[str, Any]]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path.name} in {path.parent}")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise ValueError(f"{path} is not a complete safetensors file: {error}") from error
    if _HEADER_KEY not in metadata:
        raise ValueError(f"{path} was not written by BeyondHaze's training scripts")
    try:
        header = json.loads(metadata[_HEADER_KEY])
        if header["format"] <= FORMAT_VERSION:
            return header["format"], str(header["kind"]), {**header["settings"]}
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{path} has a damaged header: {error!r}") from error
    raise ValueError(f"{path} has format {header['format']}, from a newer BeyondHaze: update to open it")


def save_model(model: StoredModel, path: Path, dtype: torch.dtype = torch.float16) -> None:
    """Write ``model`` atomically, with its floats stored as ``dtype``."""
    tensors = {
        name: tensor.to("cpu", dtype if tensor.is_floating_point() else None, copy=True).contiguous()
        for name, tensor in model.state_dict().items()
    }
    with replacing(path) as draft:
        save_file(tensors, draft, stamp(model.kind, model.settings, model.format_version))


def load_model(path: str | Path, device: torch.device | str = "cpu") -> StoredModel:
    """Load a prior, denoiser, generator or fog model that a training script wrote: float32, frozen, in eval mode."""
    path = Path(path)
    version, kind, settings = _read_header(path)
    if kind not in _CLASSES:
        raise ValueError(f"{path} holds a {kind}, which does not load on its own")
    module, name = (_FORMAT_1_CLASSES if version == 1 else _CLASSES)[kind]
    model_class = getattr(import_module(module, __package__), name)
    with torch.inference_mode(False):
        try:
            model: StoredModel = build(model_class, settings, load_file(path))
        except ValueError as error:
            raise ValueError(f"{path} is not a {kind} that this BeyondHaze can load: {error}") from error
        return model.eval().requires_grad_(False).to(device)


def load_as[Model: StoredModel](
    model_class: type[Model], path: str | Path, device: torch.device | str = "cpu"
) -> Model:
    """`load_model`, refusing a file that holds another sort of model."""
    model = load_model(path, device)
    if not isinstance(model, model_class):
        raise ValueError(f"{path} holds a {model.kind}, where a {model_class.__name__} is needed")
    return model


@cache
def bundled(name: str, device: torch.device) -> Any:
    """The shipped ``prior``, ``denoiser``, ``generator`` or ``fog`` model, loaded once per device."""
    return load_model(BUNDLED / f"{name}.safetensors", device)
