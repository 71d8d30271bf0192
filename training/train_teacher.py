"""Fine-tune ViT-MAE to undo severe degradation: the teacher of BeyondHaze, appendix C.1."""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from accelerate import PartialState
from torch import Tensor

from beyondhaze_core.files.models import save_model
from beyondhaze_core.prior.vit import VitPrior
from data.photos import Photos
from engine.loop import Task, run_script, train
from engine.mae_weights import pretrained_teacher
from engine.schedule import Schedule, positive
from simulation.severe import severely_degraded

BASE = "facebook/vit-mae-large"
SCHEDULE = Schedule(steps=20_000, lr=1.5e-4, accumulate=4, save_every=1000)
# The paper degrades a 512-pixel picture, and shows the network a 224-pixel window of it.
SCENE_OVER_WINDOW = 512 / 224


class TeacherTask(Task):
    def __init__(self, teacher: VitPrior, clear: Photos, batch: int) -> None:
        super().__init__()
        self.teacher, self.clear, self.batch = teacher, clear, batch

    def pairs(self, count: int) -> tuple[Tensor, ...]:
        """Degraded windows and their clear originals."""
        clear = self.clear.crops(count, round(self.teacher.window * SCENE_OVER_WINDOW))
        degraded = severely_degraded(clear)
        top, left = torch.randint(clear.shape[2] - self.teacher.window + 1, (2,)).tolist()
        return tuple(
            x[..., top : top + self.teacher.window, left : left + self.teacher.window] for x in (degraded, clear)
        )

    def forward(self) -> dict[str, Tensor]:
        degraded, clear = self.pairs(self.batch)
        return {"l1": F.l1_loss(self.teacher(degraded).float(), clear)}

    def preview(self) -> list[list[Tensor]]:
        degraded, clear = self.pairs(6)
        return [list(degraded), list(self.teacher(degraded)), list(clear)]

    def export(self, path: Path) -> None:
        save_model(self.teacher, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clear", type=Path, nargs="+", required=True, help="folders of clear night photos")
    parser.add_argument("--base", type=Path, default=BASE, help=f"hub id or folder of a ViT-MAE ({BASE})")
    parser.add_argument(
        "--batch", type=positive, default=32, help="windows in a batch, over all processes (%(default)s)"
    )
    SCHEDULE.add_options(parser)
    options = parser.parse_args()
    schedule = Schedule.from_options(options)
    clear = Photos.from_folders(options.clear)
    batch = max(1, options.batch // PartialState().num_processes)
    print(train(TeacherTask(pretrained_teacher(options.base.as_posix()), clear, batch), schedule, options.out))


if __name__ == "__main__":
    run_script(main)
