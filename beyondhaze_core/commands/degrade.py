"""``beyondhaze degrade``."""

from argparse import Namespace

from torch import Tensor

from ..degradation import degrade
from .folder_job import FolderJob
from .item import Item
from .paths import MatchedPictures
from .running import say


def run_degrade(options: Namespace) -> bool:
    def process(item: Item) -> dict[str, Tensor]:
        light_map = item.matched["light_map"]
        pair = degrade(item.image, options.severity, options.seed, light_map=light_map, progress=item.progress)
        say(f"{item.path.name}: severity {float(pair.severity):.3f}", to_output=True)
        return {"output": pair.image, "light": pair.light_map, "weight": pair.weight}

    return FolderJob(options, light_map=MatchedPictures.of(options, "light_map")).run(process)
