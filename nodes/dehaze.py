"""The main node."""

from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..beyondhaze_core.defaults import GENERATIVE_LEVEL, MAX_STRENGTH
from ..beyondhaze_core.dehazing import dehaze
from ..beyondhaze_core.generation.base import Generator
from ..beyondhaze_core.prior.base import Prior
from .models import chosen, on_device
from .progress import node_progress
from .sockets import CATEGORY, ModelSocket, ResultSocket, from_image, seed_input, slider, to_image, to_mask


class Dehaze(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="BeyondHazeDehaze",
            display_name="BeyondHaze Dehaze",
            category=CATEGORY,
            description="Removes fog, haze and lamp glow, by night or day, at the photo's own size.",
            inputs=[
                io.Image.Input("image", tooltip="Hazy photos of any size. Alpha passes through."),
                slider(
                    "generative_level",
                    GENERATIVE_LEVEL,
                    "0 keeps to what the camera recorded. Higher levels clean up noise and fill in what the fog hid.",
                ),
                slider(
                    "strength",
                    1.0,
                    "How much haze to remove. 0 is the input, and above 1 overshoots.",
                    high=MAX_STRENGTH,
                ),
                slider("glow", 1.0, "How much of the glow around lamps to remove. Lower it to keep the atmosphere."),
                seed_input("Chooses among the generator's fillings. It has no effect at level 0."),
                io.Boolean.Input(
                    "sequence",
                    default=False,
                    optional=True,
                    tooltip="Treat the batch as video frames, and steady the result from one to the next.",
                ),
                ModelSocket.Input(
                    "generator",
                    optional=True,
                    tooltip="From Checkpoint Generator or Load Model. Without it, the small bundled generator runs.",
                ),
                ModelSocket.Input("prior", optional=True, tooltip="From Load Model, in place of the bundled prior."),
                io.Mask.Input(
                    "protect",
                    optional=True,
                    tooltip="White areas are dehazed with nothing invented: use it on signs, faces and number plates.",
                ),
            ],
            outputs=[
                io.Image.Output("image", tooltip="The dehazed pictures."),
                io.Mask.Output("lost_signal", tooltip="White where too little of the scene survived to be restored."),
                ResultSocket.Output("result", tooltip="For the Generative Map node."),
            ],
        )

    @classmethod
    def execute(cls, image: Tensor, generator: Any = None, prior: Any = None, **settings: Any) -> io.NodeOutput:
        photos = from_image(image)
        prior = chosen(prior, Prior, "prior", "prior")
        if generator is not None or settings["generative_level"] > 0:
            generator = chosen(generator, Generator, "generator", "generator")
        loaded_prior, loaded_generator = on_device(prior, generator, pixels=photos[0, 0].numel())
        result = dehaze(photos, prior=loaded_prior, generator=loaded_generator, progress=node_progress(), **settings)
        return io.NodeOutput(to_image(result.image), to_mask(result.lost), (result, prior, generator))
