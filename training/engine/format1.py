"""All that exists only to resume the runs that version 0.1.0 began."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.files.models import load_model
from beyondhaze_core.prior.base import Prior
from data.pair_set import INDEX
from engine.folder_settings import RUN_RECORD, check_record, fingerprint
from engine.loop import MODEL
from losses.pictures import paired_loss


def check_format1_run(out: Path, base: Path, pairs: Path, sets: list[str], rank: int) -> None:
    """Such a run recorded these four settings alone, and knew its base only by name."""
    if (out / "recipe.json").exists() and not (out / RUN_RECORD).exists():
        settings = {"base": base.name, "pairs": fingerprint(pairs / INDEX), "sets": sets, "rank": rank}
        check_record(out / "recipe.json", settings)


def earlier_model(out: Path) -> Path | None:
    """The model in ``out`` if it is of format 1. Its run goes on with that network, on today's data and losses."""
    return out / MODEL if (out / MODEL).exists() and load_model(out / MODEL).format_version == 1 else None


def prior_losses(prior: Prior, hazy: Tensor, clear: Tensor, lost: Tensor) -> dict[str, Tensor]:
    """That prior has no separate curve for glow, so its whole results are compared with their targets."""
    with torch.autocast(hazy.device.type, enabled=False):
        faithful, found = prior.whole(hazy[: len(clear)])
        return {"paired": paired_loss(faithful, clear).mean(), "lost": 0.05 * F.l1_loss(found[: len(lost)], lost)}


def without_critic(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """The generator was pretrained against a critic, whose weights were the optimiser's third group."""
    optimizer = checkpoint["optimizer"]
    groups = optimizer["param_groups"][:2]
    state = {index: x for index, x in optimizer["state"].items() if any(index in group["params"] for group in groups)}
    weights = {name: x for name, x in checkpoint["weights"].items() if not name.startswith("loss.critic.")}
    return checkpoint | {"weights": weights, "optimizer": {"state": state, "param_groups": groups}}
