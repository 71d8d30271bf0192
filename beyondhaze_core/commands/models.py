"""The model that an option names, or else the bundled one."""

from pathlib import Path
from typing import Any

import torch

from ..files.models import bundled, load_model


def chosen_model(path: Path | None, kind: type, name: str, device: torch.device) -> Any:
    model = bundled(name, device) if path is None else load_model(path, device)
    if not isinstance(model, kind):
        raise ValueError(f"{path} holds a {model.kind.replace('-', ' ')}, where a {name} model is needed")
    return model
