"""The node that adds fog."""

from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..beyondhaze_core import fog_options
from ..beyondhaze_core.fog import add_fog
from ..beyondhaze_core.fog.generator import FogGenerator
from .models import chosen, on_device
from .progress import node_progress
from .sockets import CATEGORY, ModelSocket, from_image, from_optional_image, seed_input, slider, to_image, to_mask


class Fog(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="BeyondHazeFog",
            display_name="BeyondHaze Fog",
            category=CATEGORY,
            description="Adds fog that thickens with distance and is lit by the scene, by day or by night.",
            search_aliases=["add fog", "add haze", "mist", "smog", "atmosphere"],
            inputs=[
                io.Image.Input("image", tooltip="Clear photos or video frames, of any size."),
                io.Combo.Input(
                    "method",
                    list(fog_options.METHODS),
                    default=fog_options.METHODS[0],
                    tooltip="scene looks best: it estimates distance and takes its light from the photo. gridnet is "
                    "the fog paper's generator, and the other three are its baselines.",
                ),
                slider("density", fog_options.DENSITY, "0 is no fog. 1 leaves little but the foreground."),
                io.MultiType.Input(
                    io.String.Input(
                        "color",
                        default=fog_options.COLOR,
                        tooltip="A name such as white, a code such as #c8d0dc, or three numbers; scene for the photo's "
                        "own light; or auto, which is scene for the scene method and a trained colour for the others.",
                    ),
                    [io.Color],
                ),
                slider(
                    "glow",
                    fog_options.GLOW,
                    "Halos around lamps, in their colours. No effect on a daylight scene.",
                    high=fog_options.MAX_GLOW,
                ),
                slider("patchiness", fog_options.PATCHINESS, "0 is even fog. 1 is banks with gaps between them."),
                seed_input("Chooses the patches, which all frames of a batch share. No effect at patchiness 0."),
                io.Image.Input(
                    "depth",
                    optional=True,
                    tooltip="A depth map or a render's depth pass, of any size and scale. It replaces the estimated "
                    "distance. White is near, unless depth_type says otherwise.",
                ),
                ModelSocket.Input("model", optional=True, tooltip="A fog model of your own, from Load Model."),
                slider(
                    "ground",
                    0.0,
                    "0 fills the air. 1 lies on the ground, pools in valleys, and leaves the sky clear.",
                    optional=True,
                ),
                slider(
                    "drift",
                    0.0,
                    "How fast patches move across a batch. 1 crosses in 100 frames. "
                    "No effect on one picture, or at patchiness 0.",
                    optional=True,
                ),
                slider("start", 0.0, "The share of the scene's depth that stays clear, from the front.", optional=True),
                slider(
                    "shafts", 0.0, "Rays from the sun or a bright lamp, and cones under street lamps.", optional=True
                ),
                io.Mask.Input("holdout", optional=True, tooltip="White on a subject to keep in front of the fog."),
                io.Combo.Input(
                    "depth_type",
                    list(fog_options.DEPTH_TYPES),
                    default=fog_options.DEPTH_TYPES[0],
                    optional=True,
                    tooltip="disparity: white is near, as from a depth node. distance: white is far, as in a render's "
                    "Z or mist pass. No effect without a depth map.",
                ),
                io.Boolean.Input(
                    "sequence",
                    default=True,
                    optional=True,
                    advanced=True,
                    tooltip="Where the pictures of a batch continue one another, steady the fog and let it follow the "
                    "camera. Off treats each as if it were alone.",
                ),
            ],
            outputs=[
                io.Image.Output("image", tooltip="The foggy pictures."),
                io.Mask.Output("transmission", tooltip="White where the scene is clear, black where only fog shows."),
            ],
        )

    @classmethod
    def execute(cls, image: Tensor, depth: Tensor | None = None, model: Any = None, **settings: Any) -> io.NodeOutput:
        photos = from_image(image)
        (fog,) = on_device(chosen(model, FogGenerator, "model", "fog"), pixels=photos[0, 0].numel())
        values = from_optional_image(depth, "depth")
        result = add_fog(photos, **settings, depth=values, model=fog, progress=node_progress())
        return io.NodeOutput(to_image(result.image), to_mask(result.transmission))
