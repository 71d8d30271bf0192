"""The main node."""

from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..beyondhaze_core.defaults import BRIGHTNESS, GENERATIVE_LEVEL, MAX_STRENGTH, MAX_VEIL
from ..beyondhaze_core.dehazing import dehaze
from ..beyondhaze_core.generation.base import Generator
from ..beyondhaze_core.prior.base import Prior
from ..beyondhaze_core.prior.denoiser import Denoiser
from .models import chosen, on_device
from .progress import node_progress
from .sockets import CATEGORY, ModelSocket, ResultSocket, from_image, seed_input, slider, to_image, to_mask

_RARE = {"optional": True, "advanced": True}


class Dehaze(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="BeyondHazeDehaze",
            display_name="BeyondHaze Dehaze",
            category=CATEGORY,
            description="Removes fog, haze and lamp glow, by night or day, at the photo's own size.",
            search_aliases=["fog", "defog", "remove fog", "mist", "smog", "glow", "haze removal"],
            inputs=[
                io.Image.Input("image", tooltip="Hazy photos of any size. Alpha passes through."),
                slider(
                    "generative_level",
                    GENERATIVE_LEVEL,
                    "0 keeps to what the camera recorded. Higher levels shrink blown-out glows and firm up detail.",
                ),
                slider(
                    "strength",
                    1.0,
                    "How much haze to remove. 0 is the input, and above 1 overshoots.",
                    high=MAX_STRENGTH,
                ),
                slider("glow", 1.0, "How much of the glow around lamps to remove. Lower it to keep the atmosphere."),
                seed_input("Used only by a Checkpoint Generator. The bundled generator draws no noise.", rare=True),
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
                slider(
                    "brightness",
                    BRIGHTNESS,
                    "0 is as dark as taking the haze's light away leaves it. 1 restores the photo's mid-tones.",
                    optional=True,
                ),
                slider("denoise", 1.0, "Removes noise as far as dehazing brings it out. 0 leaves the grain.", **_RARE),
                slider(
                    "veil",
                    1.0,
                    "How much of the veil to remove. 0 removes only glow, and above 1 forces more out.",
                    high=MAX_VEIL,
                    **_RARE,
                ),
                slider("keep_color", 0.0, "0 removes the haze's cast. 1 keeps the photo's own hues.", **_RARE),
                io.Mask.Input(
                    "mask", optional=True, tooltip="White where to dehaze. Black areas stay exactly as they are."
                ),
                ModelSocket.Input(
                    "denoiser", optional=True, tooltip="From Load Model, in place of the bundled denoiser."
                ),
            ],
            outputs=[
                io.Image.Output("image", tooltip="The dehazed pictures."),
                io.Mask.Output("lost_signal", tooltip="White where too little of the scene survived to be restored."),
                ResultSocket.Output("result", tooltip="For the Merge and Generative Map nodes."),
                io.Image.Output("haze", tooltip="The light that was removed. Black where the result is brighter."),
                io.Mask.Output("transmission", tooltip="White where the air was clear, black where only fog showed."),
            ],
        )

    @classmethod
    def execute(
        cls, image: Tensor, generator: Any = None, prior: Any = None, denoiser: Any = None, **settings: Any
    ) -> io.NodeOutput:
        photos = from_image(image)
        if generator is not None or settings["generative_level"] > 0:
            generator = chosen(generator, Generator, "generator", "generator")
        models = {
            "prior": chosen(prior, Prior, "prior", "prior"),
            "denoiser": chosen(denoiser, Denoiser, "denoiser", "denoiser"),
            "generator": generator,
        }
        settings |= dict(zip(models, on_device(*models.values(), pixels=photos[0, 0].numel()), strict=True))
        result = dehaze(photos, progress=node_progress(), **settings)
        layers = to_image(result.haze), to_mask(result.transmission)
        return io.NodeOutput(to_image(result.image), to_mask(result.lost), (result, generator), *layers)
