"""Measure the merge, print Markdown tables, and write side-by-side sheets."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

import merging_scenes as scenes
from beyondhaze_core import dehaze, generative_map, merge
from beyondhaze_core.files import list_photos, read_rgb
from beyondhaze_core.files.sheets import save_sheet
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.imaging.tensors import size_of
from beyondhaze_core.merging.overlay import overlay
from beyondhaze_core.quality.measures import psnr
from beyondhaze_core.quality.report import Cell, Table, as_markdown
from fog import measured

_ROOT = Path(__file__).parents[1]
_STREETS = {"samples/beyondhaze_day.jpg": 1.0, "tests/photos/tea_gardens.jpg": 0.3}
_MOVES: dict[str, dict[str, float]] = {"3% shift": {}, "20% shift": {"shift": 0.2}, "bent by 0.4%": {"bend": 0.004}}


def _pairs(first: Path, second: Path) -> Iterator[tuple[Tensor, Tensor]]:
    return zip(map(read_rgb, list_photos(first)), map(read_rgb, list_photos(second)), strict=True)


def true_paintings(options: argparse.Namespace) -> Table:
    """The clear photo as the painting: at 5/8 size, zoomed by 4% and shifted by 3%."""
    table: list[list[Cell]] = [["PSNR", "faithful", "level 1", "gain", "least gain", *(f"px, {x}" for x in _MOVES)]]
    for name in ("nthaze", "nhhaze"):
        if not (folder := options.data / "pairs" / name / options.split).is_dir():
            continue
        scores, rows = [], []
        for hazy, clear in _pairs(folder / "hazy", folder / "clear"):
            result = dehaze(hazy, 0, brightness=0)
            merged = merge(result, scenes.displaced(clear), 1).image
            before, after = (float(psnr(scenes.middle(x), scenes.middle(clear))) for x in (result.image, merged))
            errors = (scenes.alignment_errors(result.image, clear, **moves).mean() for moves in _MOVES.values())
            scores.append([before, after, after - before, *map(float, errors)])
            rows.append([x[0] for x in (result.image, merged, clear)])
        means = torch.tensor(scores).mean(0).tolist()
        table.append([name, *means[:3], min(score[2] for score in scores), *means[3:]])
        save_sheet(rows, options.out / f"{name}.jpg")
    return table


def false_paintings(options: argparse.Namespace) -> Table:
    """At the default level. The objects' columns say by how many levels of 255 they stand out."""
    table: list[list[Cell]] = [["transmission at the sign", "sign", "on the road", "in fog", "AUROC", "above 0.2"]]
    for photo, air in _STREETS.items():
        street = scenes.Street.of(_ROOT / photo, air)
        result = dehaze(street.hazy, 0)
        merged = merge(result, scenes.displaced(street.painting(result.image), 1, zoom=1.02, shift=0.005))
        objects = (scenes.standing_out(merged.image, box) for box in (scenes.ON_ROAD, scenes.IN_FOG[0]))
        sign = scenes.detail_correlation(merged.image, result.image, scenes.SIGN)
        table.append([f"{air:g}", sign, *objects, *street.map_scores(generative_map(merged))])
    return table


def real_paintings(options: argparse.Namespace) -> Table:
    """These are judged by eye: photo, faithful result, painting, merged picture and map."""
    table: list[list[Cell]] = [["real painting", "share of the map above 0.5"]]
    rows, folder = [], options.data / "paintings"
    for path in list_photos(folder / "hazy"):
        hazy, painting = read_rgb(path), read_rgb(folder / "painted" / path.name)
        merged = merge(dehaze(hazy, 0), painting)
        level_map = generative_map(merged)
        pictures = hazy, merged.faithful, painting, merged.image, overlay(merged.image, level_map)
        rows.append([resize(x, size_of(hazy))[0] for x in pictures])
        table.append([path.stem, float((level_map > 0.5).float().mean())])
    save_sheet(rows, options.out / "paintings.jpg")
    return table


def speed(options: argparse.Namespace) -> Table:
    """The process's peak includes the photo, and for the merge also the whole result of Dehaze."""
    street = scenes.Street.of(_ROOT / next(iter(_STREETS)))
    photo, painting = resize(street.hazy, (4000, 6000)), scenes.displaced(resize(street.clear, (816, 1224)), 1)
    results = [dehaze(street.hazy)]
    jobs = {
        "Dehaze at its defaults": lambda: results.append(dehaze(photo)),
        "Merge of a 1 MP painting": lambda: merge(results[-1], painting),
    }
    table: list[list[Cell]] = [["24 MP", "CPU seconds", "peak GB"]]
    for name, job in jobs.items():
        started, peak = time.process_time(), measured(job)[1]
        table.append([name, time.process_time() - started, peak])
    return table


SECTIONS = {"true": true_paintings, "false": false_paintings, "real": real_paintings, "speed": speed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the photo collection, with pairs/ and paintings/{hazy,painted}")
    parser.add_argument("--split", default="test")
    parser.add_argument("--out", type=Path, default=Path("runs/merging"), help="for the sheets (%(default)s)")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    options = parser.parse_args()
    for name in options.only:
        print(as_markdown(SECTIONS[name](options)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
