"""Fit the one layer of a fog model that tells day, night and rooms apart. The rest of the model stays as it is."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.files.models import BUNDLED, load_as, save_model
from beyondhaze_core.fog.distance import SETTINGS, DistanceNet
from beyondhaze_core.fog.generator import FogGenerator
from data.photos import Photos, training_device
from engine.loop import Task, run_script, train
from engine.schedule import Schedule

SCHEDULE = Schedule(steps=600, lr=0.02, save_every=1000)
_DECAY = 0.01


@torch.no_grad()
def _features(network: DistanceNet, photos: Photos, turned: bool) -> Tensor:
    """Of one view of each photo. Rooms are few and have no horizon, so they come ``turned`` all four ways."""
    views = (
        Photos([scene.rot90(turn, (1, 2))]).views(1, network.side, least=0.75)
        for scene in photos.scenes
        for turn in range(4 if turned else 1)
    )
    return torch.cat([network.encode(view)[-1].mean((2, 3)) for view in views])


class SettingTask(Task):
    """Logistic regression on standardised features. ``groups`` are the photos of each of `SETTINGS`."""

    def __init__(self, model: FogGenerator, groups: Sequence[Photos]) -> None:
        super().__init__()
        self.model, self.groups = model.requires_grad_(False), groups
        found = [_features(model.distance, x, name == "room") for name, x in zip(SETTINGS, groups, strict=True)]
        self.labels = torch.cat([x.new_full((len(x),), index).long() for index, x in enumerate(found)])
        self.spread, self.mean = torch.std_mean(torch.cat(found), 0)
        self.spread += 1e-3
        self.features = (torch.cat(found) - self.mean) / self.spread
        self.layer = torch.nn.Linear(self.features.shape[1], len(SETTINGS))

    def forward(self) -> dict[str, Tensor]:
        wrong = F.cross_entropy(self.layer(self.features), self.labels)
        return {"setting": wrong, "decay": _DECAY * self.layer.weight.square().sum()}

    def preview(self) -> list[list[Tensor]]:
        return [list(group.views(6, 128, least=1)) for group in self.groups]

    def export(self, path: Path) -> None:
        weight = self.layer.weight / self.spread
        self.model.distance.setting.load_state_dict({"weight": weight, "bias": self.layer.bias - weight @ self.mean})
        save_model(self.model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for setting in SETTINGS:
        parser.add_argument(f"--{setting}", type=Path, nargs="+", required=True, help=f"folders of {setting} photos")
    parser.add_argument("--start", type=Path, default=BUNDLED / "fog.safetensors", help="a fog model (the bundled one)")
    SCHEDULE.add_options(parser)
    options = parser.parse_args()
    schedule, model = Schedule.from_options(options), load_as(FogGenerator, options.start, training_device())
    if not isinstance(model.distance, DistanceNet):
        raise ValueError(f"{options.start} is from version 0.1.0, and has no such layer: use train_distance.py")
    groups = [Photos.from_folders(getattr(options, setting), 3 * DistanceNet.side // 2) for setting in SETTINGS]
    print(train(SettingTask(model, groups), schedule, options.out))


if __name__ == "__main__":
    run_script(main)
