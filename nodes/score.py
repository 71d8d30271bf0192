"""The node that scores pictures and shows the table."""

from itertools import zip_longest
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..beyondhaze_core.imaging.tensors import check_image
from ..beyondhaze_core.progress import nth
from ..beyondhaze_core.quality import load_metric, score
from ..beyondhaze_core.quality.measures import MEASURING_SIDE
from ..beyondhaze_core.quality.report import as_text, score_table
from ..beyondhaze_core.quality.scoring import LARGEST_SIZE, check_same_size
from .folders import model_folders
from .models import Managed, disposable, on_device
from .progress import node_progress
from .score_view import for_the_page
from .sockets import CATEGORY, from_image

_METRICS = ["clipiqa", "haze", "psnr", "ssim", "musiq", "tres", "hyperiqa", "maniqa"]


class Score(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="BeyondHazeScore",
            display_name="BeyondHaze Score",
            category=CATEGORY,
            description="Scores each picture, says which direction is better, and compares before with after.",
            search_aliases=["image quality", "psnr", "ssim", "clipiqa", "metric"],
            is_output_node=True,
            # A folder of photos arrives as a list, and gets one table.
            is_input_list=True,
            inputs=[
                io.Image.Input("image", tooltip="The pictures to score: a batch, or a list of any sizes."),
                io.Combo.Input(
                    "metric",
                    _METRICS,
                    default="clipiqa",
                    tooltip="clipiqa: perceived quality; downloads 400 MB once. haze: the veil's brightness. psnr and "
                    "ssim: closeness to the reference. The rest need pyiqa. Not used when other_metric is set.",
                ),
                io.Image.Input(
                    "reference",
                    optional=True,
                    tooltip="The clear picture that psnr and ssim need. Other metrics show its score as 'before'.",
                ),
                io.Image.Input("before", optional=True, tooltip="The unprocessed pictures, scored alongside."),
                io.Int.Input(
                    "size",
                    default=MEASURING_SIDE,
                    min=0,
                    max=LARGEST_SIZE,
                    step=32,
                    optional=True,
                    tooltip="Learned metrics change with size, so they see a square of this side. 0: no resizing. "
                    "Not used by haze, psnr and ssim.",
                ),
                io.String.Input(
                    "other_metric",
                    default="",
                    optional=True,
                    tooltip="The name of any pyiqa metric, such as niqe or lpips. If given, it replaces 'metric'.",
                ),
            ],
            outputs=[
                io.Float.Output("score", is_output_list=True, tooltip="One for each picture; NaN where undefined."),
                io.String.Output("table", tooltip="The text shown on the node."),
            ],
        )

    @classmethod
    def execute(
        cls,
        image: list[Tensor],
        reference: list[Tensor] | None = None,
        before: list[Tensor] | None = None,
        **lists: list[Any],
    ) -> io.NodeOutput:
        settings = {name: _only(values, name) for name, values in lists.items()}
        name = settings.get("other_metric", "").strip() or settings["metric"]
        (measure,) = on_device(disposable(f"metric {name}", lambda: _managed_metric(name)))
        pictures = _pictures(image, "image")
        truths = _one_for_each(pictures, reference, "reference")
        earlier = _one_for_each(pictures, before, "before")
        if measure.needs_reference:
            _check_sizes(name, truths, image=pictures, before=earlier)
        else:
            earlier, truths = earlier or truths, []
        # One picture that stands beside all the others is scored once.
        pairs = [pair for side in (pictures, earlier) for pair in zip_longest(side, truths[: len(side)])]
        distinct, progress = list(dict.fromkeys(pairs)), node_progress()
        size = settings.get("size", MEASURING_SIDE)
        found = {
            pair: score(pair[0], measure, pair[1], size=size, progress=nth(progress, index, len(distinct))).item()
            for index, pair in enumerate(distinct)
        }
        scores, count = [found[pair] for pair in pairs], len(pictures)
        table = score_table(measure, [str(n + 1) for n in range(count)], scores[:count], scores[count:])
        text = as_text(measure, table)
        return io.NodeOutput(
            scores[:count], text, ui={"text": [text], "scores": [for_the_page(measure, table, pictures)]}
        )


def _only(values: list[Any], name: str) -> Any:
    if len(set(values)) != 1:
        raise ValueError(f"Score makes one table, so it takes one {name} and not a list. Add a Score node for each.")
    return values[0]


def _pictures(batches: list[Tensor], name: str) -> list[Tensor]:
    """Every picture of a list of batches, as ``[1, C, H, W]``."""
    for batch in batches:
        check_image(from_image(batch, name), name)
    return [picture for batch in batches for picture in from_image(batch).split(1)]


def _one_for_each(pictures: list[Tensor], batches: list[Tensor] | None, name: str) -> list[Tensor]:
    others = _pictures(batches or [], name)
    if len(others) not in (0, 1, len(pictures)):
        raise ValueError(f"There are {len(pictures)} images, but {name} has {len(others)}: give one each, or one")
    return others * len(pictures) if len(others) == 1 else others


def _check_sizes(metric: str, truths: list[Tensor], **inputs: list[Tensor]) -> None:
    for name, pictures in inputs.items():
        for picture, truth in zip(pictures, truths, strict=False):
            check_same_size(picture, truth, metric, name)


def _managed_metric(name: str) -> Managed:
    metric = load_metric(name, model_folders())
    return Managed(metric, metric.network)
