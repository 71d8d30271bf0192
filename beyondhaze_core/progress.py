"""Progress by callback. A caller cancels a job by raising from its callback."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Receives the finished share of a job, from 0 to 1."""


def silent(done: float) -> None:
    """The default callback."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """The callback for a sub-job that spans ``start`` to ``end`` of the whole."""
    return lambda done: progress(start + (end - start) * done)


def nth(progress: Progress, index: int, count: int) -> Progress:
    """The callback for one of ``count`` equal sub-jobs."""
    return portion(progress, index / count, (index + 1) / count)
