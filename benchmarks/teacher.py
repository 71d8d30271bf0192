"""Priors side by side, on real night haze and on the severe degradation that the ViT teacher learns from."""

import argparse
from pathlib import Path

import torch

from beyondhaze_core import degrade, dehaze
from beyondhaze_core.files import list_photos, read_rgb
from beyondhaze_core.files.models import BUNDLED, load_as
from beyondhaze_core.files.sheets import save_sheet
from beyondhaze_core.prior.base import Prior
from beyondhaze_core.quality.measures import at_measuring_size, psnr, ssim

_DEGRADED_PHOTOS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the photo collection; docs/benchmarks.md gives its layout")
    parser.add_argument("priors", type=Path, nargs="+", help="files to compare with the bundled prior")
    parser.add_argument("--sheet", type=Path, default=Path("runs/teacher.jpg"), help="(%(default)s)")
    options = parser.parse_args()

    def photos(folder: str) -> list[torch.Tensor]:
        return [at_measuring_size(read_rgb(path)) for path in list_photos(options.data / folder)]

    real, clear = photos("pairs/nthaze/test/hazy"), photos("night/clear/test")[:_DEGRADED_PHOTOS]
    inputs = real + [degrade(photo, seed=seed).image for seed, photo in enumerate(clear)]
    truths = photos("pairs/nthaze/test/clear") + clear
    columns = {"Input": inputs}
    for path in [*options.priors, BUNDLED / "prior.safetensors"]:
        prior = load_as(Prior, path, "cuda" if torch.cuda.is_available() else "cpu")
        columns[path.as_posix()] = [dehaze(photo, generative_level=0, prior=prior).image for photo in inputs]

    print("| PSNR / SSIM | NT-HAZE | Severe degradation |\n|---|---|---|")
    for name, results in columns.items():
        scores = torch.tensor([[psnr(*pair), ssim(*pair)] for pair in zip(results, truths, strict=True)])
        cells = ("{:.2f} / {:.3f}".format(*part.mean(0)) for part in scores.split([len(real), len(clear)]))
        print(f"| `{name}` | {' | '.join(cells)} |")
    save_sheet([[picture[0] for picture in row] for row in zip(*columns.values(), truths, strict=True)], options.sheet)


if __name__ == "__main__":
    main()
