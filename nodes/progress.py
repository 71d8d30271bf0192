"""The core's progress callback, as ComfyUI's progress bar and Cancel button."""

from comfy.model_management import throw_exception_if_processing_interrupted
from comfy.utils import ProgressBar

from ..beyondhaze_core.progress import Progress

_STEPS = 100


def node_progress() -> Progress:
    """The callback for the running node. It raises once the user has cancelled."""
    bar = ProgressBar(_STEPS)

    def report(done: float) -> None:
        throw_exception_if_processing_interrupted()
        if (step := int(done * _STEPS)) != bar.current:
            bar.update_absolute(step)

    return report
