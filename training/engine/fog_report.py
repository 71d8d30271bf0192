"""The fog experiment's table, loss curves, per-photo plots and contact sheet."""

import json
from collections.abc import Callable
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

from beyondhaze_core.files import read_rgb
from beyondhaze_core.files.atomic import replacing
from beyondhaze_core.files.sheets import save_sheet
from beyondhaze_core.quality.measures import at_measuring_size, psnr, ssim
from beyondhaze_core.quality.report import as_markdown
from data.paired_folders import Pair

Dehazer = Callable[[Tensor], Tensor]


@torch.no_grad()
def write_report(
    dehazers: dict[str, Dehazer], tests: dict[str, list[Pair]], fog_log: Path, logs: dict[str, Path], out: Path
) -> str:
    """Write ``table.md``, ``losses.png``, ``photos.png`` and ``sheet.jpg``, and return the table."""
    scores, sheet = {}, []
    for name, pairs in tests.items():
        rows = []
        for pair in pairs:
            hazy, clear = (at_measuring_size(read_rgb(path)) for path in pair)
            results = [dehaze(hazy) for dehaze in dehazers.values()]
            rows.append([[float(psnr(result, clear)), float(ssim(result, clear))] for result in results])
            sheet.append([picture[0] for picture in (*results, clear)])
        scores[name] = torch.tensor(rows)
    save_sheet(sheet, out / "sheet.jpg")
    _save(_loss_curves(fog_log, logs), out / "losses.png")
    _save(_photo_plots(scores, tests, list(dehazers)), out / "photos.png")
    table = _table(scores, list(dehazers))
    with replacing(out / "table.md") as draft:
        draft.write_text(table + "\n", encoding="utf-8")
    return table


def _table(scores: dict[str, Tensor], labels: list[str]) -> str:
    """Each set's scores are ``[photo, dehazer, PSNR or SSIM]``."""
    rows = [["PSNR / SSIM", *(f"{name} ({len(values)})" for name, values in scores.items())]]
    for index, label in enumerate(labels):
        rows.append([label, *("{:.2f} / {:.3f}".format(*values[:, index].mean(0)) for values in scores.values())])
    return as_markdown(rows)


def _loss_curves(fog_log: Path, logs: dict[str, Path]) -> Figure:
    figure = Figure((11, 4), layout="constrained")
    panels = {"Fog generator (Eq. 3)": {"generator": fog_log}, "Dehazers, each on its own fog": logs}
    for axes, (title, curves) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for label, path in curves.items():
            steps = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
            chunks = torch.tensor([[step["step"], sum(step.values()) - step["step"]] for step in steps]).chunk(40)
            axes.plot(*torch.stack([chunk.mean(0) for chunk in chunks]).T, label=label)
        axes.set(title=title, xlabel="step", ylabel="loss", yscale="log")
        axes.legend(fontsize="small")
    return figure


def _photo_plots(scores: dict[str, Tensor], tests: dict[str, list[Pair]], labels: list[str]) -> Figure:
    figure = Figure((11, 6), layout="constrained")
    grid = figure.subplots(2, len(scores), squeeze=False, width_ratios=[len(pairs) for pairs in tests.values()])
    for column, (name, values) in enumerate(scores.items()):
        for row, measure in enumerate(("PSNR (dB)", "SSIM")):
            axes = grid[row, column]
            lines = axes.plot(values[..., row].numpy(), marker="o", linewidth=0.7)
            axes.set_xticks(range(len(values)), [pair.hazy.stem for pair in tests[name]], parse_math=False)
            axes.set_title(name, parse_math=False)
            axes.set_ylabel(measure)
    figure.legend(lines, labels, loc="outside lower center", ncols=4, fontsize="small")
    return figure


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=90)
