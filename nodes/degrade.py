"""The node that makes severely degraded training pairs."""

from comfy_api.latest import io
from torch import Tensor

from ..beyondhaze_core.defaults import MAX_SEVERITY, PAPER_SEVERITY
from ..beyondhaze_core.degradation import degrade
from .progress import node_progress
from .sockets import CATEGORY, from_image, from_optional_image, seed_input, slider, to_image, to_mask


class Degrade(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="BeyondHazeDegrade",
            display_name="BeyondHaze Degrade",
            category=CATEGORY,
            description="Buries a clear photo under light and noise, to make a training pair. For a look, use Fog.",
            search_aliases=["training pair"],
            inputs=[
                io.Image.Input("image", tooltip="Clear photos. Each gets its own light and noise."),
                slider(
                    "severity",
                    PAPER_SEVERITY,
                    "The share of the result that is not the scene. 0 is the input; the paper averages 0.98. "
                    "Not used when random_severity is on.",
                    high=MAX_SEVERITY,
                    step=0.005,
                ),
                io.Boolean.Input(
                    "random_severity",
                    default=False,
                    tooltip="Ignore 'severity' and draw one for each picture, as the paper does.",
                ),
                seed_input("Chooses the light, the glows and the noise."),
                io.Image.Input(
                    "light_map",
                    optional=True,
                    tooltip="Your own light in place of the built-in one, such as a blurred hazy photo. Any size.",
                ),
            ],
            outputs=[
                io.Image.Output(
                    "image", tooltip="The degraded picture. Save it with 16 bits: 8 erase most of the scene."
                ),
                io.Image.Output("light_map", tooltip="The light that was blended in, with its glows."),
                io.Mask.Output("weight_map", tooltip="How much of the scene each pixel keeps."),
                io.Float.Output("severity", is_output_list=True, tooltip="Measured on each result."),
            ],
        )

    @classmethod
    def execute(
        cls, image: Tensor, severity: float, random_severity: bool, seed: int, light_map: Tensor | None = None
    ) -> io.NodeOutput:
        pair = degrade(
            from_image(image),
            None if random_severity else severity,
            seed,
            light_map=from_optional_image(light_map, "light_map"),
            progress=node_progress(),
        )
        return io.NodeOutput(
            to_image(pair.image), to_image(pair.light_map), to_mask(pair.weight), pair.severity.tolist()
        )
