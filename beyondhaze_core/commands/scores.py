"""The commands that print scores: score and compare."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from ..quality import load_metric, score
from ..quality.base import Metric
from ..quality.report import Cell, Table, as_csv, as_markdown, as_text, complete_means, score_table
from .paths import MatchedPictures, photos_at, read_picture
from .running import Failures, choose_device, say, start_work

Scores = dict[Path, list[list[float]]]
"""For each photo and each metric, a score for each version of the photo."""


def run_score(options: Namespace) -> bool:
    photos, failures = photos_at(options.input, options.recursive), Failures()
    others = [MatchedPictures.of(options, "before")] if options.before else []
    metrics = _load_metrics(options, failures)
    scores = _score_all(photos, others, metrics, options, failures)
    if not scores:
        return False
    names = [path.relative_to(options.input).as_posix() if options.input.is_dir() else path.name for path in scores]
    tables = [
        score_table(metric, names, *zip(*(row[index] for row in scores.values()), strict=True))
        for index, metric in enumerate(metrics)
    ]
    if options.format == "text":
        say("\n\n".join(map(as_text, metrics, tables, strict=True)), to_output=True)
    else:
        rows = [(m.heading, *row) for m, table in zip(metrics, tables, strict=True) for row in table[1:]]
        _print([("metric", *tables[0][0]), *rows], options.format)
    return not failures.count


def run_compare(options: Namespace) -> bool:
    """The paper's Table 1. Every column is a mean over the same photos."""
    options.input, *rest = options.folders
    photos, failures = photos_at(options.input, options.recursive), Failures()
    others = [MatchedPictures(folder, tree=options.input if options.recursive else None) for folder in rest]
    shared = [photo for photo in photos if all(other.has(photo) for other in others)]
    if not shared:
        raise ValueError("No photo is in every folder: a photo's results must have the same name, but for the suffix")
    if any(len(files) > len(shared) for files in (photos, *(other.files for other in others))):
        say(f"note: only the {len(shared)} photos that are in every folder are scored")
    metrics = _load_metrics(options, failures)
    scores = _score_all(shared, others, metrics, options, failures)
    if not scores:
        return False
    names = [folder.resolve().name for folder in options.folders]
    rows: list[Sequence[Cell]] = [
        ("metric", *(names if len(set(names)) == len(names) else map(str, options.folders)), "photos")
    ]
    for index, metric in enumerate(metrics):
        means, count = complete_means([row[index] for row in scores.values()])
        rows.append((metric.heading, *means, str(count)))
    _print(rows, options.format)
    return not failures.count


def _load_metrics(options: Namespace, failures: Failures) -> list[Metric]:
    device, metrics = choose_device(options.device), []
    for name in options.metric:
        with failures.noted(name), redirect_stdout(sys.stderr):  # pyiqa prints as it loads
            metric = load_metric(name, [options.weights] if options.weights else [], device)
            if metric.needs_reference and options.reference is None:
                raise ValueError(f"{name} needs --reference: the clear photo to compare with")
            metrics.append(metric)
    return metrics


def _score_all(
    photos: list[Path], others: list[MatchedPictures], metrics: list[Metric], options: Namespace, failures: Failures
) -> Scores:
    references, scores = MatchedPictures.of(options, "reference"), {}
    with start_work(len(photos)) as bar:
        for path in photos if metrics else []:
            with failures.noted(path):
                versions = [read_picture(path), *(other.read(path) for other in others)]
                reference = references.read(path)
                scores[path] = [
                    [
                        float(score(image, metric, reference, size=options.size))
                        for image in versions
                        if image is not None
                    ]
                    for metric in metrics
                ]
            bar.update()
    return scores


def _print(table: Table, table_format: str) -> None:
    say(as_csv(table).rstrip("\n") if table_format == "csv" else as_markdown(table), to_output=True)
