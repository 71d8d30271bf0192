"""Night dehazing with a controllable generative level, fog synthesis, degradation and scoring.

Images are float tensors ``[B, C, H, W]``, sRGB in 0..1. Names load on first use, so importing the package
does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .degradation import degrade as degrade
    from .dehazing import dehaze as dehaze
    from .fog import add_fog as add_fog
    from .generation.level_map import generative_map as generative_map
    from .model_file import load_model as load_model
    from .quality import score as score

_HOMES = {
    "add_fog": ".fog",
    "degrade": ".degradation",
    "dehaze": ".dehazing",
    "generative_map": ".generation.level_map",
    "load_model": ".model_file",
    "score": ".quality",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
