"""Night dehazing with a controllable generative level, merging of paintings, fog, degradation and scoring.

Images are float tensors ``[B, C, H, W]``, sRGB in 0..1. Names load on first use, so importing the package
does not import torch.
"""

from typing import TYPE_CHECKING

from .lazy import lazy_names

if TYPE_CHECKING:
    from .degradation import degrade as degrade
    from .dehazing import dehaze as dehaze
    from .dehazing import merge as merge
    from .files.models import load_model as load_model
    from .fog import add_fog as add_fog
    from .generation.level_map import generative_map as generative_map
    from .quality import score as score

_HOMES = {
    "add_fog": ".fog",
    "degrade": ".degradation",
    "dehaze": ".dehazing",
    "generative_map": ".generation.level_map",
    "load_model": ".files.models",
    "merge": ".dehazing",
    "score": ".quality",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
