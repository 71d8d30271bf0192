"""Train the fog model's distance network on the labels that ``label_distance.py`` wrote."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.files import read_rgb
from beyondhaze_core.files.models import load_as, save_model
from beyondhaze_core.fog.distance import DISTANCE_SIDE, SETTINGS, DistanceNet
from beyondhaze_core.fog.generator import FogGenerator
from beyondhaze_core.imaging.color import luminance
from beyondhaze_core.imaging.resample import blur, resize
from beyondhaze_core.imaging.scattering import smooth_noise
from beyondhaze_core.imaging.tensors import size_of
from data.photos import Photos, find_photos
from engine.loop import Task, run_script, train
from engine.optimizer import muon_groups
from engine.schedule import Schedule, positive

SCHEDULE = Schedule(steps=8000, lr=3e-3, average=0.995, save_every=2000)


def load_imagenet_encoder(net: DistanceNet) -> None:
    """Our encoder has the layers of timm's, in the same order."""
    pretrained = timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True).state_dict()
    net.encoder.load_state_dict(dict(zip(net.encoder.state_dict(), pretrained.values(), strict=False)))


def read_labelled(root: Path, labels: Path, folders_by_setting: Sequence[Sequence[Path]]) -> Photos:
    """Scenes of six channels: the photo, the land's level, the sky, and half the index of the setting."""
    scenes = []
    for setting, folders in enumerate(folders_by_setting):
        for path in find_photos(folders):
            if (label_path := labels / f"{path.relative_to(root)}.png").exists():
                photo = Photos.read([[path]], 2 * DISTANCE_SIDE).scenes[0]
                label = resize(read_rgb(label_path), size_of(photo))[0].to(photo)
                label[2] = setting / 2
                scenes.append(torch.cat([photo, label]))
    if not scenes:
        raise ValueError(f"{labels} has no label for any of the photos: run label_distance.py first")
    return Photos(scenes)


