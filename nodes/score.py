"""The node that scores pictures and shows the table."""

from comfy_api.latest import io
from torch import Tensor

from ..beyondhaze_core.progress import nth
from ..beyondhaze_core.quality import load_metric, score
from ..beyondhaze_core.quality.measures import MEASURING_SIDE
from ..beyondhaze_core.quality.report import as_text, score_table
from ..beyondhaze_core.quality.scoring import LARGEST_SIZE
from .folders import model_folders
from .models import Managed, disposable, on_device
from .progress import node_progress
from .sockets import CATEGORY, from_image, from_optional_image

_METRICS = ["clipiqa", "haze", "psnr", "ssim", "musiq", "tres", "hyperiqa", "maniqa"]


class Score(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="BeyondHazeScore",
            display_name="BeyondHaze Score",
            category=CATEGORY,
            description="Scores each picture, says which direction is better, and compares before with after.",
            is_output_node=True,
            inputs=[
                io.Image.Input("image", tooltip="The pictures to score."),
                io.Combo.Input(
                    "metric",
                    _METRICS,
                    default="clipiqa",
                    tooltip="clipiqa: perceived quality; downloads 400 MB once. haze: the veil's brightness. psnr and "
                    "ssim: closeness to the reference. The rest need pyiqa.",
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
                    tooltip="Learned metrics change with size, so they see a square of this side. 0: no resizing.",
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
        image: Tensor,
        metric: str,
        reference: Tensor | None = None,
        before: Tensor | None = None,
        size: int = MEASURING_SIDE,
        other_metric: str = "",
    ) -> io.NodeOutput:
        name = other_metric.strip() or metric
        (measure,) = on_device(disposable(f"metric {name}", lambda: _managed_metric(name)))
        if before is None and not measure.needs_reference:
            before = reference
        if before is not None and len(before) not in (1, len(image)):
            raise ValueError(f"There are {len(image)} images but {len(before)} to compare with: give one each, or one")
        batches = [from_image(image)] + ([] if before is None else [from_image(before, "before")])
        truth, progress = from_optional_image(reference, "reference"), node_progress()
        scores = [
            score(batch, measure, truth, size=size, progress=nth(progress, index, len(batches)))
            .expand(len(image))
            .tolist()
            for index, batch in enumerate(batches)
        ]
        table = as_text(measure, score_table(measure, [str(n + 1) for n in range(len(image))], *scores))
        return io.NodeOutput(scores[0], table, ui={"text": [table]})


def _managed_metric(name: str) -> Managed:
    metric = load_metric(name, model_folders())
    return Managed(metric, metric.network)
