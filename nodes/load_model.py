"""The node that loads a file written by one of the training scripts."""

from pathlib import Path

import folder_paths
from comfy_api.latest import io

from ..beyondhaze_core.files.models import load_model
from ..beyondhaze_core.quality.clipiqa import WEIGHTS_NAME
from .folders import MODEL_FOLDER, find_model, model_folders
from .models import Managed
from .sockets import CATEGORY, ModelSocket

# The page shows an empty list as "undefined".
NO_FILES = "no files: the bundled models need no loading"


class LoadModel(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        names = folder_paths.get_filename_list(MODEL_FOLDER)
        files = [name for name in names if name.lower().endswith(".safetensors") and name != WEIGHTS_NAME]
        return io.Schema(
            node_id="BeyondHazeLoadModel",
            display_name="BeyondHaze Load Model",
            category=CATEGORY,
            description="Loads a prior, a compact generator or a fog model that you trained.",
            inputs=[
                io.Combo.Input(
                    "file",
                    files or [NO_FILES],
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
            # A linked input is None until the graph runs.
            return file is None or bool(_find(file))
        except FileNotFoundError as error:
            return str(error)

    @classmethod
    def fingerprint_inputs(cls, file: str) -> int:
        """A training run replaces its file as it goes, and then it is loaded again."""
        return _find(file).stat().st_mtime_ns

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        return io.NodeOutput(Managed(load_model(_find(file))))


def _find(file: str | None) -> Path:
    if not file or file == NO_FILES:
        raise FileNotFoundError(
            "No file is chosen. The bundled models need no loading: remove this node to use them. "
            f"For one that you trained, put its file in {' or '.join(map(str, model_folders()))}, and press R."
        )
    return find_model(MODEL_FOLDER, file)
