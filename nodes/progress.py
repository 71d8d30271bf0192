"""The core's progress callback, as ComfyUI's progress bar and Cancel button."""

from contextvars import ContextVar
from typing import Any

from comfy.model_management import throw_exception_if_processing_interrupted
from comfy.utils import ProgressBar

from ..beyondhaze_core.progress import Progress

_STEPS = 100
_running: ContextVar[ProgressBar | None] = ContextVar("beyondhaze_progress", default=None)


def node_progress() -> Progress:
    """The callback for the running node. It raises once the user has cancelled."""
    bar = ProgressBar(_STEPS)
    _running.set(bar)

    def report(done: float) -> None:
        throw_exception_if_processing_interrupted()
        if (step := int(done * _STEPS)) != bar.current:
            bar.update_absolute(step)

    return report


def show_preview(preview: Any) -> None:
    """Show a sampler's preview on the running node. It travels with a bar's value, so it must use the node's bar."""
    if (bar := _running.get()) is not None:
        bar.update_absolute(bar.current, preview=preview)
