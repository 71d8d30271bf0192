"""Train the fog model's distance network on the labels that ``label_distance.py`` wrote."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.files import read_rgb
from beyondhaze_core.files.models import load_as, save_model
from beyondhaze_core.fog.distance import SETTINGS, DistanceNet
from beyondhaze_core.fog.generator import FogGenerator
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.imaging.tensors import size_of
from data.photos import Photos, find_photos
from engine import format1
from engine.loop import Task, run_script, train
from engine.optimizer import muon_groups
from engine.resnet_weights import load_imagenet_encoder
from engine.schedule import Schedule, positive
from simulation.layouts import restyled, with_figures, with_poles, with_sky_colored_land

SCHEDULE = Schedule(steps=8000, lr=2e-3, average=0.995, save_every=500)


def read_labelled(root: Path, labels: Path, folders_by_setting: Sequence[Sequence[Path]]) -> Photos:
    """Scenes of six channels: the photo, the land's level, the sky, and a quarter of the index of the setting."""
    scenes = []
    for setting, folders in enumerate(folders_by_setting):
        for path in find_photos(folders):
            if (label_path := labels / f"{path.relative_to(root)}.png").exists():
                photo = Photos.read([[path]], 3 * DistanceNet.side // 2).scenes[0]
                label = resize(read_rgb(label_path), size_of(photo))[0].to(photo)
                label[2] = setting / 4
                scenes.append(torch.cat([photo, label]))
    if not scenes:
        raise ValueError(f"{labels} has no label for any of the photos: run label_distance.py first")
    return Photos(scenes)


class DistanceTask(Task):
    def __init__(self, model: FogGenerator, scenes: Photos, batch: int) -> None:
        super().__init__()
        self.model, self.scenes, self.batch = model.requires_grad_(False), scenes, batch
        self.side = model.distance.side
        model.distance.train().requires_grad_(True)
        if isinstance(model.distance, DistanceNet):
            for early in (model.distance.stem, model.distance.encoder[0]):
                early.requires_grad_(False)

    def forward(self) -> dict[str, Tensor]:
        photo, level, sky, setting = self.scenes.views(self.batch, self.side, least=0.5).split([3, 1, 1, 1], dim=1)
        with torch.autocast(photo.device.type, enabled=False):
            photo, level, sky = with_figures(*with_poles(with_sky_colored_land(photo, sky), level, sky))
            photo = restyled(photo, level, sky)
        level_logit, sky_logit, setting_logit = self.model.distance.logits(photo)
        error, land = level_logit.sigmoid() - level, 1.1 - sky
        # The teacher knows the order of things far better than their scale.
        relative = error - (land * error).sum((2, 3), keepdim=True) / land.sum((2, 3), keepdim=True)
        # Slopes count too: a wrong bump shows in the fog as a blotch, where a wrong offset hardly shows.
        slopes = [
            F.avg_pool2d(land * relative, cell).diff(dim=dim).abs().mean() for cell in (2, 8, 32) for dim in (2, 3)
        ]
        index = (4 * setting[:, 0, 0, 0]).round().long()
        wrong_setting = F.cross_entropy(setting_logit.flatten(1), index, ignore_index=len(SETTINGS), reduction="none")
        return {
            "level": (land * (3 * error.abs() + 7 * relative.abs())).mean(),
            "slope": 6 * torch.stack(slopes).sum(),
            "sky": 2 * F.binary_cross_entropy_with_logits(sky_logit, sky),
            "setting": 0.15 * wrong_setting.mean(),
        }

    def parameter_groups(self, lr: float) -> list[dict[str, object]]:
        named = [(name, p) for name, p in self.model.distance.named_parameters() if p.requires_grad]
        return [
            {"params": [p for name, p in named if name.startswith("encoder")], "lr": lr / 6},
            *muon_groups((p for name, p in named if not name.startswith("encoder")), lr),
        ]

    def preview(self) -> list[list[Tensor]]:
        photo, level, sky, _ = self.scenes.views(6, self.side, least=1).split([3, 1, 1, 1], dim=1)
        layout = self.model.distance.eval().estimate(photo)
        self.model.distance.train()
        return [list(photo), list(level.maximum(sky)), list(layout.level.maximum(layout.sky))]

    def export(self, path: Path) -> None:
        # Format 1 has batch statistics, which are not averaged. They are measured for the weights being written.
        views = (self.scenes.views(self.batch, self.side, least=0.8)[:, :3] for _ in range(30))
        torch.optim.swa_utils.update_bn(views, self.model.distance)
        save_model(self.model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the root that was given to label_distance.py")
    parser.add_argument("labels", type=Path, help="its output")
    for setting in SETTINGS:
        parser.add_argument(f"--{setting}", type=Path, nargs="+", required=True, help=f"folders of {setting} photos")
    parser.add_argument("--others", type=Path, nargs="+", default=[], help="folders of photos of any setting")
    parser.add_argument("--start", type=Path, help="a fog model to continue from, in place of ImageNet's weights")
    parser.add_argument("--batch", type=positive, default=16)
    SCHEDULE.add_options(parser)
    options = parser.parse_args()
    groups = (*SETTINGS, "others")
    for group in groups:
        setattr(options, group, [options.root / folder for folder in getattr(options, group)])
    schedule = Schedule.from_options(options, ignoring=["root"])
    scenes = read_labelled(options.root, options.labels, [getattr(options, group) for group in groups])
    if start := format1.earlier_model(options.out) or options.start:
        model = load_as(FogGenerator, start)
    else:
        model = FogGenerator()
        load_imagenet_encoder(model.distance)
    print(train(DistanceTask(model, scenes, options.batch), schedule, options.out))


if __name__ == "__main__":
    run_script(main)
