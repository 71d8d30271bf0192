"""BeyondHaze's Table 2 at the compact generator's scale: add the recipe's three sets one by one, and score each."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from beyondhaze_core import dehaze, load_model, score
from beyondhaze_core.files import read_rgb
from beyondhaze_core.quality.measures import at_measuring_size, psnr, ssim
from beyondhaze_core.quality.report import Cell, Table, as_markdown
from data.paired_folders import find_pairs
from data.photos import find_photos, training_device
from engine.loop import run_script
from engine.schedule import Schedule, positive
from lora.compact_base import CompactBase
from lora.recipe import SETS
from train_lora import train_lora

ROWS = ("with distillation", "with detail pairs", "with degradation pairs")


def table(generators: dict[str, Path | None], hazy: Sequence[Path], pairs: Sequence[Sequence[Path]]) -> Table:
    """Each generator at level 1; None is the prior alone."""
    rows: list[list[Cell]] = [["", "ClipIQA", "PSNR", "SSIM"]]
    device = training_device()
    for name, path in generators.items():
        settings: dict[str, Any] = {"generative_level": float(path is not None)}
        settings["generator"] = path and load_model(path, device)
        quality = [score(dehaze(read_rgb(photo).to(device), **settings).image, "clipiqa") for photo in hazy]
        fidelity = []
        for pair in pairs:
            photo, truth = (at_measuring_size(read_rgb(file)).to(device) for file in pair)
            result = dehaze(photo, brightness=0, **settings).image
            fidelity.append([psnr(result, truth), ssim(result, truth)])
        rows.append([name, float(torch.cat(quality).mean()), *torch.tensor(fidelity).mean(0).tolist()])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="a folder that build_pairs.py wrote")
    parser.add_argument("--base", type=Path, required=True, help="a file that pretrain_generator.py wrote")
    parser.add_argument("--test-hazy", type=Path, required=True, help="real hazy photos, for ClipIQA")
    parser.add_argument("--test-pairs", type=Path, required=True, help="real pairs, for PSNR and SSIM")
    parser.add_argument("--batch", type=positive, help="as for train_lora.py")
    parser.add_argument("--crop", type=positive, help="as for train_lora.py")
    CompactBase.schedule.add_options(parser)
    options = parser.parse_args()
    schedule = Schedule.from_options(options)
    hazy, pairs = find_photos([options.test_hazy]), find_pairs([options.test_pairs])
    generators: dict[str, Path | None] = {"prior alone": None, "pretrained base, untuned": options.base}
    sizes = {"batch": options.batch, "crop": options.crop}
    for count, name in enumerate(ROWS, 1):
        run = options.out / SETS[count - 1]
        generators[name] = train_lora(options.pairs, options.base, run, schedule, sets=SETS[:count], **sizes)
    text = as_markdown(table(generators, hazy, pairs))
    (options.out / "table.md").write_text(text + "\n", encoding="utf-8")
    print(text)


if __name__ == "__main__":
    run_script(main)
