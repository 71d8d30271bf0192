"""Scores as tables: aligned text for a node or a terminal, Markdown for a paper, CSV for a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Sequence
from statistics import fmean

from .base import Metric

Cell = str | float
Table = Sequence[Sequence[Cell]]


def complete_means(rows: Sequence[Sequence[float]]) -> tuple[list[float], int]:
    """Each column's mean over the rows that are defined throughout, and how many those are."""
    complete = [row for row in rows if not any(map(math.isnan, row))]
    return [fmean(column) for column in zip(*complete, strict=True)] or [math.nan] * len(rows[0]), len(complete)


def score_table(metric: Metric, names: Sequence[str], scores: Sequence[float], before: Sequence[float] = ()) -> Table:
    """A header, a row for each picture, and the mean. With ``before``, each row says which way its score moved."""
    values: list[Sequence[float]] = list(zip(before, scores, strict=True)) if before else [[x] for x in scores]
    rows = list(zip(names, values, strict=True))
    if len(rows) > 1:
        means, count = complete_means(values)
        rows.append(("mean" if count == len(values) else f"mean of {count}", means))
    table: list[list[Cell]] = [["image", "before", "after", "change"] if before else ["image", "score"]]
    for name, row in rows:
        table.append([name, *row, _change(metric, *row)] if before else [name, *row])
    return table


def _change(metric: Metric, before: float, after: float) -> str:
    if math.isnan(before) or math.isnan(after):
        return "undefined"
    if _shown(before) == _shown(after):
        return "same"
    verdict = "better" if (after < before) == metric.lower_is_better else "worse"
    return f"{after - before:+.{_decimals(after)}f} {verdict}" if math.isfinite(after - before) else verdict


def _decimals(score: float) -> int:
    return 2 if abs(score) >= 2 else 4


def _shown(cell: Cell) -> str:
    if isinstance(cell, str):
        return " ".join(cell.splitlines())
    if math.isnan(cell):
        return "undefined"
    return "identical" if math.isinf(cell) else f"{cell:.{_decimals(cell)}f}"


def shown_rows(table: Table) -> list[list[str]]:
    """Each cell as a person reads it."""
    return [[_shown(cell) for cell in row] for row in table]


def notes_on(table: Table) -> list[str]:
    undefined = any("undefined" in row[1:] for row in shown_rows(table))
    return ["undefined: the picture is blank or too small"] if undefined else []


def as_text(metric: Metric, table: Table) -> str:
    rows = shown_rows(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([metric.heading, *lines, *notes_on(table)])


def as_markdown(table: Table) -> str:
    def escaped(cell: Cell) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _shown(cell))

    header, *rows = ("| " + " | ".join(map(escaped, row)) + " |" for row in table)
    return "\n".join([header, "|" + "---|" * len(table[0]), *rows])


def as_csv(table: Table, delimiter: str = ",") -> str:
    """Numbers in full, and an empty cell where undefined. Text that a spreadsheet would run gets an apostrophe."""

    def safe(cell: Cell) -> Cell:
        if isinstance(cell, str):
            return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
        return "" if math.isnan(cell) else f"{cell:.6g}"

    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([map(safe, row) for row in table])
    return text.getvalue()
