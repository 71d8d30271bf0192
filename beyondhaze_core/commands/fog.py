"""``beyondhaze fog``."""

from argparse import Namespace

from torch import Tensor

from ..fog import add_fog
from ..fog.generator import FogGenerator
from .folder_job import FolderJob
from .item import Item
from .models import chosen_model
from .paths import MatchedPictures, read_values
from .running import choose_device


def run_fog(options: Namespace) -> bool:
    job = FolderJob(options, depth=MatchedPictures.of(options, "depth", read_values))
    model = chosen_model(options.model, FogGenerator, "fog", choose_device(options.device))
    names = ("density", "seed", "method", "color", "glow", "patchiness", "ground", "drift")
    settings = {name: getattr(options, name) for name in names}

    def process(item: Item) -> dict[str, Tensor]:
        depth = item.matched["depth"]
        fogged = add_fog(
            item.image,
            **settings,
            above_white=item.above_white,
            first_frame=item.number,
            depth=depth,
            model=model,
            progress=item.progress,
        )
        return {"output": fogged.image, "transmission": fogged.transmission}

    return job.run(process)
