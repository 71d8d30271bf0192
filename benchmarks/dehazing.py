"""Measure the bundled prior and generator, print Markdown tables, and write side-by-side sheets."""

import argparse
from pathlib import Path

import torch

import dehazing_quality as quality
import dehazing_speed as speed
from beyondhaze_core.quality.report import as_markdown

SECTIONS = {
    "pairs": quality.real_pairs,
    "photos": quality.real_photos,
    "clear": quality.clear_photos,
    "map": quality.planted_patches,
    "video": quality.flicker,
    "speed": speed.ratios,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the photo collection; docs/benchmarks.md gives its layout")
    parser.add_argument("--split", default="test")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"), help="for the sheets (%(default)s)")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    options = parser.parse_args()
    photos = quality.Collection(options.data, options.split, options.out)
    with torch.no_grad():
        for name in options.only:
            print(as_markdown(SECTIONS[name](photos)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
