"""``beyondhaze fog``."""

from argparse import Namespace
from functools import lru_cache
from pathlib import Path

from torch import Tensor

from ..fog import add_fog
from ..fog.generator import FogGenerator
from ..sequence import Steadier
from .folder_job import FolderJob
from .item import Item
from .models import chosen_model
from .paths import MatchedPictures, read_depth, read_mask
from .running import choose_device

_SETTINGS = ("density", "seed", "method", "color", "glow", "patchiness", "ground", "drift", "start", "shafts")
_MATCHED = {"depth": read_depth, "holdout": read_mask}


def run_fog(options: Namespace) -> bool:
    job = FolderJob(options, **{name: MatchedPictures.of(options, name, read) for name, read in _MATCHED.items()})
    model = chosen_model(options.model, FogGenerator, "fog", choose_device(options.device))
    settings = {name: getattr(options, name) for name in (*_SETTINGS, "depth_type")}

    @lru_cache(1)
    def steadier_of(series: Path) -> Steadier:
        return Steadier()

    def process(item: Item) -> dict[str, Tensor]:
        fogged = add_fog(
            item.image,
            **settings,
            **item.matched,
            above_white=item.above_white,
            first_frame=item.number,
            sequence=steadier_of(item.series) if options.sequence or item.series == item.path else False,
            model=model,
            progress=item.progress,
        )
        return {"output": fogged.image, "transmission": fogged.transmission}

    return job.run(process, process if options.sequence else None)
