"""Estimate the depth and the sky of clear photos, so that the simulator's fog lies in their scenes."""

import argparse
from pathlib import Path

import torch
from tqdm import tqdm
from transformers import DPTForDepthEstimation

from beyondhaze_core.files import Photo, read_rgb, write_photo
from beyondhaze_core.imaging.resample import resize
from data.photos import find_photos, training_device
from data.scenes import depth_label, label_path
from engine.loop import run_script

_SIDE = 256


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="of clear photos")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the labels; those in it are kept")
    parser.add_argument("--model", default="Intel/dpt-large", help="hub id or folder of a DPT model (%(default)s)")
    parser.add_argument("--bf16", action="store_true", help="faster on a GPU, and on a CPU that has it")
    options = parser.parse_args()
    photos, dtype = find_photos(options.folders), torch.bfloat16 if options.bf16 else torch.float32
    model = DPTForDepthEstimation.from_pretrained(options.model, use_safetensors=True).to(training_device(), dtype)
    for path in tqdm(photos, mininterval=2):
        if not (target := label_path(options.out, path)).exists():
            photo = read_rgb(path)
            pixels = 2 * resize(photo, (_SIDE, _SIDE)) - 1
            disparity = model(pixels.to(model.device, dtype)).predicted_depth.float().cpu()[None].clamp_min(0)
            write_photo(target, Photo(depth_label(photo, disparity / disparity.max().clamp_min(1e-6)), 16))


if __name__ == "__main__":
    run_script(main)
