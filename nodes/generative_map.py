"""The node that shows what was made up."""

from typing import Any

from comfy_api.latest import io

from ..beyondhaze_core.defaults import MAP_METHODS
from ..beyondhaze_core.generation.level_map import generative_map, overlay
from .models import on_device
from .progress import node_progress
from .sockets import CATEGORY, ResultSocket, to_image, to_mask


class GenerativeMap(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="BeyondHazeGenerativeMap",
            display_name="BeyondHaze Generative Map",
            category=CATEGORY,
            description="Shows which parts of a dehazed picture were recorded, and which were made up.",
            inputs=[
                ResultSocket.Input("result", tooltip="The result output of Dehaze or Merge."),
                io.Combo.Input(
                    "method",
                    list(MAP_METHODS),
                    default=MAP_METHODS[0],
                    tooltip="difference: the content that got in and that the photo does not support. "
                    "attention: the paper's measure, from the generator's self-attention; not for Merge.",
                ),
            ],
            outputs=[
                io.Mask.Output("mask", tooltip="0 is recorded and 1 is made up, on the same scale for every picture."),
                io.Image.Output("overlay", tooltip="The picture in grey, yellow to red where made up, with a legend."),
            ],
        )

    @classmethod
    def execute(cls, result: tuple[Any, ...], method: str) -> io.NodeOutput:
        dehazed, generator = result
        on_device(generator, pixels=dehazed.image[0, 0].numel())
        level_map = generative_map(dehazed, method, progress=node_progress())
        return io.NodeOutput(to_mask(level_map), to_image(overlay(dehazed.image, level_map)))
