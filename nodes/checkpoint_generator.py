"""The node that makes a generator of the artist's own checkpoint."""

from typing import Any

import comfy.samplers
import folder_paths
from comfy_api.latest import io

from ..beyondhaze_core.generation.latent import STEPS
from .checkpoint.assembly import NEGATIVE, make_generator
from .checkpoint.sampler import SAMPLERS
from .folders import find_model
from .sockets import CATEGORY, ModelSocket, slider

NO_LORA = "none"


class CheckpointGenerator(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="BeyondHazeCheckpointGenerator",
            display_name="BeyondHaze Checkpoint Generator",
            category=CATEGORY,
            description="Lets Dehaze paint what the fog hid with your own image model, such as Z-Image, Flux or SDXL.",
            search_aliases=["inpaint fog", "diffusion dehaze"],
            inputs=[
                io.Model.Input("model", tooltip="Any image model, plain or inpainting. It is not changed."),
                io.Clip.Input("clip", tooltip="The model's own text encoder."),
                io.Vae.Input("vae", tooltip="The model's own VAE."),
                io.Combo.Input(
                    "lora",
                    [NO_LORA, *folder_paths.get_filename_list("loras")],
                    default=NO_LORA,
                    tooltip="none uses the model as it is. A LoRA from BeyondHaze's train_lora.py "
                    "dehazes the whole photo, as in the paper. Other LoRAs go on the model, through Load LoRA.",
                ),
                io.String.Input(
                    "prompt",
                    default="",
                    multiline=True,
                    placeholder="What is behind the fog (optional)",
                    tooltip="What is behind the fog, such as: a stone bridge and a church tower at night. "
                    "Not used when positive_conditioning is connected.",
                ),
                io.String.Input(
                    "negative",
                    default=NEGATIVE,
                    tooltip="What to keep out. At a cfg of 1, only the cfg_pp samplers use it. "
                    "Not used when negative_conditioning is connected.",
                ),
                io.Int.Input(
                    "steps",
                    default=STEPS,
                    min=1,
                    max=200,
                    tooltip="As in KSampler: all of them are run. Use 4 to 8 for a Turbo or Lightning model.",
                ),
                slider(
                    "cfg",
                    0.0,
                    "How strongly to follow the prompt. 0 chooses for you: 4 for SD 1.5, SD 2 and SDXL, "
                    "and 1 for Flux, later models and a BeyondHaze LoRA.",
                    high=30.0,
                    step=0.1,
                ),
                io.Combo.Input("sampler_name", SAMPLERS, default="euler", tooltip="As in KSampler."),
                io.Combo.Input(
                    "scheduler", comfy.samplers.KSampler.SCHEDULERS, default="simple", tooltip="As in KSampler."
                ),
                io.Int.Input(
                    "resolution",
                    default=0,
                    min=0,
                    max=4096,
                    step=64,
                    tooltip="The side of a square with about the area to generate at. 0 is the size that the model "
                    "or LoRA was trained at. The result always has the photo's own size.",
                ),
                io.Conditioning.Input(
                    "positive_conditioning",
                    optional=True,
                    tooltip="In place of the prompt: for a ControlNet, Flux guidance or a reference latent.",
                ),
                io.Conditioning.Input("negative_conditioning", optional=True, tooltip="In place of the negative."),
            ],
            outputs=[ModelSocket.Output("generator", tooltip="For Dehaze's generator input.")],
        )

    @classmethod
    def fingerprint_inputs(cls, lora: str = NO_LORA, **_: Any) -> int:
        """A training run replaces its file as it goes, and then it is loaded again."""
        return 0 if lora == NO_LORA else find_model("loras", lora).stat().st_mtime_ns

    @classmethod
    def execute(cls, model: Any, clip: Any, vae: Any, lora: str, **settings: Any) -> io.NodeOutput:
        path = None if lora == NO_LORA else find_model("loras", lora)
        return io.NodeOutput(make_generator(model, clip, vae, path, **settings))
