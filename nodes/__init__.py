"""The nodes. Each declares its schema, converts its inputs, calls the core and converts the results."""

from comfy_api.latest import ComfyExtension, io

from .checkpoint_generator import CheckpointGenerator
from .degrade import Degrade
from .dehaze import Dehaze
from .fog import Fog
from .folders import offer_samples, register_model_folder
from .generative_map import GenerativeMap
from .load_model import LoadModel
from .merge import Merge
from .score import Score

NODES: list[type[io.ComfyNode]] = [Dehaze, Merge, GenerativeMap, CheckpointGenerator, LoadModel, Fog, Degrade, Score]


class BeyondHazeExtension(ComfyExtension):
    async def on_load(self) -> None:
        register_model_folder()
        offer_samples()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return NODES
