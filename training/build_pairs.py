"""Turn a folder of hazy photos and a folder of clear ones into BeyondHaze's training pairs (sections 3.1 and 3.2)."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from beyondhaze_core.degradation import degrade
from beyondhaze_core.dehazing import dehaze
from beyondhaze_core.files import read_rgb, write_rgb
from beyondhaze_core.files.models import BUNDLED, load_as
from beyondhaze_core.files.sheets import save_sheet
from beyondhaze_core.imaging.resample import Size, fit_long_side, resize
from beyondhaze_core.imaging.tensors import check_output, colors, size_of
from beyondhaze_core.prior.base import Prior
from beyondhaze_core.prior.vit import VitPrior
from beyondhaze_core.prior.windows import overlapping
from data.detail_targets import FLUX_CONTROLNET, CompactEnhancer, Enhancer, FluxUpscaler, ReadyTargets, Upscaler
from data.pair_set import INDEX, LAYERS
from data.photos import LONG_SIDE, find_photos, raise_all, training_device
from engine.folder_settings import claim, fingerprint, write_record
from engine.loop import run_script
from engine.schedule import positive

_PREVIEW_ROWS, _PREVIEW_SIDE = 8, 320


def initial_pair(hazy: Tensor, teacher: Prior) -> tuple[Tensor, Tensor, Tensor]:
    """Eq. 1: the teacher's result, its confidence, and the lost signal."""
    if isinstance(teacher, VitPrior):
        return *teacher.consensus(hazy), dehaze(hazy, generative_level=0).lost
    # The other priors judge haze from the whole scene. Their windows are wide, and decide only the confidence.
    whole = dehaze(hazy, generative_level=0, prior=teacher)
    window = 2 * max(1, max(size_of(hazy)) // 4)
    windows = overlapping(lambda crops: dehaze(crops, generative_level=0, denoise=0, prior=teacher).image, hazy, window)
    return whole.image, windows.confidence, whole.lost


@torch.no_grad()
def build_pairs(
    hazy: Sequence[Path],
    clear: Sequence[Path],
    out: Path,
    enhancer: Enhancer | None = None,
    teacher: Path | None = None,
    long_side: int = LONG_SIDE,
) -> Path:
    """Write the pair set ``out`` from folders of photos, keeping what an earlier call finished."""
    enhancer = enhancer or CompactEnhancer()
    teacher = teacher or BUNDLED / "prior.safetensors"
    prior = load_as(Prior, teacher, training_device())
    hazy_photos, hazy_faults = _survey(hazy, out / "hazy", enhancer.faults)
    clear_photos, clear_faults = _survey(clear, out / "clear", lambda path, size: [])
    raise_all(hazy_faults + clear_faults)
    if not (out / "settings.json").exists() and any((out / layer).exists() for layer in (*LAYERS, "clear")):
        raise FileExistsError(f"{out} already has folders that a pair set would write to: choose a new --out")
    claim(out / "settings.json", {"teacher": fingerprint(teacher), "detail": enhancer.name, "long_side": long_side})
    made = {source: out / "detail" / name for name, source in hazy_photos.items() if (out / "detail" / name).exists()}
    raise_all([fault for source, stored in made.items() for fault in enhancer.outdated(source, stored)])

    for name, source in tqdm(hazy_photos.items(), "hazy photos", mininterval=1):
        if all((out / layer / name).exists() for layer in LAYERS):
            continue
        photo = _read(source, long_side).to(training_device())
        initial, confidence, lost = initial_pair(photo, prior)
        check_output(initial, f"On {source}, the teacher")
        detail = resize(enhancer(source, photo, initial, prior), size_of(photo))
        check_output(detail, f"On {source}, the {enhancer.name}")
        for layer, picture in zip(LAYERS, (photo, initial, detail, confidence, lost), strict=True):
            write_rgb(out / layer / name, colors(picture).clamp(0, 1).cpu())
    for name, source in tqdm(clear_photos.items(), "clear photos", mininterval=1):
        if not (out / "clear" / name).exists():
            write_rgb(out / "clear" / name, _read(source, long_side))
    _save_preview(out, list(hazy_photos), list(clear_photos))
    write_record(out / INDEX, {"hazy": list(hazy_photos), "clear": list(clear_photos)})
    return out


def _survey(
    folders: Sequence[Path], finished: Path, check: Callable[[Path, Size], list[str]]
) -> tuple[dict[str, Path], list[str]]:
    """Each photo by its name in the set, which changes with its contents, and the faults of the unfinished ones."""
    photos, faults = {}, []
    for path in find_photos(folders):
        try:
            name = f"{path.stem[:60]}-{fingerprint(path)}.png"
            photos[name] = path
            if not (finished / name).exists():
                faults += check(path, size_of(read_rgb(path)))
        except (OSError, ValueError) as error:
            faults.append(str(error))
    return photos, faults


def _read(path: Path, long_side: int) -> Tensor:
    photo = read_rgb(path)
    return resize(photo, fit_long_side(size_of(photo), long_side)).clamp(0, 1)


def _save_preview(out: Path, hazy: Sequence[str], clear: Sequence[str]) -> None:
    """A row for each of a few photos: `LAYERS`, then a degraded clear photo and its original."""
    rows = []
    count = min(_PREVIEW_ROWS, len(hazy))
    for row in range(count):
        pictures = [_read(out / layer / hazy[row * len(hazy) // count], _PREVIEW_SIDE) for layer in LAYERS]
        original = _read(out / "clear" / clear[row * len(clear) // count], _PREVIEW_SIDE)
        rows.append([picture[0] for picture in (*pictures, degrade(original, seed=row).image, original)])
    save_sheet(rows, out / "preview.jpg")


def _enhancer(options: argparse.Namespace) -> Enhancer:
    if options.upscaler:
        return Upscaler(options.upscaler)
    if options.flux:
        return FluxUpscaler(options.flux, options.controlnet)
    if options.targets:
        return ReadyTargets(options.targets)
    return CompactEnhancer(options.enhancer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hazy", type=Path, nargs="+", required=True, help="folders of real hazy photos")
    parser.add_argument("--clear", type=Path, nargs="+", required=True, help="folders of clear photos")
    parser.add_argument("--out", type=Path, required=True, help="the pair set's folder; one found there is resumed")
    parser.add_argument("--teacher", type=Path, help="a prior's file (the bundled prior)")
    parser.add_argument(
        "--long-side", type=positive, default=LONG_SIDE, help="larger photos shrink to this (%(default)s)"
    )
    detail = parser.add_argument_group("source of the detail targets").add_mutually_exclusive_group()
    detail.add_argument("--enhancer", type=Path, help="a compact generator's file (the bundled generator)")
    detail.add_argument("--upscaler", type=Path, help="a model file that spandrel loads")
    detail.add_argument("--flux", help="hub id or diffusers folder of FLUX.1-dev, run with --controlnet")
    detail.add_argument("--targets", type=Path, help="a folder of ready targets, named like the hazy photos")
    parser.add_argument("--controlnet", default=FLUX_CONTROLNET, help="the upscaling ControlNet (%(default)s)")
    options = parser.parse_args()
    out = build_pairs(options.hazy, options.clear, options.out, _enhancer(options), options.teacher, options.long_side)
    print(f"Look at {out / 'preview.jpg'} before you train on {out}")


if __name__ == "__main__":
    run_script(main)
