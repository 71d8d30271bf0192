"""Measure the bundled dehazing models, print Markdown tables, and write side-by-side sheets."""

import argparse
from pathlib import Path

import torch

import dehazing_quality as quality
import dehazing_speed as speed
from beyondhaze_core.quality.report import as_markdown

SECTIONS = {
    "pairs": quality.real_pairs,
    "nights": quality.real_nights,
    "days": quality.real_days,
    "originals": quality.originals,
    "clear": quality.clear_photos,
    "crops": quality.crops,
    "lost": quality.lost_signal,
    "speed": speed.ratios,
    "release": speed.against_release,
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
