"""The node that loads a file written by one of the training scripts."""

import folder_paths
from comfy_api.latest import io

from ..beyondhaze_core.files.models import load_model
from ..beyondhaze_core.quality.clipiqa import WEIGHTS_NAME
from .folders import MODEL_FOLDER, find_model
from .models import Managed
from .sockets import CATEGORY, ModelSocket


class LoadModel(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        files = folder_paths.get_filename_list(MODEL_FOLDER)
        return io.Schema(
            node_id="BeyondHazeLoadModel",
            display_name="BeyondHaze Load Model",
            category=CATEGORY,
            description="Loads a prior, a compact generator or a fog model that you trained.",
            inputs=[
                io.Combo.Input(
                    "file",
                    [name for name in files if name.lower().endswith(".safetensors") and name != WEIGHTS_NAME],
                    tooltip="A file in models/beyondhaze that a BeyondHaze training script wrote. "
                    "A LoRA goes in models/loras and loads through Checkpoint Generator.",
                ),
            ],
            outputs=[
                ModelSocket.Output("model", tooltip="For Dehaze's prior or generator input, or Fog's model input.")
            ],
        )

    @classmethod
    def validate_inputs(cls, file: str | None) -> bool | str:
        try:
            return file is None or bool(find_model(MODEL_FOLDER, file))
        except FileNotFoundError as error:
            return str(error)

    @classmethod
    def fingerprint_inputs(cls, file: str) -> int:
        """A training run replaces its file as it goes, and then it is loaded again."""
        return find_model(MODEL_FOLDER, file).stat().st_mtime_ns

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        return io.NodeOutput(Managed(load_model(find_model(MODEL_FOLDER, file))))
