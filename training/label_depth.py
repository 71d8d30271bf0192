"""Estimate the depth and the sky of clear photos, so that the simulator's fog lies in their scenes."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import torch
from tqdm import tqdm
from transformers import DPTForDepthEstimation

from beyondhaze_core.files import Photo, read_rgb, write_photo
from beyondhaze_core.imaging.resample import resize
from data.photos import find_photos, training_device
from data.scenes import depth_label, label_path
from engine.loop import run_script

_SIDE, _MODEL = 256, "Intel/dpt-large"


@torch.no_grad()
def label_photos(photos: Sequence[Path], out: Path, name: str = _MODEL, dtype: torch.dtype = torch.float32) -> None:
    """Write a `depth_label` for each photo that has none in ``out``."""
    if not (missing := [path for path in photos if not label_path(out, path).exists()]):
        return
    model = DPTForDepthEstimation.from_pretrained(name, use_safetensors=True).to(training_device(), dtype)
    for path in tqdm(missing, mininterval=2):
        photo = read_rgb(path)
        pixels = 2 * resize(photo, (_SIDE, _SIDE)) - 1
        disparity = model(pixels.to(model.device, dtype)).predicted_depth.float().cpu()[None].clamp_min(0)
        write_photo(label_path(out, path), Photo(depth_label(photo, disparity / disparity.max().clamp_min(1e-6)), 16))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="of clear photos")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the labels; those in it are kept")
    parser.add_argument("--model", default=_MODEL, help="hub id or folder of a DPT model (%(default)s)")
    parser.add_argument("--bf16", action="store_true", help="faster on a GPU, and on a CPU that has it")
    options = parser.parse_args()
    dtype = torch.bfloat16 if options.bf16 else torch.float32
    label_photos(find_photos(options.folders), options.out, options.model, dtype)


if __name__ == "__main__":
    run_script(main)
