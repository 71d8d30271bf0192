"""The node that makes a painting from anywhere safe to use."""

from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..beyondhaze_core.defaults import GENERATIVE_LEVEL
from ..beyondhaze_core.dehazing import merge
from .progress import node_progress
from .sockets import CATEGORY, ResultSocket, from_image, slider, to_image


class Merge(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="BeyondHazeMerge",
            display_name="BeyondHaze Merge",
            category=CATEGORY,
            description="Aligns a clear picture from any model with the dehazed photo, and lets it in only where the "
            "photo cannot contradict it.",
            search_aliases=["merge painting", "align edit", "composite", "defog", "remove fog"],
            inputs=[
                ResultSocket.Input("result", tooltip="The result output of Dehaze."),
                io.Image.Input(
                    "painting",
                    tooltip="A clear picture of the same scene, of any size. It may be shifted, zoomed or recoloured. "
                    "One for each photo, or one for all.",
                ),
                slider(
                    "generative_level",
                    GENERATIVE_LEVEL,
                    "0 keeps to what the camera recorded. 1 takes all of the painting that the photo allows.",
                ),
                io.Mask.Input("protect", optional=True, tooltip="White areas take nothing from the painting."),
            ],
            outputs=[
                io.Image.Output("image", tooltip="The merged pictures, at the photo's own size."),
                ResultSocket.Output("merged", display_name="result", tooltip="For the Generative Map node."),
            ],
        )

    @classmethod
    def execute(
        cls, result: tuple[Any, ...], painting: Tensor, generative_level: float, protect: Tensor | None = None
    ) -> io.NodeOutput:
        paintings = from_image(painting, "painting")
        merged = merge(result[0], paintings, generative_level, protect=protect, progress=node_progress())
        return io.NodeOutput(to_image(merged.image), (merged, None))