def _uniform(like: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return torch.empty(len(like), channels, 1, 1, device=like.device).uniform_(low, high)


def rearrange(scenes: Tensor) -> Tensor:
    """Tilt the camera, and put a near figure in front of some scenes: the photos have almost no portraits."""
    draw = partial(_uniform, scenes)
    x = torch.linspace(-1, 1, scenes.shape[3], device=scenes.device)
    y = x[:, None]
    grid = torch.stack([x + draw(-0.12, 0.12) * y, y + draw(-0.12, 0.12) * x], dim=-1)[:, 0]
    scenes = F.grid_sample(scenes, grid, padding_mode="reflection", align_corners=True)

    across, down, head = x - draw(-0.6, 0.6), y - draw(-0.6, 0.1), draw(0.12, 0.45)
    face = (across / head) ** 2 + (down / (head * draw(1.0, 1.6))) ** 2
    body = (across / (head * draw(1.5, 2.6))) ** 2 + ((down - head - 1.5) / 1.5) ** 4
    outline = face.minimum(body) + 0.12 * smooth_noise((len(scenes), 1), size_of(scenes), 14, scenes.device)
    cover = (20 * (1 - outline)).clamp(0, 1) * (draw(0, 1) < 0.15)
    figure, side = scenes.clone(), scenes.shape[3]
    figure[:, :3] = resize(scenes.roll(1, 0)[:, :3, side // 2 : -side // 6, side // 3 : -side // 3], size_of(scenes))
    figure[:, 3:4] = scenes[:, 3:4].clamp_max(0.3 - 0.4 * head)
    figure[:, 4] = 0
    return scenes.lerp(figure, cover)


def restyle(photo: Tensor, level: Tensor, sky: Tensor) -> Tensor:
    """Other exposures, colours and lenses, so that the network goes by shape."""
    draw = partial(_uniform, photo)
    far = (3 * (level.lerp(torch.ones_like(sky), sky) - draw(0.2, 0.5))).clamp(0, 1)
    photo = photo.lerp(blur(photo * far, 2) / blur(far, 2).clamp_min(1e-3), far * (draw(0, 1) < 0.15))
    grey = luminance(photo).expand_as(photo)
    photo = grey.lerp(photo, draw(-0.1, 1.5).clamp_min(0)).clamp_min(0) ** draw(-0.4, 0.4).exp()
    photo = photo * draw(0.75, 1.2) * draw(0.88, 1.12, 3) + draw(-0.03, 0.05)
    return (photo + draw(-0.02, 0.02).clamp_min(0) * torch.randn_like(photo)).clamp(0, 1)


class DistanceTask(Task):
    def __init__(self, model: FogGenerator, scenes: Photos, batch: int) -> None:
        super().__init__()
        self.model, self.scenes, self.batch = model.requires_grad_(False), scenes, batch
        model.distance.train().requires_grad_(True)

    def forward(self) -> dict[str, Tensor]:
        scenes = rearrange(self.scenes.views(self.batch, DISTANCE_SIDE, least=0.65))
        photo, level, sky, setting = scenes.split([3, 1, 1, 1], dim=1)
        level_logit, sky_logit, setting_logit = self.model.distance(restyle(photo, level, sky))
        error = level_logit.sigmoid() - level
        land = 1.05 - sky
        # Slopes count too: a wrong bump shows in the fog as a blotch, where a wrong offset hardly shows.
        slopes = [F.avg_pool2d(land * error, cell).diff(dim=dim).abs().mean() for cell in (6, 24) for dim in (2, 3)]
        return {
            "level": 8 * (land * error.abs()).mean(),
            "slope": 4 * torch.stack(slopes).sum(),
            "sky": 2 * F.binary_cross_entropy_with_logits(sky_logit, sky),
            "setting": 0.2 * F.cross_entropy(setting_logit.flatten(1), (2 * setting[:, 0, 0, 0]).round().long()),
        }

    def parameter_groups(self, lr: float) -> list[dict[str, object]]:
        named = list(self.model.distance.named_parameters())
        return [
            {"params": [p for name, p in named if name.startswith("encoder")], "lr": lr / 4},
            *muon_groups((p for name, p in named if not name.startswith("encoder")), lr),
        ]

    def preview(self) -> list[list[Tensor]]:
        photo, level, sky, _ = self.scenes.views(6, DISTANCE_SIDE, least=1).split([3, 1, 1, 1], dim=1)
        layout = self.model.distance.eval().estimate(photo)
        self.model.distance.train()
        return [list(photo), list(level.maximum(sky)), list(layout.level.maximum(layout.sky))]

    def export(self, path: Path) -> None:
        # Batch statistics are neither averaged nor checkpointed, so they are measured for the weights being written.
        views = (self.scenes.views(self.batch, DISTANCE_SIDE, least=0.8)[:, :3] for _ in range(30))
        torch.optim.swa_utils.update_bn(views, self.model.distance)
        save_model(self.model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the root that was given to label_distance.py")
    parser.add_argument("labels", type=Path, help="its output")
    for setting in SETTINGS:
        parser.add_argument(f"--{setting}", type=Path, nargs="+", required=True, help=f"folders of {setting} photos")
    parser.add_argument("--start", type=Path, help="a fog model to continue from, in place of ImageNet's weights")
    parser.add_argument("--batch", type=positive, default=32)
    SCHEDULE.add_options(parser)
    options = parser.parse_args()
    for setting in SETTINGS:
        setattr(options, setting, [options.root / folder for folder in getattr(options, setting)])
    schedule = Schedule.from_options(options, ignoring=["root"])
    scenes = read_labelled(options.root, options.labels, [getattr(options, setting) for setting in SETTINGS])
    if options.start:
        model = load_as(FogGenerator, options.start)
    else:
        model = FogGenerator()
        load_imagenet_encoder(model.distance)
    print(train(DistanceTask(model, scenes, options.batch), schedule, options.out))


if __name__ == "__main__":
    run_script(main)
