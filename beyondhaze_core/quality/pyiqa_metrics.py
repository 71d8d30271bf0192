"""Every metric of pyiqa, which is optional: it is licensed for non-commercial use and brings many packages."""

import sys
import traceback
from difflib import get_close_matches
from http.client import HTTPException

import torch
from torch import Tensor, nn

from .base import Metric

_FOR_WHOLE_SETS = ("fid", "inception_score")


def load_pyiqa_metric(name: str) -> Metric:
    try:
        import pyiqa
    except ImportError as error:
        raise ImportError(
            f"The metric {name!r} is not built in (clipiqa, psnr, ssim, haze), and pyiqa, which has the others, did "
            f'not load: {error}. Install it with: "{sys.executable}" -m pip install pyiqa. It is for non-commercial '
            "use, and it upgrades transformers to version 5."
        ) from error
    if name not in (known := pyiqa.list_models()):
        hint = ", ".join(get_close_matches(name, [*known, "haze"])) or "pyiqa.list_models()"
        raise ValueError(f"There is no metric {name!r}. Try {hint}.")
    if any(word in name for word in _FOR_WHOLE_SETS):
        raise ValueError(f"{name} compares whole sets of pictures, so it gives no score for each one")
    try:
        model = pyiqa.create_metric(name, device="cpu").requires_grad_(False)
    except (OSError, HTTPException) as error:
        raise FileNotFoundError(
            f"pyiqa could not get the weights of {name}: {error}. {_manual_download(error)}"
        ) from error

    def measure(*pictures: Tensor) -> Tensor:
        # Some metrics score random crops. They get the same ones every time.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            try:
                return model(*pictures).flatten()[:1]
            except AssertionError as error:  # How pyiqa refuses a picture, mostly for being too small.
                raise ValueError(f"{name} cannot score this picture: {error}") from error

    learned = any(parameter.numel() for parameter in model.parameters())
    network = nn.ModuleList([model]) if learned else None
    return Metric(name, measure, model.lower_better, model.metric_mode == "FR", network)


def _manual_download(error: Exception) -> str:
    """The error does not say which file was being fetched, but the frame of pyiqa's downloader does."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if {"url", "cached_file"} <= set(frame.f_locals):
            return f"Go online once, or save {frame.f_locals['url']} as {frame.f_locals['cached_file']}"
    return "Go online once."
